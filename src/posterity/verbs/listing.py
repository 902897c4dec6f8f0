"""The list of a store's streams. It needs no stream's model, whose kind may not be registered here."""

import json
from datetime import datetime
from typing import Any, NamedTuple

from posterity.core.clock import as_datetime
from posterity.core.results import Results
from posterity.core.rows import NO_KEY
from posterity.render.text.grid import grid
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


def streams_of(database: Database) -> Results[Listing]:
    if not database.exists():
        return Results(Listing, [], _table)
    with database.read() as session:
        return Results(Listing, [_listing(session, row) for row in streams.everything(session)], _table)


def _table(found: list[Listing]) -> str:
    rows = ((e.stream, e.model, e.keys or None, e.rows, e.commits, f"{e.updated:%Y-%m-%d %H:%M}") for e in found)
    return grid(["stream", "model", "keys", "rows", "commits", "updated (UTC)"], rows)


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
