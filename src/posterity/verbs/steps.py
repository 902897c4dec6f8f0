"""The steps of `compare --every`, as corrected or as believed."""

from datetime import datetime
from typing import NamedTuple

import numpy as np

from posterity.core import clock
from posterity.core.totals import starts_of
from posterity.core.types import Ints
from posterity.engine.read import views
from posterity.engine.read.believed import commits_in
from posterity.engine.read.history import history
from posterity.engine.read.log import Log
from posterity.engine.read.periods import PERIODS, Every
from posterity.errors import InputError, quoted
from posterity.options.decisions import MOST_LOOKS
from posterity.options.view import View
from posterity.storage.runs import NUMBERS, TIMES


class Step(NamedTuple):
    view: View
    """What narrows the whole view to this step."""
    number: int
    time: datetime


def corrected_steps(log: Log, window: views.Window, every: Every) -> list[Step]:
    """Each has its last number and its latest time. A number counts the observations of all arms together."""
    if isinstance(every, int):
        ends = _every_number(window.selection.last, every)
        found = log.added(log.whole()._replace(numbers=ends), [NUMBERS, TIMES])
        marks = [(rows.numbers, rows.full(rows.times)) for rows in found]
        numbers, times = np.concatenate([np.empty((2, 0), np.int64), *marks], axis=1)
        groups = numbers
    else:
        past = history(log, window._replace(half_life=None), str(every))
        numbers, times = past.numbers, past.times
        groups = clock.periods(times, str(every), log.ledger.timezone) if every in PERIODS else past.commits
    order = np.argsort(groups, kind="stable")
    _check_steps(len(starts := starts_of(groups[order])), every)
    steps = []
    for number, time in np.maximum.reduceat(np.stack([numbers, times], axis=1)[order], starts).tolist():
        then = clock.as_datetime(time)
        view = View(until=then) if every in PERIODS else View(at=number)
        steps.append(Step(view | View(as_of=window.selection.commit), number, then))
    return steps


def believed_steps(log: Log, window: views.Window, every: Every) -> list[Step]:
    """Each is the last commit of its period, or the one that holds its last number. Times are the commits' own."""
    if not (span := commits_in(log, window)):
        return []
    commits = np.array([(each.number, each.last_number, each.time) for each in log.tables.commits(span[0], span[-1])])
    if isinstance(every, int):
        holding = commits[:, 1].searchsorted(_every_number(window.selection.last, every))
        chosen = np.unique(np.minimum(np.append(holding, len(span)), len(span) - 1))
    else:
        groups = clock.periods(commits[:, 2], str(every), log.ledger.timezone) if every in PERIODS else commits[:, 0]
        chosen = np.append(starts_of(groups)[1:], len(groups)) - 1
    _check_steps(len(chosen), every)
    steps = []
    for commit, last, time in commits[chosen].tolist():
        number = min(last, window.selection.last)
        view = View(as_of=commit, at=number if number < last else None, since=None, until=None)
        steps.append(Step(view, number, clock.as_datetime(time)))
    return steps


def _every_number(last: int, every: int) -> Ints:
    _check_steps(-(-last // every), every)
    return np.append(np.arange(every, last, every), last)


def _check_steps(count: int, every: Every) -> None:
    if count > MOST_LOOKS:
        raise InputError(
            f"--every {quoted(every)} makes {count:,} steps; the limit is {MOST_LOOKS:,}. Take longer ones."
        )
