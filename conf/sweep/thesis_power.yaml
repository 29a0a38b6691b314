# @package _global_
# Tables 5.16, 5.17 and 5.20, and dopri5's part of 5.19.
defaults:
  - override /experiment: thesis_power
  - override /tolerance: exponential

hydra:
  sweeper:
    params:
      study.setup: first,second,third
      tolerance.warmup_steps: 0,10000
      dynamics: concat,squash,concatsquash
