defaults: [_toy, _self_]
name: circles
