# @package _global_
# Tables 5.13 to 5.15.
defaults:
  - override /experiment: thesis_miniboone
  - override /tolerance: exponential

hydra:
  sweeper:
    params:
      solver: dopri5,ah2
      study.setup: third
      tolerance.warmup_steps: 10000
      dynamics: concat,squash,concatsquash
      seed: 0,1,2
