defaults: [_toy, _self_]
name: 8gaussians
thesis_test: false
