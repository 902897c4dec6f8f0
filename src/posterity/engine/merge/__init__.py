"""Applying another store's commits."""
