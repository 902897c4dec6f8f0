"""Totals: the exact sums of a model's terms. They are all that a key's state consists of."""

import struct
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeGuard, final

import numpy as np
from numpy.typing import NDArray

from posterity.core.exact import Exact, bits, sum_of_products
from posterity.core.types import Bytes, Floats, Index, Integers, Ints, Mask, Real

Layout = Mapping[str, int]
"""Each term's name and width, in the order stored. Width 0 is a plain number, any other a vector."""


@final
class Slots(NamedTuple):
    """A term that adds to entries of a vector: entry `slot[i]` gains the product of `factors` at `i`.

    There is one `i` for each row, unless `rows` says which row each belongs to.
    """

    slot: Real | Ints
    factors: tuple[Real, ...] = ()
    rows: Ints | None = None


Term = tuple[Real, ...] | Slots
"""The factors whose exact product a row adds to a total: `()` counts, `(x, x)` sums squares. Or `Slots`."""

_HEADER = struct.Struct("<hH")  # a stored term's exponent, and the bytes in each of its integers


class Totals:
    """The totals of one key (`size` is None) or of `size` keys, along the first axis. Terms at zero are left out."""

    __slots__ = ("layout", "size", "terms")

    def __init__(self, layout: Layout, size: int | None = None, terms: dict[str, Exact] | None = None) -> None:
        self.layout, self.size, self.terms = layout, size, terms or {}

    def __getitem__(self, name: str) -> Exact:
        if name in self.terms:
            return self.terms[name]
        shape = self._shape(name)
        return Exact(np.zeros(shape, np.int64) if shape else 0)

    def _shape(self, name: str) -> tuple[int, ...]:
        width = self.layout[name]
        return (() if self.size is None else (self.size,)) + ((width,) if width else ())

    def _map(self, size: int | None, change: Callable[[Exact], Exact]) -> Totals:
        return Totals(self.layout, size, {name: change(term) for name, term in self.terms.items()})

    def __add__(self, other: Totals) -> Totals:
        """Entry by entry. One key's totals, on the right, are added to every entry."""
        terms = self.terms.copy()
        for name, term in other.terms.items():
            terms[name] = self[name] + term
        return Totals(self.layout, self.size, terms)

    def __neg__(self) -> Totals:
        return self._map(self.size, Exact.__neg__)

    def __sub__(self, other: Totals) -> Totals:
        return self + -other

    def differs(self, other: Totals) -> Mask:
        """Which entries are not exactly equal."""
        found = np.zeros(self.size or 1, bool)
        for term in (self - other).terms.values():
            found |= np.reshape(term.ints != 0, (len(found), -1)).any(axis=1)
        return found

    def scaled(self, weights: Real) -> Totals:
        """Weighted, as by a discount or a half-life. The two plain counts stay as they are."""
        weight = Exact.of(weights)
        across = weight[:, None] if np.ndim(weights) else weight
        terms = {
            name: term if name in COUNTS else term * (across if self.layout[name] else weight)
            for name, term in self.terms.items()
        }
        return Totals(self.layout, self.size, terms)

    def truncated(self, exponent: int) -> Totals:
        """Without the bits below `2**exponent`. Only half-lives, which need not be exact, use this."""

        def cut(term: Exact) -> Exact:
            excess = exponent - term.exponent
            return Exact(term.ints.astype(object) >> excess, exponent) if excess > 0 else term

        return self._map(self.size, cut)

    def take(self, index: int | np.integer | Index | list[int]) -> Totals:
        """Some entries; or, given an int, that one key's totals."""
        if isinstance(index, int | np.integer):
            return self._map(None, lambda term: term[index])
        chosen = range(self.size or 0)[index] if isinstance(index, slice) else index
        size = int(index.sum()) if isinstance(index, np.ndarray) and index.dtype == np.bool_ else len(chosen)
        return self._map(size, lambda term: term[index])

    def lifted(self) -> Totals:
        """One key's totals as an array of one entry."""
        if self.size is not None:
            return self
        return self._map(
            1, lambda term: Exact(np.array([term.ints], np.int64 if bits(term.ints) < 63 else object), term.exponent)
        )

    def grouped(self, starts: Ints) -> Totals:
        """The sum of each stretch of entries, given where the stretches start."""
        if len(starts) == self.size:
            return self
        return self._map(len(starts), lambda term: term.summed(lambda a: np.add.reduceat(a, starts), self.size or 0))

    def running(self, starts: Ints) -> Totals:
        """Cumulative sums that begin again at each of `starts`."""
        size = self.size or 0
        first = np.repeat(starts, np.diff(starts, append=size))

        def cumulate(ints: NDArray[Any]) -> Integers:
            sums = np.cumsum(ints, axis=0)
            return sums if len(starts) == 1 else sums - (sums - ints)[first]

        return self._map(size, lambda term: term.summed(cumulate, 2 * size))

    @staticmethod
    def join(layout: Layout, parts: Sequence[Totals]) -> Totals:
        """Arrays of entries, end to end."""
        if len(parts) == 1:
            return parts[0]
        names = {name for part in parts for name in part.terms}
        terms = {name: Exact.join([part[name] for part in parts]) for name in names}
        return Totals(layout, sum(part.size or 0 for part in parts), terms)

    def to_bytes(self) -> bytes:
        """One key's totals: a header for each term, then each term's little-endian integers."""
        head, body = b"", b""
        for name, width in self.layout.items():
            term = self.terms.get(name)
            if term is None:
                head += b"\0\0\0\0"
            elif width:
                return self.lifted().to_blobs()[0]
            else:
                length = term.ints.bit_length() // 8 + 1
                head += _HEADER.pack(term.exponent, length)
                body += term.ints.to_bytes(length, "little", signed=True)
        return head + body

    def to_blobs(self) -> list[bytes]:
        """`to_bytes` of each entry."""
        if not self.size:
            return []
        head, columns = b"", []
        for name in self.layout:
            term = self.terms.get(name)
            if term is None:
                head += _HEADER.pack(0, 0)
                continue
            length = bits(term.ints) // 8 + 1
            head += _HEADER.pack(term.exponent, length)
            if length <= 8:
                raw = np.ascontiguousarray(term.ints, "<i8").reshape(-1, 1).view(np.uint8)[:, :length]
            else:
                joined = b"".join([n.to_bytes(length, "little", signed=True) for n in term.ints.ravel().tolist()])
                raw = np.frombuffer(joined, np.uint8).reshape(-1, length)
            columns.append(raw.reshape(self.size, -1))
        matrix = np.hstack([np.broadcast_to(np.frombuffer(head, np.uint8), (self.size, len(head))), *columns])
        blobs: list[bytes] = np.ascontiguousarray(matrix).view(f"V{matrix.shape[1]}").ravel().tolist()
        return blobs

    @staticmethod
    def from_bytes(layout: Layout, blob: bytes) -> Totals:
        if any(layout.values()):
            return Totals.from_blobs(layout, [blob]).take(0)
        terms, offset = {}, _HEADER.size * len(layout)
        for name, (exponent, length) in zip(layout, _HEADER.iter_unpack(blob[:offset]), strict=True):
            if length:
                terms[name] = Exact(int.from_bytes(blob[offset : offset + length], "little", signed=True), exponent)
                offset += length
        return Totals(layout, None, terms)

    @staticmethod
    def from_blobs(layout: Layout, blobs: Sequence[bytes]) -> Totals:
        """Blobs that share a header, as those of one commit do, are decoded together."""
        if not blobs:
            return Totals(layout, 0)
        heads = np.array(blobs, f"S{_HEADER.size * len(layout)}")
        if (heads == heads[0]).all():
            return Totals.from_matrix(layout, _matrix(blobs))
        order = np.argsort(heads, kind="stable")
        groups = np.split(order, starts_of(heads[order])[1:])
        parts = [Totals.from_matrix(layout, _matrix([blobs[i] for i in group.tolist()])) for group in groups]
        return Totals.join(layout, parts).take(np.argsort(order))

    @staticmethod
    def from_matrix(layout: Layout, matrix: Bytes) -> Totals:
        """Blobs that share a header, as the rows of an array of bytes."""
        totals, offset = Totals(layout, len(matrix)), _HEADER.size * len(layout)
        for name, (exponent, length) in zip(layout, _HEADER.iter_unpack(matrix[0, :offset].tobytes()), strict=True):
            if not length:
                continue
            end = offset + length * (layout[name] or 1)
            raw, offset = np.ascontiguousarray(matrix[:, offset:end]).reshape(-1, length), end
            if length <= 8:
                padded = np.zeros((len(raw), 8), np.uint8)
                padded[:, 8 - length :] = raw
                ints = padded.view("<i8") >> 8 * (8 - length)  # the shift extends the sign
            else:
                cells = raw.view(f"V{length}").ravel().tolist()
                ints = np.array([int.from_bytes(cell, "little", signed=True) for cell in cells], object)
            totals.terms[name] = Exact(ints.reshape(totals._shape(name)), exponent)
        return totals


