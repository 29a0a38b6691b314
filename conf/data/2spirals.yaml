defaults: [_toy, _self_]
name: 2spirals
