"""What a stream remembers of each file that it was fed, so as to know its rows again."""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import Any

import numpy as np

from posterity.core.rows import Rows
from posterity.core.types import Ints, Mask
from posterity.engine.ingest.digests import InputDigests, as_read
from posterity.engine.read.log import EVERYTHING, Log

Spans = list[list[int]]
"""Observations' numbers, as the first and last of each stretch."""


@dataclass(frozen=True)
class FeedRecord:
    """One file, as it was when it was fed. A file that grows has a record for each time, which names the one before."""

    name: str = ""
    """Random, and the same in every store that the record is merged into. `serial` and `spans` are each store's own."""
    serial: int = 0
    spans: Spans = field(default_factory=list)
    """Where its rows are in the log, apart from its parent's."""
    erased: int = 0
    """How many more it had, which have been purged."""
    parent: str | None = None
    """The record whose rows are its first `inherited`."""
    inherited: int = 0
    added: bool = False
    """Whether it was fed with `--overlap=add`."""
    copy: bool = False
    """Whether its rows were all known from another path."""
    merged: bool = False
    """Whether it came from another store, where its path may have been another machine's."""

    path: str = ""
    modified: int = 0
    size: int = 0
    """With `checksum`, of the file's bytes; 0 for the part of a file that `--commit-every` has stored so far."""
    checksum: str = ""
    open_line: bool = False
    """Whether its last line had no line end."""

    # How it was read. Names are kept as marks (see `mark`), which can be compared but not read.
    reading: str = ""
    selections: list[str] = field(default_factory=list)
    """Each of its value columns, with its filter and sheet."""
    labels: list[str] = field(default_factory=list)
    """Its `--as-key` and `--as-time`."""
    id_column: str = ""
    time_column: bool = False
    timed: bool = False
    conventions: list[str | None] = field(default_factory=list)

    # Its rows, as `InputDigests` found them.
    rows: int = 0
    digest: int = 0
    sequence: int | None = None
    last_hash: int = 0
    since: int = 0
    until: int = 0
    missing: int = 0
    rejected: int = 0

    @staticmethod
    def read_by(identity: Mapping[str, Any], timed: bool, identified: bool) -> FeedRecord:
        """A new record, for an input with this `Source.identity`."""
        columns = identity["columns"]
        values = [columns.get("value"), *(identity.get("values") or ())]
        return FeedRecord(
            name=os.urandom(12).hex(),
            reading=mark({name: value for name, value in identity.items() if value or value == 0}),
            selections=[mark([column, identity["where"], identity["sheet"]]) for column in values],
            labels=[mark(identity["as_key"]), mark(identity["as_time"])],
            id_column=mark(columns.get("id", "id") if identified else None),
            time_column="time" in columns,
            timed=timed,
        )

    @property
    def plain(self) -> bool:
        """Whether its rows have neither times nor ids."""
        return not (self.timed or self.id_column)

    def survey(self, earlier: Sequence[FeedRecord]) -> InputDigests:
        """A blank survey of this input's rows, which will compare them with those of earlier feeds."""
        cuts = {old.rows for old in earlier} | {old.rows - 1 for old in earlier if old.open_line}
        return InputDigests(cuts, self.plain, self.time_column, bool(self.labels[0]))

    def surveyed(self, survey: InputDigests) -> FeedRecord:
        digests, sequence = survey.digests, survey.sequences.total if survey.sequences else None
        found = replace(self, rows=digests.rows, digest=digests.total, sequence=sequence, last_hash=survey.last_hash)
        return replace(found, since=survey.since, until=survey.until)

    def shares_values(self, other: FeedRecord) -> bool:
        """Whether the two took their values from the same cells of a file."""
        return any(each in other.selections for each in self.selections)

    def meets(self, since: int, until: int) -> bool:
        return self.since <= until and since <= self.until


def mark(value: object) -> str:
    return "" if value is None else hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def within(spans: Spans, numbers: Ints) -> Mask:
    """Which numbers lie in any of these spans, which may overlap."""
    firsts, lasts = np.sort(np.array(spans, np.int64).reshape(-1, 2), axis=0).T
    inside: Mask = firsts.searchsorted(numbers, "right") > lasts.searchsorted(numbers)
    return inside


