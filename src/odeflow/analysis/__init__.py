"""Plots, diagnostics and sweep reports."""
