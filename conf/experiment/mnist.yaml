# @package _global_
# A NODE for MNIST that trains on a CPU.
defaults:
  - override /model: node
  - override /data: mnist

model: {stem: [32, 64], tail: [128], label_smoothing: 0.1}
dynamics: {hidden: [16]}
data: {batch_size: 128, crop: 1}
optimizer: {weight_decay: 0.1}
trainer: {max_steps: 1800, val_check_interval: 600}
