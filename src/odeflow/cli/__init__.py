"""The `odeflow` command. Only this package imports Hydra and OmegaConf."""
