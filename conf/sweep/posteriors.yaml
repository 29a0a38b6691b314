# @package _global_
# The four posteriors with one encoder, decoder and budget, after Table 5.21.
defaults:
  - override /experiment: frey

hydra:
  sweeper:
    params:
      model.posterior: gaussian,planar,iaf,cnf
