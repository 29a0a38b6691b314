batch_size: auto
crop: 0  # shift training images by up to this many pixels
flip: false  # mirror half of them
