# @package _global_
# A NODE for CIFAR-10 that trains on a CPU. For a folder of images, add data=images data.path=...
defaults:
  - override /model: node
  - override /data: cifar10
  - override /solver: rk4

model: {stem: [32, 96], tail: [192, 192], label_smoothing: 0.1}
dynamics: {hidden: [32]}
solver: {steps: 1}
data: {batch_size: 128, crop: 2, flip: true, val_share: 0.04}
optimizer: {weight_decay: 0.1}
trainer: {max_steps: 8000, val_check_interval: 1600}
