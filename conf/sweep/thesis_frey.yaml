# @package _global_
# Tables 5.22 to 5.26. The thesis's 1,000 warm-up steps were epochs.
defaults:
  - override /experiment: thesis_frey
  - override /tolerance: exponential

hydra:
  sweeper:
    params:
      solver: dopri5,ah2
      study.setup: first,second
      tolerance.warmup_steps: 0,16000
      dynamics: concat,squash,concatsquash
      seed: 0,1,2
