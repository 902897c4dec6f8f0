"""What a stream holds, as it was given: its commits and its observations."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple, Unpack

from posterity import formats
from posterity.engine import export, views
from posterity.engine.fingerprints import feeds
from posterity.errors import InputError, quoted
from posterity.lazy import pa
from posterity.options import View
from posterity.stream.core import Core

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def as_datetime(microseconds: int) -> datetime:
    return _EPOCH + timedelta(microseconds=microseconds)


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


class Records(Core):
    def log(self, *, start: int = 1, limit: int | None = None, **view: Unpack[View]) -> list[LogEntry]:
        """The commits up to the view's, oldest first: at most `limit`, from commit `start`.

        Here `since` and `until` go by the commits' own times.
        """
        with self._ledger.reading() as log:
            window = views.resolve(log, view)
            first, last, selection = max(start, 1), window.commit, window.selection
            if selection.timed:
                first = max(first, log.first_commit(lambda commit: commit.time >= selection.since))
                last = min(last, log.first_commit(lambda commit: commit.time > selection.until) - 1)
            tags = defaultdict(list)
            for name, number in log.tables.memos("tag").items():
                tags[number].append(name)
            return [
                LogEntry(
                    *(c.number, as_datetime(c.time), c.author, c.source, c.note or None, c.added, c.retracted),
                    *(c.last_number, tags.get(c.number, []), c.uid.hex(), c.hash.hex()),
                )
                for c in log.tables.commits(first, last if limit is None else min(last, first + limit - 1))
            ]

    def observations(self, key: str | None = None, **view: Unpack[View]) -> Iterator[Any]:
        """The view's observations in order of arrival, in Arrow batches of up to about a million."""
        with self._ledger.reading() as log:
            yield from export.batches(log, views.resolve(log, view, key))

    def export(
        self, output: str | os.PathLike[str] | None = None, *, key: str | None = None, **view: Unpack[View]
    ) -> Any:
        """Write the view's observations to a .jsonl, .parquet, .json or .csv file; or give them as an Arrow table."""
        batches = self.observations(key, **view)
        if output is None:
            return pa.Table.from_batches(batches)
        if not (form := formats.SUFFIXES.get(Path(output).suffix.lower())):
            raise InputError(f"{quoted(output)} should end in one of {', '.join(formats.SUFFIXES)}.")
        if os.path.exists(output):
            with self._ledger.reading() as log:
                paths = {fed.path for fed in feeds(log)}
            if os.path.realpath(output) in paths:
                raise InputError(f"{quoted(output)} was fed to this stream, and is not overwritten. Name a new file.")
        with formats.new_file(output, replace=True) as partial, partial.open("wb") as file:
            formats.write(batches, form, file)
        return Path(output)
