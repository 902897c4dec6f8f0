"""The schema, transactions and block formats. Nothing here knows a formula."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from posterity.errors import NotFoundError, quoted
from posterity.storage.database import Database
lazy from posterity.storage.postgres import Postgres
lazy from posterity.storage.scratch import MEMORY, Scratch
lazy from posterity.storage.sqlite import SQLite


def open_database(location: str | os.PathLike[str]) -> Database:
    """A PostgreSQL URL, a SQLite file or ":memory:". Nothing is touched until it is read or written."""
    if isinstance(location, str) and "://" in location:
        return Postgres(location)
    return Scratch() if location == MEMORY else SQLite(location)


@contextmanager
def copy_of(location: str | os.PathLike[str]) -> Iterator[Path]:
    """A passing copy of a store, which may be upgraded while the store stays as it is."""
    with closing(open_database(location)) as database, tempfile.TemporaryDirectory() as folder:
        if database.revision() is None:
            raise NotFoundError(f"There is no backup at {quoted(database.name)}. Name a file that `backup` wrote.")
        database.backup(copy := Path(folder, "copy.db"))
        yield copy
