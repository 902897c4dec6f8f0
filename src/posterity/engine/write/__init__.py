"""Rows into commits. Every writer goes through `commit.py`."""
