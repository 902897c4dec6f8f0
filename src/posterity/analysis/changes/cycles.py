"""Daily and weekly cycles, which are no changes, and would hide those that are."""

from dataclasses import replace

import numpy as np

from posterity.analysis.changes.series import PeriodSeries
from posterity.core import clock
from posterity.core.types import Ints

_HOUR = 3_600_000_000
_REPEATS = 3  # times that a cycle must have come round
_PLAIN = 4  # the F ratio from which a cycle is taken out


def without_cycles(series: PeriodSeries, times: Ints, timezone: str) -> PeriodSeries:
    """`times` are each period's."""
    day_ends = clock.periods(times, "day", timezone)
    hours = np.minimum((day_ends - times) // _HOUR, 23)
    weekdays = (day_ends - 12 * _HOUR) // (24 * _HOUR) % 7
    return _without(_without(series, hours, 24), weekdays, 7)


def _without(series: PeriodSeries, phases: Ints, count: int) -> PeriodSeries:
    """Where an analysis of variance shows that the phases differ, each phase's effect is taken out."""
    outcomes, sizes, owners = series.outcomes, series.sizes, series.owners
    rates = series.total(outcomes) / series.total(sizes)
    residuals, slots = outcomes - rates[owners] * sizes, owners * count + phases
    surplus, size = (np.bincount(slots, each, len(rates) * count).reshape(-1, count) for each in (residuals, sizes))
    effects, used = np.nan_to_num(surplus / size), np.count_nonzero(size, axis=1)
    between = (effects * surplus).sum(axis=1)
    within = np.maximum(series.total(residuals**2 / sizes) - between, 0)
    repeats = series.total(1.0 * (np.diff(slots, prepend=-1) != 0)) / used
    cyclic = (between * (series.lengths - used) > _PLAIN * within * (used - 1)) & (repeats >= _REPEATS)
    effects *= cyclic[:, None]
    if not series.kernel.counts:
        return replace(series, outcomes=outcomes - effects.ravel()[slots] * sizes)
    # A busy phase counts as more exposure. Sizes only grow, so that no period has more successes than trials.
    factors = np.fmax(1 + np.nan_to_num(effects / rates[:, None]), 0.01)
    return replace(series, sizes=sizes * (factors / factors.min(axis=1, keepdims=True)).ravel()[slots])
