name: flow_matching
time_power: auto  # flow matching draws t = u^this
