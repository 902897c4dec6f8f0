"""The totals after each observation of a view, or after each stretch of them."""

from typing import NamedTuple

import numpy as np

from posterity.core.keyed import Keyed, Tally
from posterity.core.totals import COUNTS, Totals, lasts_of, starts_of
from posterity.core.types import Index, Ints
from posterity.engine.read import views
from posterity.engine.read.block_index import ALWAYS
from posterity.engine.read.log import Log
from posterity.engine.read.periods import PERIODS, Every, Periods, Stride, by_time, pieces, read_every
from posterity.engine.read.times import NEGLIGIBLE, decay, latest_time
from posterity.engine.read.units import history as units
from posterity.engine.read.views import Window
from posterity.storage.runs import NUMBERS

__all__ = ["PERIODS", "History", "history", "page"]
_EPOCH = 64  # half-lives over which weights share one scale


class History(NamedTuple):
    keyed: Keyed
    numbers: Ints
    times: Ints
    commits: Ints
    moments: Ints
    """Under a half-life, the time as of which each step is weighted."""
    by_time: bool = False
    """Whether a step has the rows up to its time, and not those up to its number."""

    def take(self, index: Index) -> History:
        numbers, times, commits, moments = (
            each[index] for each in (self.numbers, self.times, self.commits, self.moments)
        )
        return History(self.keyed.take(index), numbers, times, commits, moments, self.by_time)


def history(log: Log, window: Window, every: int | str | Stride | None) -> History:
    """Each key's rows fall into steps; a step's totals are added to those of the key's earlier steps.

    Steps follow the order of arrival, except that a period of time takes its rows by their own times.
    """
    step, layout = every if isinstance(every, Stride) else read_every(every), log.model.layout
    if log.model.per_unit:
        return _of_units(log, window, step)
    parts = Periods.join(layout, list(pieces(log, window, step, log.model, running=True))).in_order()
    if not len(parts):
        return History(parts.keyed, parts.last_numbers, parts.last_times, parts.periods, parts.moments)
    if window.half_life:
        totals = _decayed(parts.keyed, parts.moments, window.half_life)
        if not by_time(step):
            totals += _never_decayed(log, window, parts)
    else:
        totals = parts.totals.running(starts_of(parts.codes))
    starts = starts_of(parts.codes, parts.periods)  # a step may have been cut by the end of a run
    lasts = lasts_of(starts, len(parts))
    times = np.maximum.reduceat(parts.last_times, starts) if by_time(step) else parts.arrived_times[lasts]
    order = np.argsort((parts.periods if by_time(step) else parts.last_numbers)[lasts], kind="stable")
    numbers, keyed = parts.last_numbers[shown := lasts[order]], Keyed(parts.codes, totals).take(shown)
    return History(keyed, numbers, times[order], log.commits_of(numbers), parts.moments[shown], by_time(step))


def _of_units(log: Log, window: Window, step: Every) -> History:
    keyed, steps = units.history(log, window, step)
    if window.half_life and len(keyed.codes):
        afresh = units.windows(log, window, steps.numbers, steps.times, by_time(step))
        totals = Totals.join(keyed.totals.layout, [views.totals(log, each).at(keyed.codes[at]) for at, each in afresh])
        keyed = Keyed(keyed.codes, totals.take(np.argsort(np.concatenate([at for at, _ in afresh]))))
    return History(keyed, steps.numbers, steps.times, log.commits_of(steps.numbers), steps.latest, by_time(step))


def page(log: Log, window: Window, every: int | str | None, after: int, limit: int | None) -> History:
    """At most `limit` rows of a history, from the one after that whose number is `after`."""
    selection = window.selection
    if (not after and limit is None) or read_every(every) != 1 or window.half_life or log.model.per_unit:
        whole = history(log, window, every)
        start = np.flatnonzero(whole.numbers == after)[:1] + 1 if every in PERIODS else np.empty(0)
        first = int(start[0] if len(start) else (whole.numbers <= after).sum())
        return whole.take(slice(first, None if limit is None else first + limit))
    rest, wanted = selection._replace(first=after + 1), limit or selection.last
    for rows in log.live(rest, [NUMBERS]):
        if rows.size >= wanted:
            rest = rest._replace(last=int(np.partition(rows.numbers, wanted - 1)[wanted - 1]))
            break
        wanted -= rows.size
    steps = history(log, window._replace(selection=rest), 1)
    last = min(after, selection.last)
    earlier = views.totals(log, Window(selection._replace(last=last), log.commit_of(last) if last else 0, None))
    return steps._replace(keyed=Keyed(steps.keyed.codes, steps.keyed.totals + earlier.at(steps.keyed.codes)))


def _never_decayed(log: Log, window: Window, parts: Periods) -> Totals:
    """The running sums of the rows past the view's latest time, which keep their whole weight at every step."""
    selection, layout = window.selection, log.model.layout
    if selection.until != ALWAYS[1]:
        return Totals(layout)
    ahead = selection._replace(since=latest_time(log, selection) + 1)
    if not len(rows := Periods.join(layout, list(pieces(log, Window(ahead, window.commit, None), 1, log.model)))):
        return Totals(layout)
    rows, scale = rows.in_order(), selection.last + 1
    steps = np.searchsorted(parts.codes * scale + parts.last_numbers, rows.codes * scale + rows.last_numbers)
    sums = Tally(layout, [Keyed(steps, rows.totals)]).result().at(np.arange(len(parts)))
    weighted = {name: term for name, term in sums.terms.items() if name not in COUNTS}
    return Totals(layout, sums.size, weighted).running(starts_of(parts.codes))


def _decayed(steps: Keyed, moments: Ints, half_life: int) -> Totals:
    """Running sums in which each step is weighted as of each later step's moment.

    Within an epoch all weights are brought to one moment, summed exactly, and scaled back; so none overflows.
    """
    layout = steps.totals.layout
    epochs = (moments - moments.min()) // half_life // _EPOCH
    order = np.argsort(epochs, kind="stable")
    carried, then, results = Keyed.join(layout, []), int(moments.min()), []
    for index in np.split(order, starts_of(epochs[order])[1:]):
        moment = int(moments[index].max())
        weights = decay(moment - moments[index], half_life)
        earlier = Keyed(carried.codes, carried.totals.scaled(float(decay(moment - then, half_life))))
        both = Keyed.join(layout, [earlier, Keyed(steps.codes[index], steps.totals.take(index).scaled(weights))])
        by_key = np.argsort(both.codes, kind="stable")
        both = both.take(by_key)
        starts = starts_of(both.codes)
        sums = Keyed(both.codes, both.totals.running(starts).truncated(NEGLIGIBLE))
        results.append(sums.totals.take(by_key >= len(earlier.codes)).scaled(1 / weights))
        carried, then = sums.take(lasts_of(starts, len(by_key))), moment
    return Totals.join(layout, results).take(np.argsort(order))
