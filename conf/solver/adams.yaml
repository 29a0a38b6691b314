defaults: [_adaptive, _self_]
method: adams
