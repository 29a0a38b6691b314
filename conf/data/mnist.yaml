defaults: [_images, _self_]
name: mnist
path: null  # downloaded if not given
val_share: 0.05
split_seed: 0
