defaults: [_adaptive, _self_]
method: auto  # adams for model=cnf, and otherwise dopri5
