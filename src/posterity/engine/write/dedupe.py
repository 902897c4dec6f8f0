"""Ids: an observation that comes again is skipped, and one that comes back changed is refused or corrected."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from posterity.core.lazy import pa, pc
from posterity.core.rows import NO_TIME, Rows
from posterity.core.totals import distinct
from posterity.core.types import Ints
from posterity.engine.read.log import Log
from posterity.errors import ConflictError
from posterity.storage import ids


class Deduped(NamedTuple):
    fresh: Any
    """A mask of the rows to add."""
    replaced: Rows | None
    """Stored rows that those correct."""
    hashes: ids.Hashes
    positions: Ints
    """The fresh rows that have ids: their hashes in ascending order, and where each is among all the rows."""


def dedupe(
    log: Log, rows: Rows, where: Callable[[int, str], str], correctable: int, settle: Callable[[], None]
) -> Deduped:
    """Sort out rows with coded keys. Stored rows numbered up to `correctable` may be replaced.

    `settle` stores any runs that are still being packed, so that their rows can be read.
    """
    hashes = ids.hashes_of(rows.ids)
    order = _argsort(hashes)
    if rows.ids.null_count:
        order = order[np.asarray(rows.ids.is_valid())[order]]
    hashes = hashes[order]
    fresh = np.ones(rows.size, bool)

    twins = np.flatnonzero(hashes[1:] == hashes[:-1])
    if len(suspects := distinct(order[twins], order[twins + 1])):
        names = rows.ids.take(suspects)
        firsts = suspects[np.asarray(pc.index_in(names, value_set=names))]
        again, firsts = suspects[firsts != suspects], firsts[firsts != suspects]
        if (changed := differing(log, rows.take(again), rows.take(firsts))).any():
            raise ConflictError(f"{where(int(again[changed][0]), 'id')} came earlier with other content. Fix one.")
        fresh[again] = False

    replaced = []
    if len(numbers := ids.find(log.tables, hashes)[1]):
        settle()
    for stored in log.numbered(numbers):
        theirs = np.sort(ids.hashes_of(stored.ids))
        suspects = order[theirs[np.minimum(theirs.searchsorted(hashes), len(theirs) - 1)] == hashes]
        suspects = np.sort(suspects[fresh[suspects]])
        found = np.asarray(pc.index_in(rows.ids.take(suspects), value_set=stored.ids).fill_null(-1))
        again, earlier = suspects[found >= 0], stored.take(found[found >= 0])
        changed = differing(log, rows.take(again), earlier)
        if (refused := changed & (earlier.numbers > correctable)).any():
            number = int(earlier.numbers[refused][0])
            advice = "Fix one." if correctable else "To correct it, retract that one, or feed with --overlap=replace."
            cell = where(int(again[refused][0]), "id")
            raise ConflictError(f"{cell} is already the id of observation {number}, with other content. {advice}")
        fresh[again[~changed]] = False
        if changed.any():
            replaced.append(earlier.take(changed))
    kept = fresh[order]
    return Deduped(fresh, Rows.join(replaced) if replaced else None, hashes[kept], order[kept])


def _argsort(hashes: ids.Hashes) -> Ints:
    """Sorting with the position in the low bits is several times quicker, and leaves the hashes all but sorted."""
    low = np.uint64((1 << len(hashes).bit_length()) - 1)
    order: Ints = (np.sort(hashes & ~low | np.arange(len(hashes), dtype=np.uint64)) & low).astype(np.int64)
    return order[np.argsort(hashes[order], kind="stable")]


def differing(log: Log, new: Rows, old: Rows) -> Any:
    """Where rows differ in key or value, or in time if the new one has a time."""
    differs = np.zeros(new.size, bool) | (new.keys != old.keys) | ((new.times != old.times) & (new.times != NO_TIME))
    for column in log.model.columns:
        pair = column.filled(new.columns[column.name]), column.filled(old.columns[column.name])
        if isinstance(pair[0], np.ndarray | float):
            differs |= pair[0] != pair[1]
        elif any(each is not None for each in pair):
            texts = [(pa.nulls(new.size, pa.string()) if each is None else each).fill_null("") for each in pair]
            differs |= np.asarray(pc.not_equal(*texts))
    return differs


def holding(log: Log, names: Any) -> list[Rows]:
    """The live rows that have these ids, which are Arrow strings."""
    numbers = ids.find(log.tables, np.sort(ids.hashes_of(names)))[1]
    return [rows.take(np.asarray(pc.is_in(rows.ids, value_set=names))) for rows in log.numbered(numbers)]
