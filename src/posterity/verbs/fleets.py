"""Looking over many keys for trouble: `rank`, `check` and `changes`."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from posterity.analysis import ranking
from posterity.analysis.changes.regime_plot import RegimePlotData, course_of
from posterity.analysis.changes.report import RegimeChange, find_changes
from posterity.analysis.check import findings
from posterity.analysis.observed import Observed
from posterity.analysis.own_data import counts_in_rows, counts_only_in_rows
from posterity.analysis.pooling.posteriors import pooled, pools_by_default
from posterity.core.notices import warn
from posterity.core.totals import Totals
from posterity.core.types import Ints
from posterity.engine.ledger import Ledger
from posterity.engine.read import views
from posterity.engine.read.block_index import ALWAYS
from posterity.engine.read.log import Log
from posterity.engine.read.periods import time_range
from posterity.errors import InputError, ModelError, listed, quoted
from posterity.models import Posteriors
from posterity.models.distributions.base import quiet
from posterity.models.units import UNIT
from posterity.options.base import only
from posterity.options.checking import TESTS, CheckOptions
from posterity.options.ranking import RankOptions
from posterity.options.summary import SummaryOptions
from posterity.options.view import View
from posterity.storage.runs import COLUMNS, NUMBERS, TIMES
from posterity.verbs.views import posteriors_of


@quiet
def rank(ledger: Ledger, options: RankOptions) -> Posteriors:
    choice = options.get("pooled")
    pool = pools_by_default(ledger.model) if choice is None else choice
    with ledger.reading() as log:
        window = views.resolve(log, options)
        keyed = views.totals(log, window)
        found = posteriors_of(log, window, None, ledger.model, keyed, only(SummaryOptions, options))
        squared = _with_squared_weights(log, window, keyed.codes) if pool and window.half_life else None
        counts = None
        if counts_only_in_rows(ledger.model) and len(keyed.codes):
            counts = counts_in_rows(_with_rows(log, window, found, keyed.codes))
    return ranking.rank(pooled(found, squared) if pool else found, options, counts)


def _with_squared_weights(log: Log, window: views.Window, codes: Ints) -> Totals | None:
    """To square every weight is to halve the half-life."""
    halved = window._replace(half_life=max((window.half_life or 0) // 2, 1))
    return views.totals(log, halved).at(codes) if len(codes) else None


def check(ledger: Ledger, key: str | None, options: CheckOptions) -> list[findings.Finding]:
    with ledger.reading() as log:
        observed = _observed(log, key, only(View, options), "check")
        if skipped := [name for name in options.get("test") or () if name not in findings.applicable(observed)]:
            warn(f"Not run, since it has no meaning for this model or these rows: {listed(skipped)}.")
        return findings.check(observed, options.get("test") or TESTS)


def changes(ledger: Ledger, key: str | None, view: View) -> list[RegimeChange]:
    with ledger.reading() as log:
        return find_changes(_searchable(log, key, view))


def courses(ledger: Ledger, key: str | None, view: View, most: int) -> list[RegimePlotData]:
    """Those of all the keys if they are few, and otherwise of those that changed most surely."""
    with ledger.reading() as log:
        observed = _searchable(log, key, view)
        found, keys = find_changes(observed), observed.posteriors
        positions: Sequence[int] = range(len(keys))
        if len(keys) > most:
            surest = dict.fromkeys(change.key for change in sorted(found, key=lambda change: change.p_value))
            positions = [keys.position(name) for name in list(surest)[:most]] or positions[:1]
        return [course_of(observed, position, found) for position in positions]


def _searchable(log: Log, key: str | None, view: View) -> Observed:
    """The view's rows, if changes can be looked for in them."""
    observed = _observed(log, key, view, "changes")
    if not observed.channels:
        raise ModelError(
            f"`changes` can't tell a change in the {quoted(log.model.kind)} model's unknowns from one in its inputs."
        )
    return observed


def _observed(log: Log, key: str | None, view: View, verb: str) -> Observed:
    window = views.resolve(log, view, key)
    if window.half_life:
        raise InputError(f"`{verb}` weighs all observations alike, so it takes no --half-life. Try --since.")
    keyed = views.totals(log, window)
    found = posteriors_of(log, window, key, log.model, keyed, {})[: len(keyed.codes)]
    return _with_rows(log, window, found, keyed.codes)


def _with_rows(log: Log, window: views.Window, found: Posteriors, codes: Ints) -> Observed:
    # Rows that each stand for many observations are a table of frequencies, whose order means nothing.
    tabulated = bool(np.any(found.totals["rows"].rounded() != found.totals["observations"].rounded()))
    given = given_times(log, window)
    earliest, latest = (time_range(log, window) if given else None) or (0, 0)
    return Observed(
        found,
        codes,
        lambda: views.rows(log, window, [COLUMNS, NUMBERS, TIMES]),
        lambda: (rows.full(rows.times) for rows in views.rows(log, window, [TIMES])),
        timed=tabulated or given,
        span=latest - earliest,
        timezone=log.ledger.timezone,
        unit_of=partial(_unit_of, log) if log.model.per_unit else None,
    )


def _unit_of(log: Log, number: int) -> str:
    (event,) = log.numbered(np.array([number]))
    return str(event.columns[UNIT.name][0].as_py())


def given_times(log: Log, window: views.Window) -> bool:
    """A row that is given no time takes its commit's. If the stream's earliest and latest did, all are taken to."""
    whole = window._replace(selection=window.selection._replace(since=ALWAYS[0], until=ALWAYS[1]))
    return not all(map(log.is_commit_time, time_range(log, whole) or ()))
