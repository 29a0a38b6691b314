"""LightningModules, callbacks, and the training run that joins them."""
