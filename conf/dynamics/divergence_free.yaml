defaults: [_layers, _self_]
name: divergence_free
