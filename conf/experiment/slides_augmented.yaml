# @package _global_
# The slides' NODE with extra dimensions; they also try model.augment=1.
defaults:
  - _slides
  - _self_
  - override /model: node
  - override /data: cifar10
  - override /dynamics: conv

model: {augment: 5}
