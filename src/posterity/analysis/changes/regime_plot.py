"""A key's data and its regimes, at a scale that can be drawn."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from posterity.analysis.changes.cells import cells_of
from posterity.analysis.changes.report import RegimeChange
from posterity.analysis.observed import Observed
from posterity.core.types import Floats, Ints

_POINTS = 400
_EVENTS = 10  # in a point of rare counts, which would otherwise be a row of 0s and 1s


class RegimePlotData(NamedTuple):
    """Places are times in microseconds if `timed`, and otherwise observations' numbers."""

    key: str | None
    measure: str
    timed: bool
    places: Ints
    values: Floats
    """The data, by period."""
    bounds: Ints
    """Where each regime begins, and where the last ends."""
    levels: Floats
    changes: Sequence[RegimeChange]


def course_of(observed: Observed, position: int, changes: Sequence[RegimeChange]) -> RegimePlotData:
    """Of the key at a position among the posteriors, in the channel of its first change."""
    key = observed.posteriors.keys[position]
    own = [change for change in changes if change.key == key]
    channel = observed.channels.index(own[0].parameter) if own else 0
    cells = cells_of(observed, np.arange(len(observed.codes)) == position)
    places = cells.times if observed.timed else cells.numbers
    cuts = places.searchsorted([change.place for change in own], "right") - 1
    firsts = np.union1d([0], cuts).astype(np.int64)[: len(places)]

    points = _POINTS
    if observed.kernel.counts:
        points = int(np.clip(cells.outcomes[channel].sum() / _EVENTS, 20, _POINTS))
    starts = np.union1d(firsts, np.arange(0, len(places), max(len(places) // points, 1)))
    regimes, shown = cells.grouped(firsts), cells.grouped(starts)
    middles = places[(starts + np.append(starts[1:], len(places))[: len(starts)] - 1) // 2]
    measure = (
        observed.channels[channel] if observed.direct else "residual" if observed.family.linear_features else "mean"
    )
    values, levels = (each.outcomes[channel] / each.sizes for each in (shown, regimes))
    return RegimePlotData(
        key, measure, observed.timed, middles, values, np.append(places[firsts], places[-1:]), levels, own
    )
