defaults: [_layers, _self_]
name: evolving
kernels: null  # for images, as in conv
version: auto  # 2 if a kernel or a penalty is set, else 1
kernel: dirac  # or exponential
rate: 10.0  # of the exponential kernel
penalty: auto  # the weight of R
