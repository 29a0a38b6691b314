name: hutchinson
noise: rademacher  # or gaussian
