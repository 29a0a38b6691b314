# @package _global_
# A VAE with a CNF posterior on the Frey faces: the defaults, with detail latents and more steps.
defaults:
  - override /model: vae
  - override /data: frey

model: {detail: 2}
trainer: {max_steps: 7000}
