method: midpoint
steps: 8
max_evaluations: 10000
