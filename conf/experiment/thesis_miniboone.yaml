# @package _global_
# Section 5.2.1 of the thesis. Setups: first is its _1, second its _2, and third its "setup 2".
defaults:
  - _thesis_tables
  - _self_
  - override /model: cnf
  - override /data: miniboone
  - override /dynamics: concatsquash
  - override /objective: likelihood
  - override /gradient: adjoint
  - override /trace: hutchinson

study:
  tolerances:
    dopri5:
      first: [1e-6, 1e-8, 1e-4, 1e-6]
      second: [1e-5, 1e-7, 1e-4, 1e-6]
      third: [1e-4, 1e-6, 1e-3, 1e-5]
    ah2:
      first: [1e-4, 1e-6, 1e-2, 1e-4]
      second: [1e-3, 1e-5, 1e-2, 1e-3]
      third: [1e-2, 1e-4, 1e-1, 1e-3]

data: {batch_size: 1000}
dynamics: {hidden: [860, 860], activation: softplus}
