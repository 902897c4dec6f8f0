"""Feeding files on a Dask cluster."""
