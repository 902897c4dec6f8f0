"""The table of streams."""

from functools import partial
from typing import NamedTuple

import sqlalchemy as sa

from posterity.errors import quoted
from posterity.storage import checksums
from posterity.storage.database import Session, Statement
from posterity.storage.schema import metadata, streams

_FIELDS = ("name", "model", "timezone", "created", "crc")
_ALL = Statement(lambda: sa.select(streams).order_by(streams.c.id))
_NAMED = Statement(lambda: sa.select(streams).where(streams.c.name == sa.bindparam("name")))
_CREATE = Statement(lambda: sa.insert(streams).inline().values({name: sa.bindparam(name) for name in _FIELDS}))
_SEAL = Statement(
    lambda: sa.update(streams).where(streams.c.id == sa.bindparam("stream")).values(crc=sa.bindparam("seal"))
)
_CLEAR = [
    Statement(partial(sa.delete(table).where, table.c.stream == sa.bindparam("stream")))
    for table in metadata.tables.values()
    if table is not streams
]
_DROP = Statement(lambda: sa.delete(streams).where(streams.c.id == sa.bindparam("stream")))


class StreamRow(NamedTuple):
    id: int
    name: str
    model: str
    timezone: str
    created: int


def _checked(row: tuple[int, str, str, str, int, int]) -> StreamRow:
    if checksums.text_crc(*row[:-1]) != row[-1]:
        raise checksums.damaged(f"the description of stream {quoted(row[1])}")
    return StreamRow(*row[:-1])


def everything(session: Session) -> list[StreamRow]:
    return [_checked(row) for row in session.run(_ALL).fetchall()]


def named(session: Session, name: str) -> StreamRow | None:
    rows = session.run(_NAMED, name=name).fetchall()
    return _checked(rows[0]) if rows else None


def create(session: Session, name: str, model: str, timezone: str, created: int) -> StreamRow:
    session.run(_CREATE, name=name, model=model, timezone=timezone, created=created, crc=0)
    row = StreamRow(*session.run(_NAMED, name=name).fetchall()[0][:-1])
    session.run(_SEAL, stream=row.id, seal=checksums.text_crc(*row))
    return row


def clear(session: Session, stream: int) -> None:
    """Delete all that a stream holds, and leave it as it was made."""
    for statement in _CLEAR:
        session.run(statement, stream=stream)


def drop(session: Session, stream: int) -> None:
    clear(session, stream)
    session.run(_DROP, stream=stream)
