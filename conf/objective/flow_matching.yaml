name: flow_matching
