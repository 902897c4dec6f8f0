"""A store in a PostgreSQL database."""

import hashlib
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql.base import PGDialect

from posterity.core.lazy import require
from posterity.errors import DamageError, InputError, StoreError, printable, quoted
from posterity.storage import urls
from posterity.storage.database import Database, Session
from posterity.storage.schema import metadata
from posterity.storage.sqlite import SQLite

_SCHEMES = ("postgresql", "postgres", "postgresql+psycopg")
_DEFAULTS = {  # a server that has vanished is noticed in about a minute, not hours
    "connect_timeout": 10,
    "keepalives_idle": 30,
    "keepalives_interval": 10,
    "keepalives_count": 3,
    "fallback_application_name": "posterity",
}
# Every statement is meant to walk a primary key. Left to its statistics, which lag behind a feed, the planner scans.
# And the server must notice a vanished writer, whose lock would hold up its stream.
_SETTINGS = """
SET enable_seqscan = off; SET enable_bitmapscan = off; SET jit = off;
SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3;
SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'
"""
_TYPES = {sa.Integer: "int4", sa.BigInteger: "int8", sa.Text: "text", sa.LargeBinary: "bytea"}
_OURS = [*metadata.tables, "posteriors", "current_posteriors", "alembic_version"]


class _TooLong(StoreError, InputError):
    """One observation's fault, so that `consume` sets it aside and others in its batch go on."""


def _types(table: sa.Table) -> list[str]:
    return [_TYPES[type(column.type)] for column in table.columns]


class Postgres(Database):
    begin_read = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
    begin_write = "BEGIN ISOLATION LEVEL READ COMMITTED"  # so that whoever gets a lock sees its last holder's commit

    def __init__(self, url: str) -> None:
        super().__init__()
        self.name = urls.public(url, _SCHEMES, "a store")
        self._driver = driver = require("psycopg", "postgres")
        self.dialect = PGDialect(paramstyle="format", dbapi=driver)  # type: ignore[no-untyped-call]
        self.errors = (driver.Error,)
        try:
            given = driver.conninfo.conninfo_to_dict("postgresql://" + url.partition("://")[2])
        except (driver.Error, UnicodeError):
            raise urls.unreadable(_SCHEMES[0], "a store") from None
        self._options = _DEFAULTS | given | {"client_encoding": "utf8"}
        sa.event.listen(self.pool, "checkout", _refuse_closed)

    def connect(self) -> Any:
        driver = self._driver

        def binary_cursor(connection: Any, **options: Any) -> Any:
            cursor = driver.Cursor(connection, **options)
            cursor.format = driver.pq.Format.BINARY  # as text, a block would come in hexadecimal
            return cursor

        connection = driver.connect(autocommit=True, **self._options)
        connection.execute(_SETTINGS)
        connection.cursor_factory = binary_cursor
        return connection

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
        key = hashlib.sha256(f"posterity {stream or ''}".encode()).digest()[:8]
        session.cursor.execute("SELECT pg_advisory_xact_lock(%s)", [int.from_bytes(key, signed=True)])

    def insert_many(self, session: Session, table: sa.Table, rows: Iterable[Sequence[Any]]) -> None:
        with session.cursor.copy(f"COPY {table.name} FROM STDIN (FORMAT BINARY)") as copy:
            copy.set_types(_types(table))
            for row in rows:
                copy.write_row(row)

    def backup(self, target: Path) -> None:
        """Every row of one snapshot, so that the copy has the same hashes."""
        with tempfile.TemporaryDirectory(dir=target.parent) as folder, closing(SQLite(Path(folder, "copy"))) as file:
            with self.read() as ours, file.write() as theirs:
                for table in metadata.tables.values():
                    with ours.cursor.copy(f"COPY {table.name} TO STDOUT (FORMAT BINARY)") as copy:
                        copy.set_types(_types(table))
                        theirs.insert_many(table, copy.rows())
            file.backup(target)

    def translated(self, error: BaseException) -> StoreError:
        name, state = quoted(self.name), getattr(error, "sqlstate", None) or ""
        reason = printable(" ".join(str(error).partition("\n")[0].split()).rstrip("."))
        if not state and reason.startswith(("connection failed", "connection timeout", "failed to resolve")):
            return StoreError(f"Can't connect to the store {name}: {reason}. Check the URL, and that the server is up.")
        if state.startswith(("08", "57P")) or (not state and isinstance(error, self._driver.OperationalError)):
            return StoreError(
                f"The connection to the store {name} was lost: {reason}. No commit is left partial; "
                "`log` shows whether one that was just ending got through."
            )
        if state == "54000" and "index" in reason:
            return _TooLong(f"A key or name is too long for {name}: PostgreSQL indexes about 2,600 bytes. Shorten it.")
        if state.startswith("XX"):
            return DamageError(f"The store {name} is damaged: {reason}. Restore it from a backup.")
        return StoreError(f"Can't use the store {name}: {reason}. Earlier commits are intact.")


def _refuse_closed(connection: Any, *_: object) -> None:
    """Have the pool replace a connection that the server closed while it lay idle. This costs no round trip."""
    try:
        connection.pgconn.consume_input()  # the server's farewell
        connection.pgconn.consume_input()  # and the end of the stream
    except connection.OperationalError:
        raise sa.exc.DisconnectionError from None
