"""A test's totals by period and arm, read from the log."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from posterity.analysis.cells import Cells, RowSquares
from posterity.analysis.diagnostics import PeriodTables
from posterity.core import clock
from posterity.core.dates import DAY, HOUR
from posterity.engine.ledger import Ledger
from posterity.engine.read import views
from posterity.engine.read.block_index import Selection
from posterity.engine.read.log import Log
from posterity.engine.read.periods import Periods, by_period, time_range
from posterity.models import Model

_Unit = Literal["day", "hour", "commit"]


class PeriodReader:
    """Reads some arms' tables. Asked for a window that only adds to the last one, it reads only what is added."""

    def __init__(self, ledger: Ledger, keys: Sequence[str]) -> None:
        self._ledger, self._keys = ledger, keys
        self._before: tuple[tuple[_Unit, bool], Selection, Periods] | None = None

    def tables(self, window: views.Window, squares: bool) -> PeriodTables:
        window, family = window._replace(half_life=None), self._ledger.model.without_units.likelihood_model
        with self._ledger.reading() as log:
            first, last = time_range(log, window) or (0, 0)
            unit, dated = _unit(last - first), not log.is_commit_time(first)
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
            return PeriodTables(cells(fine), cells(days), unit, dated)
        return PeriodTables(both := cells(fine), both, unit, dated)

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


def _added(log: Log, before: Selection, now: Selection) -> Selection | None:
    """What one selection has beyond another, if it has all of that one. A unit's later events change its past."""
    if log.model.per_unit:
        return None
    if log.commit(before.commit).all_retracted != log.commit(now.commit).all_retracted:
        return None
    if now.until == before.until and now.last > before.last:
        return now._replace(first=before.last + 1)
    return now._replace(since=before.until + 1) if now.last == before.last and now.until > before.until else None