def as_spans(numbers: Ints) -> Spans:
    numbers = np.sort(numbers)
    breaks = np.diff(numbers, prepend=-1, append=2**62) > 1
    spans: Spans = np.column_stack([numbers[breaks[:-1]], numbers[breaks[1:]]]).tolist()
    return spans


def numbers_in(spans: Spans) -> Ints:
    return np.concatenate([np.empty(0, np.int64), *(np.arange(first, last + 1) for first, last in spans)])


def rows_in(log: Log, spans: Spans, timed: bool = True) -> Iterator[Rows]:
    """The rows in some spans, retracted or not, in order of number and as they were read."""
    if spans:
        hull = log.whole()._replace(first=min(spans)[0], last=max(last for _, last in spans))
        index, (firsts, lasts) = log.block_index, np.sort(np.array(spans), axis=0).T
        blocks = index.touched(hull)
        low, high = index.blocks["number_lo"][blocks], index.blocks["number_hi"][blocks]
        blocks = blocks[firsts.searchsorted(high, "right") > lasts.searchsorted(low)]
        for rows in log.added(hull, EVERYTHING, blocks):
            if (rows := rows.take(within(spans, rows.numbers))).size:
                yield as_read(log, rows.by_number(), timed)


class Feeds:
    """A stream's records by name, oldest first. Those of release 0.1.0 are rewritten if the log is a writer's."""

    def __init__(self, log: Log, writing: bool = True) -> None:
        self._log = log
        self.records: dict[str, FeedRecord]
        self.records, self._checksums = log.cache.feeds
        if log.tables.metadata_unchanged("feed", self._checksums):
            return
        stored = log.tables.metadata_of("feed", checksums := dict[str, int]())
        released = {name: stored.pop(name) for name in list(stored) if "serial" not in stored[name]}
        found = [FeedRecord(**fields) for fields in stored.values()]
        found += (upgraded := [_upgraded(log, fields) for fields in released.values()])
        self.records = {record.name: record for record in sorted(found, key=attrgetter("serial"))}
        log.cache.feeds = self.records, self._checksums = self.records, checksums
        for name, record in zip(released, upgraded, strict=True) if writing else ():
            log.tables.forget("feed", name)
            del checksums[name]
            self.save(record)

    def __iter__(self) -> Iterator[FeedRecord]:
        return iter(self.records.values())

    def save(self, record: FeedRecord) -> FeedRecord:
        """Store a new record, as the latest, or change an old one."""
        if record.name not in self.records:
            record = replace(record, serial=next(reversed(self.records.values()), FeedRecord()).serial + 1)
        self.records[record.name] = record
        self._checksums[record.name] = self._log.tables.remember("feed", record.name, vars(record))
        return record

    def lineage(self, record: FeedRecord | None) -> Iterator[FeedRecord]:
        """A record, its parent, and so on."""
        while record:
            yield record
            record = self.records.get(record.parent or "")

    def spans(self, record: FeedRecord | None) -> Spans:
        """Where all of a record's rows are, with any half-written line that it has corrected."""
        return [span for each in self.lineage(record) for span in each.spans]


def _upgraded(log: Log, old: dict[str, Any]) -> FeedRecord:
    """Release 0.1.0 knew a file by its bytes, and kept one record as it grew. Its rows' digests come from the log."""
    record = FeedRecord.read_by(old["identity"], old["timed"], old["identified"])
    survey = record.survey(())
    for rows in rows_in(log, old["spans"], record.timed):
        survey.add(rows)
    return replace(
        record.surveyed(survey),
        name=f"{old['name']}+{old['rows']}",
        serial=old["spans"][-1][1],
        rows=old["rows"],  # more than were surveyed if some ids were skipped; the ids themselves then decide
        added=old["overlap"] == "add",
        size=old["size"] if old["finished"] else 0,
        checksum=old["digest"],
        open_line=True,  # for all that is known; the file itself is looked at too
        **{name: old[name] for name in ("spans", "path", "modified", "conventions", "missing", "rejected")},
    )


def fed_paths(log: Log) -> set[str]:
    return {fields["path"] for fields in log.tables.metadata_of("feed").values()}
