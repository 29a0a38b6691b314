# @package _global_
# Section 5.3 of the thesis. An epoch there is 16 steps.
defaults:
  - _thesis
  - _self_
  - override /model: vae
  - override /data: frey
  - override /dynamics: concat
  - override /gradient: adjoint
  - override /trace: hutchinson

study:
  seminorm: {dopri5: false}
  tolerances:
    dopri5: {first: [1e-5, 1e-5, 1e-3, 1e-3], second: [1e-4, 1e-4, 1e-3, 1e-3]}
    ah2: {first: [1e-3, 1e-3, 1e-1, 1e-1], second: [1e-2, 1e-2, 1e-1, 1e-1]}

data: {batch_size: 100}
model:
  latent: 64
  flows: 2
  rank: 20
  end_time: 0.5
  networks: gated
  likelihood: categorical
  variance_range: [0.01, 7.0]
  standardise: false
  warmup_steps: 1600
  samples: 0
dynamics: {hidden: [512, 512], activation: softplus}
eval_solver: {rtol: 1e-5, norm: batch}
optimizer: {name: adamax, lr: 5e-4, weight_decay: 0, schedule: constant}
trainer: {precision: 32-true, max_steps: 32000, val_check_interval: 16, patience: 100}
