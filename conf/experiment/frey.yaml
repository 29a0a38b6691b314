# @package _global_
# A VAE with a CNF posterior on the Frey faces, chosen on the validation set.
defaults:
  - override /model: vae
  - override /data: frey
