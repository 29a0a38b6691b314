defaults: [_density, _self_]
name: realnvp
transforms: 5
hidden: [128, 128]
