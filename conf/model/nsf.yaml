defaults: [_density, _self_]
name: nsf
transforms: 5
hidden: [128, 128]
