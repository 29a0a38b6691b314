defaults: [_layers, _self_]
name: universal
time_units: 16
