defaults: [_adaptive, _self_]
method: ah2
