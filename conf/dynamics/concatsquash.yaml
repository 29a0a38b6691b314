defaults: [_layers, _self_]
name: concatsquash
