# @package _global_
# The slides' NODE with evolving weights.
defaults:
  - _slides
  - _self_
  - override /model: node
  - override /data: cifar10
  - override /dynamics: evolving

