# @package _global_
# Section 5.1 of the thesis. study.setup=second gives the looser tolerances of Tables 5.3 and 5.4.
defaults:
  - _thesis
  - _self_
  - override /model: cnf
  - override /data: 8gaussians
  - override /dynamics: squash
  - override /objective: likelihood
  - override /gradient: adjoint
  - override /trace: exact

study:
  tolerances:
    dopri5: {first: [1e-5, 1e-5, 1e-3, 1e-3], second: [1e-4, 1e-4, 1e-3, 1e-3]}
    ah2: {first: [1e-3, 1e-3, 1e-1, 1e-1], second: [1e-2, 1e-2, 1e-1, 1e-1]}

data: {batch_size: 100, val_size: 1000, test_size: 1000, thesis_test: true}
model: {end_time: 0.5, transform: none}
dynamics: {hidden: [64, 64, 64], activation: tanh}
eval_solver: {rtol: 1e-5}
optimizer: {name: adam, lr: 1e-3, weight_decay: 1e-5, schedule: constant}
trainer: {max_steps: 10000, val_check_interval: 1000, patience: null}
