"""The changes in a view's keys, with false findings controlled over all of them."""

from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np

from posterity.analysis.changes import search
from posterity.analysis.changes.cells import PeriodSums, all_fit, cells_of
from posterity.analysis.changes.cycles import without_cycles
from posterity.analysis.changes.series import PeriodSeries
from posterity.analysis.observed import Observed
from posterity.core import clock
from posterity.core.keyed import Keyed, Tally
from posterity.core.totals import starts_of
from posterity.core.types import Floats, Ints, Mask
from posterity.models import Posteriors
from posterity.models.distributions.base import quiet

_UNSCREENED = 20_000  # sums that are quicker to search than to screen


@dataclass(frozen=True)
class RegimeChange:
    """A change in one key."""

    key: str | None
    number: int
    time: datetime
    """Those of the new regime's first observation."""
    earliest: datetime | int
    latest: datetime | int
    """Between which the new regime began: times, or observations' numbers where the rows were given no times."""
    probability: float
    """Of a change in that range."""
    parameter: str
    before: float | None
    after: float | None
    """The parameter in the regimes on each side."""
    p_value: float
    """Allowing for every place and key that was searched."""
    dispersion: float | None
    """The variance of the key's periods within their regimes over the model's, where the model states one."""

    @property
    def span(self) -> tuple[int, int]:
        """`earliest` and `latest`, with times as microseconds."""
        earliest, latest = (end if isinstance(end, int) else clock.instant(end) for end in (self.earliest, self.latest))
        return earliest, latest

    @property
    def place(self) -> int:
        """Where it is within `span`."""
        return self.number if isinstance(self.earliest, int) else clock.instant(self.time)

    def to_json(self) -> dict[str, Any]:
        fields = asdict(self)
        times = {name: each.isoformat() for name, each in fields.items() if isinstance(each, datetime)}
        return fields | {name: text.replace("+00:00", "Z") for name, text in times.items()}


class _Found(NamedTuple):
    """Cuts, with positions among the cells."""

    channels: Ints
    positions: Ints
    earliest: Ints
    latest: Ints
    inside: Floats
    p_values: Floats

    def take(self, index: Ints | Mask) -> _Found:
        return _Found._make(each[index] for each in self)


