"""The recursion of online change-point detection (Adams and MacKay, 2007; Fearnhead and Liu, 2007), for many keys.

Each key has slots for the possible starts of its present regime, oldest first. A slot's log weight is its `opening`,
which is fixed when it starts, plus the log mass of the totals since. Nothing is accumulated in floats from period to
period, and pruning comes after fixed counts of periods, so how the rows are cut into steps changes no bit.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from posterity.core.exact import Exact
from posterity.core.totals import Layout, Totals
from posterity.core.types import Floats, Ints, Mask, Objects
from posterity.models.base import Model
from posterity.models.distributions.base import quiet
from posterity.models.filters.pruning import handed_on, survivors
from posterity.models.filters.segments import Segments
from posterity.models.wide import on_grid

SPARE_SLOTS = 16
"""So many periods pass from one pruning to the next, and their log masses are worked out together."""

_SURE = 0.95  # the chance at which a new regime is counted
_KEYS = 768  # that are worked on together
_THREADS = 2
_CELLS = 1 << 17  # periods times slots times keys that stay in the processor's cache


class Arrivals(NamedTuple):
    """Periods that follow a key's present one, key after key. Each opens a slot."""

    starts: Ints
    ends: Ints
    """The position in `Segments.ends` of the running totals just before it."""
    bases: Ints
    """The position in `Segments.bases` of those totals less its prior's."""
    log_odds: Floats
    """Of a change since the period before, less the log mass of its prior."""
    horizons: Ints
    """From this period on, a regime that began no later than this is not counted as a new one."""


