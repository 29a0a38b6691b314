defaults: [_penalties, _self_]
name: auto
time_power: auto  # flow matching draws t = u^this
