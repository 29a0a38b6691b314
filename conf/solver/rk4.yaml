method: rk4
steps: 4
max_evaluations: 10000
