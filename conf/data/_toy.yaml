batch_size: auto
train_size: 1000000
val_size: 5000
test_size: 10000
