"""A store in one SQLite file."""

import os
import sqlite3
import time
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from functools import cache
from itertools import chain, islice
from pathlib import Path
from threading import RLock, get_ident
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import sqlite

from posterity.errors import DamageError, StoreError, quoted
from posterity.storage import forks
from posterity.storage.database import Database, Session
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
        self._turn = RLock()  # not to be taken twice, but because it knows whose it is
        self._lock: FileLock | None = None
        self._writer: sqlite3.Cursor | None = None
        super().__init__()

    def connect(self) -> sqlite3.Connection:
        # SQLite would think that it held the parent's locks on the file, and take none of its own.
        if any(getattr(session.database, "path", None) == self.path for session in forks.CROSSED):
            raise StoreError(
                f"This process was forked during a read or write of {quoted(self.name)}, so it can't use that store. "
                'Finish that first, or start processes with "spawn".'
            )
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

    def lease(self, session: Session) -> None:
        """Writers share one connection, and block on one file lock, which is held until COMMIT returns.

        SQLite's own lock is polled, so a busy writer starves the rest; and it is released before the automatic
        checkpoint, which before SQLite 3.51.3 can corrupt the file if it overlaps another connection's commit.
        """
        if not session.writes:
            super().lease(session)
            return
        self._turn.acquire()
        try:
            if self._lock is None:
                self._lock = FileLock(f"{self.path}-lock")
            self._lock.acquire()
        except OSError as error:
            raise StoreError(f"Can't write to the store {quoted(self.name)}: {error.strerror}.") from None
        if self._writer is None:
            _log_ahead(writer := self.connect().cursor())
            self._writer = writer
        session.cursor = self._writer

    def release(self, session: Session, error: BaseException | None, hang_up: bool) -> None:
        if not session.writes:
            super().release(session, error, hang_up)
        elif self._turn._is_owned():  # type: ignore[attr-defined]
            if error is not None and self._writer:
                with suppress(sqlite3.Error):  # closing wouldn't, for as long as a traceback holds on to the cursor
                    self._writer.connection.rollback()
            self._end_turn(hang_up)

    def _end_turn(self, hang_up: bool) -> None:
        if hang_up and self._writer:
            self._writer.connection.close()
            self._writer = None
        if lock := self._lock:
            lock.release()
            if hang_up:
                self._lock = None
                lock.close()
        self._turn.release()

    def close(self) -> None:
        super().close()
        if get_ident() not in self.writers and self._turn.acquire(blocking=False):
            self._end_turn(hang_up=True)

    def forked(self) -> None:
        super().forked()
        if self._lock:
            self._lock.close()
        self._turn, self._lock, self._writer = RLock(), None, None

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
            with self.read(), closing(self.connect()) as connection:  # the session is for a fork to see
                connection.execute("VACUUM INTO CAST(? AS TEXT)", (os.fsencode(target),))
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
