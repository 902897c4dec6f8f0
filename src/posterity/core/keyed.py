"""Totals that know which keys they belong to, and how to add them up key by key."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from posterity.core.totals import Layout, Totals, starts_of
from posterity.core.types import Index, Ints


class Keyed(NamedTuple):
    codes: Ints
    totals: Totals

    def __neg__(self) -> Keyed:
        return Keyed(self.codes, -self.totals)

    def take(self, index: Index) -> Keyed:
        return Keyed(self.codes[index], self.totals.take(index))

    def at(self, codes: Ints) -> Totals:
        """The totals of these keys, which are zero for one that is absent. Its own codes must be ascending."""
        found = np.searchsorted(self.codes, codes)
        found[np.append(self.codes, -1)[found] != codes] = len(self.codes)
        return Totals.join(self.totals.layout, [self.totals, Totals(self.totals.layout, 1)]).take(found)

    @staticmethod
    def join(layout: Layout, parts: Sequence[Keyed]) -> Keyed:
        if not (parts := [part for part in parts if len(part.codes)]):
            return Keyed(np.empty(0, np.int64), Totals(layout, 0))
        return Keyed(np.concatenate([p.codes for p in parts]), Totals.join(layout, [p.totals for p in parts]))


class Tally:
    """A running sum for each key. Parts are folded in as they pile up, so memory follows the number of keys."""

    def __init__(self, layout: Layout, parts: Iterable[Keyed] = ()) -> None:
        self._layout, self._waiting = layout, 0
        self._parts: list[Keyed] = []
        for part in parts:
            self.add(part)

    def add(self, part: Keyed) -> None:
        self._parts.append(part)
        self._waiting += len(part.codes) * (1 + max(self._layout.values()))
        if self._waiting > (1 << 19) + 2 * len(self._parts[0].codes):
            self._parts, self._waiting = [self.result()], 0

    def result(self) -> Keyed:
        """One entry for each key, in the order of their codes."""
        whole = Keyed.join(self._layout, self._parts)
        if (whole.codes[1:] < whole.codes[:-1]).any():
            whole = whole.take(np.argsort(whole.codes, kind="stable"))
        starts = starts_of(whole.codes)
        return Keyed(whole.codes[starts], whole.totals.grouped(starts))
