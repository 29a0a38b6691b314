method: euler
steps: 16
max_evaluations: 10000
