"""Generators, readers and DataModules. Nothing here imports a model."""
