method: rk4
steps: 32
max_evaluations: 10000
