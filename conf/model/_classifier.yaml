augment: 0  # zeros, or zero channels, added to the state
label_smoothing: 0.0
# For images:
stem: auto  # channels of the halving stages before the block; [] for none
tail: auto  # and after it
standardise: true  # false scales pixels to [0, 1]
