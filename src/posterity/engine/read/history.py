"""The totals after each observation of a view, or after each stretch of them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from posterity.core import clock, progress
from posterity.core.keyed import Keyed
from posterity.core.rows import Rows
from posterity.core.totals import Totals, starts_of
from posterity.core.types import Ints
from posterity.engine.read import views
from posterity.engine.read.block_index import ALWAYS, Selection
from posterity.engine.read.log import Log
from posterity.engine.read.views import Window, decay, reference
from posterity.errors import InputError, quoted
from posterity.storage.runs import COLUMNS, NUMBERS, TIMES

PERIODS = ("hour", "day", "week")
_EPOCH = 64  # half-lives over which weights share one scale


class History(NamedTuple):
    keyed: Keyed
    numbers: Ints
    times: Ints
    commits: Ints


class Stride(NamedTuple):
    """Steps that end about every so many numbers, wherever a block's stored totals can stand for its rows."""

    numbers: int


def history(log: Log, window: Window, every: int | str | Stride | None) -> History:
    """Each key's rows fall into steps; a step's totals are added to those of the key's earlier steps.

    Steps follow the order of arrival, except that an hour, day or week takes its rows by their own times.
    """
    every, layout = every if isinstance(every, Stride) else _checked(every), log.model.layout
    if not (found := list(_steps(log, window, every))):
        return History(Keyed.join(layout, []), *np.empty((3, 0), np.int64))
    keyed = Keyed.join(layout, [part for part, _ in found])
    marks = np.concatenate([marks for _, marks in found], axis=1)
    order = np.lexsort((marks[0 if every in PERIODS else 1], keyed.codes))
    keyed, (steps, numbers, times, moments) = keyed.take(order), marks[:, order]
    if window.half_life:
        totals = _decayed(keyed, moments, window.half_life)
    else:
        totals = keyed.totals.running(starts_of(keyed.codes))

    starts = starts_of(keyed.codes, steps)  # a step may have been cut by the end of a run
    last = np.append(starts[1:], len(steps)) - 1
    numbers = numbers[last]
    times = np.maximum.reduceat(times, starts) if every in PERIODS else times[last]
    shown = np.argsort(steps[last] if every in PERIODS else numbers, kind="stable")
    numbers = numbers[shown]
    return History(Keyed(keyed.codes, totals).take(last[shown]), numbers, times[shown], log.commits_of(numbers))


def page(log: Log, window: Window, every: int | str | None, after: int, limit: int | None) -> History:
    """At most `limit` rows of a history, from the one after that whose number is `after`."""
    selection = window.selection
    if (not after and limit is None) or _checked(every) != 1 or window.half_life:
        whole = history(log, window, every)
        start = np.flatnonzero(whole.numbers == after)[:1] + 1 if every in PERIODS else np.empty(0)
        first = int(start[0] if len(start) else (whole.numbers <= after).sum())
        part = slice(first, None if limit is None else first + limit)
        return History(whole.keyed.take(part), *(column[part] for column in whole[1:]))
    rest, wanted = selection._replace(first=after + 1), limit or selection.last
    for rows in log.live(rest, [NUMBERS]):
        if rows.size >= wanted:
            rest = rest._replace(last=int(np.partition(rows.numbers, wanted - 1)[wanted - 1]))
            break
        wanted -= rows.size
    steps = history(log, window._replace(selection=rest), 1)
    last = min(after, selection.last)
    earlier = views.totals(log, Window(selection._replace(last=last), log.commit_of(last) if last else 0, None))
    return steps._replace(keyed=Keyed(steps.keyed.codes, steps.keyed.totals + earlier.at(steps.keyed.codes)))


def _checked(every: Any) -> int | str:
    if isinstance(every, str) and every.isascii() and every.isdigit() and len(every) < 19:
        every = int(every)
    if every is None or (isinstance(every, int | np.integer) and 0 < every < 2**63):
        return int(every or 1)
    if every not in (*PERIODS, "commit"):
        raise InputError(f"--every {quoted(every)} is not a positive number, hour, day, week or commit.")
    return str(every)


