defaults: [_images, _self_]
name: frey
path: null  # an NPZ or MAT file; downloaded if not given
