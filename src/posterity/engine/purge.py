"""Erasing retracted rows for good: the stream is written anew without them, commit for commit."""

import os
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
lazy import pyarrow as pa
lazy import pyarrow.compute as pc

from posterity.core.arrays import holds, strings
from posterity.core.rows import Rows
from posterity.core.types import Mask
from posterity.engine.ledger import Ledger
from posterity.engine.merge.commits import Copy
from posterity.engine.merge.pairing import is_live
from posterity.engine.read.log import EVERYTHING, Cache, Log
from posterity.engine.write import dedupe, erased
from posterity.engine.write.chain import CommitInfo
from posterity.engine.write.writer import Writer
from posterity.errors import StoreError, counted, quoted
from posterity.models.units import EXCLUSION, TIMING, UNIT
from posterity.storage import streams
from posterity.storage.runs import COLUMNS


class Purged(NamedTuple):
    """What was erased. `commit` is the one that records it, or None if there was nothing to erase."""

    stream: str
    commit: int | None
    observations: int
    keys: int
    ids: int
    old_hash: str
    """Of the latest commit before the purge."""
    notes: list[str]


def purge(ledger: Ledger) -> Purged:
    with Writer(ledger) as writer:
        found = _rewrite(ledger, writer)
    try:
        ledger.database.reclaim()
    except StoreError as error:
        advice = "Their bytes are still on the disk: purge again when it has ended."
        raise error.reworded(f"Stream {quoted(ledger.name)} no longer has its retracted rows.", advice) from None
    return found


def _rewrite(ledger: Ledger, writer: Writer) -> Purged:
    """Copy what is kept to a stream of no lasting name and back, so that the stream keeps its id for all who use it."""
    old, session = writer.log, writer.session
    head, units = old.head, _excluded_units(old)
    if not (head.all_retracted or len(units)):
        return Purged(ledger.name, None, 0, 0, 0, head.hash.hex(), [])

    live = is_live(old, np.arange(head.last_number + 1))

    def is_kept(rows: Rows) -> Mask:
        kept: Mask = live[rows.numbers]
        return kept & ~holds(pc.is_in(rows.columns[UNIT.name], value_set=units)) if len(units) else kept

    keys, metadata = set(old.names()), {kind: old.tables.metadata_of(kind) for kind in old.tables.metadata_kinds()}
    with Writer(Ledger(ledger.database, f"purge {os.urandom(8).hex()}", old.model, ledger.timezone), session) as aside:
        Copy(old, aside, is_kept).run(head.number)
        ids = _ids_with_nothing_left(old, aside.log, is_kept, everywhere=bool(len(units)))
    streams.clear(session, head.stream)
    ledger.write_cache = Cache()
    with Writer(ledger, session) as anew:
        log = anew.log
        Copy(aside.log, anew).run(head.number)
        streams.drop(session, aside.log.head.stream)
        erased.add(log, "id", ids)
        erased.add(log, "unit", units)
        keys -= {*log.names(), ""}
        names = {*keys, *ids.to_pylist(), *units.to_pylist()}
        _carry_over(log, metadata, names)
        rows = head.last_number - log.head.last_number
        note = f"Erased {counted(rows, 'observation')}. The hash of commit {head.number} was {head.hash.hex()}."
        commit = anew.begin(CommitInfo("purge", note, uid=os.urandom(16))).finish().commit
        return Purged(ledger.name, commit, rows, len(keys), len(ids), head.hash.hex(), _mentions(log, names))


def _excluded_units(log: Log) -> pa.Array:
    """The units that `retract --unit` keeps out. All their rows are erased, and a hash takes the place of each."""
    found = [strings([])]
    for rows in log.live(log.whole(), [COLUMNS]) if UNIT in log.model.columns else ():
        found.append(rows.take(rows.full(rows.columns[TIMING.name]) == EXCLUSION).columns[UNIT.name])
    return pa.concat_arrays(found).unique()


def _ids_with_nothing_left(old: Log, new: Log, is_kept: Callable[[Rows], Mask], everywhere: bool) -> pa.Array:
    whole, found = old.whole(), [strings([])]
    retracted = old.read(old.block_index.touched(whole, retracted_after=0), whole, EVERYTHING)
    for rows in old.added(whole, EVERYTHING) if everywhere else retracted:
        if rows.ids is not None:
            names = rows.take(~is_kept(rows)).ids.drop_null()
            left = pa.concat_arrays([strings([]), *(each.ids for each in dedupe.holding(new, names))])
            found.append(names.filter(pc.invert(pc.is_in(names, value_set=left))))
    return pa.concat_arrays(found).unique()


def _carry_over(log: Log, metadata: dict[str, dict[str, Any]], names: set[str]) -> None:
    """Keep the metadata that a copy leaves behind, but no entry that a consumer set aside which has an erased name."""
    for kind in metadata.keys() - log.tables.metadata_kinds():
        for name, value in metadata[kind].items():
            log.tables.remember(kind, name, value)
    for name, (*_, fields) in metadata.get("rejected", {}).items():
        if not names.isdisjoint(fields):
            log.tables.forget("rejected", name)


def _mentions(log: Log, names: set[str]) -> list[str]:
    """Notes, file names and settings are the log's own, and stay. Say if an erased name is among their words."""
    commits = log.tables.commits(1, log.head.number - 1)
    texts = ((each.number, f"{each.source} {each.note} {each.settings.decode()}") for each in commits)
    found = [n for n, text in texts if not names.isdisjoint(re.findall(r"\w+", text) + re.split(r'[\s/"]', text))]
    return [f"An erased name is still in the note, file name or settings of commit {number}." for number in found[:10]]
