"""A view's latest time, from which a half-life and a unit's window are measured, and the weights of a half-life."""

import numpy as np

from posterity.core.dates import DAY
from posterity.core.rows import Rows
from posterity.core.types import Floats, Ints
from posterity.engine.read.block_index import ALWAYS, Selection
from posterity.engine.read.log import Log
from posterity.storage.runs import NUMBERS, TIMES

NEGLIGIBLE = -2300
"""Below this power of two, a weighted total can't show in any float, nor in one's square."""


def decay(ages: Ints | int, half_life: int) -> Floats:
    """The weight of each age. A time past the view's latest, as a mistyped year is, weighs as the latest does."""
    weights: Floats = np.exp2(np.maximum(ages, 0) / -float(half_life))
    return weights


def latest_time(log: Log, selection: Selection) -> int:
    """The time from which a half-life is measured: `until`, else the view's latest."""
    return latest_row_time(log, selection) if selection.until == ALWAYS[1] else selection.until


def latest_row_time(log: Log, selection: Selection) -> int:
    """The view's latest time over all keys.

    Times more than a day after their own commit are ignored, unless all are: one mistyped year would otherwise
    make a half-life forget everything else, and close every unit's window.
    """
    found = latest_plausible_time(log, selection)
    return found if found != ALWAYS[0] else _latest(log, selection._replace(key=None), plausible=False)


def latest_plausible_time(log: Log, selection: Selection) -> int:
    """Among those that are not ignored; the start of time if there are none."""
    return _latest(log, selection._replace(key=None, until=min(selection.until, log.head.time + DAY)), plausible=True)


def _latest(log: Log, selection: Selection, plausible: bool) -> int:
    """Blocks are tried from the latest down, and one is read only where its range of times doesn't settle it."""

    def among(rows: Rows) -> int:
        times = rows.full(rows.times)
        if plausible and times.max() > _commit_time(log, int(rows.numbers.min())) + DAY:
            commits, positions = np.unique(log.commits_of(rows.numbers), return_inverse=True)
            committed = np.array([log.commit(number).time for number in commits.tolist()])
            times = times[times <= committed[positions] + DAY]
        return int(times.max(initial=ALWAYS[0]))

    def reading(within: Selection, blocks: Ints) -> int:
        return max(map(among, log.live(within, [NUMBERS, TIMES], blocks)), default=ALWAYS[0])

    block_index = log.block_index
    index = block_index.touched(selection)
    highest, first_numbers = block_index.blocks["time_hi"][index], block_index.blocks["number_lo"][index]
    intact = block_index.intact(index, selection)
    packed = selection._replace(last=min(selection.last, log.head.packed_number))
    found = reading(selection, index[:0])  # no block, so only the rows that are not yet in a run
    for at in np.argsort(-highest).tolist():
        if highest[at] <= found:
            break
        if intact[at] and (not plausible or highest[at] <= _commit_time(log, int(first_numbers[at])) + DAY):
            return int(highest[at])
        found = max(found, reading(packed, index[[at]]))
    return found


def _commit_time(log: Log, number: int) -> int:
    return log.commit(log.commit_of(number)).time
