"""What a stream holds, as it was given: its commits and its observations."""

import os
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple

lazy import pyarrow as pa

from posterity.core.clock import as_datetime, zone
from posterity.core.files import new_file
from posterity.core.results import Results
from posterity.engine.ingest.feed_records import fed_paths
from posterity.engine.ledger import Ledger
from posterity.engine.read import views
from posterity.engine.read.export import batches
from posterity.errors import InputError, quoted
from posterity.options.view import View
from posterity.render import table_files
from posterity.render.figures import clipped
from posterity.render.text.grid import grid


class LogEntry(NamedTuple):
    commit: int
    time: datetime
    author: str
    source: str
    note: str | None
    added: int
    retracted: int
    last_number: int
    """The stream's highest observation number after it."""
    tags: list[str]
    id: str
    hash: str


def log(ledger: Ledger, start: int, limit: int | None, view: View) -> Results[LogEntry]:
    with ledger.reading() as log:
        window = views.resolve(log, view)
        first, last, selection = max(start, 1), window.commit, window.selection
        if selection.timed:
            first = max(first, log.first_commit(lambda commit: commit.time >= selection.since))
            last = min(last, log.first_commit(lambda commit: commit.time > selection.until) - 1)
        tags = defaultdict(list)
        for name, number in log.tables.metadata_of("tag").items():
            tags[number].append(name)
        entries = [
            LogEntry(
                commit=c.number,
                time=as_datetime(c.time),
                author=c.author,
                source=c.source,
                note=c.note or None,
                added=c.added,
                retracted=c.retracted,
                last_number=c.last_number,
                tags=tags.get(c.number, []),
                id=c.uid.hex(),
                hash=c.hash.hex(),
            )
            for c in log.tables.commits(first, last if limit is None else min(last, first + limit - 1))
        ]
    return Results(LogEntry, entries, partial(_table, ledger.timezone))


def _table(timezone: str, entries: list[LogEntry]) -> str:
    headers, local = (
        ["commit", f"time ({timezone})", "by", "from", "added", "retracted", "tags", "note"],
        zone(timezone),
    )
    rows = (
        (
            e.commit,
            f"{e.time.astimezone(local):%Y-%m-%d %H:%M}",
            e.author,
            clipped(e.source),
            e.added or None,
            e.retracted or None,
            " ".join(e.tags),
            e.note and " / ".join(e.note.splitlines()),
        )
        for e in entries
    )
    return grid(headers, rows)


def observations(ledger: Ledger, key: str | None, view: View) -> Iterator[pa.RecordBatch]:
    with ledger.reading() as log:
        yield from batches(log, views.resolve(log, view, key))


def export(ledger: Ledger, output: str | os.PathLike[str] | None, key: str | None, view: View) -> pa.Table | Path:
    found = observations(ledger, key, view)
    if output is None:
        return pa.Table.from_batches(found)
    if not (form := table_files.SUFFIXES.get(Path(output).suffix.lower())):
        raise InputError(f"{quoted(output)} should end in one of {', '.join(table_files.SUFFIXES)}.")
    if os.path.exists(output):
        with ledger.reading() as log:
            paths = fed_paths(log)
        if os.path.realpath(output) in paths:
            raise InputError(f"{quoted(output)} was fed to this stream, and is not overwritten. Name a new file.")
    with new_file(output, replace=True) as unfinished, unfinished.open("wb") as file:
        table_files.write(found, form, file)
    return Path(output)
