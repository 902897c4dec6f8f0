"""A test's course through time, from one scan of the log: its steps, and whether the arms' split has drifted."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

import numpy as np

from posterity.analysis import sample_ratio
from posterity.core import clock, progress
from posterity.core.dates import DAY
from posterity.core.rows import Rows
from posterity.core.totals import starts_of
from posterity.engine.read import history
from posterity.engine.read.block_index import Selection
from posterity.engine.read.log import Log
from posterity.engine.read.views import Window
from posterity.errors import InputError, quoted
from posterity.models import Model
from posterity.options.decisions import MOST_LOOKS
from posterity.storage.runs import COLUMNS, NUMBERS, TIMES

_MOMENTS = 4096


class _Table:
    """Sums by moment and arm. Moments are merged in twos as needed, so memory doesn't grow with the rows."""

    def __init__(self, arms: int) -> None:
        self.arms, self.shift = arms, 0
        self.moments, self.sums = np.empty(0, np.int64), np.empty((0, arms, 2))

    def add(self, moments: Any, arms: Any, sizes: Any, counts: Any) -> None:
        starts = starts_of(arms, moments := moments >> self.shift)
        merged, more = np.sort(np.append(moments := moments[starts], self.moments)), 0
        while len(merged := merged[starts_of(merged)]) > _MOMENTS:
            merged, more = merged >> 1, more + 1
        sums = np.zeros((len(merged), self.arms, 2))
        np.add.at(sums, merged.searchsorted(self.moments >> more), self.sums)
        cells = merged.searchsorted(moments >> more) * self.arms + arms[starts]
        for column, values in zip(sums.reshape(-1, 2).T, (sizes, counts), strict=True):
            column += np.bincount(cells, np.add.reduceat(values, starts), len(column))
        self.moments, self.sums, self.shift = merged, sums, self.shift + more

    def traffic(self, events: float) -> sample_ratio.Traffic:
        return sample_ratio.Traffic(self.sums[..., 0], self.sums[..., 1], events)


def drift(log: Log, selection: Selection, family: Model, keys: Sequence[str], events: float) -> str | None:
    """By the observations' times; or, where those don't spread the arms over several rounds, by order of arrival."""
    measure, places = sample_ratio.measure(family), np.full(log.head.key_count, -1)
    for at, key in enumerate(keys):
        if (code := log.code(key)) is not None:
            places[code] = at

    def scan(field: int) -> Iterator[tuple[Rows, Any, Any, Any]]:
        done = 0
        for rows in log.live(selection, [COLUMNS, field]):
            progress.advance("Checking the split", (done := done + rows.size) / selection.last)
            if (arms := places[rows.full(rows.keys)]).min() < 0:
                rows, arms = rows.take(arms >= 0), arms[arms >= 0]
            if rows.size:
                counts = rows.full(rows.columns["count"])
                yield rows, arms, counts * rows.columns[measure] if measure else counts, counts

    table, rises, falls = _Table(len(keys)), False, False
    for rows, arms, sizes, counts in scan(TIMES):
        table.add(rows.full(rows.times), arms, sizes, counts)
        if not (rises and falls):
            changes, summed = np.diff(rows.full(rows.columns["value"]))[arms[1:] == arms[:-1]], (sizes != counts).any()
            rises, falls = rises or summed or (changes > 0).any(), falls or summed or (changes < 0).any()
    # Rows that are sorted by value, or a call for each arm's successes and one for its failures, say nothing of time.
    by_value, traffic = not (rises and falls), table.traffic(events)
    if by_value and np.count_nonzero(traffic.observations) == len(table.moments) <= 2 * len(keys):
        return None
    if len(sample_ratio.rounds(traffic.observations[:, sample_ratio.pacers(traffic.observations)])) > 1:
        return sample_ratio.drift(family, traffic, keys)
    for length, most in (DAY, len(keys)), (DAY // 24, 2 * len(keys)):  # arms that ran one after another
        if len(spans := starts_of((table.moments << table.shift) // length)) > most:
            return sample_ratio.shift(np.add.reduceat(sample_ratio.as_counts(family, traffic), spans), keys)
    if by_value:
        return None

    table = _Table(len(keys))
    for rows, arms, sizes, counts in scan(NUMBERS):
        # An arm's consecutive observations are one turn, unless each is a total of its own.
        breaks = (arms[1:] != arms[:-1]) | (np.diff(rows.numbers) != 1) | (sizes != counts)[1:]
        starts = np.flatnonzero(np.append(True, breaks))
        table.add(rows.numbers[starts], arms[starts], np.add.reduceat(sizes, starts), np.add.reduceat(counts, starts))
    return sample_ratio.drift(family, table.traffic(events), keys)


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
    return [(number, clock.as_datetime(time)) for number, time in zip(numbers, times, strict=True)]


def _check_steps(count: int, every: int | str) -> None:
    if count > MOST_LOOKS:
        raise InputError(
            f"--every {quoted(every)} makes {count:,} steps; the limit is {MOST_LOOKS:,}. Take longer ones."
        )
