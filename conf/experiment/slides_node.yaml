# @package _global_
# The slides' plain NODE, and the fixed-weight twin of slides_evolving.
defaults:
  - _slides
  - _self_
  - override /model: node
  - override /data: cifar10
  - override /dynamics: conv

