defaults: [_images, _self_]
name: images
path: null
val_path: null
test_path: null
size: null  # a side or [height, width]; by default the commonest, at most 64
val_share: 0.1
test_share: 0.1
split_seed: 0
