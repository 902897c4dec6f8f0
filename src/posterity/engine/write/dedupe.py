"""Ids: an observation that comes again is skipped, and one that comes back changed is refused or corrected."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
lazy import pyarrow as pa
lazy import pyarrow.compute as pc

from posterity.core.arrays import holds, present, strings, take
from posterity.core.rows import NO_KEY, NO_TIME, Rows
from posterity.core.totals import distinct
from posterity.core.types import Ints, Mask
from posterity.engine.read.block_index import Selection
from posterity.engine.read.log import EVERYTHING, Log
from posterity.engine.write import erased
from posterity.errors import ConflictError
from posterity.models.units import TIMING
from posterity.storage import ids

_REUSED = (
    "To correct it, pass --overlap=replace. If these are several events of one user, make the stream with --per-unit, "
    "and name the column with --unit."
)


class Deduped(NamedTuple):
    fresh: Mask
    """The rows to add."""
    replaced: Rows | None
    """Stored rows that those correct."""
    hashes: ids.Hashes
    positions: Ints
    """The fresh rows that have ids: their hashes in ascending order, and where each is among all the rows."""


def admitted(log: Log, rows: Rows, correctable: int, again: bool) -> tuple[Rows, Ints | None]:
    """Rows before their keys are coded; and if some were left out, the positions of those that are left.

    Ids and units that were purged are left out. A correction takes the key and time that it lacks from the row that it
    corrects.
    """
    kept = None
    if not again and erased.stored(log) and (purged := erased.is_erased(log, rows)).any():
        if rows.ids is not None:  # an id that has been fed with --again since is like any other
            back = pa.concat_arrays([strings([]), *(each.ids for each in holding(log, rows.take(purged).ids))])
            purged &= ~holds(pc.is_in(rows.ids, value_set=back, skip_nulls=True))
        rows = rows.take(kept := np.flatnonzero(~purged))
    return (_completed(log, rows, correctable) if correctable and rows.size and rows.ids is not None else rows), kept


def _completed(log: Log, rows: Rows, correctable: int) -> Rows:
    names = strings(rows.names) if isinstance(rows.names, list) else rows.names
    keys, times = np.array(rows.full(rows.keys), np.int64), np.array(rows.full(rows.times))
    keyless, timeless = holds(pc.equal(names, NO_KEY))[keys], times == NO_TIME
    if not len(lacking := np.flatnonzero(keyless | timeless)):
        return rows
    wanted, columns = take(rows.ids, lacking), dict(rows.columns)
    if TIMING in log.model.columns:
        columns[TIMING.name] = np.array(rows.full(columns[TIMING.name]))
    for stored in holding(log, wanted.drop_null()):
        stored = stored.take(stored.numbers <= correctable)
        found = np.asarray(pc.index_in(wanted, value_set=stored.ids, skip_nulls=True).fill_null(-1))
        at, earlier = lacking[found >= 0], stored.take(found[found >= 0])
        codes, positions = np.unique(earlier.full(earlier.keys), return_inverse=True)
        keys[at] = np.where(keyless[at], len(names) + positions, keys[at])
        times[at] = np.where(timeless[at], earlier.times, times[at])
        if TIMING in log.model.columns:
            columns[TIMING.name][at] = np.where(timeless[at], earlier.columns[TIMING.name], columns[TIMING.name][at])
        names = pa.concat_arrays([names, take(log.arrow_names(), codes)])
    return replace(rows, keys=keys, names=names, times=times, columns=columns)


def dedupe(
    log: Log,
    rows: Rows,
    where: Callable[[int, str], str],
    correctable: int,
    settle: Callable[[], None],
    again: bool = False,
) -> Deduped:
    """Sort out rows with coded keys. Stored rows numbered up to `correctable` may be replaced.

    A row that was retracted stays out, unless it comes `again`. `settle` stores any runs that are still being packed,
    so that their rows can be read.
    """
    hashes = ids.hashes_of(rows.ids)
    order = _argsort(hashes)
    if rows.ids.null_count:
        order = order[np.asarray(rows.ids.is_valid())[order]]
    hashes = hashes[order]
    fresh = np.ones(rows.size, bool)

    ties = np.flatnonzero(hashes[1:] == hashes[:-1])
    if len(suspects := distinct(order[ties], order[ties + 1])):
        names = rows.ids.take(suspects)
        firsts = suspects[np.asarray(pc.index_in(names, value_set=names))]
        later, firsts = suspects[firsts != suspects], firsts[firsts != suspects]
        if (changed := _differing(log, rows.take(later), rows.take(firsts))).any():
            raise ConflictError(f"{where(int(later[changed][0]), 'id')} came earlier with other content. Fix one.")
        fresh[later] = False

    def paired(stored: Rows) -> tuple[Ints, Rows]:
        """The stored rows that share an id with one of these, and the position of that one, in ascending order."""
        theirs = np.sort(ids.hashes_of(stored.ids))
        ours = np.sort(order[theirs[np.minimum(theirs.searchsorted(hashes), len(theirs) - 1)] == hashes])
        found = np.asarray(pc.index_in(stored.ids, value_set=rows.ids.take(ours)).fill_null(-1))
        known = np.flatnonzero(found >= 0)
        known = known[np.argsort(found[known])]
        return ours[found[known]], stored.take(known)

    replaced, has_live_row = [], np.zeros(rows.size, bool)
    if len(numbers := np.sort(ids.find(log.tables, hashes)[1])):
        settle()
    for at, earlier in map(paired, log.numbered(numbers)):
        changed = _differing(log, rows.take(at), earlier)
        if (refused := changed & (earlier.numbers > correctable)).any():
            number = int(earlier.numbers[refused][0])
            advice = "Fix one." if correctable else _REUSED
            cell = where(int(at[refused][0]), "id")
            raise ConflictError(f"{cell} is already the id of observation {number}, with other content. {advice}")
        has_live_row[at], fresh[at[~changed]] = True, False
        if changed.any():
            replaced.append(earlier.take(changed))
    if len(numbers) and not again:
        wanted = Selection(2**62, int(numbers[-1]), int(numbers[0]), numbers=numbers)
        retracted = log.read(log.block_index.touched(wanted, retracted_after=0), wanted, EVERYTHING)
        for at, earlier in map(paired, retracted):
            fresh[at[~has_live_row[at] & ~_differing(log, rows.take(at), earlier)]] = False
    kept = fresh[order]
    return Deduped(fresh, Rows.join(replaced) if replaced else None, hashes[kept], order[kept])


def _argsort(hashes: ids.Hashes) -> Ints:
    """Sorting with the position in the low bits is several times quicker, and leaves the hashes all but sorted."""
    low = np.uint64((1 << len(hashes).bit_length()) - 1)
    order: Ints = (np.sort(hashes & ~low | np.arange(len(hashes), dtype=np.uint64)) & low).astype(np.int64)
    return order[np.argsort(hashes[order], kind="stable")]


def _differing(log: Log, new: Rows, old: Rows) -> Mask:
    """Where rows differ in key or value, or in time if the new one has a time."""
    differs: Mask = (
        np.zeros(new.size, bool) | (new.keys != old.keys) | ((new.times != old.times) & (new.times != NO_TIME))
    )
    for column in log.model.columns:
        pair = column.filled(new.columns[column.name]), column.filled(old.columns[column.name])
        if column == TIMING:  # which is part of the time
            differs |= (pair[0] != pair[1]) & (new.times != NO_TIME)
        elif isinstance(pair[0], np.ndarray | float):
            differs |= pair[0] != pair[1]
        elif any(each is not None for each in pair):
            texts = [(pa.nulls(new.size, pa.string()) if each is None else each).fill_null("") for each in pair]
            differs |= np.asarray(pc.not_equal(*texts))
    return differs


def has_id(rows: Rows) -> Mask:
    valid = False if rows.ids is None else present(rows.ids)
    return np.broadcast_to(True if valid is None else valid, rows.size)


def holding(log: Log, names: pa.Array) -> list[Rows]:
    """The live rows that have these ids."""
    numbers = ids.find(log.tables, np.sort(ids.hashes_of(names)))[1] if len(names) else np.empty(0, np.int64)
    return [rows.take(np.asarray(pc.is_in(rows.ids, value_set=names))) for rows in log.numbered(numbers)]
