# @package _global_
# Section 5.2 of the thesis. Its code discarded the weight decay that its text gives, so there is none.
defaults: [_thesis, _self_]

model: {end_time: 1.0, transform: none}
eval_solver: {rtol: 1e-6, atol: 1e-8, norm: batch}
optimizer: {name: adam, lr: 1e-3, weight_decay: 0, schedule: plateau, plateau_patience: 10}
trainer: {max_steps: 200000, val_check_interval: 200, val_rows: 200000, patience: 30}
