defaults: [_adaptive, _self_]
method: tsit5
