"""A store in one SQLite file."""

import os
import sqlite3
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from threading import RLock, get_ident
from typing import cast

from sqlalchemy.dialects import sqlite

from posterity.core.files import new_file, temporary_folder
from posterity.errors import DamageError, StoreError, quoted
from posterity.storage import forks
from posterity.storage.database import Database, Session
from posterity.storage.locking import FileLock
from posterity.storage.sqlite_file import FileConnection, StoreFile

_PATIENCE = 60  # seconds to wait for another program's lock; our own writers queue for as long as it takes
_READERS_PATIENCE = 5  # seconds that `reclaim` waits for readers of what was deleted
_BRIEF = 1  # a fork waits for another thread's transaction until that is so many seconds old
_RECHECK = 0.02  # a write that took more seconds looks again at whether the file was replaced
_PRAGMAS = "fullfsync=ON", "cell_size_check=ON", "journal_size_limit=16777216", "cache_size=-16000"


class _Unreadable(StoreError):
    """The file is no SQLite database as it stands, so `restore` can't write into it."""


def _switch_to_wal(cursor: sqlite3.Cursor) -> None:
    deadline = time.monotonic() + _PATIENCE
    while True:
        try:
            cursor.execute("PRAGMA journal_mode=WAL").fetchall()
            cursor.execute("PRAGMA schema_version").fetchall()  # the first read makes the WAL and its index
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
    synchronous = "FULL"

    def __init__(self, location: str | os.PathLike[str]) -> None:
        self._turn = RLock()  # never taken twice, but an RLock knows which thread holds it
        self._lock: FileLock | None = None
        self._writer: sqlite3.Cursor | None = None
        self._file: StoreFile | None = None
        super().__init__()
        self.name = os.fspath(location)
        if not self.name:
            raise StoreError('A store needs the name of a file, or ":memory:".')
        self.path = self._given = Path(location).expanduser().resolve()
        """`path` leads to an upgraded copy, where the given file has an old format and is read-only."""

    def address(self) -> str:
        return str(self._given)

    def connect(self) -> FileConnection:
        if self._file and self._file.connections and self._file.is_moved():
            raise self._replaced()
        connection = sqlite3.connect(
            self.path, timeout=_PATIENCE, isolation_level=None, check_same_thread=False, factory=FileConnection
        )
        try:
            self._file = self._registered(connection)
            for pragma in (f"synchronous={self.synchronous}", *_PRAGMAS):
                connection.execute(f"PRAGMA {pragma}")
        except BaseException:
            connection.close()
            raise
        return connection

    def _registered(self, connection: FileConnection) -> StoreFile:
        name, wal = quoted(self.name), Path(f"{self.path}-wal")
        if (file := connection.register(self.path)) is None:
            raise StoreError(
                f"This process was forked during a read or write of {name}, so it can't use that store. "
                'Finish that first, or start processes with "spawn".'
            )
        with suppress(FileNotFoundError):
            if wal.stat().st_size and file.is_backup():  # SQLite would apply the one to the other, and ruin it
                raise _Unreadable(
                    f"{name} is a backup that was put in the place of a store, whose {quoted(wal.name)} is still "
                    "there. Use `posterity restore BACKUP`, which does that safely."
                )
        return file

    def revision(self) -> str | None:
        if not os.path.exists(self.path):
            return None
        with Session(self, writes=False) as session:
            tables = {name for (name,) in session.cursor.execute("SELECT name FROM sqlite_master")}
            if not tables and self.path.stat().st_size != 1:  # SQLite takes any one byte for an empty database
                return None
            found = "alembic_version" in tables and session.cursor.execute("SELECT * FROM alembic_version").fetchone()
        if not found or "current_posteriors" not in tables:
            raise self._foreign(StoreError)
        return str(found[0])

    def _upgrade(self) -> None:
        """A file that can't be written is read through an upgraded copy."""
        effective = os.access in os.supports_effective_ids
        if all(os.access(each, os.W_OK, effective_ids=effective) for each in (self.path, self.path.parent)):
            return self._migrate()
        with closing(SQLite(temporary_folder(self) / "store.db")) as copy:
            self.backup(copy.path)
            copy.exists()
        self.close()
        self.path, self._file = copy.path, None
        return None

    def _foreign(self, kind: type[StoreError]) -> StoreError:
        return kind(f"{quoted(self.name)} is not a Posterity store. Name another file with --db.")

    def _replaced(self) -> StoreError:
        return StoreError(
            f"The file {quoted(self.name)} was moved, deleted or replaced while it was open, so nothing more is "
            "written to it. Put it back, or use `posterity restore BACKUP`; then start this program again."
        )

    # Transactions

    def lease(self, session: Session) -> None:
        if session.writes:
            self._take_turn()
            session.cursor = self._writing_cursor()
        else:
            super().lease(session)

    def _take_turn(self) -> None:
        """Writers share one connection, and block on one file lock, which is held until COMMIT returns.

        SQLite's own lock is polled, so a busy writer starves the rest; and it is released before the automatic
        checkpoint, which before SQLite 3.51.3 can corrupt the file if it overlaps another connection's commit.
        """
        self._turn.acquire()
        try:
            if self._lock is None:
                if self.path != self._given:
                    raise StoreError(f"Can't write to the store {quoted(self.name)}: it is read-only.")
                self._lock = FileLock(f"{self.path}-lock")
            self._lock.acquire()
        except OSError as error:
            raise StoreError(f"Can't write to the store {quoted(self.name)}: {error.strerror}.") from None

    def _writing_cursor(self) -> sqlite3.Cursor:
        if self._writer is None:
            if not self.path.exists():
                if self.ready:
                    raise self._replaced()
                Path(f"{self.path}-shm").unlink(missing_ok=True)  # a deleted store's, which may still be open
            _switch_to_wal(writer := self.connect().cursor())
            cast(StoreFile, self._file).lock()
            self._writer = writer
        if cast(StoreFile, self._file).is_replaced():
            self._follow_a_move()
            raise self._replaced()
        return self._writer

    def _follow_a_move(self) -> None:
        """Empty the WAL into a file that was moved. It would lack those commits, and they would ruin its successor."""
        if self._writer and self._file and self._file.left_its_wal():
            with suppress(sqlite3.Error):
                self._checkpoint(self._writer, patience=0)

    @staticmethod
    def _checkpoint(cursor: sqlite3.Cursor, patience: float) -> bool:
        """Whether the WAL could be emptied, after waiting so many seconds for its readers."""
        cursor.execute(f"PRAGMA busy_timeout={patience * 1000:.0f}").fetchall()
        try:
            return not cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()[0][0]
        finally:
            cursor.execute(f"PRAGMA busy_timeout={_PATIENCE * 1000}").fetchall()

    def commit(self, session: Session) -> None:
        if not (file := self._file):
            raise self._replaced()
        if session.writes:
            if time.monotonic() - session.began > _RECHECK and file.is_replaced():
                raise self._replaced()
            session.cursor.execute("COMMIT")
            file.note_commit()
            return
        if not file.locked and session.cursor.execute("PRAGMA journal_mode").fetchall() == [("wal",)]:
            file.lock()
        session.cursor.execute("COMMIT")

    def release(self, session: Session, error: BaseException | None, hang_up: bool) -> None:
        if not session.writes:
            super().release(session, error, hang_up)
        elif self._turn._is_owned():  # type: ignore[attr-defined]
            if error is not None and self._writer:
                with suppress(sqlite3.Error):  # closing wouldn't, for as long as a traceback holds on to the cursor
                    self._writer.connection.rollback()
            self._end_turn(hang_up)

    def _end_turn(self, hang_up: bool) -> None:
        if hang_up and (writer := self._writer):
            self._writer = None
            writer.connection.close()
        if lock := self._lock:
            lock.release()
            if hang_up:
                self._lock = None
                lock.close()
        self._turn.release()

    @contextmanager
    def _alone(self) -> Iterator[sqlite3.Cursor]:
        """The writers' turn, for a statement that can't be inside a transaction."""
        with Session(self, writes=True) as session:
            cursor = self._writing_cursor()
            session.cursor.execute("COMMIT")
            yield cursor
            cast(StoreFile, self._file).note_commit()
            session.cursor.execute("BEGIN")

    def close(self) -> None:
        super().close()
        if get_ident() not in self.writers and self._turn.acquire(blocking=False):
            self._follow_a_move()
            self._end_turn(hang_up=True)

    def __del__(self, finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if not finalizing():  # by then this module's names are gone, and the driver closes its own connections
            self.close()

    def before_fork(self) -> None:
        for session in list(self.sessions):
            if session.thread != get_ident():
                while session in self.sessions and time.monotonic() < session.began + _BRIEF:
                    time.sleep(0.001)
        self.close()

    def after_fork(self) -> None:
        super().after_fork()
        forks.INHERITED.append(self._writer)
        if self._lock:
            self._lock.close()
        self._turn, self._lock, self._writer, self._file = RLock(), None, None, None

    # The whole file

    def backup(self, target: Path) -> None:
        with Session(self, writes=False), closing(self.connect()) as connection:  # a fork waits for the session
            try:
                connection.execute("VACUUM INTO CAST(? AS TEXT)", (os.fsencode(target),))
            except sqlite3.OperationalError as error:  # the fault may be the target's
                raise StoreError(f"Can't back up {quoted(self.name)}: {error}.") from None

    def restore(self, copy: Database) -> None:
        """The pages are written in one transaction, so programs that have the store open go on with the new ones."""
        try:
            if self.revision() is not None:
                with self._alone() as cursor, closing(copy.connect()) as source:
                    cast(sqlite3.Connection, source).backup(cursor.connection)
                return
        except _Unreadable, DamageError:
            pass
        self.close()
        try:
            self._take_turn()
            self._set_aside()
            with new_file(self.path, replace=False) as partial:
                copy.backup(partial)
        finally:
            self._end_turn(hang_up=True)

    def _set_aside(self) -> None:
        """Keep an unreadable file and its WAL under another name, in case something can be saved from them."""
        aside = f"{self.path}.damaged-{os.urandom(3).hex()}"
        for suffix in ("", "-wal"):
            with suppress(FileNotFoundError):
                os.rename(f"{self.path}{suffix}", f"{aside}{suffix}")
        Path(f"{self.path}-shm").unlink(missing_ok=True)

    def reclaim(self) -> None:
        with self._alone() as cursor:
            cursor.execute("VACUUM")
            emptied = self._checkpoint(cursor, _READERS_PATIENCE)
        if not emptied:
            raise self.still_in_use()

    def check(self) -> None:
        with self.read() as session:
            (verdict,) = session.cursor.execute("PRAGMA integrity_check(1)").fetchone()
        if verdict != "ok":
            raise self._damaged(verdict)

    def _damaged(self, reason: object) -> DamageError:
        return DamageError(f"The store {quoted(self.name)} is damaged: {quoted(reason)}. Restore it from a backup.")

    def translated(self, error: BaseException) -> StoreError:
        name = quoted(self.name)
        match getattr(error, "sqlite_errorcode", 0) & 0xFF:
            case sqlite3.SQLITE_CORRUPT:
                return self._damaged(error)
            case 0 if "decode" in str(error):  # stored text that is no longer UTF-8
                return self._damaged(error)
            case sqlite3.SQLITE_NOTADB:
                return self._foreign(_Unreadable)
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
        return StoreError(f"Can't use the store {name}: {quoted(error)}. `verify` tells whether it is damaged.")
