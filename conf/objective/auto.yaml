defaults: [_penalties, _self_]
name: auto
