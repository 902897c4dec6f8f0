"""The directory of every block of a stream, in memory, and which of them a selection touches."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from posterity.core.rows import Rows
from posterity.core.totals import Layout, Totals
from posterity.core.types import Ints, Mask
from posterity.storage.runs import DIRECTORY, Run

ALWAYS = (-(2**63), 2**63 - 1)


class Selection(NamedTuple):
    """Which observations count. Every range includes both its ends."""

    commit: int
    """Retractions up to this commit apply."""
    last: int
    first: int = 1
    key: int | None = None
    since: int = ALWAYS[0]
    until: int = ALWAYS[1]
    numbers: Ints | None = None
    """If given, only these, in ascending order."""

    @property
    def timed(self) -> bool:
        return (self.since, self.until) != ALWAYS

    def keeps(self, rows: Rows, numbers: bool = True, times: bool = True) -> Rows:
        """The rows within the ranges of numbers and times. A check that can't fail may be turned off."""
        mask: Any = True
        if times and self.timed:
            mask = (rows.times >= self.since) & (rows.times <= self.until)
        if numbers:
            mask = mask & (rows.numbers >= self.first) & (rows.numbers <= self.last)
        if self.numbers is not None:
            mask = mask & np.isin(rows.numbers, self.numbers)
        return rows.take(mask) if np.ndim(mask) else rows if mask else rows.take(slice(0))


class BlockIndex:
    """Arrays with an entry for each block of `runs`. Those of the first runs are taken over from `earlier`."""

    def __init__(self, layout: Layout, runs: Sequence[Run], earlier: BlockIndex | None = None) -> None:
        self.runs, first = runs, len(earlier.runs) if earlier else 0
        new = runs[first:]
        counts = np.array([len(run.directory) for run in new], np.int64)
        joined = np.frombuffer(b"".join([run.directory.tobytes() for run in new]), DIRECTORY)
        blocks = {name: joined[name].copy() for name in joined.dtype.names or ()} | {
            "run": np.repeat(np.arange(first, len(runs)), counts),
            "position": np.arange(len(joined)) - np.repeat(np.cumsum(counts) - counts, counts),
            "commit": np.repeat(np.array([run.commit for run in new], np.int64), counts),
            "by_time": np.repeat(np.array([run.by_time for run in new], bool), counts),
            "retracts": np.repeat(np.array([run.retracts for run in new], bool), counts),
        }
        self.blocks: dict[str, NDArray[Any]] = {
            name: np.concatenate([earlier.blocks[name], cells]) if earlier else cells for name, cells in blocks.items()
        }
        self.run, self.position, self.commit = self.blocks["run"], self.blocks["position"], self.blocks["commit"]
        self.by_time, self.retracts = self.blocks["by_time"], self.blocks["retracts"]
        self.totals: Totals = Totals.join(layout, ([earlier.totals] if earlier else []) + [run.totals for run in new])

    def touched(self, selection: Selection, retracted_after: int | None = None) -> Ints:
        """The blocks that may hold selected rows; or, given a commit, copies of those retracted after it."""
        blocks = self.blocks
        mask = (blocks["number_lo"] <= selection.last) & (blocks["number_hi"] >= selection.first)
        if retracted_after is None:
            mask &= ~self.retracts
        else:
            mask &= self.retracts & (self.commit > retracted_after) & (self.commit <= selection.commit)
        if selection.key is not None:
            mask &= (blocks["key_lo"] <= selection.key) & (blocks["key_hi"] >= selection.key)
        if selection.timed:
            mask &= (blocks["time_lo"] <= selection.until) & (blocks["time_hi"] >= selection.since)
        if (numbers := selection.numbers) is not None:
            mask &= numbers.searchsorted(blocks["number_lo"]) < numbers.searchsorted(blocks["number_hi"], "right")
        return np.flatnonzero(mask)

    def summed(self, index: Ints, selection: Selection) -> Mask:
        """Which of these blocks' stored totals can stand for their rows: those of one key, wholly selected."""
        by_number, by_time = self.inside(index, selection)
        of_one_key: Mask = self.blocks["key_lo"][index] == self.blocks["key_hi"][index]
        return by_number & by_time & of_one_key

    def intact(self, index: Ints, selection: Selection) -> Mask:
        """Which of these blocks are `summed`, and have no retraction within their range of numbers."""
        gone, low, high = self.touched(selection, 0), self.blocks["number_lo"], self.blocks["number_hi"]
        begun, ended = (
            np.sort(low[gone]).searchsorted(high[index], "right"),
            np.sort(high[gone]).searchsorted(low[index]),
        )
        clean: Mask = begun == ended
        return clean & self.summed(index, selection)

    def inside(self, index: Ints, selection: Selection) -> tuple[Mask, Mask]:
        """Which of these blocks lie wholly within the selection's numbers, and which within its times."""
        blocks = self.blocks
        return (
            (blocks["number_lo"][index] >= selection.first) & (blocks["number_hi"][index] <= selection.last),
            (blocks["time_lo"][index] >= selection.since) & (blocks["time_hi"][index] <= selection.until),
        )
