"""The history of a stream of events. A unit has a version for each step that brings it an event: each version's
terms are added at the step from which it counts, and taken off at the next version's."""

from typing import NamedTuple

import numpy as np

from posterity.core import clock
from posterity.core.keyed import Keyed, Tally
from posterity.core.totals import distinct, starts_of
from posterity.core.types import Ints
from posterity.engine.read.block_index import ALWAYS
from posterity.engine.read.log import Log
from posterity.engine.read.steps import Every, Stride, step_of
from posterity.engine.read.times import latest_row_time
from posterity.engine.read.units import views
from posterity.engine.read.units.outcomes import UnitRule, layout_of, of_groups, summed
from posterity.engine.read.window import Window
from posterity.errors import InputError
from posterity.storage.runs import NUMBERS, TIMES
from posterity.storage.unit_events import Events

_MOST_REREAD = 30_000_000  # events, over all the versions of some units
MOST_AFRESH = 1000
"""Steps of a history that may each be a view of their own."""


class Steps(NamedTuple):
    """The steps of all keys together, in order."""

    labels: Ints
    numbers: Ints
    times: Ints
    """The greatest number and time in each."""
    latest: Ints
    """The view's latest time at its end."""


def history(log: Log, window: Window, every: Every) -> tuple[Keyed, Steps]:
    """Each key's totals, laid out by `layout_of`, after each step that touched one of its units; and those steps."""
    selection, layout = window.selection, layout_of(log.model)
    every = Stride(every) if isinstance(every, int) else every  # a keyless event is no key's Nth
    steps, tally = _steps(log, window, every), Tally(layout)
    for events, numbers in views.in_groups(log, selection):
        places = steps.labels.searchsorted(step_of(log, every, numbers, events["time"]))
        _add_versions(log, window, steps, events, places, tally)
    changes, count = tally.result(), len(steps.labels) or 1
    codes, places = np.divmod(changes.codes, count)
    totals = changes.totals.running(starts_of(codes)) if len(codes) else changes.totals
    shown = np.flatnonzero(codes != views.left_out(log, selection))
    shown = shown[np.argsort(places[shown], kind="stable")]
    return Keyed(codes, totals).take(shown), Steps(*(column[places[shown]] for column in steps))


def _steps(log: Log, window: Window, every: Every) -> Steps:
    selection = views.events_in(window.selection)
    final, parts = latest_row_time(log, selection), [np.empty((4, 0), np.int64)]
    for rows in log.live(selection, [NUMBERS, TIMES]):
        times = rows.full(rows.times)
        plausible = np.where(times <= final, times, ALWAYS[0])
        parts.append(_greatest(np.stack([step_of(log, every, rows.numbers, times), rows.numbers, times, plausible])))
    labels, numbers, times, latest = _greatest(np.hstack(parts))
    return Steps(labels, numbers, times, np.maximum.accumulate(latest))


def _greatest(marks: Ints) -> Ints:
    """For each value in the first row, the greatest of each other row."""
    marks = marks[:, np.argsort(marks[0])]
    return np.maximum.reduceat(marks, starts_of(marks[0]), axis=1) if marks.size else marks


def _add_versions(log: Log, window: Window, steps: Steps, events: Events, places: Ints, tally: Tally) -> None:
    """Add to a tally by key and step, given all the events of some units and each one's step."""
    model, selection, count = log.model, window.selection, len(steps.labels)
    order = np.lexsort((places, events["unit"]))
    hashes, places = events["unit"][order], places[order]
    unit_starts, starts = starts_of(hashes), starts_of(hashes, places)
    firsts = unit_starts[unit_starts.searchsorted(starts, "right") - 1]
    lengths = np.append(starts[1:], len(order)) - firsts
    if lengths.sum() > _MOST_REREAD:
        raise InputError("Some units have events in too many of this history's steps. Take longer ones with --every.")
    offsets = np.cumsum(lengths) - lengths
    versions = of_groups(
        UnitRule.of(log), events, order[np.arange(lengths.sum()) + np.repeat(firsts - offsets, lengths)], offsets
    )
    versions = views.chosen(versions, selection)
    begins = places[starts][versions.groups]
    ends = np.where(np.diff(firsts, append=-1) == 0, np.roll(places[starts], -1), count)[versions.groups]
    due = begins if model.within is None else steps.latest.searchsorted(versions.starts + clock.duration(model.within))
    due = np.clip(due, begins, ends)
    for counts, since, until in ((False, begins, due), (True, due, ends)):
        for sign, step in ((1, since), (-1, until)):
            if (some := (since < until) & (step < count)).any():
                part = versions.take(some)
                sums = summed(model, part, np.full(len(part.keys), counts), part.keys * count + step[some])
                tally.add(sums if sign > 0 else -sums)


def windows(log: Log, window: Window, numbers: Ints, times: Ints, by_time: bool) -> list[tuple[Ints, Window]]:
    """Each step of a history as a view of its own, with the entries that are at it: for what no running sum gives."""
    ends = times if by_time else numbers
    if len(marks := distinct(ends)) > MOST_AFRESH:
        raise InputError(
            f"Each step of this history is worked out afresh, and {len(marks):,} are too many. Use --every."
        )
    selection = window.selection
    selections = [selection._replace(until=end) if by_time else selection._replace(last=end) for end in marks.tolist()]
    return [
        (np.flatnonzero(ends == end), window._replace(selection=each))
        for end, each in zip(marks, selections, strict=True)
    ]
