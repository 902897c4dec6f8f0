"""Joins storage, reading and models: how observations become commits, and how commits become views."""
