defaults: [_adaptive, _self_]
method: bosh3
