"""Deciding once, for a whole column, between ways of reading it: day or month first, a decimal point or comma."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from threading import RLock
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from posterity.core.types import Mask

type Values = NDArray[np.float64 | np.int64]
"""A column as read: floats, or times."""
type Scan = Callable[[], Iterable[tuple[pa.Array, Callable[[int], str]]]]
"""A column from its start: batches of cells, each with a way to name a row's cell in a message."""


class Doubt(NamedTuple):
    """A cell that two choices read differently, in a column that rules out neither."""

    place: str
    text: str
    choices: list[str]


@dataclass
class Convention:
    """Only a cell that depends on the choice asks for it. Then the column is read from its start, as far as the first
    batch that tells the choices apart. So the outcome doesn't depend on where batches end, or which is parsed first.
    """

    choices: Sequence[str]
    read: Callable[[pa.Array, str], tuple[Values, Mask]]
    """Arrow strings' values under one choice, and where it can read them."""
    scan: Scan
    otherwise: Callable[[Doubt], str]
    """Chooses, or refuses, where neither the column nor the stream's memory does."""
    remembered: str | None = None
    chosen: str | None = None
    live: bool = False
    """A live stream can only be scanned as far as it has come, so what it doesn't show yet stays open."""
    recalled: bool = False
    _indifferent: str | None = None
    _lock: RLock = field(default_factory=RLock)

    def choice(self) -> str:
        with self._lock:
            return self.chosen or self._indifferent or self._settle()

    def _settle(self) -> str:
        alive = list(self.choices)
        doubts: dict[tuple[str, str], tuple[str, str]] = {}
        for cells, place in self.scan():
            values, fits = {}, {}
            for choice in alive:
                values[choice], fits[choice] = self.read(cells, choice)
            # Those that read the most cells, so that one mistyped cell is the bad row; then the earliest cells.
            merit = {choice: (int(fits[choice].sum()), fits[choice].tobytes()) for choice in alive}
            alive = [choice for choice in alive if merit[choice] == max(merit.values())]
            if len(alive) == 1:
                self.chosen = alive[0]
                return self.chosen
            for one, other in combinations(alive, 2):
                if (one, other) not in doubts and (differ := fits[one] & (values[one] != values[other])).any():
                    row = int(np.argmax(differ))
                    doubts[one, other] = place(row), cells[row].as_py()
        doubt = next((Doubt(*doubts[pair], alive) for pair in combinations(alive, 2) if pair in doubts), None)
        if doubt is None:
            self._indifferent = None if self.live else alive[0]
            return alive[0]
        self.recalled = self.remembered in alive
        self.chosen = self.remembered if self.remembered in alive else self.otherwise(doubt)
        return self.chosen or ""
