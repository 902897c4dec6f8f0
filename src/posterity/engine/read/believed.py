"""The history as it was believed: the posteriors that commits stored, so that a correction shows as a step."""

import numpy as np

from posterity.core import clock
from posterity.core.totals import lasts_of, places_in, starts_of
from posterity.engine.read.history import History
from posterity.engine.read.log import Log
from posterity.engine.read.periods import read_every
from posterity.engine.read.units import views as units
from posterity.engine.read.views import Window
from posterity.errors import InputError


def commits_in(log: Log, window: Window) -> range:
    """The commits up to the view's. Here `since` and `until` go by the commits' own times."""
    selection, first, last = window.selection, 1, window.commit
    if selection.timed:
        first = log.first_commit(lambda commit: commit.time >= selection.since)
        last = min(last, log.first_commit(lambda commit: commit.time > selection.until) - 1)
    return range(first, last + 1)


def history(log: Log, window: Window, every: int | str | None) -> History:
    """Each stored posterior, with its commit's time and last number; or each key's every Nth, or last in a period."""
    if window.half_life:
        raise InputError("--as-believed shows what the store held, which has no --half-life. Leave out one of them.")
    step, span = read_every(every), commits_in(log, window)
    commits, stored = log.stored_between(span.start, span.stop - 1, window.selection.key)
    if log.model.per_unit:
        commits, stored = units.stored_by(log, commits, stored.codes)
    marks = [(each.last_number, each.time) for each in log.tables.commits(span.start, span.stop - 1)]
    numbers, times = np.array(marks, np.int64).reshape(-1, 2)[commits - span.start].T
    found = History(stored, numbers, times, commits, times)
    if step in (1, "commit") or not len(commits):
        return found
    order = np.argsort(stored.codes, kind="stable")
    codes, zone = stored.codes[order], log.ledger.timezone
    if isinstance(step, int):
        steps = places_in(starts_of(codes), len(codes)) // step
    else:
        steps = clock.periods(times[order], str(step), zone)
    lasts = lasts_of(starts_of(codes, steps), len(codes))
    return found.take(np.sort(order[lasts]))
