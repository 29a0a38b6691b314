# @package _global_
# A VAE with a CNF posterior on the Frey faces, with odeflow's own defaults.
defaults:
  - override /model: vae
  - override /data: frey
