"""Pooling: a hierarchical model in which each key's parameter is drawn from a prior that the whole fleet shares."""
