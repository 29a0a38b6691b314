name: adaptive
interval: 50  # steps between tight solves
error_share: 0.1  # the solver's error, as a share of the minibatch noise
max_rtol: 0.1
