# @package _global_
# Section 5.1 of the thesis, with its first solver setup.
defaults:
  - override /model: cnf
  - override /data: 8gaussians
  - override /dynamics: squash
  - override /objective: likelihood
  - override /gradient: adjoint
  - override /trace: exact

study:
  tolerance: {ah2: 1e-3}

data: {batch_size: 100, val_size: 1000, test_size: 1000, thesis_test: true}
model: {end_time: 0.5, transform: none}
dynamics: {hidden: [64, 64, 64], activation: tanh}
solver:
  rtol: ${oc.select:study.tolerance.${solver.method},1e-5}
  warm_start: false
optimizer: {name: adam, lr: 1e-3, weight_decay: 1e-5, schedule: constant, clip: null}
trainer: {max_steps: 10000, val_check_interval: 1000, patience: null, average_steps: 0}
