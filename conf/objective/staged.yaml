defaults: [_penalties, _self_]
name: staged
likelihood_share: 0.03  # of the steps
time_power: auto  # flow matching draws t = u^this
