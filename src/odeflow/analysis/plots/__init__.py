"""Figures of a training run and of each family's models."""
