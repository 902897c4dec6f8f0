"""Cutting many series into regimes at once.

It starts with a cut after every period, and merges neighbours that hardly differ. The cuts that are left are moved to
their best places and tested, and the weakest are dropped, until all pass. A cut is judged against the noise that the
series shows within its regimes: their variance, their autocorrelation and their tails, whatever the model says.
"""

from typing import NamedTuple

import numpy as np
lazy from scipy import special

from posterity.analysis.changes.series import PeriodSeries, ranges
from posterity.core.types import Floats, Ints, Mask

FALSE_FINDINGS = 0.04
"""The level of each test. The p-values are approximate, so this leaves room under the 5% that is promised."""
_SEARCHED = 1000  # periods in a series; a cut is then placed among all of them
_ALWAYS_TESTED = 6  # cuts in a series
_TRUST = 4  # the degrees of freedom that the model's own variance is worth
_INDEPENDENT = 8  # however slowly it wanders, a series is worth this many independent periods
_FLEET = 10  # series
_INSIDE = 0.98  # the posterior probability of the range that is given for a change


class Cuts(NamedTuple):
    """Positions are of the first period of a new regime."""

    series: Ints
    positions: Ints
    earliest: Ints
    latest: Ints
    inside: Floats
    """The probability of that range, if there is a change."""
    p_values: Floats
    """Allowing for the search within the series."""


