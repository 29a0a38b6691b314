defaults: [_density, _self_]
name: maf
transforms: 5
hidden: [128, 128]
