"""Rows into commits. Every write opens a `Writer` (`writer.py`), and ends in `chain.py`."""
