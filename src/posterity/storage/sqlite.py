"""A store in one SQLite file."""

import os
import sqlite3
import time
from collections.abc import Iterable, Sequence
from contextlib import closing
from functools import cache
from itertools import chain, islice
from pathlib import Path
from threading import Lock
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import sqlite

from posterity.errors import DamageError, StoreError, quoted
from posterity.storage.database import Database, Lease, Session
from posterity.storage.locking import FileLock
from posterity.storage.schema import keys, snapshots

_PATIENCE = 60  # seconds to wait for another program's lock; our own writers queue for as long as it takes
_TOGETHER = 100
_PRAGMAS = "synchronous=FULL", "fullfsync=ON", "cell_size_check=ON", "journal_size_limit=16777216", "cache_size=-16000"


@cache
def _insert_together(table: sa.Table) -> str:
    head, _, values = str(table.insert().compile(dialect=SQLite.dialect)).partition(" VALUES ")
    return f"{head} VALUES {', '.join([values] * _TOGETHER)}"


def _log_ahead(cursor: sqlite3.Cursor) -> None:
    deadline = time.monotonic() + _PATIENCE
    while True:
        try:
            cursor.execute("PRAGMA journal_mode=WAL").fetchall()
            return
        except sqlite3.OperationalError as error:  # this switch ignores the busy timeout
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


class SQLite(Database):
    dialect = sqlite.dialect()
    errors = (sqlite3.Error,)
    begin_read = "BEGIN"
    begin_write = "BEGIN IMMEDIATE"

    def __init__(self, location: str | os.PathLike[str]) -> None:
        self.name = os.fspath(location)
        if self.name in ("", ":memory:"):
            raise StoreError(f"A store is a file, so it can't be {quoted(self.name)}. `Model.update` needs no store.")
        self.path = Path(location).expanduser().resolve()
        self._turn = Lock()
        self._lock: FileLock | None = None
        self._writer: sqlite3.Cursor | None = None
        super().__init__()

    def connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self.path, timeout=_PATIENCE, isolation_level=None, check_same_thread=False)
        for pragma in _PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")
        return connection

    def revision(self) -> str | None:
        if not os.path.exists(self.path):
            return None
        with Session(self, writes=False) as session:
            tables = {name for (name,) in session.cursor.execute("SELECT name FROM sqlite_master")}
            if not tables and self.path.stat().st_size != 1:  # SQLite takes any one byte for an empty database
                return None
            found = "alembic_version" in tables and session.cursor.execute("SELECT * FROM alembic_version").fetchone()
        if not found or "current_posteriors" not in tables:
            raise self._foreign()
        return str(found[0])

    def _foreign(self) -> StoreError:
        return StoreError(f"{quoted(self.name)} is not a Posterity store. Name another file with --db.")

    def lease(self, writes: bool) -> Lease:
        """Writers share one connection, and block on one file lock, which is held until COMMIT returns.

        SQLite's own lock is polled, so a busy writer starves the rest; and it is released before the automatic
        checkpoint, which before SQLite 3.51.3 can corrupt the file if it overlaps another connection's commit.
        """
        if not writes:
            return super().lease(writes)
        self._turn.acquire()
        try:
            if self._lock is None:
                self._lock = FileLock(f"{self.path}-lock")
            self._lock.acquire()
            if self._writer is None:
                self._writer = self.connect().cursor()
                _log_ahead(self._writer)
        except BaseException as error:
            self._release(True)
            if isinstance(error, OSError):
                raise StoreError(f"Can't write to the store {quoted(self.name)}: {error.strerror}.") from None
            raise
        return self._writer, self._release

    def _release(self, hang_up: bool) -> None:
        try:
            if hang_up and self._writer:
                writer, self._writer = self._writer, None
                writer.connection.close()
            if self._lock:
                self._lock.release()
            if hang_up and self._lock:
                self._lock.close()
                self._lock = None
        finally:
            self._turn.release()

    def close(self) -> None:
        super().close()
        if self._turn.acquire(blocking=False):
            self._release(True)

    def forked(self) -> None:
        if self._lock:
            self._lock.close()
        self._turn, self._lock, self._writer = Lock(), None, None

    def insert_many(self, session: Session, table: sa.Table, rows: Iterable[Sequence[Any]]) -> None:
        """Narrow rows go in a hundred to a statement: each statement hands the interpreter to another thread."""
        if table not in (keys, snapshots):
            return super().insert_many(session, table, rows)
        rows = iter(rows)
        while len(some := list(islice(rows, _TOGETHER))) == _TOGETHER:
            session.cursor.execute(_insert_together(table), list(chain.from_iterable(some)))
        return super().insert_many(session, table, some)

    def backup(self, target: Path) -> None:
        try:
            with closing(self.connect()) as connection:
                connection.execute("VACUUM INTO ?", (str(target),))
        except sqlite3.Error as error:
            raise StoreError(f"Can't back up {quoted(self.name)}: {error}.") from None

    def check(self) -> None:
        with self.read() as session:
            (verdict,) = session.cursor.execute("PRAGMA integrity_check(1)").fetchone()
        if verdict != "ok":
            raise self.translated(sqlite3.DatabaseError(verdict))

    def translated(self, error: BaseException) -> StoreError:
        name = quoted(self.name)
        match getattr(error, "sqlite_errorcode", 0) & 0xFF:
            case sqlite3.SQLITE_NOTADB:
                return self._foreign()
            case sqlite3.SQLITE_FULL | sqlite3.SQLITE_IOERR:
                return StoreError(f"Can't use the store {name}: {error}. Is the disk full? Earlier commits are intact.")
            case sqlite3.SQLITE_READONLY | sqlite3.SQLITE_CANTOPEN | sqlite3.SQLITE_PERM:
                return StoreError(
                    f"Can't use the store {name}: {error}. It must be a writable file in a writable folder; "
                    "only a copy made by `backup` can be read in a read-only one."
                )
            case sqlite3.SQLITE_BUSY | sqlite3.SQLITE_LOCKED:
                return StoreError(f"Another program has kept the store {name} locked for {_PATIENCE} seconds.")
            case sqlite3.SQLITE_TOOBIG:
                return StoreError(f"This is too large for the store {name}: {error}.")
        return DamageError(f"The store {name} is damaged: {quoted(error)}. Restore it from a backup.")
