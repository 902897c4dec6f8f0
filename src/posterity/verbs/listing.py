"""The list of a store's streams. It needs no stream's model, whose kind may not be registered here."""

import json
from datetime import datetime
from typing import Any, NamedTuple

from posterity.core.clock import as_datetime
from posterity.core.rows import NO_KEY
from posterity.storage import streams
from posterity.storage.commits import origin
from posterity.storage.database import Database, Session
from posterity.storage.tables import Tables


class Listing(NamedTuple):
    stream: str
    model: str
    spec: dict[str, Any]
    keys: int
    rows: int
    """Live rows, each of which may have a count."""
    commits: int
    timezone: str
    updated: datetime


def streams_of(database: Database) -> list[Listing]:
    with database.read() as session:
        return [_listing(session, row) for row in streams.everything(session)]


def _listing(session: Session, row: streams.StreamRow) -> Listing:
    tables, spec = Tables(session, row.id), json.loads(row.model)
    head = tables.head() or origin(row.id, row.model, row.timezone)
    return Listing(
        stream=row.name,
        model=spec["kind"],
        spec=spec,
        keys=head.key_count - (tables.key_code(NO_KEY) is not None),
        rows=head.last_number - head.all_retracted,
        commits=head.number,
        timezone=row.timezone,
        updated=as_datetime(head.time or row.created),
    )
