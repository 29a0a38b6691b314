hidden: auto
activation: auto  # tanh, softplus, silu or relu
