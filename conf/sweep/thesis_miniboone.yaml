# @package _global_
# Tables 5.8 to 5.12.
defaults:
  - override /experiment: thesis_miniboone
  - override /tolerance: exponential

hydra:
  sweeper:
    params:
      solver: dopri5,ah2
      study.setup: first,second
      tolerance.warmup_steps: 0,10000
      dynamics: concat,squash,concatsquash
      seed: 0,1,2
