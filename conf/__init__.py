"""The Hydra configuration, installed as `odeflow.conf`."""