@dataclass
class Regimes:
    """Some keys' slots, while they are worked on. The arrays have a row for each key, and are changed in place."""

    first_model: Model
    later_model: Model
    """That of every regime but the first. It differs where an improper prior is replaced."""
    segments: Segments
    bases: Ints
    openings: Floats
    starts: Ints
    borrowed: Floats
    """The share of a slot's weight that pruning gave it."""
    used: Ints
    regime: Ints
    """How many regimes have been counted."""
    settled: Ints
    """A regime must begin after this to be counted: the period at which the last one was, or the latest horizon."""

    def advance(self, arrivals: Arrivals, counts: Ints) -> None:
        """Take in each key's `counts` of the arrivals."""
        stops, keys = np.cumsum(counts), np.flatnonzero(counts)
        if len(keys) <= _KEYS:
            self._advance(keys, arrivals, stops - counts, stops)
            return
        groups = np.array_split(keys, _THREADS * -(-len(keys) // (_THREADS * _KEYS)))
        with ThreadPoolExecutor(_THREADS) as pool:  # each has rows of the arrays to itself
            list(pool.map(partial(self._advance, arrivals=arrivals, position=stops - counts, stops=stops), groups))

    @quiet
    def _advance(self, keys: Ints, arrivals: Arrivals, position: Ints, stops: Ints) -> None:
        slots = self.openings.shape[1]
        while len(keys := keys[position[keys] < stops[keys]]):
            if len(full := keys[self.used[keys] == slots]):
                self._prune(full, arrivals.ends[position[full]])
            waiting, room = stops[keys] - position[keys], slots - self.used[keys]
            taken = np.minimum(waiting, room.clip(max=SPARE_SLOTS))
            self._open(keys, arrivals, position[keys], taken)
            position[keys] += taken

    def weights(self, keys: Ints, ends: Ints) -> tuple[Floats, Floats]:
        """Each slot's probability at these running totals, and the log of what they were divided by."""
        openings = self.openings[keys].T
        logs = openings + self._log_masses(keys, ends[None], (openings > -np.inf)[None])[0]
        top = logs.max(axis=0)
        weights = np.ascontiguousarray(np.exp(logs - top).T)
        weights[top == -np.inf] = np.arange(len(logs)) == 0  # improper so far, so that no change can be told yet
        total = weights.sum(axis=1)
        return weights / total[:, None], top + np.log(total)

    def has_changed(self, keys: Ints, weights: Floats) -> Mask:
        """Whether it is sure that the present regime is a new one."""
        found: Mask = (weights * (self.starts[keys] <= self.settled[keys, None])).sum(axis=1) < 1 - _SURE
        return found

    def _log_masses(self, keys: Ints, ends: Ints, wanted: Mask) -> Floats:
        """By period, slot and key."""
        ends, bases = ends[:, None], np.ascontiguousarray(self.bases[keys, : wanted.shape[1]].T)
        found = self.segments.log_mass(self.later_model, ends, bases, wanted)
        if self.first_model is not self.later_model:
            found[:, :1] = self.segments.log_mass(self.first_model, ends, bases[:1], wanted[:, :1])
        return found

    def _masses_by_period(self, keys: Ints, ends: Ints, used: Ints) -> Iterator[Floats]:
        """Those of the `used` slots, a few periods' at once."""
        together = max(_CELLS // (len(keys) * self.openings.shape[1]), 1)
        for first in range(0, len(ends), together):
            part = slice(first, first + together)
            yield from self._log_masses(keys, ends[part], np.arange(used[part].max())[:, None] < used[part, None])

    def _open(self, keys: Ints, arrivals: Arrivals, first: Ints, counts: Ints) -> None:
        """Close `counts` periods of each key, opening a slot after each."""
        used, steps = self.used[keys], np.arange(counts.max())[:, None]
        real, index = steps < counts, first + np.minimum(steps, counts - 1)
        owners, slots = np.broadcast_to(keys, real.shape)[real], (used + steps)[real]
        self.bases[owners, slots], self.starts[owners, slots] = (
            arrivals.bases[index[real]],
            arrivals.starts[index[real]],
        )
        width = int((used + counts).max())
        masses = self._masses_by_period(keys, arrivals.ends[index], np.where(real, used + steps, 0))
        openings = np.full((width + len(steps), len(keys)), -np.inf)  # with room for the keys that have finished
        openings[:width] = self.openings[keys, :width].T
        starts, settled, columns = self.starts[keys, :width].T.copy(), self.settled[keys], np.arange(len(keys))
        grid = self.openings.shape[1].bit_length() - 53
        periods = zip(masses, used + steps, arrivals.log_odds[index], arrivals.horizons[index], strict=True)
        for logs, slot, log_odds, horizon in periods:
            logs += openings[: len(logs)]
            top = logs.max(axis=0, initial=-1e300)
            logs -= top
            weights = on_grid(np.exp(logs, out=logs), grid)  # which add up without rounding, in whatever order
            total = weights.sum(axis=0)
            openings[slot, columns] = top + np.log(total) + log_odds
            weights *= starts[: len(logs)] <= settled
            if (changed := weights.sum(axis=0) < (1 - _SURE) * total).any():
                self.regime[keys[changed]] += 1
                settled[changed] = starts[slot[changed] - 1, columns[changed]]
            np.maximum(settled, horizon, out=settled)
        self.openings[keys, :width], self.used[keys], self.settled[keys] = openings[:width].T, used + counts, settled

    def _prune(self, keys: Ints, ends: Ints) -> None:
        keep, weights = self.openings.shape[1] - SPARE_SLOTS, self.weights(keys, ends)[0]
        changed = keys[self.has_changed(keys, weights)]
        self.regime[changed] += 1
        self.settled[changed] = self.starts[changed, -1]
        kept = survivors(weights, keep)
        own, gained = np.take_along_axis(weights, kept, axis=1), handed_on(weights, self.starts[keys], kept)
        for cells, blank in (self.bases, 0), (self.starts, 0), (self.openings, -np.inf), (self.borrowed, 0):
            cells[keys, :keep], cells[keys, keep:] = cells[keys[:, None], kept], blank
        grown, borrowed = own + gained, self.borrowed[keys, :keep]
        self.openings[keys, :keep] += np.where(gained > 0, np.log(grown) - np.log(own), 0.0)
        self.borrowed[keys, :keep] = np.where(gained > 0, (borrowed * own + gained) / grown, borrowed)
        self.used[keys] = keep


def packed(totals: Totals, each: int) -> Objects:
    """As an array of bytes for each key, which has `each` entries in a row."""
    size = (totals.size or 0) // each
    terms = {name: Exact(term.ints.reshape(size, -1), term.exponent) for name, term in totals.terms.items() if size}
    blobs = Totals(_widened(totals.layout, each), size, terms).to_blobs()
    return np.fromiter((np.frombuffer(blob, np.uint8) for blob in blobs), object, size)


def unpacked(layout: Layout, arrays: Objects, each: int) -> Totals:
    """The reverse of `packed`."""
    wide = Totals.from_blobs(_widened(layout, each), list(map(bytes, arrays)))
    terms = {
        name: Exact(term.ints.reshape(-1, layout[name]) if layout[name] else term.ints.ravel(), term.exponent)
        for name, term in wide.terms.items()
    }
    return Totals(layout, len(arrays) * each, terms)


def _widened(layout: Layout, each: int) -> Layout:
    return {name: (width or 1) * each for name, width in layout.items()}
