"""Looking after a whole store."""

import os
from contextlib import closing

from posterity.core.notices import warn
from posterity.engine.ledger import Ledger, find
from posterity.engine.verify import verify
from posterity.errors import PosterityError, StoreError, quoted
from posterity.storage import copy_of, open_database, streams
from posterity.storage.database import Database
from posterity.storage.tables import Tables


def drop(database: Database, name: str) -> None:
    with database.write() as session:
        database.lock(session, name)
        streams.drop(session, find(session, name).id)
    try:
        database.reclaim()
    except StoreError as error:
        warn(f"Stream {quoted(name)} is dropped, but its space is not yet given back. {error}")


def restore(database: Database, backup: str | os.PathLike[str]) -> None:
    """The store is touched only once a copy of the backup is upgraded and verified."""
    try:
        with copy_of(backup) as path, closing(open_database(path)) as copy:
            copy.name = open_database(backup).name
            with copy.read() as session:
                for row in streams.everything(session):
                    verify(Ledger.of(copy, row), Tables(session, row.id), row)
            copy.check()
            database.restore(copy)
    except PosterityError as error:
        raise error.reworded(before=f"Can't restore {quoted(backup)}.") from None
