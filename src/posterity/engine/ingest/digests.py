"""Knowing rows by their content, whatever bytes they came in and whichever store holds them.

Each row has a 64-bit hash, and a digest is a sum of those: so it needs no order, and one pass gives every prefix's.
Records of feeds hold digests, which makes the hash part of the store's format.
"""

import zlib
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
lazy import pyarrow as pa

from posterity.core.arrays import strings, take
from posterity.core.rows import NO_KEY, NO_TIME, Rows, varies
from posterity.engine.read.block_index import ALWAYS
from posterity.engine.read.log import Log
from posterity.storage.ids import Hashes, hashes_of

_BLOCK = 1 << 15  # rows hashed together, so that the passes over them stay in the processor's cache
_MIXERS = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)
_HALF = np.uint64(32)


def _weight(field: str) -> np.uint64:
    """An odd number for each field, so that it matters which field holds a value."""
    return np.uint64(zlib.crc32(field.encode()) * 0x9E3779B97F4A7C15 % 2**64 | 1)


def _texts(cells: pa.Array) -> Hashes:
    """Null and empty text hash to 0, so a row's hash is the same with a column that it doesn't use."""
    return hashes_of(cells.fill_null("") if cells.null_count else cells)


def _term(field: str, cells: Any, part: slice) -> Hashes:
    cells = cells[part] if varies(cells) else np.array([cells])
    if not isinstance(cells, np.ndarray):
        bits = _texts(cells)
    elif field == "time":
        bits = cells.astype(np.int64, copy=False).view(np.uint64)
    else:
        bits = np.add(cells, 0.0, dtype=np.float64).view(np.uint64)  # which makes -0.0 the same as 0.0
        bits ^= bits >> _HALF  # a round number's low bits are all 0
    return bits * _weight(field)


def row_hashes(rows: Rows) -> Hashes:
    """A hash of each row's key, time, id and columns. The rows must have `names`."""
    names, keys = strings(rows.names) if isinstance(rows.names, list) else rows.names, rows.keys
    if len(names) > rows.size:
        names, keys = take(names, rows.full(keys)), np.arange(rows.size)
    by_key = _texts(names)
    fields = [("time", rows.times), ("id", rows.ids), *((f"column {n}", c) for n, c in rows.columns.items())]
    for field, cells in fields:
        if cells is not None and not varies(cells):
            by_key += _term(field, cells, slice(0))
    hashes = np.empty(rows.size, np.uint64)
    for start in range(0, rows.size, _BLOCK):
        mixed = hashes[part := slice(start, start + _BLOCK)]
        mixed[:] = by_key.take(keys[part] if varies(keys) else keys)
        for field, cells in fields:
            if varies(cells):
                mixed += _term(field, cells, part)
        for mixer in _MIXERS:
            mixed ^= mixed >> _HALF
            mixed *= mixer
        mixed ^= mixed >> _HALF
    return hashes


def as_read(log: Log, rows: Rows, timed: bool = True) -> Rows:
    """Stored rows as their input gave them: with their keys' names, and unless it was `timed`, without times."""
    return replace(rows, names=log.arrow_names(), times=rows.times if timed else NO_TIME)


def span_of(rows: Rows) -> tuple[int, int]:
    """The earliest and latest time. If no row has one, the first is after the second."""
    times = np.atleast_1d(rows.times)
    if (since := times.min()) == NO_TIME:
        since = times.min(where=times != NO_TIME, initial=ALWAYS[1])
    return int(since), int(times.max())


class Digests:
    """The digest of the rows so far, and in `at`, that of the first n rows for each n of `cuts` that has passed."""

    def __init__(self, cuts: Iterable[int], ordered: bool) -> None:
        self._cuts, self._ordered = np.array(sorted({*cuts} - {0}), np.int64), ordered
        self.rows, self.total, self.at = 0, 0, {0: 0}

    def add(self, hashes: Hashes) -> None:
        first, end = self.rows, self.rows + len(hashes)
        if self._ordered:
            hashes = hashes * np.arange(2 * first + 1, 2 * end, 2).view(np.uint64)
        ends = [*self._cuts[slice(*self._cuts.searchsorted([first + 1, end]))].tolist(), end]
        sums = np.add.reduceat(hashes, np.array([first, *ends[:-1]]) - first).cumsum() + np.uint64(self.total)
        self.at.update(zip(ends, sums.tolist(), strict=True))
        self.rows, self.total = end, self.at[end]


class InputDigests:
    """What one pass over an input's rows finds out about them.

    Without times or ids, only their order tells rows apart, so their `digests` depend on it. An input with no time
    column has `sequences` too: digests that depend on order, and leave out ids and `--as-` labels.
    """

    def __init__(self, cuts: Iterable[int], ordered: bool, time_column: bool, key_label: bool) -> None:
        cuts = {*cuts}
        self.digests, self.sequences = Digests(cuts, ordered), None if time_column else Digests(cuts, ordered=True)
        self._ordered, self._key_label = ordered, key_label
        self.until, self.since = ALWAYS
        self.last_hash = 0

    def add(self, rows: Rows) -> None:
        if not rows.size:
            return
        self.digests.add(hashes := row_hashes(rows))
        self.last_hash = int(hashes[-1])
        since, until = span_of(rows)
        self.since, self.until = min(self.since, since), max(self.until, until)
        if self.sequences:
            if self._key_label:
                rows = replace(rows, keys=0, names=[NO_KEY])
            bare = self._ordered and not self._key_label
            self.sequences.add(hashes if bare else row_hashes(replace(rows, ids=None, times=NO_TIME)))
