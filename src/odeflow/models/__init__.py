"""The three model families, as plain modules."""
