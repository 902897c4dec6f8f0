"""Observations as typed columns: what readers produce, storage keeps, and models sum."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
lazy import pyarrow as pa

from posterity.core.arrays import to_arrow
from posterity.core.totals import starts_of
from posterity.core.types import Index, Ints

NO_KEY = ""
"""The name under which observations without a key are kept."""

NO_TIME = -(2**63)
"""In `times`, marks a row that takes its commit's time."""


@dataclass(slots=True)
class Rows:
    """`size` observations. Where a column is one plain value instead of an array, every row has that value."""

    size: int
    columns: dict[str, Any] = field(default_factory=dict)
    """Each of the model's columns: float64; or, for a text column, Arrow strings or None."""
    keys: Any = 0
    """Integers: positions in `names` on the way in, the stream's key codes once stored."""
    names: Any = None
    """On the way in, the keys' names: a list or Arrow strings, perhaps with unused or repeated entries."""
    times: Any = NO_TIME
    """int64 microseconds since 1970, in UTC."""
    ids: Any = None
    """Arrow strings, null where a row has no id; or None."""
    numbers: Any = None
    """int64, once stored."""

    def _map(self, size: int, change: Callable[[Any], Any]) -> Rows:
        def each(cells: Any) -> Any:
            return change(cells) if varies(cells) else cells

        columns = {name: each(cells) for name, cells in self.columns.items()}
        return Rows(size, columns, each(self.keys), self.names, each(self.times), each(self.ids), each(self.numbers))

    def take(self, index: Index) -> Rows:
        """The rows picked by a slice, a mask or an array of positions."""
        if isinstance(index, slice):
            return self._map(len(range(self.size)[index]), lambda cells: cells[index])
        if index.dtype == np.bool_:
            if index.all():
                return self
            index = np.flatnonzero(index)
        return self._map(
            len(index), lambda cells: cells.take(index if isinstance(cells, np.ndarray) else to_arrow(index))
        )

    def full(self, cells: Any) -> Any:
        """One of the numeric columns as an array, even where it is one value."""
        return cells if varies(cells) else np.full(self.size, cells)

    def by_key(self) -> Rows:
        """Sorted by key, and otherwise in the same order."""
        if not varies(self.keys) or (self.keys[1:] >= self.keys[:-1]).all():
            return self
        order = self.keys.astype(np.int64) << 32
        order |= np.arange(self.size)
        order.sort()  # several times quicker than a stable argsort
        rows = replace(self, keys=0).take(order & 0xFFFFFFFF)
        rows.keys = np.right_shift(order, 32, out=order)
        return rows

    def by_number(self) -> Rows:
        return self.take(np.argsort(self.numbers, kind="stable"))

    def key_starts(self) -> Ints:
        """Where each key's rows begin, once they are sorted by key."""
        return starts_of(self.keys) if varies(self.keys) else np.zeros(1, np.int64)

    def keys_at(self, index: Ints) -> Ints:
        return self.keys[index] if varies(self.keys) else np.full(len(index), self.keys)

    @staticmethod
    def join(parts: Sequence[Rows]) -> Rows:
        """Rows end to end. Their keys must already be codes."""
        if len(parts) == 1:
            return parts[0]

        def joined(pick: Callable[[Rows], Any]) -> Any:
            cells = [pick(part) for part in parts]
            if not any(map(varies, cells)) and len(set(cells)) == 1:
                return cells[0]
            if any(isinstance(each, np.ndarray | int | float) for each in cells):
                return np.concatenate([part.full(each) for part, each in zip(parts, cells, strict=True)])
            return pa.concat_arrays(
                [pa.nulls(p.size, pa.string()) if c is None else c for p, c in zip(parts, cells, strict=True)]
            )

        return Rows(
            sum(part.size for part in parts),
            {name: joined(lambda part, name=name: part.columns[name]) for name in parts[0].columns},  # type: ignore[misc]
            keys=joined(lambda part: part.keys),
            times=joined(lambda part: part.times),
            ids=joined(lambda part: part.ids),
            numbers=joined(lambda part: part.numbers),
        )


def varies(cells: object) -> bool:
    """Whether a column is an array, rather than one value for all rows."""
    return hasattr(cells, "__len__")
