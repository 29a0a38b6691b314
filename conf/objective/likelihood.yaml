defaults: [_penalties, _self_]
name: likelihood
