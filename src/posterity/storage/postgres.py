"""A store in a PostgreSQL database."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, cast
from zlib import crc32

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql.base import PGDialect

from posterity.core.extras import require
from posterity.errors import DamageError, InputError, StoreError, printable, quoted
from posterity.storage import urls
from posterity.storage.database import Database, DriverConnection, Outage, Session, Statement
from posterity.storage.schema import metadata
from posterity.storage.sqlite import SQLite

_SCHEMES = ("postgresql", "postgres", "postgresql+psycopg")
_DEFAULTS = {  # a server that has vanished is noticed in half a minute
    "connect_timeout": 10,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 25_000,  # keepalives are sent only while nothing waits to be acknowledged
    "fallback_application_name": "posterity",
}
# Every statement is meant to walk a primary key. Left to its statistics, which lag behind a feed, the planner scans.
# The server must notice a vanished writer, whose lock would hold up its stream; but not take a feed that is busy
# reading its file for one.
_SETTINGS = """
SET enable_seqscan = off; SET enable_bitmapscan = off; SET jit = off;
SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3;
SET tcp_user_timeout = 60000; SET idle_in_transaction_session_timeout = 0;
SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'
"""
# Advisory locks span a whole database, so the first half of each one's key is the schema that holds the store.
_SCHEMA = """(SELECT coalesce(
    (SELECT relnamespace FROM pg_class WHERE oid = to_regclass('streams')),
    (SELECT oid FROM pg_namespace WHERE nspname = current_schema())
)::int4 AS id) AS schema"""
_LOCK_STORE = f"SELECT pg_advisory_xact_lock(id, 0) FROM {_SCHEMA}"
_LOCK_STREAM = f"SELECT pg_advisory_xact_lock_shared(id, 0), pg_advisory_xact_lock(id, %s::int4) FROM {_SCHEMA}"
_PAST_EVERY_STREAM = """
SELECT setval(ids, greatest((SELECT max(id) FROM streams), nextval(ids)))
FROM pg_get_serial_sequence('streams', 'id') AS ids
"""
_READERS_PATIENCE = "5s"  # that `reclaim` waits for a table
_TYPES = {sa.Integer: "int4", sa.BigInteger: "int8", sa.Text: "text", sa.LargeBinary: "bytea"}
_OURS = [*metadata.tables, "posteriors", "current_posteriors", "alembic_version"]


class _TooLong(StoreError, InputError):
    """One observation's fault, so that `consume` sets it aside and others in its batch go on."""


@contextmanager
def _copy(session: Session, table: sa.Table, direction: str) -> Iterator[Any]:
    cursor: Any = session.cursor
    columns = ", ".join(f'"{column.name}"' for column in table.columns)
    with cursor.copy(f"COPY {table.name} ({columns}) {direction} (FORMAT BINARY)") as copy:
        copy.set_types([_TYPES[type(column.type)] for column in table.columns])
        yield copy


