rtol: auto
atol: auto  # equal to rtol
norm: batch  # or row: control the worst row's error
warm_start: true
max_evaluations: 10000
