"""Connections and transactions. `sqlite.py` and `postgres.py` fill in the little that differs."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from types import TracebackType
from typing import Any, NamedTuple, Protocol, Self

import sqlalchemy as sa
lazy from alembic import command
lazy from alembic.config import Config

from posterity.errors import NotFoundError, StoreError, quoted
from posterity.storage import forks
from posterity.storage.schema import REVISIONS

Row = tuple[Any, ...]
"""As a driver gives it. Damage can put any type in any column."""


class Outage(StoreError):
    """The server can't be reached or written to, and may come back."""


class DriverCursor(Protocol):
    """What sqlite3's and psycopg's cursors have in common."""

    @property
    def connection(self) -> DriverConnection: ...
    @property
    def rowcount(self) -> int: ...
    def execute(self, text: str, values: Sequence[Any] = ..., /) -> Self: ...
    def executemany(self, text: str, rows: Iterable[Sequence[Any]], /) -> object: ...
    def fetchone(self) -> Any: ...
    def fetchall(self) -> list[Row]: ...
    def __iter__(self) -> Iterator[Row]: ...


class DriverConnection(Protocol):
    def cursor(self) -> DriverCursor: ...
    def rollback(self) -> None: ...
    def close(self) -> None: ...


class Compiled(NamedTuple):
    text: str
    names: Sequence[str]
    """Of its parameters, in order."""
    fixed: dict[str, object]
    """The values of those that the caller doesn't give."""


class Statement:
    """A Core statement, compiled once for each dialect and then run through the driver, which is far quicker."""

    def __init__(self, build: Callable[[], Any]) -> None:
        self.build = build
        self._compiled: dict[str, Compiled] = {}

    def compiled(self, dialect: sa.Dialect) -> Compiled:
        if dialect.name not in self._compiled:
            made = self.build().compile(dialect=dialect)
            fixed = {name: bind.value for bind, name in made.bind_names.items() if not bind.required}
            self._compiled[dialect.name] = Compiled(made.string, made.positiontup, fixed)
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
        self.ready = False
        self.idle: list[DriverConnection] = []
        self.sessions: set[Session] = set()
        """The transactions under way."""
        self.writers: set[int] = set()
        """The threads that are writing, or waiting to."""
        self.inserts = _Inserts(self.dialect)
        forks.OPEN.add(self)

    def address(self) -> str:
        """What opens the same store in another process, password and all."""
        raise NotImplementedError

    def connect(self) -> DriverConnection:
        """A driver's connection, which starts no transaction by itself."""
        raise NotImplementedError

    def revision(self) -> str | None:
        """The stored format, or None where there is no store yet."""
        raise NotImplementedError

    def translated(self, error: BaseException) -> StoreError:
        raise NotImplementedError

    def is_alive(self, connection: DriverConnection) -> bool:
        """Whether one that has lain idle can still be used."""
        return True

    def lease(self, session: Session) -> None:
        """Give a session its cursor, once it is its turn."""
        while session.connection is None:
            try:
                connection = self.idle.pop()
            except IndexError:
                session.connection = self.connect()
            else:
                if self.is_alive(connection):
                    session.connection = connection
                else:
                    connection.close()
        session.cursor = session.connection.cursor()

    def commit(self, session: Session) -> None:
        session.cursor.execute("COMMIT")

    def release(self, session: Session, error: BaseException | None, hang_up: bool) -> None:
        """Undo as much of `lease` as was done, rolling back after an error. A second call does no harm."""
        if (connection := session.connection) is None:
            return
        if error is not None:
            try:
                connection.rollback()
            except self.errors:
                hang_up = True
        session.connection = None
        if hang_up:
            connection.close()
        else:
            self.idle.append(connection)

    def lock(self, session: Session, stream: str | None) -> None:
        """Within a write, keep other writers off one stream, or off the whole store."""

    def insert_many(self, session: Session, table: sa.Table, rows: Iterable[Sequence[Any]]) -> None:
        session.cursor.executemany(self.inserts[table], rows)

    def backup(self, target: Path) -> None:
        """Write a whole copy to a new SQLite file."""
        raise NotImplementedError

    def restore(self, copy: Database) -> None:
        """Hold what a SQLite store holds, and nothing else: all at once, or not at all."""
        raise NotImplementedError

    def reclaim(self) -> None:
        """Give back the space of deleted rows, leaving none of their bytes. Call it outside any transaction.

        Raises `StoreError` if that can't be done just now, as while a long read still sees them.
        """
        raise NotImplementedError

    def still_in_use(self) -> StoreError:
        return StoreError(f"A long read or write of {quoted(self.name)} still holds on to the deleted rows.")

    def check(self) -> None:
        """Have the database check its own pages, where it can."""

    def read(self) -> Session:
        """A transaction that sees whole commits, and waits for no writer."""
        if not (self.ready or self.exists()):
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
                self._upgrade()
            self.ready = found is not None
        return self.ready

    def _upgrade(self) -> None:
        self._migrate()

    def _migrate(self) -> None:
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
        self.ready = False
        with suppress(IndexError):
            while True:
                self.idle.pop().close()

    def before_fork(self) -> None:
        """Leave as little as possible for a child to inherit."""

    def after_fork(self) -> None:
        """In a child, let go of what the parent was using."""
        forks.INHERITED += [*self.sessions, *self.idle]
        self.idle, self.sessions, self.writers = [], set(), set()


