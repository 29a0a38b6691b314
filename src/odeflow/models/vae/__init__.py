"""Variational autoencoders with flow posteriors."""

from odeflow.models.vae.vae import VAE

__all__ = ["VAE"]
