"""Connections and transactions. `sqlite.py` and `postgres.py` fill in the little that differs."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from types import TracebackType
from typing import Any

import sqlalchemy as sa

from posterity.errors import NotFoundError, StoreError, quoted
from posterity.storage import forks
from posterity.storage.schema import REVISIONS, metadata


class Statement:
    """A Core statement, compiled once for each dialect and then run through the driver, which is far quicker."""

    def __init__(self, build: Callable[[], Any]) -> None:
        self.build = build
        self._compiled: dict[str, tuple[str, list[str], dict[str, Any]]] = {}

    def compiled(self, dialect: sa.Dialect) -> tuple[str, list[str], dict[str, Any]]:
        """Its text, its parameters' names in order, and the values of those that are fixed."""
        if dialect.name not in self._compiled:
            made = self.build().compile(dialect=dialect)
            fixed = {name: bind.value for bind, name in made.bind_names.items() if not bind.required}
            self._compiled[dialect.name] = (made.string, made.positiontup, fixed)
        return self._compiled[dialect.name]


class Database:
    """Where a store lives."""

    name: str
    """For messages and the log; it never holds a password."""
    dialect: sa.Dialect
    errors: tuple[type[Exception], ...]
    """What the driver raises."""
    begin_read: str
    begin_write: str

    def __init__(self) -> None:
        self.pool = sa.QueuePool(self.connect, max_overflow=-1, use_lifo=True, reset_on_return=None)
        self.ready = False
        self.sessions: set[Session] = set()
        self.writers: set[int] = set()
        """The transactions under way; and the threads that are writing."""
        forks.OPEN.add(self)

    def connect(self) -> Any:
        """A driver's connection, which starts no transaction by itself."""
        raise NotImplementedError

    def revision(self) -> str | None:
        """The stored format, or None where there is no store yet."""
        raise NotImplementedError

    def translated(self, error: BaseException) -> StoreError:
        raise NotImplementedError

    def lease(self, session: Session) -> None:
        """Give a session its cursor, once it is its turn."""
        session.connection = self.pool.connect()
        session.cursor = session.connection.cursor()

    def release(self, session: Session, error: BaseException | None, hang_up: bool) -> None:
        """Undo as much of `lease` as was done, rolling back after an error. A second call does no harm."""
        if session.connection is not None and session.connection.is_valid:
            if error is not None:
                with suppress(*self.errors):
                    session.connection.rollback()
            (session.connection.invalidate if hang_up else session.connection.close)()

    def lock(self, session: Session, stream: str | None) -> None:
        """Within a write, keep other writers off one stream, or off the schema."""

    def insert_many(self, session: Session, table: sa.Table, rows: Iterable[Sequence[Any]]) -> None:
        session.cursor.executemany(_INSERTS[table].compiled(self.dialect)[0], rows)

    def backup(self, target: Path) -> None:
        """Write a whole copy to a new SQLite file."""
        raise NotImplementedError

    def check(self) -> None:
        """Have the database check its own pages, where it can."""

    def read(self) -> Session:
        """A transaction that sees whole commits, and waits for no writer."""
        if not self.exists():
            raise self.absent()
        return Session(self, writes=False)

    def absent(self, so: str = "") -> NotFoundError:
        return NotFoundError(
            f"There is no store at {quoted(self.name)}{so}. Name one with --db, or use `new` or `feed --model`."
        )

    def write(self) -> Session:
        """A transaction that is durable once it ends. The store is created if need be."""
        if not (self.ready or self.exists()):
            self._migrate()
        return Session(self, writes=True)

    def exists(self) -> bool:
        """Whether there is a store, which is upgraded if an earlier release wrote it."""
        if not self.ready:
            found = self.revision()
            if found is not None and found not in REVISIONS:
                raise StoreError(
                    f"{quoted(self.name)} has format {quoted(found)}, from a newer release. Upgrade Posterity."
                )
            if found in REVISIONS[:-1]:
                self._migrate()
            self.ready = found is not None
        return self.ready

    def _migrate(self) -> None:
        from alembic import command
        from alembic.config import Config

        package = Path(__file__).parents[1]
        shipped = package / "migrations"  # in a wheel; a checkout keeps them at its top
        config = Config()
        folder = shipped if shipped.is_dir() else package.parents[1] / "migrations"
        config.set_main_option("script_location", str(folder).replace("%", "%%"))
        with _MIGRATING, Session(self, writes=True) as session:
            self.lock(session, None)
            borrowed: Any = _Borrowed(session.cursor.connection)
            pool = sa.StaticPool(lambda: borrowed, reset_on_return=None)
            config.attributes["connection"] = sa.Connection(sa.Engine(pool, self.dialect, sa.make_url("posterity://")))
            try:
                command.upgrade(config, "head")
            except sa.exc.DBAPIError as error:
                raise self.translated(error.orig or error) from None
        self.ready = True

    def close(self) -> None:
        """Close idle connections. Using the store again opens new ones."""
        self.pool.dispose()

    def forked(self) -> None:
        """Let go of what the parent process was using."""
        self.sessions, self.writers = set(), set()


