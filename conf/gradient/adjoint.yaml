name: adjoint
seminorm: false  # true leaves the parameters' gradients out of error control
