method: euler
steps: 1024
max_evaluations: 10000
