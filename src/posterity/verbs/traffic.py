"""A test's course through time, read from the log: its totals by period and arm, and the steps of a trajectory."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import Literal, NamedTuple

import numpy as np

from posterity.analysis.cells import Cells, RowSquares
from posterity.analysis.course import Tables
from posterity.core import clock
from posterity.core.dates import DAY, HOUR
from posterity.core.totals import starts_of
from posterity.core.types import Ints
from posterity.engine.ledger import Ledger
from posterity.engine.read import views
from posterity.engine.read.believed import commits_in
from posterity.engine.read.block_index import Selection
from posterity.engine.read.history import history
from posterity.engine.read.log import Log
from posterity.engine.read.periods import PERIODS, Every, Periods, by_period, time_range
from posterity.errors import InputError, quoted
from posterity.models import Model
from posterity.options.decisions import MOST_LOOKS
from posterity.options.view import View
from posterity.storage.runs import NUMBERS, TIMES

_Unit = Literal["day", "hour", "commit"]


class Traffic:
    """Reads some arms' tables. Asked for a window that only adds to the last one, it reads only what is added."""

    def __init__(self, ledger: Ledger, keys: Sequence[str]) -> None:
        self._ledger, self._keys = ledger, keys
        self._before: tuple[tuple[_Unit, bool], Selection, Periods] | None = None

    def tables(self, window: views.Window, squares: bool) -> Tables:
        window, family = window._replace(half_life=None), self._ledger.model.without_units.likelihood_model
        with self._ledger.reading() as log:
            first, last = time_range(log, window) or (0, 0)
            unit, dated = _unit(last - first), not _is_a_commits_time(log, first)
            model = RowSquares(family=family) if squares else log.model
            # Where every row is read anyway, hours cost no more than days, and hourly totals can be matched.
            fine = self._periods(log, window, "hour" if squares and unit == "day" else unit, model, squares)
            places = np.full(log.head.key_count, -1)
            for at, key in enumerate(self._keys):
                if (code := log.code(key)) is not None:
                    places[code] = at

        def cells(found: Periods) -> Cells:
            return Cells.of(
                model if squares else family, found.totals, found.periods, places[found.codes], len(self._keys)
            )

        fine = fine.take(places[fine.codes] >= 0)
        if squares and unit == "day" and len(fine):
            days = replace(fine, periods=clock.periods(fine.periods, unit, self._ledger.timezone)).merged()
            return Tables(cells(fine), cells(days), unit, dated)
        return Tables(both := cells(fine), both, unit, dated)

    def _periods(self, log: Log, window: views.Window, unit: _Unit, model: Model, squares: bool) -> Periods:
        whole, before = window.selection, self._before
        if before and before[0] == (unit, squares) and (added := _added(log, before[1], whole)):
            more = by_period(log, window._replace(selection=added), unit, model)
            found = Periods.join(model.layout, [before[2], more]).in_order().merged()
        else:
            found = by_period(log, window, unit, model)
        self._before = (unit, squares), whole, found
        return found


def _unit(length: int) -> _Unit:
    """Days; or, for a test shorter than one, hours; or, for one shorter than that, commits."""
    return "day" if length >= DAY else "hour" if length >= HOUR else "commit"


def _is_a_commits_time(log: Log, time: int) -> bool:
    """As it is of a row that was given none."""
    number = log.first_commit(lambda commit: commit.time >= time)
    return number <= log.head.number and log.commit(number).time == time


def _added(log: Log, before: Selection, now: Selection) -> Selection | None:
    """What one selection has beyond another, if it has all of that one. A unit's later events change its past."""
    if log.model.per_unit:
        return None
    if log.commit(before.commit).all_retracted != log.commit(now.commit).all_retracted:
        return None
    if now.until == before.until and now.last > before.last:
        return now._replace(first=before.last + 1)
    return now._replace(since=before.until + 1) if now.last == before.last and now.until > before.until else None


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
