"""Feeding files, frames and pipes, and what an input is to those fed before it."""
