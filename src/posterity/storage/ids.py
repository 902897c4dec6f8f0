"""The index of ids: each one's 64-bit hash beside its observation's number, in buckets by the hash's first bits.

It only finds candidates. The log has the ids themselves, and says whether a row is still live.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray
lazy import pyarrow as pa

from posterity.core.arrays import parts
from posterity.core.totals import starts_of
from posterity.core.types import Ints
from posterity.storage import checksums
from posterity.storage.database import Statement
from posterity.storage.schema import id_pieces
from posterity.storage.tables import Tables, within

Hashes = NDArray[np.uint64]

_BITS = 10
_AT_ONCE = 32  # buckets read together
_MOST_PIECES = 32  # a bucket's small pieces are joined once it has this many
_SMALL = 2048  # bytes
_HASHED_TOGETHER = 1 << 15  # so that the passes over them stay in the processor's cache
_LOW_BYTES = np.array([(1 << 8 * count) - 1 for count in range(9)], np.uint64)

_bounded = (id_pieces.c.bucket.between(sa.bindparam("first"), sa.bindparam("last")),)
_READ = Statement(lambda: sa.select(id_pieces.c.bucket, id_pieces.c.data).where(within(id_pieces), *_bounded))
_ANY = Statement(lambda: sa.select(id_pieces.c.bucket).where(within(id_pieces)).limit(1))
_DELETE = Statement(
    lambda: sa.delete(id_pieces).where(within(id_pieces), *_bounded, sa.func.length(id_pieces.c.data) < _SMALL)
)


def hashes_of(ids: pa.Array) -> Hashes:
    """A hash of each Arrow string, eight bytes at a time. It is part of the format."""
    ends, data = parts(ids)
    words = np.ndarray(len(data) + 1, "<u8", data + bytes(8), strides=(1,))
    hashes = np.empty(len(ids), np.uint64)
    for first in range(0, len(ids), _HASHED_TOGETHER):
        hashes[first : first + _HASHED_TOGETHER] = _hashed(words, ends[first : first + _HASHED_TOGETHER + 1])
    return hashes


def _hashed(words: Hashes, ends: NDArray[np.int32]) -> Hashes:
    at, left = ends[:-1].astype(np.intp), np.diff(ends).astype(np.intp)
    hashes: Hashes = left.astype(np.uint64) << np.uint64(56)
    rows: slice | Ints = slice(None)
    while len(at):
        mixed = hashes[rows] ^ words[at] & _LOW_BYTES.take(left, mode="clip")
        for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
            mixed *= np.uint64(multiplier)
            mixed ^= mixed >> np.uint64(31)
        hashes[rows] = mixed
        if left.min() <= 8:
            longer = np.flatnonzero(left > 8)
            rows, at, left = (
                longer if isinstance(rows, slice) else rows.take(longer),
                at.take(longer),
                left.take(longer),
            )
        at, left = at + 8, left - 8
    return hashes


def _buckets(hashes: Hashes) -> Ints:
    return (hashes >> np.uint64(64 - _BITS)).astype(np.int64)


def add(tables: Tables, hashes: Hashes, numbers: Ints) -> None:
    """Index hashes that are in ascending order."""
    data = np.column_stack([hashes.view(np.int64), numbers]).astype("<i8", copy=False).tobytes()
    buckets = _buckets(hashes)
    starts = starts_of(buckets)
    spans = zip(buckets[starts].tolist(), pairwise([*(16 * starts).tolist(), len(data)]), strict=True)
    rows = (_row(tables, bucket, data[start:end]) for bucket, (start, end) in spans)
    tables.session.insert_many(id_pieces, rows)


def _row(tables: Tables, bucket: int, data: bytes) -> tuple[int, int, int, bytes]:
    first_number = int.from_bytes(data[8:16], "little")
    return tables.stream, bucket, first_number, checksums.sealed(data, checksums.seed(tables.stream, bucket))


def _pieces(tables: Tables, first: int, last: int) -> list[bytes]:
    rows = tables.run(_READ, first=first, last=last).fetchall()
    base = checksums.seed(tables.stream, 0)
    checksums.check([data for _, data in rows], [base + bucket & 0xFFFFFFFF for bucket, _ in rows], "the index of ids")
    return [data for _, data in rows]


def _entries(pieces: list[bytes]) -> tuple[Hashes, Ints]:
    entries = np.frombuffer(b"".join([memoryview(data)[:-4] for data in pieces]), "<i8").reshape(-1, 2)
    return entries[:, 0].view(np.uint64), entries[:, 1]


def any_stored(tables: Tables) -> bool:
    return bool(tables.run(_ANY).fetchall())


def everything(tables: Tables) -> Iterator[tuple[Hashes, Ints]]:
    for first in range(0, 1 << _BITS, _AT_ONCE):
        yield _entries(_pieces(tables, first, first + _AT_ONCE - 1))


def _beside(tables: Tables, wanted: Hashes, tidy: bool) -> Iterator[tuple[Hashes, Ints]]:
    """The entries of the buckets that these fall in, a few megabytes at a time."""
    buckets = _buckets(wanted)
    starts = starts_of(buckets // _AT_ONCE if len(wanted) > 1 << _BITS else buckets)
    held: list[bytes] = []
    size = 0
    for first, last in zip(buckets[starts].tolist(), np.roll(buckets, 1)[np.roll(starts, -1)].tolist(), strict=True):
        pieces = _pieces(tables, first, last)
        if tidy and first == last and len(small := [data for data in pieces if len(data) < _SMALL]) > _MOST_PIECES:
            tables.run(_DELETE, first=first, last=last)
            tables.session.insert(id_pieces, _row(tables, first, b"".join([data[:-4] for data in small])))
        held += pieces
        if (size := size + sum(map(len, pieces))) > 1 << 21:
            yield _entries(held)
            held, size = [], 0
    yield _entries(held)


def find(tables: Tables, wanted: Hashes, tidy: bool = True) -> tuple[Ints, Ints]:
    """Every match of hashes in ascending order: its position among them, and its number.

    A writer may `tidy` the crowded buckets that it meets.
    """
    shift = np.uint64(64 - max((16 * len(wanted)).bit_length(), _BITS + 6))
    sieve = np.zeros(1 << 64 - int(shift), bool)  # much quicker than searching for every entry
    sieve[(wanted >> shift).view(np.int64)] = True
    positions, numbers = [], []
    for hashes, stored in _beside(tables, wanted, tidy):
        likely = np.flatnonzero(sieve[(hashes >> shift).view(np.int64)])
        at = np.minimum(wanted.searchsorted(hashes[likely]), len(wanted) - 1)
        found = wanted[at] == hashes[likely]
        positions.append(at[found])
        numbers.append(stored[likely[found]])
    return np.concatenate(positions), np.concatenate(numbers)
