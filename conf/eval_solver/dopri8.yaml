defaults: [_adaptive, _self_]
method: dopri8