COUNTS = {"rows": 0, "observations": 0}
"""Every layout begins with these: the number of rows, and the sum of their counts."""


def rows_in(layout: Layout, blob: bytes) -> int:
    """The number of rows in one key's stored totals, without decoding the rest."""
    start, (_, length) = _HEADER.size * len(layout), _HEADER.unpack_from(blob)
    return int.from_bytes(blob[start : start + length], "little")


def _is_array(factor: Real) -> TypeGuard[Floats]:
    return np.ndim(factor) > 0


def _matrix(blobs: Sequence[bytes]) -> Bytes:
    return np.frombuffer(b"".join(blobs), np.uint8).reshape(len(blobs), -1)


def starts_of(*columns: NDArray[np.generic]) -> Ints:
    """Where each stretch of equal rows begins, in columns that are sorted together."""
    changes = np.ones(len(columns[0]), bool)
    changes[1:] = columns[0][1:] != columns[0][:-1]
    for column in columns[1:]:
        changes[1:] |= column[1:] != column[:-1]
    return np.flatnonzero(changes)


def lasts_of(starts: Ints, size: int) -> Ints:
    """Each stretch's last position, given where the stretches of `size` entries start."""
    return np.append(starts, size)[1:] - 1


def places_in(starts: Ints, size: int) -> Ints:
    """Each entry's place within its stretch, from 0."""
    return np.arange(size) - np.repeat(starts, np.diff(starts, append=size))


