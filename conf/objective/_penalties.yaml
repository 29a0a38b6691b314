kinetic: 0.0  # the weights of Finlay's two penalties
jacobian: 0.0
