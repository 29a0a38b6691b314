# @package _global_
# The slides' comparison: extra dimensions and evolving weights.
defaults:
  - override /experiment: slides_node

hydra:
  sweeper:
    params:
      dynamics: conv,evolving
      model.augment: 0,1,5
