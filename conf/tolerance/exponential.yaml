name: exponential
warmup_steps: auto  # the whole run
start_rtol: null  # the thesis's: 1e-1 for ah2, otherwise 1e-3
start_atol: null
