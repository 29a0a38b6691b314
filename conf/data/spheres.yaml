defaults: [_toy, _self_]
name: spheres
dim: 2
train_size: 2000
val_size: 1000
test_size: 2000
