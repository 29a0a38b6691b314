name: auto
noise: rademacher  # or gaussian
