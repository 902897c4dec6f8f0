"""The schema, transactions and block formats. Nothing here knows a formula."""

import os

from posterity.storage.database import Database


def open_database(location: str | os.PathLike[str]) -> Database:
    """A PostgreSQL URL or a SQLite file. Nothing is touched until it is read or written."""
    if isinstance(location, str) and "://" in location:
        from posterity.storage.postgres import Postgres

        return Postgres(location)
    from posterity.storage.sqlite import SQLite

    return SQLite(location)
