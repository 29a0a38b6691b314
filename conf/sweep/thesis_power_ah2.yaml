# @package _global_
# Table 5.18, and ah2's part of 5.19.
defaults:
  - override /experiment: thesis_power
  - override /tolerance: exponential

hydra:
  sweeper:
    params:
      solver: ah2
      tolerance.warmup_steps: 0,10000
      dynamics: concat,squash,concatsquash
