"""Runs: up to about a million observations, sorted by key and cut into blocks of columns.

A run's directory gives each block's range of keys, numbers and times, and its totals, so that a view reads few blocks.
"""

import hashlib
import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from posterity.core.keyed import Keyed
from posterity.core.rows import Rows, varies
from posterity.core.totals import Layout, Totals, distinct, starts_of
from posterity.core.types import Ints
from posterity.storage import codec

RUN_ROWS = 1 << 20
_SHARED_ROWS = 1 << 14  # in a block that many keys share
_OWN_ROWS = 1 << 15  # in a block of one key
_OWN_FROM = 1 << 11  # a key with this many rows in a run has blocks of its own

KEYS, NUMBERS, TIMES, IDS, COLUMNS = range(5)
"""Fields are numbered so; the model's columns follow from `COLUMNS` on, in the order of their names."""

_RANGES = [f"{name}_{end}" for name in ("key", "number", "time") for end in ("lo", "hi")]
DIRECTORY = np.dtype([(name, "<i8") for name in ("size", *_RANGES)])


@dataclass
class Run:
    """What is known of a run without reading its blocks."""

    commit: int
    retracts: bool
    """Whether it holds copies of rows that its commit retracted."""
    by_time: bool
    """Whether some key's rows were dealt to its blocks by time, so that they are not in order of number."""
    constants: dict[int, float | None]
    """The fields that are the same in every row, and so have no blocks."""
    directory: NDArray[np.void]
    totals: Totals

    def to_bytes(self) -> bytes:
        head = json.dumps([self.commit, self.retracts, self.by_time, [*self.constants.items()], len(self.directory)])
        return b"".join([head.encode(), b"\n", self.directory.tobytes(), *self.totals.to_blobs()])

    @staticmethod
    def from_bytes(layout: Layout, data: bytes) -> Run:
        head, _, body = data.partition(b"\n")
        commit, retracts, by_time, constants, count = json.loads(head)
        blobs = np.frombuffer(body, np.uint8, offset=count * DIRECTORY.itemsize).reshape(count, -1)
        directory = np.frombuffer(body, DIRECTORY, count)
        return Run(commit, retracts, by_time, dict(constants), directory, Totals.from_matrix(layout, blobs))


@dataclass
class Packed:
    """A run that is ready to store."""

    run: Run
    blocks: list[tuple[int, int, bytes]]
    """Field, position and data."""
    digest: bytes
    """Of the blocks."""
    by_key: Keyed


def pack(rows: Rows, total: Callable[[Rows, Ints], Totals], retracts: bool = False) -> Packed:
    """Sort, sum and encode numbered rows. `total` sums stretches of them. This touches no store."""
    rows = rows.by_key()
    key_starts = rows.key_starts()
    starts = _cuts(key_starts, rows.size)
    ends = np.append(starts[1:], rows.size)
    if (order := _dealt_by_time(rows, key_starts, starts)) is not None:
        rows = rows.take(order)
    pieces = distinct(key_starts, starts)
    totals = total(rows, pieces)

    directory = np.empty(len(starts), DIRECTORY)
    directory["size"] = ends - starts
    for name, cells in (("key", rows.keys), ("number", rows.numbers), ("time", rows.times)):
        directory[f"{name}_lo"] = np.minimum.reduceat(cells, starts) if varies(cells) else cells
        directory[f"{name}_hi"] = np.maximum.reduceat(cells, starts) if varies(cells) else cells
    shared = directory["key_lo"] != directory["key_hi"]

    columns = (rows.columns[name] for name in sorted(rows.columns))
    fields = dict(enumerate([rows.keys, rows.numbers, rows.times, rows.ids, *columns]))
    blocks = [
        (field, position, codec.encode(cells[start:end]))
        for field, cells in fields.items()
        if varies(cells)
        for position, (start, end) in enumerate(zip(starts.tolist(), ends.tolist(), strict=True))
        if field != KEYS or shared[position]
    ]
    constants = {field: cells for field, cells in fields.items() if not varies(cells)}
    run = Run(0, retracts, order is not None, constants, directory, totals.grouped(np.searchsorted(pieces, starts)))
    by_key = Keyed(rows.keys_at(key_starts), totals.grouped(np.searchsorted(pieces, key_starts)))
    return Packed(run, blocks, digest_of(data for *_, data in blocks), by_key)


def digest_of(blocks: Iterable[bytes | memoryview]) -> bytes:
    digest = hashlib.sha256()
    for data in blocks:
        digest.update(data)
    return digest.digest()


def _dealt_by_time(rows: Rows, key_starts: Ints, starts: Ints) -> Ints | None:
    """Where a frequent key's times are shuffled, an order that gives each of its blocks a span of time of its own.

    A window of time then reads two blocks of the run, not all; and a view by number, all of one run, not one block.
    """
    order, ends = None, np.append(key_starts[1:], rows.size)
    frequent = (ends - key_starts > 2 * _OWN_ROWS) & varies(rows.times)
    for start, end in zip(key_starts[frequent].tolist(), ends[frequent].tolist(), strict=True):
        times = rows.times[start:end]
        if np.median([np.ptp(part) for part in np.array_split(times, 3)]) > 0.7 * np.ptp(times):
            order = np.arange(rows.size) if order is None else order
            blocks = np.split(np.argsort(times), starts[(starts > start) & (starts < end)] - start)
            order[start:end] = start + np.concatenate([np.sort(block) for block in blocks])
    return order


def _cuts(key_starts: Ints, size: int) -> Ints:
    """Where blocks begin. A rare key is never split, and a frequent one never shares."""
    lengths = np.diff(key_starts, append=size)
    cuts = [key_starts[starts_of(key_starts // _SHARED_ROWS)]]
    own = lengths >= _OWN_FROM
    for start, length in zip(key_starts[own].tolist(), lengths[own].tolist(), strict=True):
        count = -(-length // _OWN_ROWS)
        cuts.append(start + np.arange(count + 1) * length // count)
    starts = distinct(*cuts)
    return np.compress(starts < size, starts)
