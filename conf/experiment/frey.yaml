# @package _global_
# A VAE with a CNF posterior on the Frey faces: the defaults, trained for longer.
defaults:
  - override /model: vae
  - override /data: frey

trainer: {max_steps: 7000}