def distinct(*arrays: NDArray[np.integer]) -> NDArray[Any]:
    """Their values in ascending order, once each. `np.unique` hashes integers, which is ten times slower."""
    values = np.sort(np.hstack(arrays))
    return values[starts_of(values)]


def sum_one(layout: Layout, terms: Mapping[str, Term], count: float) -> Totals:
    """The totals of one row, whose terms are plain floats."""
    times = int(count)
    sums = {"rows": Exact(1), "observations": Exact(times)}
    for name, term in terms.items():
        if type(term) is Slots:
            return sum_rows(layout, terms, count, 1, np.zeros(1, np.int64)).take(0)
        product, exponent = times, 0
        for factor in term:
            numerator, denominator = factor.as_integer_ratio()  # type: ignore[union-attr]
            product *= numerator
            exponent += 1 - denominator.bit_length()
        if product:
            sums[name] = Exact(product, exponent)
    return Totals(layout, None, sums)


def sum_rows(
    layout: Layout, terms: Mapping[str, Term], count: Real, size: int, starts: Ints, weights: Floats | None = None
) -> Totals:
    """The totals of each stretch of `size` rows. A factor is an array of floats, or one float for all rows."""
    lengths = np.diff(starts, append=size)
    known: dict[tuple[int, ...], Exact | None] = {(): Exact(lengths)}

    def plain(arrays: list[Floats]) -> Exact | None:
        identity = tuple(map(id, arrays))
        if identity not in known:
            known[identity] = sum_of_products(arrays, lambda part: np.add.reduceat(part, starts))
        return known[identity]

    def slotted(arrays: list[Floats], term: Slots, width: int) -> Exact | None:
        groups = np.repeat(np.arange(len(starts)) * width, lengths)
        bins = (groups if term.rows is None else groups[term.rows]) + np.asarray(term.slot, np.int64)

        def reduce(part: Floats | None) -> NDArray[Any]:
            return np.bincount(bins, part, len(starts) * width).reshape(-1, width)

        return sum_of_products(arrays, reduce) if arrays else Exact(reduce(None))

    sums = {"rows": Exact(lengths)}
    for name, term in {"observations": (), **terms}.items():
        shared = [count] if weights is None or name == "observations" else [count, weights]
        if isinstance(term, Slots):
            factors = [*term.factors, *(f[term.rows] if term.rows is not None and _is_array(f) else f for f in shared)]
        else:
            factors = [*term, *shared]
        arrays = [factor for factor in factors if _is_array(factor)]
        total = slotted(arrays, term, layout[name]) if isinstance(term, Slots) else plain(arrays)
        if total is not None:
            for factor in factors:
                if not _is_array(factor) and factor != 1:
                    total *= float(factor)
            sums[name] = total
    return Totals(layout, len(starts), sums)
