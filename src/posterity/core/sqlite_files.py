"""Telling that a file belongs to an open SQLite database, without opening it.

Closing any descriptor of such a file cancels all the locks that this process holds on it, and commits can then be lost.
"""

import os


def in_use(path: str | os.PathLike[str]) -> bool:
    """Whether this is a database with a live write-ahead log, or one of that log's two files."""
    database = os.path.realpath(path).removesuffix("-wal").removesuffix("-shm")
    return os.path.exists(database + "-shm")
