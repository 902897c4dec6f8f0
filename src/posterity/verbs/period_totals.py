"""A test's totals by period and arm, read from the log."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from posterity.analysis.cells import Cells, RowSquares
from posterity.analysis.diagnostics import PeriodTables
from posterity.core import clock
from posterity.core.dates import DAY, HOUR
from posterity.engine.read import views
from posterity.engine.read.block_index import Selection
from posterity.engine.read.log import LedgerFacts, Log
from posterity.engine.read.periods import Periods, by_period, time_range
from posterity.models import Model

_Unit = Literal["day", "hour", "commit"]


class _LastRead(NamedTuple):
    unit: _Unit
    squares: bool
    selection: Selection
    periods: Periods


def period_tables(ledger: LedgerFacts, keys: Sequence[str], window: views.Window, squares: bool) -> PeriodTables:
    """Some arms' tables, with the squares of their rows if those are wanted."""
    window, family = window._replace(half_life=None), ledger.model.without_units.likelihood_model
    with ledger.reading() as log:
        first, last = time_range(log, window) or (0, 0)
        unit, dated = _unit(last - first), not log.is_commit_time(first)
        model = RowSquares(family=family) if squares else log.model
        # Where every row is read anyway, hours cost no more than days, and hourly totals can be matched.
        fine = _periods(log, window, "hour" if squares and unit == "day" else unit, model, squares)
        places = np.full(log.head.key_count, -1)
        for at, key in enumerate(keys):
            if (code := log.code(key)) is not None:
                places[code] = at

    def cells(found: Periods) -> Cells:
        return Cells.of(model if squares else family, found.totals, found.periods, places[found.codes], len(keys))

    fine = fine.take(places[fine.codes] >= 0)
    if squares and unit == "day" and len(fine):
        days = replace(fine, periods=clock.periods(fine.periods, unit, ledger.timezone)).merged()
        return PeriodTables(cells(fine), cells(days), unit, dated)
    return PeriodTables(both := cells(fine), both, unit, dated)


def _periods(log: Log, window: views.Window, unit: _Unit, model: Model, squares: bool) -> Periods:
    """Of a window that only adds to the last one, as a bandit's does at each commit, only what is added is read."""
    whole, last = window.selection, log.cache.periods
    if (
        isinstance(last, _LastRead)
        and (last.unit, last.squares) == (unit, squares)
        and (added := _added(log, last.selection, whole))
    ):
        more = by_period(log, window._replace(selection=added), unit, model)
        found = Periods.join(model.layout, [last.periods, more]).in_order().merged()
    else:
        found = by_period(log, window, unit, model)
    log.cache.periods = _LastRead(unit, squares, whole, found)
    return found


def _unit(length: int) -> _Unit:
    """Days; or, for a test shorter than one, hours; or, for one shorter than that, commits."""
    return "day" if length >= DAY else "hour" if length >= HOUR else "commit"


def _added(log: Log, before: Selection, now: Selection) -> Selection | None:
    """What one selection has beyond another, if it has all of that one. A unit's later events change its past."""
    if log.model.per_unit or before.commit > now.commit or (before.since, before.key) != (now.since, now.key):
        return None
    then = log.commit(before.commit)
    if then.all_retracted != log.commit(now.commit).all_retracted or before.last > then.last_number:  # as after a purge
        return None
    if now.until == before.until and now.last > before.last:
        return now._replace(first=before.last + 1)
    return now._replace(since=before.until + 1) if now.last == before.last and now.until > before.until else None