def _steps(log: Log, window: Window, every: int | str | Stride) -> Iterator[tuple[Keyed, Ints]]:
    """For each run: its steps' totals, and each one's step, last number, time, and the moment its weights refer to."""
    selection, half_life = window.selection, window.half_life
    seen = np.zeros(log.head.key_count, np.int64)
    final = reference(log, selection) if half_life else 0
    follows = bool(half_life) and every not in PERIODS and selection.until == ALWAYS[1]
    blocks = None
    if isinstance(every, Stride) and not half_life:
        blocks, summed = _split_blocks(log, selection)
        ranges = {name: column[summed] for name, column in log.block_index.blocks.items()}
        if len(summed):
            ends = (ranges["number_hi"] - 1) // every.numbers, ranges["number_hi"], *[ranges["time_hi"]] * 2
            yield Keyed(ranges["key_lo"], log.block_index.totals.take(summed)), np.stack(ends)
    scan = log.live(selection._replace(key=None) if follows else selection, [COLUMNS, NUMBERS, TIMES], blocks)
    for rows, latest in _with_latest(scan, selection.key) if follows else ((rows, None) for rows in scan):
        keys, times = rows.full(rows.keys), rows.full(rows.times)
        if isinstance(every, int):
            starts = rows.key_starts()
            lengths = np.diff(starts, append=rows.size)
            steps = (np.arange(rows.size) + np.repeat(seen[keys[starts]] - starts, lengths)) // every
            seen[keys[starts]] += lengths
        elif isinstance(every, Stride):
            steps = (rows.numbers - 1) // every.numbers
        elif every == "commit":
            steps = log.commits_of(rows.numbers)
        else:
            steps = clock.periods(times, every, log.ledger.timezone)
            if ((steps[1:] < steps[:-1]) & (keys[1:] == keys[:-1])).any():
                order = np.lexsort((steps, keys))
                rows, steps, times = rows.take(order), steps[order], times[order]
        starts = starts_of(keys, steps)
        last = np.append(starts[1:], rows.size) - 1
        if every in PERIODS:
            shown, moments = np.maximum.reduceat(times, starts), np.minimum(steps[last], final)
        else:
            shown, moments = times[last], np.full(len(last), final) if latest is None else latest[last]
        weights = decay(np.repeat(moments, last + 1 - starts) - times, half_life) if half_life else None
        marks = np.stack([steps[last], rows.numbers[last], shown, moments])
        yield Keyed(keys[starts], log.model.total(rows, starts, weights)), marks
        progress.advance("Reading", int(marks[1].max()) / selection.last)


def _split_blocks(log: Log, selection: Selection) -> tuple[Ints, Ints]:
    """The blocks to read, and those short enough, whole and free of retractions, to be a step by themselves."""
    block_index = log.block_index
    index = block_index.touched(selection)
    short = block_index.blocks["number_hi"][index] - block_index.blocks["number_lo"][index] < selection.last / 25
    summed = block_index.intact(index, selection) & short & ~block_index.by_time[index]
    return index[~summed], index[summed]


def _with_latest(scan: Iterable[Rows], key: int | None) -> Iterator[tuple[Rows, Ints]]:
    """Rows of one key or all, each with the latest time over all keys when it arrived."""
    before = ALWAYS[0]
    for rows in scan:
        order = np.argsort(rows.numbers, kind="stable")
        latest = np.empty(rows.size, np.int64)
        latest[order] = np.maximum(np.maximum.accumulate(rows.full(rows.times)[order]), before)
        before = int(latest.max())
        if (chosen := np.full(rows.size, True) if key is None else rows.full(rows.keys) == key).any():
            yield rows.take(chosen), latest[chosen]


def _decayed(steps: Keyed, moments: Ints, half_life: int) -> Totals:
    """Running sums in which each step is weighted as of each later step's moment.

    Within an epoch all weights are brought to one moment, summed exactly, and scaled back; so none overflows.
    """
    layout = steps.totals.layout
    epochs = (moments - moments.min()) // half_life // _EPOCH
    order = np.argsort(epochs, kind="stable")
    carried, then, results = Keyed.join(layout, []), int(moments.min()), []
    for index in np.split(order, starts_of(epochs[order])[1:]):
        moment = int(moments[index].max())
        weights = decay(moment - moments[index], half_life)
        earlier = Keyed(carried.codes, carried.totals.scaled(float(decay(moment - then, half_life))))
        both = Keyed.join(layout, [earlier, Keyed(steps.codes[index], steps.totals.take(index).scaled(weights))])
        by_key = np.argsort(both.codes, kind="stable")
        both = both.take(by_key)
        starts = starts_of(both.codes)
        sums = Keyed(both.codes, both.totals.running(starts).truncated(views.NEGLIGIBLE))
        results.append(sums.totals.take(by_key >= len(earlier.codes)).scaled(1 / weights))
        carried, then = sums.take(np.append(starts[1:], len(by_key)) - 1), moment
    return Totals.join(layout, results).take(np.argsort(order))