class _Borrowed:
    """A connection lent to Alembic, whose transaction only its session may end."""

    def __init__(self, connection: Any) -> None:
        self.cursor = connection.cursor
        self.commit = self.rollback = self.close = lambda: None


class Session:
    """One transaction. Drivers' errors become Posterity's here."""

    cursor: Any
    connection: Any = None
    """The pool's, if it is from there."""

    def __init__(self, database: Database, writes: bool) -> None:
        self.database, self.writes, self._thread = database, writes, threading.get_ident()

    def __enter__(self) -> Session:
        database = self.database
        if self.writes and self._thread in database.writers:
            raise StoreError("This thread is already writing to the store; a write inside it would wait for ever.")
        try:
            with forks.GATE:
                database.sessions.add(self)
            if self.writes:
                database.writers.add(self._thread)
            database.lease(self)
            self.cursor.execute(database.begin_write if self.writes else database.begin_read)
            return self
        except BaseException as error:
            self.__exit__(type(error), error, None)
            raise

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        try:
            if error is None and self in self.database.sessions:  # as it isn't in a forked child
                self.cursor.execute("COMMIT")
            self.end(error)
        except BaseException as failure:  # Ctrl-C may come at any point, so the ending gets a second go
            self.end(failure)
            if error is None or not isinstance(failure, self.database.errors):
                kind, error = None, failure
        if error is None:
            return
        if isinstance(error, self.database.errors):
            raise self.database.translated(error) from None
        if kind is None:
            raise error

    def end(self, error: BaseException | None) -> None:
        """Let go, rolling back after an error. It does no harm to call this again."""
        database = self.database
        if self not in database.sessions:
            return
        database.release(self, error, error is not None and isinstance(error, (*database.errors, *_INTERRUPTS)))
        if self.writes:
            database.writers.discard(self._thread)
        database.sessions.discard(self)

    def run(self, statement: Statement, **values: Any) -> Any:
        """The cursor, having run a statement. Fetch its rows before running another."""
        text, names, fixed = statement.compiled(self.database.dialect)
        return self.cursor.execute(text, [values[name] if name in values else fixed[name] for name in names])

    def insert(self, table: sa.Table, row: Sequence[Any]) -> None:
        self.cursor.execute(_INSERTS[table].compiled(self.database.dialect)[0], row)

    def insert_many(self, table: sa.Table, rows: Iterable[Sequence[Any]]) -> None:
        self.database.insert_many(self, table, rows)


_INSERTS = {table: Statement(table.insert) for table in metadata.tables.values()}
_MIGRATING = threading.Lock()  # Alembic keeps its context in globals
_INTERRUPTS = KeyboardInterrupt, SystemExit  # these may leave a statement half sent
