"""Each key's sums for each period, in order. The periods are as short as memory allows."""

from typing import NamedTuple

import numpy as np

from posterity.analysis.observed import Observed
from posterity.core.rows import Rows
from posterity.core.totals import distinct, starts_of
from posterity.core.types import Floats, Ints, Mask

MOST_SUMS = 2_000_000
"""Over all keys and channels. With no more rows than that, each distinct time is a period, or each row."""
_MOST_PERIODS, _FEWEST_PERIODS = 100_000, 8
_NEVER = np.iinfo(np.int64).max


class PeriodSums(NamedTuple):
    """An entry for each key and period, by key and then in order."""

    keys: Ints
    outcomes: Floats
    """A row for each channel."""
    sizes: Floats
    numbers: Ints
    times: Ints
    """Those of each period's first observation."""

    def take(self, index: Ints | Mask) -> PeriodSums:
        return PeriodSums._make(each[..., index] for each in self)

    def grouped(self, starts: Ints) -> PeriodSums:
        if len(starts) == len(self.keys):
            return self
        outcomes, sizes = (np.add.reduceat(each, starts, axis=-1) for each in (self.outcomes, self.sizes))
        return PeriodSums(self.keys[starts], outcomes, sizes, self.numbers[starts], self.times[starts])


def all_fit(observed: Observed, chosen: Mask) -> bool:
    """Whether these keys' rows are few enough to be told apart."""
    return int(observed.rows_of_keys[chosen].sum()) * len(observed.channels) <= MOST_SUMS


def cells_of(observed: Observed, chosen: Mask) -> PeriodSums:
    """Those of some keys, which have rows. None has a size of 0."""
    cells = _by_row(observed, chosen) if all_fit(observed, chosen) else _by_period(observed, chosen)
    sized = cells.sizes > 0
    if sized.all():
        return cells
    sized[starts_of(cells.keys)] = True  # an event at the very start of a duration goes with the row before it
    cells = cells.grouped(np.flatnonzero(sized))
    return cells.take(cells.sizes > 0)


def _of_rows(observed: Observed, rows: Rows) -> PeriodSums:
    (outcomes, size), count = observed.outcomes(rows), rows.columns["count"]
    outcomes = [rows.full(outcome * count) for outcome in outcomes]
    return PeriodSums(rows.keys, np.array(outcomes), rows.full(size * count), rows.numbers, rows.times)


def _by_row(observed: Observed, chosen: Mask) -> PeriodSums:
    parts = [_of_rows(observed, rows) for rows in observed.slices(chosen)]
    cells = PeriodSums(*(np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True)))
    if (cells.keys[1:] < cells.keys[:-1]).any():
        cells = cells.take(np.argsort(cells.keys, kind="stable"))
    if not observed.timed:
        return cells
    if ((cells.times[1:] < cells.times[:-1]) & (cells.keys[1:] == cells.keys[:-1])).any():
        cells = cells.take(np.lexsort((cells.times, cells.keys)))
    return cells.grouped(starts_of(cells.keys, cells.times))


def _by_period(observed: Observed, chosen: Mask) -> PeriodSums:
    keys, channels = np.flatnonzero(chosen), len(observed.channels)
    periods = int(np.clip(MOST_SUMS // channels // len(keys), _FEWEST_PERIODS, _MOST_PERIODS))
    edges = _edges(observed, periods) if observed.timed else None
    offsets, seen = (np.cumsum(chosen) - 1) * periods, np.zeros(len(chosen), np.int64)
    count = len(keys) * periods
    whole = PeriodSums(
        np.repeat(keys, periods), np.zeros((channels, count)), np.zeros(count), *np.full((2, count), _NEVER)
    )
    for rows in observed.slices(None if chosen.all() else chosen):
        if edges is None:
            starts = starts_of(rows.keys)
            present, lengths = rows.keys[starts], np.diff(starts, append=rows.size)
            places = np.arange(rows.size) + np.repeat(seen[present] - starts, lengths)
            seen[present] += lengths
            period = places * periods // observed.rows_of_keys[rows.keys]
        else:
            period = edges.searchsorted(rows.times, "right")
        slots, part = offsets[rows.keys] + period, _of_rows(observed, rows)
        if len(starts := starts_of(slots)) < rows.size / 4:  # rows in order of time fall in long stretches
            earliest = np.minimum.reduceat(part.times, starts)
            slots, part = slots[starts], part.grouped(starts)._replace(times=earliest)
        for total, each in zip((*whole.outcomes, whole.sizes), (*part.outcomes, part.sizes), strict=True):
            np.add.at(total, slots, each)
        np.minimum.at(whole.numbers, slots, part.numbers)
        np.minimum.at(whole.times, slots, part.times)
    return whole.take(whole.numbers != _NEVER)


def _edges(observed: Observed, periods: int) -> Ints:
    """Times that share the rows out evenly, so that neither a burst nor a mistyped year wastes periods."""
    stride = max(int(observed.rows_of_keys.sum()) // max(4 * periods, 100_000), 1)
    rng = np.random.default_rng(0)  # rows often come in a regular pattern, which a fixed stride could fall in with
    sample = [times[rng.integers(len(times), size=len(times) // stride + 1)] for times in observed.scan_times()]
    ordered = np.sort(np.concatenate(sample))
    if len(every := distinct(ordered)) <= periods:
        return np.asarray(every[1:])
    return np.asarray(distinct(ordered[np.arange(1, periods) * len(ordered) // periods]))