def may_have_changed(series: PeriodSeries, searched: int) -> Mask:
    """A quick screen: whether any window comes halfway to what a finding among so many series takes."""
    stops = series.starts + series.lengths
    outcomes, sizes = series.sums(series.starts, stops)
    bars = series.least_dispersion() * np.log(searched / FALSE_FINDINGS)
    found, width = np.zeros(len(stops), bool), 1
    while width < series.lengths.max():
        stride = max(width // 2, 1)
        # A lone period in a long series is an outlier. Windows overlap by half, from the latest back.
        counts = -(-series.lengths // stride) * (width < series.lengths) * (width > 1 or series.lengths < 10)
        owners = np.repeat(np.arange(len(stops)), counts)
        ends = stops[owners] - ranges(0 * counts, counts) * stride
        outcome, size = series.sums(np.maximum(ends - width, series.starts[owners]), ends)
        rate, bar = (outcomes / sizes)[owners], bars[owners] * (1 - size / sizes[owners])
        # Pearson's statistic is cheaper than the deviance, and at least half of it.
        near = np.flatnonzero(2 * (outcome - rate * size) ** 2 > bar * size * series.kernel.variance(rate))
        found[owners[near[series.kernel.deviance(outcome[near], size[near], rate[near]) > bar[near]]]] = True
        width *= 2
    return found


def find_cuts(series: PeriodSeries) -> Cuts:
    tamed = series.without_outliers()
    fine = tamed.standardised()
    coarse, firsts = fine.coarsened(_SEARCHED)
    skewness = series.heaviness(tamed) * np.sqrt(coarse.lengths / series.lengths)
    bounds, p_values, variances = _merged(coarse), np.empty(0), np.empty(0)
    unsettled = np.ones(len(coarse.starts), bool)
    while len(cuts := _cuts(coarse, bounds)):
        for alternate in cuts[::2], cuts[1::2]:
            moving = alternate[unsettled[coarse.owners[bounds[alternate]]]]
            bounds[moving] = _Places(coarse, bounds, moving).best
        scores, p_values, variances = _tested(coarse, bounds, cuts, skewness)
        failing = (p_values > FALSE_FINDINGS) | _within_a_drift(coarse, bounds, cuts)
        if not (dropped := _weakest(cuts, scores, failing)).size:
            break
        unsettled = np.bincount(coarse.owners[bounds[dropped]], minlength=len(unsettled)) > 0
        bounds = np.delete(bounds, dropped)
    if not len(cuts):
        return Cuts(cuts, cuts, cuts, cuts, np.empty(0), np.empty(0))

    bounds = np.append(firsts, len(fine.sizes))[bounds]
    for alternate in cuts[::2], cuts[1::2]:
        bounds[alternate] = _Places(fine, bounds, alternate).best
    earliest, latest, inside = _Places(fine, bounds, cuts).likely(variances)
    positions = bounds[cuts]
    earliest, latest = np.minimum(earliest, positions), np.maximum(latest, positions)
    return Cuts(fine.owners[positions], positions, earliest, latest, inside, p_values)


def _cuts(series: PeriodSeries, bounds: Ints) -> Ints:
    """Which of the regimes' bounds are changes, rather than a series' beginning or the end of all."""
    return np.flatnonzero(bounds[:-1] != series.starts[series.owners[bounds[:-1]]])


def _weakest(cuts: Ints, scores: Floats, failing: Mask) -> Ints:
    """The failing cuts that are weaker than any failing neighbour. A neighbour may pass once they have gone."""
    scores = np.where(failing, scores + (cuts * 0.618034 % 1) * 1e-9, np.inf)  # ties would go one a round
    apart = np.diff(cuts) > 1
    below_last = np.append(True, apart | (scores[1:] < scores[:-1]))
    below_next = np.append(apart | (scores[:-1] <= scores[1:]), True)
    return cuts[np.flatnonzero(failing & below_last & below_next)]


def _within_a_drift(series: PeriodSeries, bounds: Ints, cuts: Ints) -> Mask:
    """The cuts that go the same way as a neighbour, where a slope fits better than a step. A drift is one change."""
    step, slope = series.step_and_slope(bounds[cuts - 1], bounds[cuts], bounds[cuts + 1])
    alike = (np.diff(cuts) == 1) & (step[1:] * step[:-1] > 0)
    return np.asarray((np.abs(slope) > np.abs(step)) & (np.append(alike, False) | np.append(False, alike)))


def _merged(series: PeriodSeries) -> Ints:
    """The regimes' bounds, once neighbours that differ by no more than chance have been merged."""
    bounds, noise = np.arange(len(series.sizes) + 1), series.least_dispersion()
    while len(cuts := _cuts(series, bounds)):
        owners = series.owners[bounds[cuts]]
        scores = series.gains(bounds[cuts - 1], bounds[cuts], bounds[cuts + 1]) / noise[owners]
        failing = (scores < 2 * np.log(series.lengths[owners])) & (np.bincount(owners) > _ALWAYS_TESTED)[owners]
        if not failing.any():
            break
        bounds = np.delete(bounds, _weakest(cuts, scores, failing))
    return bounds


class _Places:
    """Every place between its neighbours where each of some cuts could be."""

    def __init__(self, series: PeriodSeries, bounds: Ints, cuts: Ints) -> None:
        first, stop = bounds[cuts - 1], bounds[cuts + 1]
        self.counts = stop - first - 1
        self.starts, self.places = np.cumsum(self.counts) - self.counts, ranges(first + 1, self.counts)
        gains = series.gains(self._each(first), self.places, self._each(stop))
        self.shortfalls = self._each(np.maximum.reduceat(gains, self.starts)) - gains

    def _each(self, values: np.ndarray) -> np.ndarray:
        return np.repeat(values, self.counts)

    def _first(self, holds: Mask) -> Ints:
        found = np.flatnonzero(holds)
        return np.asarray(found[found.searchsorted(self.starts)])

    @property
    def best(self) -> Ints:
        return self.places[self._first(self.shortfalls == 0)]

    def likely(self, variances: Floats) -> tuple[Ints, Ints, Floats]:
        """The ends of each cut's credible range, and its probability."""
        weights = np.exp(-self.shortfalls / self._each(2 * variances))
        weights /= self._each(np.add.reduceat(weights, self.starts))
        reached = np.cumsum(weights) - self._each(np.arange(len(self.counts)))
        low, high = (self._first(reached > share) for share in ((1 - _INSIDE) / 2, (1 + _INSIDE) / 2))
        return self.places[low], self.places[high], np.minimum(reached[high] - reached[low] + weights[low], 1)


def _tested(series: PeriodSeries, bounds: Ints, cuts: Ints, skewness: Floats) -> tuple[Floats, Floats, Floats]:
    """Each cut's squared z score, its p-value, and the variance that it was judged against."""
    first, cut, stop = bounds[cuts - 1], bounds[cuts], bounds[cuts + 1]
    owners = series.owners[cut]
    variances, freedom = _noise(series, bounds, cuts)
    scores = series.gains(first, cut, stop) / variances
    # Heavy tails make a short regime less surprising: its mean is taken to be lognormal, with the skewness it has.
    jumps = skewness[owners] * np.sqrt(series.local_dispersion()[owners] / variances)
    left, right = cut - first, stop - cut
    uneven = np.maximum(np.abs(left - right) / (left + right), 0.25)  # between even sides, skewness mostly cancels
    bend = np.sqrt(scores * (1 / left + 1 / right)) * jumps * uneven / 3 + 1e-9
    scores *= (np.log1p(bend) / bend) ** 2
    alone = np.maximum(2 * special.stdtr(freedom, -np.sqrt(scores)), 1e-300)
    # The number of independent places that were tried, after James, James and Siegmund (1987).
    squares = np.maximum(special.ndtri(alone / 2) ** 2, 1)
    tried = np.maximum(squares * np.log1p((stop - first - 1) / squares), 1)
    # A short regime between two cuts could also have been anywhere else.
    begins, lengths = series.starts[owners], series.lengths[owners]
    inner = np.where(left < right, first > begins, stop < begins + lengths)
    tried *= np.where(inner, 3 * lengths / np.minimum(left, right), 1)
    return scores, np.minimum(np.nan_to_num(alone * tried, nan=1), 1), variances


def _noise(series: PeriodSeries, bounds: Ints, cuts: Ints) -> tuple[Floats, Floats]:
    """For each cut, the long-run variance of the residuals over the kernel's, and its degrees of freedom."""
    firsts, counts, sizes = bounds[:-1], np.diff(bounds), series.sizes
    outcome, size = series.sums(firsts, bounds[1:])
    sd = np.sqrt(series.kernel.variance(outcome / size))
    residuals = (series.outcomes - np.repeat(outcome / size, counts) * sizes) / np.repeat(np.where(sd, sd, 1), counts)
    products = residuals * np.roll(residuals, 1)
    products[firsts] = 0
    squares = np.add.reduceat(residuals**2, firsts)
    expected = np.maximum(size - np.add.reduceat(sizes**2, firsts) / size, 0) * (sd > 0)

    owners, lengths = series.owners[firsts], series.lengths
    regimes, all_squares = np.bincount(owners), np.bincount(owners, squares)
    freedom = (lengths - regimes) * series.total(sizes) ** 2 / series.total(sizes**2) / lengths
    correlation = np.nan_to_num(series.total(products) / all_squares)
    correlation += (1 + 3 * correlation) * regimes / lengths  # Kendall's bias, for each mean that was fitted
    # Of many keys, one will seem to have less autocorrelation than it has, so none is given less than is usual.
    usual = float(np.median(correlation)) if len(correlation) >= _FLEET else 0
    correlation = np.maximum(correlation, usual).clip(0, 0.999)
    # Noise that is remembered for longer than this is no longer noise: the level itself has moved.
    longest = np.clip(lengths / _INDEPENDENT, 1, np.sqrt(lengths))
    inflation = np.minimum((1 + correlation) / (1 - correlation), longest)

    at, nearby = owners[cuts], (squares[cuts - 1] + squares[cuts]) / (expected[cuts - 1] + expected[cuts])
    overall = np.fmax(all_squares / np.bincount(owners, expected), series.local_dispersion())
    larger: Floats = np.fmax(overall[at], nearby)
    dispersion = np.nan_to_num(larger, posinf=0)
    trust, freedom = _TRUST * series.modelled[at], freedom[at]
    dispersion = np.fmax((freedom * dispersion + trust) / (freedom + trust), np.where(trust, 1, 1e-24))
    # An inflation that had to be estimated adds to the variance's uncertainty.
    estimated = np.minimum(inflation - 1, 1) * (inflation < longest)
    return dispersion * inflation[at], freedom / (1 + estimated[at]) + trust