class Postgres(Database):
    begin_read = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
    begin_write = "BEGIN ISOLATION LEVEL READ COMMITTED"  # so that whoever gets a lock sees its last holder's commit

    def __init__(self, url: str) -> None:
        self._url = url
        self.name = urls.public(url, _SCHEMES, "a store")
        self._driver = driver = require("psycopg", "postgres")
        self.dialect = PGDialect(paramstyle="format", dbapi=driver)  # type: ignore[no-untyped-call]
        self.errors = (driver.Error,)
        try:
            given = driver.conninfo.conninfo_to_dict("postgresql://" + url.partition("://")[2])
        except driver.Error, UnicodeError:
            raise urls.unreadable(_SCHEMES[0], "a store") from None
        self._options = _DEFAULTS | given | {"client_encoding": "utf8"}
        super().__init__()

    def address(self) -> str:
        return self._url

    def is_alive(self, connection: Any) -> bool:
        """Whether the server has not closed it. This costs no round trip."""
        try:
            connection.pgconn.consume_input()  # the server's farewell
            connection.pgconn.consume_input()  # and the end of the stream
        except self._driver.OperationalError:
            return False
        return True

    def __del__(self) -> None:
        if hasattr(self, "idle"):
            self.close()

    def connect(self) -> DriverConnection:
        driver = self._driver

        def binary_cursor(connection: Any, **options: Any) -> Any:
            cursor = driver.Cursor(connection, **options)
            cursor.format = driver.pq.Format.BINARY  # as text, a block would come in hexadecimal
            return cursor

        connection = driver.connect(autocommit=True, **self._options)
        connection.execute(_SETTINGS)
        connection.cursor_factory = binary_cursor
        return cast(DriverConnection, connection)

    def revision(self) -> str | None:
        with Session(self, writes=False) as session:
            visible = "SELECT relname FROM pg_class WHERE relname = ANY(%s) AND pg_table_is_visible(oid)"
            names = {name for (name,) in session.cursor.execute(visible, [_OURS])}
            if not names:
                return None
            ours = names >= {"alembic_version", "current_posteriors"}
            found = ours and session.cursor.execute("SELECT * FROM alembic_version").fetchone()
        if not found:
            raise StoreError(
                f"{quoted(self.name)} is not a Posterity store, and has a table {quoted(min(names))} of its own. "
                "Name another database, or an empty schema by adding ?options=-csearch_path%3DSCHEMA."
            )
        return str(found[0])

    def lock(self, session: Session, stream: str | None) -> None:
        """An advisory lock, since the stream may have no row to lock yet. Waiters are served in turn."""
        if stream is None:
            session.cursor.execute(_LOCK_STORE)
        else:
            session.cursor.execute(_LOCK_STREAM, [crc32(stream.encode()) >> 1 or 1])

    def insert_many(self, session: Session, table: sa.Table, rows: Iterable[Sequence[Any]]) -> None:
        with _copy(session, table, "FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)

    def backup(self, target: Path) -> None:
        """Every row of one snapshot, so that the copy has the same hashes."""
        with tempfile.TemporaryDirectory(dir=target.parent) as folder, closing(SQLite(Path(folder, "copy"))) as file:
            with self.read() as ours, file.write() as theirs:
                for table in metadata.tables.values():
                    with _copy(ours, table, "TO STDOUT") as copy:
                        theirs.insert_many(table, copy.rows())
            file.backup(target)

    def restore(self, copy: Database) -> None:
        with copy.read() as theirs, self.write() as ours:
            self.lock(ours, None)
            for table in metadata.tables.values():
                ours.run(Statement(table.delete))
                ours.insert_many(table, theirs.run(Statement(table.select)))
            ours.cursor.execute(_PAST_EVERY_STREAM)

    def reclaim(self) -> None:
        try:
            with closing(self.connect()) as connection:
                cursor = connection.cursor()
                cursor.execute(f"SET lock_timeout = '{_READERS_PATIENCE}'")
                cursor.execute(f"VACUUM (FULL, ANALYZE) {', '.join(metadata.tables)}")
        except self.errors as error:
            if getattr(error, "sqlstate", None) == "55P03":  # lock_not_available
                raise self.still_in_use() from None
            raise self.translated(error) from None

    def translated(self, error: BaseException) -> StoreError:
        name, state = quoted(self.name), getattr(error, "sqlstate", None) or ""
        reason = printable(" ".join(str(error).partition("\n")[0].split()).rstrip("."))
        if not state and reason.startswith(("connection failed", "connection timeout", "failed to resolve")):
            return Outage(f"Can't connect to the store {name}: {reason}. Check the URL, and that the server is up.")
        if state.startswith(("08", "57P")) or (not state and isinstance(error, self._driver.OperationalError)):
            return Outage(
                f"The connection to the store {name} was lost: {reason}. No commit is left partial; "
                "`log` shows whether one that was just ending got through."
            )
        if state == "54000" and "index" in reason:
            return _TooLong(f"A key or name is too long for {name}: PostgreSQL indexes about 2,600 bytes. Shorten it.")
        if state in ("XX001", "XX002"):  # data_corrupted, index_corrupted
            return DamageError(f"The store {name} is damaged: {reason}. Restore it from a backup.")
        kind = Outage if state == "25006" else StoreError  # a standby, which a failover may yet promote
        return kind(f"Can't use the store {name}: {reason}. Earlier commits are intact.")
