# @package _global_
# The slides' network, from Dupont et al.: the ODE acts on the pixels, and the head is linear.
model: {stem: [], tail: [], standardise: false}
dynamics: {hidden: [64, 64], kernels: [1, 3, 1], activation: relu}
# Their batches hold 256 images. Smaller ones learn more in a quarter of an hour.
data: {batch_size: 32}
solver: {rtol: 1e-3}
optimizer: {name: adam, lr: 1e-3, weight_decay: 0, clip: null}
trainer: {max_steps: 2000, val_check_interval: 500, val_rows: 1000, patience: null}
