name: power
path: null  # downloaded if not given
batch_size: auto
