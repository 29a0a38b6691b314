method: midpoint
steps: 128
max_evaluations: 10000
