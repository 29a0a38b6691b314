"""Normalizing flows, and the transforms and objectives around them."""
