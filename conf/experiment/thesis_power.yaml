# @package _global_
# Section 5.2.2 of the thesis. Setups: first is its _1, second its _2, and third its "setup 2".
defaults:
  - _thesis_tables
  - _self_
  - override /model: cnf
  - override /data: power
  - override /dynamics: concat
  - override /objective: likelihood
  - override /gradient: adjoint
  - override /trace: hutchinson

study:
  tolerances:
    dopri5:
      first: [1e-6, 1e-8, 1e-4, 1e-6]
      second: [1e-5, 1e-7, 1e-4, 1e-6]
      third: [1e-3, 1e-5, 1e-2, 1e-4]
    # The thesis could not finish ah2_1, so every setup is its ah2_2.
    ah2:
      first: &ah2 [1e-3, 1e-5, 1e-2, 1e-4]
      second: *ah2
      third: *ah2

data: {batch_size: 10000}
model: {flows: 5}
dynamics: {hidden: [60, 60, 60], activation: tanh}
