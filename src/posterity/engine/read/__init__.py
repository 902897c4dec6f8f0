"""Commits into views and histories."""
