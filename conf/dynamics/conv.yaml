defaults: [_layers, _self_]
name: conv
kernels: null  # one size for each convolution; 3 by default
