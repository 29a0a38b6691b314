# @package _global_
# Tables 5.1 to 5.4.
defaults:
  - override /experiment: thesis_toy
  - override /tolerance: exponential

hydra:
  sweeper:
    params:
      study.setup: first,second
      solver: dopri5,ah2
      tolerance.warmup_steps: 0,1000,10000
      dynamics: concat,squash,concatsquash
      seed: 0,1,2,3,4
