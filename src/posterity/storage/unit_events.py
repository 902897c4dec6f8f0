"""A second copy of a stream's live events, in buckets by their unit's hash, so that a unit's are found together."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray

from posterity.core.totals import starts_of
from posterity.storage import checksums
from posterity.storage.database import Statement
from posterity.storage.ids import Hashes
from posterity.storage.schema import unit_events
from posterity.storage.tables import Tables, between, within

BITS = 10
"""So many of a hash's first bits are its bucket."""
RECORD = np.dtype([("unit", "<u8"), ("time", "<i8"), ("value", "<f8"), ("key", "<i4"), ("timing", "i1")])
Events = NDArray[np.void]
"""An array of `RECORD`."""

_SMALL = 2048  # bytes
_MOST_SMALL = 32  # pieces in a bucket, after which they are joined

_bounded = within(unit_events), between(unit_events.c.bucket)
_READ = Statement(lambda: sa.select(*list(unit_events.c)[1:]).where(*_bounded))
_DELETE = Statement(
    lambda: sa.delete(unit_events).where(*_bounded, sa.func.length(unit_events.c.data) < sa.bindparam("below"))
)


class BucketPiece(NamedTuple):
    bucket: int
    first_number: int
    """Of the batch of events that it came in."""
    data: bytes


def buckets_of(units: Hashes) -> NDArray[np.uint16]:
    return (units >> np.uint64(64 - BITS)).astype(np.uint16)


def add(tables: Tables, events: Events, first_number: int) -> None:
    buckets = buckets_of(events["unit"])
    order = np.argsort(buckets, kind="stable")
    starts, data = starts_of(buckets := buckets[order]), events.take(order).tobytes()
    spans = zip(buckets[starts].tolist(), pairwise([*(RECORD.itemsize * starts).tolist(), len(data)]), strict=True)
    rows = (_row(tables, bucket, first_number, data[start:end]) for bucket, (start, end) in spans)
    tables.session.insert_many(unit_events, rows)


def add_one(tables: Tables, event: tuple[int, int, float, int, int], number: int) -> None:
    data = np.array(event, RECORD).tobytes()
    tables.session.insert(unit_events, _row(tables, event[0] >> 64 - BITS, number, data))


def _row(tables: Tables, bucket: int, first_number: int, data: bytes) -> tuple[int, int, int, bytes]:
    return tables.stream, bucket, first_number, checksums.sealed(data, checksums.seed(tables.stream, bucket))


def pieces(tables: Tables, first: int, last: int) -> list[BucketPiece]:
    """Those of a range of buckets."""
    found = list(map(BucketPiece._make, tables.run(_READ, first=first, last=last).fetchall()))
    base = checksums.seed(tables.stream, 0)
    places = [base + piece.bucket & 0xFFFFFFFF for piece in found]
    checksums.check([piece.data for piece in found], places, "the index of units")
    return found


def events_in(some: list[BucketPiece]) -> Events:
    return np.frombuffer(b"".join([memoryview(piece.data)[:-4] for piece in some]), RECORD)


def of_unit(tables: Tables, unit: int) -> tuple[Events, list[BucketPiece]]:
    """One unit's events, and the pieces of its bucket."""
    events = events_in(some := pieces(tables, unit >> 64 - BITS, unit >> 64 - BITS))
    return events.compress(events["unit"] == np.uint64(unit)), some


def ranges(buckets: NDArray[np.intp], events: int) -> Iterator[tuple[int, int]]:
    """Ranges that cover some ascending buckets, each of about 130,000 of a stream's events at most."""
    width = max((1 << BITS + 17) // max(events, 1), 1)
    stretches = np.cumsum(np.diff(buckets, prepend=0) > 2)
    starts = starts_of(stretches, buckets // width)
    lasts = np.append(starts[1:], len(buckets))[: len(starts)] - 1
    return zip(buckets[starts].tolist(), buckets[lasts].tolist(), strict=True)


def replace(tables: Tables, first: int, last: int, events: Events) -> None:
    """Hold just these events in a range of buckets."""
    tables.run(_DELETE, first=first, last=last, below=2**31 - 1)
    add(tables, events, 0)


def join_small(tables: Tables, some: list[BucketPiece]) -> None:
    """Given all the pieces of some buckets, join the small ones wherever many have piled up."""
    small: dict[int, list[BucketPiece]] = {}
    for piece in some if len(some) > _MOST_SMALL else ():
        if len(piece.data) < _SMALL:
            small.setdefault(piece.bucket, []).append(piece)
    for bucket, crowd in small.items():
        if len(crowd) > _MOST_SMALL:
            tables.run(_DELETE, first=bucket, last=bucket, below=_SMALL)
            tables.session.insert(unit_events, _row(tables, bucket, crowd[0].first_number, events_in(crowd).tobytes()))
