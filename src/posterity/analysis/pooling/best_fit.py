"""The best single fit: the Beta or Gamma prior under which all the keys' data are most probable.

The prior is taken as a mean and a weight. At each weight one mean is best; the slope along that ridge is scanned over
every weight that the data could tell apart, so no starting guess is needed and the highest of several peaks is found.
"""

from functools import cache
from itertools import pairwise

import numpy as np
lazy from scipy import special

from posterity.analysis.roots import root
from posterity.core.types import Floats
from posterity.models.distributions.series import stirling_error

_LIGHTEST = np.log(1e-6)


class _Counts:
    """Sums over the keys, each distinct count worked out once."""

    def __init__(self, counts: Floats) -> None:
        self.counts, times = np.unique(counts[counts > 0], return_counts=True)
        self.times, self.total = times.astype(float), float(counts.sum())

    def rise(self, x: float) -> float:
        """Of log Γ(x + count) - log Γ(x), in a form that keeps its digits where x is huge."""
        k = self.counts
        each = (x - 0.5) * np.log1p(k / x) + k * np.log(x + k) - k + stirling_error(x + k) - stirling_error(np.array(x))
        return float(each @ self.times)

    def slope(self, x: float) -> float:
        """The derivative of `rise`."""
        k = self.counts
        if x < 100:
            return float((special.psi(x + k) - special.psi(x)) @ self.times)
        u, v = 1 / x, 1 / (x + k)
        series = 1 / 2 + (u + v) * (1 / 12 - (u * u + v * v) / 120)
        return float((np.log1p(k * u) + k * u * v * series) @ self.times)


class BetaFit:
    """The weight is alpha + beta, and the mean is held as its log-odds."""

    def __init__(self, won: Floats, lost: Floats) -> None:
        self.won, self.lost, self.trials = _Counts(won), _Counts(lost), _Counts(won + lost)
        self.empty, self.whole = not (self.won.total and self.lost.total), self.trials.total
        self.size = len(won)
        self.start = np.log(np.divide(self.won.total, self.lost.total))

    def fields(self, mean: float, weight: float) -> tuple[float, float]:
        return weight * special.expit(mean), weight * special.expit(-mean)

    def excess(self, mean: float, weight: float) -> float:
        alpha, beta = self.fields(mean, weight)
        return float(np.log(self.lost.slope(beta) / self.won.slope(alpha)))

    def slope(self, mean: float, weight: float) -> float:
        alpha, beta = self.fields(mean, weight)
        return alpha * self.won.slope(alpha) + beta * self.lost.slope(beta) - weight * self.trials.slope(weight)

    def height(self, mean: float, weight: float) -> float:
        alpha, beta = self.fields(mean, weight)
        return self.won.rise(alpha) + self.lost.rise(beta) - self.trials.rise(weight)

    def common(self) -> tuple[float, float]:
        return self.won.total + self.empty / 2, self.lost.total + self.empty / 2


class GammaFit:
    """The weight is the shape, and the mean is held as its logarithm."""

    def __init__(self, events: Floats, exposure: Floats) -> None:
        self.events = _Counts(events)
        self.exposures, which, self.keys = np.unique(exposure, return_inverse=True, return_counts=True)
        self.seen, self.exposure = np.bincount(which, events), float(exposure.sum())
        self.empty, self.whole = not self.events.total, self.events.total
        self.size, self.start = len(events), np.log(np.divide(self.whole, self.exposure))

    def fields(self, mean: float, weight: float) -> tuple[float, float]:
        return weight, weight / np.exp(mean)

    def excess(self, mean: float, weight: float) -> float:
        expected = np.exp(mean) * self.exposures
        trust = 1 / (weight + expected)
        return float(np.log((expected * trust) @ self.keys / (self.seen @ trust)))

    def slope(self, mean: float, weight: float) -> float:
        expected = np.exp(mean) * self.exposures
        surplus = ((expected * self.keys - self.seen) / (weight + expected)).sum()
        return float(weight * (self.events.slope(weight) - np.log1p(expected / weight) @ self.keys + surplus))

    def height(self, mean: float, weight: float) -> float:
        growth = np.log1p(np.exp(mean) * self.exposures / weight)
        return float(
            self.events.rise(weight) - growth @ (weight * self.keys + self.seen) + self.whole * (mean - np.log(weight))
        )

    def common(self) -> tuple[float, float]:
        return self.whole + self.empty / 2, self.exposure


def best_fit(data: BetaFit | GammaFit) -> tuple[float, float]:
    """Where the keys differ by no more than chance, the best prior is a point. All their data then stand in for it."""
    if data.empty or data.size < 2:
        return data.common()
    latest = float(data.start)

    @cache
    def ridge(log_weight: float) -> tuple[float, float]:
        nonlocal latest
        weight = float(np.exp(log_weight))
        latest = root(lambda mean: data.excess(mean, weight), latest, 0.1, 1e-13)
        return latest, weight

    def slope(log_weight: float) -> float:
        return data.slope(*ridge(log_weight))

    def peak(low: float, high: float) -> float:
        return root(lambda at: -slope(min(max(at, low), high)), (low + high) / 2, (high - low) / 4)

    noise = 1e-14 * data.whole
    steps = np.arange(np.log(1e4 * max(data.whole, 1)), _LIGHTEST, -1.0).tolist()
    peaks = [peak(low, high) for high, low in pairwise(steps) if slope(high) <= 0 and slope(low) > 0]
    peaks += [steps[-1]] * bool(slope(steps[-1]) < 0)
    best = max(peaks, key=lambda at: data.height(*ridge(at)), default=steps[0])
    gain = data.height(*ridge(best)) - data.height(*ridge(steps[0]))
    return data.fields(*ridge(best)) if gain > 1e-9 + 30 * noise else data.common()
