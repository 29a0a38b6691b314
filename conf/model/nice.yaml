defaults: [_density, _self_]
name: nice
transforms: 5
hidden: [128, 128]
