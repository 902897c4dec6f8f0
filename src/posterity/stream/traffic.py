"""A test's course through time, from one scan of the log: its steps, and whether the arms' split has drifted."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np

from posterity import progress
from posterity.analysis import split
from posterity.deciding import MOST_LOOKS
from posterity.engine import history
from posterity.engine.catalogue import Selection
from posterity.engine.log import Log
from posterity.engine.views import Window
from posterity.errors import InputError, quoted
from posterity.models import Model
from posterity.reading import clock
from posterity.reading.dates import DAY
from posterity.rows import Rows
from posterity.storage.runs import COLUMNS, NUMBERS, TIMES
from posterity.totals import starts_of

_MOMENTS = 4096
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class _Table:
    """Sums by moment and arm. Moments are merged in twos as needed, so memory doesn't grow with the rows."""

    def __init__(self, arms: int) -> None:
        self.arms, self.shift = arms, 0
        self.moments, self.sums = np.empty(0, np.int64), np.empty((2, 0, arms))

    def add(self, moments: Any, arms: Any, sizes: Any, counts: Any) -> None:
        distinct = np.union1d(moments[:: len(moments) // (2 * _MOMENTS) + 1] >> self.shift, self.moments)
        before = self.shift
        self._coarsen(distinct)  # by a sample first, so that most rows merge with their neighbours before any sort
        starts = starts_of(arms, coarse := moments >> self.shift)
        coarse, sampled = coarse[starts], self.shift
        merged = self._coarsen(np.union1d(coarse, self.moments >> (sampled - before)))
        sums = np.zeros((2, len(merged), self.arms))
        np.add.at(
            sums.swapaxes(0, 1), merged.searchsorted(self.moments >> (self.shift - before)), self.sums.swapaxes(0, 1)
        )
        cells = merged.searchsorted(coarse >> (self.shift - sampled)) * self.arms + arms[starts]
        for table, values in zip(sums, (sizes, counts), strict=True):
            table += np.bincount(cells, np.add.reduceat(values, starts), table.size).reshape(table.shape)
        self.moments, self.sums = merged, sums

    def _coarsen(self, moments: Any) -> Any:
        while len(moments) > _MOMENTS:
            moments, self.shift = (moments >> 1)[starts_of(moments >> 1)], self.shift + 1
        return moments


def drift(log: Log, selection: Selection, family: Model, keys: Sequence[str]) -> str | None:
    """By the observations' times; or, where those don't spread the arms over several rounds, by order of arrival."""
    measure, places = split.measure(family), np.full(log.head.key_count, -1)
    for at, key in enumerate(keys):
        if (code := log.code(key)) is not None:
            places[code] = at

    def scan(field: int) -> Iterator[tuple[Rows, Any, Any, Any]]:
        done = 0
        for rows in log.live(selection, [COLUMNS, field]):
            if (arms := places[rows.full(rows.keys)]).min() < 0:
                rows, arms = rows.take(arms >= 0), arms[arms >= 0]
            if rows.size:
                progress.advance("Checking the split", (done := done + rows.size) / selection.last)
                counts = rows.full(rows.columns["count"])
                yield rows, arms, counts * rows.columns[measure] if measure else counts, counts

    table = _Table(len(keys))
    for rows, *cells in scan(TIMES):
        table.add(rows.full(rows.times), *cells)
    if len(split.rounds(table.sums[1])) > 1:
        return split.drift(family, split.Traffic(*table.sums), keys)
    if len(days := starts_of((table.moments << table.shift) // DAY)) > len(keys):  # arms that ran one after another
        return split.shift(np.add.reduceat(table.sums[0], days), keys)

    table, rises, falls, summed = _Table(len(keys)), False, False, False
    for rows, arms, sizes, counts in scan(NUMBERS):
        # An arm's consecutive observations are one turn, unless each is a total of its own.
        same, totals = arms[1:] == arms[:-1], sizes != counts
        starts = np.flatnonzero(np.append(True, ~same | (np.diff(rows.numbers) != 1) | totals[1:]))
        table.add(rows.numbers[starts], arms[starts], np.add.reduceat(sizes, starts), np.add.reduceat(counts, starts))
        steps = np.diff(rows.full(rows.columns["value"]))[same]
        rises, falls, summed = rises or (steps > 0).any(), falls or (steps < 0).any(), summed or totals.any()
    # The order of rows that were sorted by their values says nothing of time.
    return split.drift(family, split.Traffic(*table.sums), keys) if summed or (rises and falls) else None


def steps(log: Log, window: Window, every: int | str) -> list[tuple[int, datetime]]:
    """The last number and the latest time in each step. A number counts the observations of all arms together."""
    last, size = window.selection.last, str(every)
    if size.isascii() and size.isdigit() and len(size) < 19 and int(size):
        _check_steps(-(-last // int(size)), every)
        ends = np.append(np.arange(int(size), last, int(size)), last)
        marks = [
            (rows.numbers, rows.full(rows.times))
            for rows in log.added(log.whole()._replace(numbers=ends), [NUMBERS, TIMES])
        ]
        numbers, times = np.concatenate([np.empty((2, 0), np.int64), *marks], axis=1)
        groups = numbers
    else:
        _, numbers, times, groups = history.history(log, window._replace(half_life=None), every)
        if every in history.PERIODS:
            groups = clock.periods(times, every, log.ledger.timezone)
    order = np.argsort(groups, kind="stable")
    _check_steps(len(starts := starts_of(groups[order])), every)
    numbers, times = (np.maximum.reduceat(each[order], starts).tolist() for each in (numbers, times))
    return [(number, _EPOCH + timedelta(microseconds=time)) for number, time in zip(numbers, times, strict=True)]


def _check_steps(count: int, every: int | str) -> None:
    if count > MOST_LOOKS:
        raise InputError(
            f"--every {quoted(every)} makes {count:,} steps; the limit is {MOST_LOOKS:,}. Take longer ones."
        )
