"""Daily and weekly cycles, which are no changes, and would hide those that are."""

from dataclasses import replace

import numpy as np

from posterity.analysis.changes.series import PeriodSeries
from posterity.core import clock
from posterity.core.dates import DAY, HOUR
from posterity.core.totals import starts_of
from posterity.core.types import Floats, Ints

_REPEATS = 3  # times that a cycle must have come round
_PLAIN = 4  # the F ratio from which a cycle is taken out
_ROUNDS = 5


def without_cycles(series: PeriodSeries, times: Ints, timezone: str) -> PeriodSeries:
    """`times` are each period's."""
    day_ends = clock.periods(times, "day", timezone)
    days, hours = (day_ends - 12 * HOUR) // DAY, np.minimum((day_ends - times) // HOUR, 23)
    weeks, weekdays = np.divmod(days, 7)
    series = _without(_without(series, days, hours, 24), weeks, weekdays, 7)
    if series.lengths.mean() < 7 * 24:
        return series
    return _without(series, weeks, weekdays * 24 + hours, 7 * 24)  # a weekend may have its own shape


def _without(series: PeriodSeries, turns: Ints, phases: Ints, count: int) -> PeriodSeries:
    """Less each phase's effect, where an analysis of variance shows one.

    Each turn of the cycle has a level of its own, so a change distorts only the turn that it falls in. That turn then
    fits badly, and counts for little in the next round.
    """
    owners, counts, slots = series.owners, series.kernel.counts, series.owners * count + phases

    def by_phase(values: Floats) -> Floats:
        return np.bincount(slots, values, len(series.starts) * count).reshape(-1, count).astype(float)

    def adjusted(effects: Floats) -> PeriodSeries:
        if not counts:
            return replace(series, outcomes=series.outcomes - effects.ravel()[slots] * series.sizes)
        # A busy phase counts as more exposure. Sizes only grow, so that no period has more successes than trials.
        return replace(series, sizes=series.sizes * np.exp(effects - effects.min(axis=1, keepdims=True)).ravel()[slots])

    firsts = starts_of(owners, turns)
    lengths, turn_counts = np.diff(firsts, append=len(turns)), np.bincount(owners[firsts])
    used = np.count_nonzero(by_phase(series.sizes), axis=1)
    freedom = series.lengths - turn_counts - used + 1
    if not (possible := (used > 1) & (turn_counts >= _REPEATS) & (freedom > used)).any():
        return series
    effects, misfits = np.zeros((len(used), count)), []
    for _ in range(_ROUNDS):
        now = adjusted(effects)
        levels = np.add.reduceat(now.outcomes, firsts) / np.add.reduceat(now.sizes, firsts)
        expected = np.repeat(levels, lengths) * now.sizes
        residuals = now.outcomes - expected
        squares = np.add.reduceat(residuals**2 / series.sizes, firsts)
        misfits.append(np.bincount(owners[firsts], squares))
        usual = turn_counts / np.bincount(owners[firsts], np.where(squares > 0, lengths / squares, 0))
        weights = np.repeat(1 / (squares / lengths + usual[owners[firsts]]), lengths)
        moves = np.nan_to_num(by_phase(weights * residuals) / by_phase(weights * (expected if counts else now.sizes)))
        effects += np.log1p(np.maximum(moves, -0.7)) if counts else moves
    cyclic = possible & ((misfits[0] - misfits[-1]) * freedom > _PLAIN * misfits[-1] * (used - 1))
    return adjusted(effects * cyclic[:, None])