@quiet
def find_changes(observed: Observed) -> list[RegimeChange]:
    """By key, and then in order."""
    if not (chosen := observed.rows_of_keys > 1).any() or not len((cells := cells_of(observed, chosen)).keys):
        return []
    series = _series(observed, cells)
    # Of two labels, each tells all about the other.
    searched = max(int((series.lengths > 1).sum()) // (2 if len(observed.labels) == 2 else 1), 1)
    if (coarse := not all_fit(observed, chosen)) or len(series.sizes) > _UNSCREENED:
        flagged = search.may_have_changed(series.standardised(), searched).reshape(len(observed.channels), -1)
        suspects = np.zeros(len(chosen), bool)
        suspects[cells.keys[starts_of(cells.keys)[flagged.any(axis=0)]]] = True
        if not suspects.any():
            return []
        closer = coarse and 2 * suspects.sum() <= chosen.sum()
        cells = cells_of(observed, suspects) if closer else cells.take(suspects[cells.keys])
        series = _series(observed, cells)

    if observed.span:
        series = without_cycles(series, np.tile(cells.times, len(observed.channels)), observed.timezone)
    cuts, count = search.find_cuts(series), len(cells.keys)
    p_values = np.minimum(cuts.p_values * searched, 1)
    channels, positions = np.divmod(cuts.positions, count)
    found = _Found(channels, positions, cuts.earliest % count, cuts.latest % count, cuts.inside, p_values)
    found = found.take(p_values <= search.FALSE_FINDINGS)
    if len(observed.channels) > 1:
        found = _surest(found, count)
    return _described(observed, cells, found) if len(found.positions) else []


def _series(observed: Observed, cells: PeriodSums) -> PeriodSeries:
    """A series for each channel of each key, one channel after another."""
    starts, kernel, channels = starts_of(cells.keys), observed.kernel, len(observed.channels)
    outcomes, sizes, lengths = cells.outcomes, cells.sizes, np.diff(starts, append=len(cells.keys))
    modelled = np.full(len(starts), kernel.known_variance)
    if not kernel.counts:  # without the first period's level, which may be far larger than any difference
        outcomes = outcomes - np.repeat(outcomes[:, starts] / sizes[starts], lengths, axis=1) * sizes
        outcomes[np.abs(outcomes) < 1e-14 * np.abs(cells.outcomes)] = 0  # rounding is no change
    if not kernel.known_variance and (several := np.add.reduceat(sizes, starts) >= 4 * lengths).any():
        sd = _sd_of_rows(observed, cells.keys[starts])
        modelled = several & (sd > 0) & (sd < np.inf)
        outcomes = outcomes / np.repeat(np.where(modelled, sd, 1), lengths)
    starts = (starts + len(sizes) * np.arange(channels)[:, None]).ravel()
    return PeriodSeries(kernel, outcomes.ravel(), np.tile(sizes, channels), starts, np.tile(modelled, channels))


def _sd_of_rows(observed: Observed, keys: Ints) -> Floats:
    """Where periods hold several rows each, this says how much they should vary. NaN if the totals don't hold it."""
    totals = observed.posteriors.totals.take(keys)
    if not observed.follows_kernel or (squares := observed.family.squared_outcomes(totals)) is None:
        return np.full(len(keys), np.nan)
    outcome, size = observed.family.outcome_and_size(totals)
    return np.asarray(np.sqrt((squares * size - outcome * outcome) / (size * size)))


def _surest(found: _Found, count: int) -> _Found:
    """One change may show in several channels. Of those whose ranges overlap, the surest stands."""
    taken, kept = np.zeros(count, bool), []
    for at in np.lexsort((found.channels, found.p_values.astype(np.float32))).tolist():
        if not (span := taken[found.earliest[at] : found.latest[at] + 1]).any():
            span[:] = True
            kept.append(at)
    found = found.take(np.array(kept, np.int64))
    return found.take(np.argsort(found.positions))


def _described(observed: Observed, cells: PeriodSums, found: _Found) -> list[RegimeChange]:
    firsts = np.union1d(starts_of(cells.keys), found.positions)
    regimes, after = cells.grouped(firsts), firsts.searchsorted(found.positions)
    levels = regimes.outcomes / regimes.sizes if observed.direct else _refitted(observed, regimes, after)
    dispersions = _dispersions(observed, cells, firsts)
    # The most that a p-value can say for a change is 1/(-e p log p) to 1 (Sellke, Bayarri and Berger 2001).
    chances = found.inside / (1 - np.e * found.p_values * np.log(found.p_values))

    def place(cell: int) -> datetime | int:
        return clock.as_datetime(int(cells.times[cell])) if observed.timed else int(cells.numbers[cell])

    def figure(value: float) -> float | None:
        return float(value) if np.isfinite(value) else None

    return [
        RegimeChange(
            observed.posteriors.keys[cells.keys[cut]],
            int(cells.numbers[cut]),
            clock.as_datetime(int(cells.times[cut])),
            place(earliest),
            place(latest),
            float(chance),
            observed.channels[channel],
            figure(levels[channel, regime - 1]),
            figure(levels[channel, regime]),
            float(p_value),
            figure(dispersions[channel, cells.keys[cut]]),
        )
        for channel, cut, earliest, latest, _, p_value, regime, chance in zip(*found, after, chances, strict=True)
    ]


def _dispersions(observed: Observed, cells: PeriodSums, firsts: Ints) -> Floats:
    """Pearson's, for each channel and key, given where the regimes begin."""
    found = np.full((len(observed.channels), len(observed.codes)), np.nan)
    if observed.kernel.known_variance:
        regimes, counts = cells.grouped(firsts), np.diff(firsts, append=len(cells.keys))
        rates = regimes.outcomes / regimes.sizes
        squares = (cells.outcomes - np.repeat(rates, counts, axis=1) * cells.sizes) ** 2
        expected = observed.kernel.variance(rates) * regimes.sizes * (1 - 1 / counts)
        seen = np.add.reduceat(squares, starts_of(cells.keys), axis=1)
        starts = starts_of(regimes.keys)
        found[:, regimes.keys[starts]] = seen / np.add.reduceat(expected, starts, axis=1)
    return found


def _refitted(observed: Observed, regimes: PeriodSums, changed: Ints) -> Floats:
    """Each channel's posterior median in each regime, from the rows again."""
    model = observed.posteriors.model
    chosen = np.zeros(len(observed.codes), bool)
    chosen[regimes.keys[changed]] = True
    # Complex numbers sort by their real parts first: here by key, and then along it.
    begins = regimes.keys + 1j * (regimes.times if observed.timed else regimes.numbers)
    tally = Tally(model.layout)
    for rows in observed.slices(chosen):
        which = begins.searchsorted(rows.keys + 1j * (rows.times if observed.timed else rows.numbers), "right") - 1
        order = np.argsort(which, kind="stable")
        starts = starts_of(which[order])
        tally.add(Keyed(which[order][starts], model.total(rows.take(order), starts)))
    codes, totals = tally.result()
    marginals = Posteriors(model, totals, codes).marginals
    levels = np.full(regimes.outcomes.shape, np.nan)
    levels[:, codes] = [marginals[name].median for name in observed.channels]
    return levels
