rtol: auto
atol: auto  # equal to rtol
norm: row
max_evaluations: 10000