class _Inserts(dict[sa.Table, str]):
    """The text that inserts one row, for each table."""

    def __init__(self, dialect: sa.Dialect) -> None:
        self._dialect = dialect

    def __missing__(self, table: sa.Table) -> str:
        return self.setdefault(table, table.insert().compile(dialect=self._dialect).string)


class _Borrowed:
    """A connection lent to Alembic, whose transaction only its session may end."""

    def __init__(self, connection: DriverConnection) -> None:
        self.cursor = connection.cursor
        self.commit = self.rollback = self.close = lambda: None


class Session:
    """One transaction. Drivers' errors become Posterity's here."""

    cursor: DriverCursor
    connection: DriverConnection | None = None
    """One of the database's idle ones, if it was given one."""

    def __init__(self, database: Database, writes: bool) -> None:
        self.database, self.writes = database, writes
        self.thread, self.began = threading.get_ident(), time.monotonic()

    def __enter__(self) -> Session:
        database = self.database
        if self.writes and self.thread in database.writers:
            raise StoreError("This thread is already writing to the store; a write inside it would wait for ever.")
        try:
            with forks.GATE:
                database.sessions.add(self)
            if self.writes:
                database.writers.add(self.thread)
            database.lease(self)
            self.cursor.execute(database.begin_write if self.writes else database.begin_read)
            return self
        except BaseException as error:
            self.__exit__(type(error), error, None)
            raise

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        try:
            if error is None and self in self.database.sessions:  # as it isn't in a forked child
                self.database.commit(self)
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
            database.writers.discard(self.thread)
        database.sessions.discard(self)

    def run(self, statement: Statement, **values: object) -> DriverCursor:
        """The cursor, having run a statement. Fetch its rows before running another."""
        text, names, fixed = statement.compiled(self.database.dialect)
        return self.cursor.execute(text, [values[name] if name in values else fixed[name] for name in names])

    def insert(self, table: sa.Table, row: Sequence[Any]) -> None:
        self.cursor.execute(self.database.inserts[table], row)

    def insert_many(self, table: sa.Table, rows: Iterable[Sequence[Any]]) -> None:
        self.database.insert_many(self, table, rows)


_MIGRATING = threading.Lock()  # Alembic keeps its context in globals
_INTERRUPTS = KeyboardInterrupt, SystemExit  # these may leave a statement half sent
