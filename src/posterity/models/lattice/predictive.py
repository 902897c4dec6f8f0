"""The next observation: its distribution at each node of a lattice, averaged over the posterior."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
lazy from scipy import optimize

from posterity.core.types import Floats, Ints
from posterity.models.distributions import Counting, Distribution
from posterity.models.lattice.smoothness import interpolated
from posterity.models.lattice.survey import Survey

_NEGLIGIBLE = 1e-7  # the mass of the lightest nodes, which are left out
_ON_FACE = 1e-5
_VAST = 1e300


class Cloud(NamedTuple):
    """A lattice made finer by interpolation."""

    parts: list[int]
    """Into how many each axis's gaps are cut."""
    masses: Floats


def cloud(survey: Survey, most: int, axes: Sequence[int]) -> Cloud:
    """With about `most` nodes at most, by cutting the gaps of those of some axes that are continuous."""
    axes = [axis for axis in axes if not survey.unknowns[axis].discrete]
    cuts = int(np.clip((most / survey.lattice.size) ** (1 / max(len(axes), 1)), 1, 16))
    logs = survey.logs
    for axis in axes:
        logs = interpolated(logs.swapaxes(0, axis), cuts).swapaxes(0, axis)
    masses = np.exp(logs)
    return Cloud([cuts if axis in axes else 1 for axis in range(logs.ndim)], masses / masses.sum())


def weighted_points(survey: Survey) -> tuple[Floats, Floats]:
    """Points and their weights. They are close together along the main unknown, since an observation may be precise."""
    parts, masses = cloud(survey, 1 << 13, [0])
    points = survey.lattice.product([axis.nodes(cuts) for axis, cuts in zip(survey.lattice.axes, parts, strict=True)])
    order = np.argsort(masses, axis=None)
    kept = order[masses.ravel()[order].cumsum() > _NEGLIGIBLE]
    return points[:, kept], masses.ravel()[kept] / masses.ravel()[kept].sum()


class Average(NamedTuple):
    """One key's prediction. `parts` is a scipy distribution, with an entry for each weight."""

    weights: Floats
    parts: Any

    def tail(self, x: float, upper: bool) -> float:
        return min(float(np.sum(self.weights * (self.parts.sf(x) if upper else self.parts.cdf(x)))), 1.0)

    def log_density(self, x: float) -> float:
        each = self.parts.pmf(x) if hasattr(self.parts, "pmf") else self.parts.pdf(x)
        return float(np.log(np.sum(self.weights * each)))

    def quantile(self, q: float, upper: bool) -> float:
        def past(x: float) -> float:
            return (q - self.tail(x, True)) if upper else (self.tail(x, False) - q)

        if hasattr(self.parts, "pmf"):  # scipy can take minutes over the quantiles of a vast count
            return _least_whole(lambda x: past(x) >= 0)
        # It lies among the parts' own. The search is over those first, since they may differ by any factor.
        own = np.unique(self.parts.isf(q) if upper else self.parts.ppf(q))
        own = own[~np.isnan(own)]
        below, above = -1, len(own) - 1
        while above - below > 1:
            middle = (below + above) // 2
            below, above = (below, middle) if past(own[middle]) >= 0 else (middle, above)
        low, high = own[max(below, 0)], own[above]
        if not np.isfinite(high - low) or not past(low) < 0 < past(high):
            return float(high)
        return float(optimize.brentq(past, low, high, xtol=(high - low) * 1e-9))


def _least_whole(reached: Callable[[float], bool]) -> float:
    """The least whole number from which something holds. It is bracketed by squaring, since it may be of any size."""
    if reached(-1.0):
        return 1 - _least_whole(lambda x: x > 0 and not reached(-x))
    low, high = -1.0, 0.0
    while not reached(high):
        if high == _VAST:
            return math.inf
        low, high = high, min(high * high + 2, _VAST)
    while True:
        far_apart = low > 1 and high > 4 * low
        middle = float(math.floor(math.sqrt(low) * math.sqrt(high) if far_apart else (low + high) / 2))
        if not low < middle < high:
            return high
        low, high = (low, middle) if reached(middle) else (middle, high)


def average_moments(survey: Survey, parts: Any) -> tuple[float, float]:
    """The mean and sd, given the distribution at each node. One that the lattice's faces still add to is undefined."""
    masses = survey.masses.ravel()
    inner = np.zeros(survey.lattice.shape, bool)
    inner[tuple(slice(None) if unknown.discrete else slice(1, -1) for unknown in survey.unknowns)] = True

    def average(values: Floats) -> float:
        terms = np.where(masses > 0, masses * values, 0)
        return float(terms.sum()) if np.abs(terms[~inner.ravel()]).sum() <= _ON_FACE * np.abs(terms).sum() else np.nan

    means, variances = parts.stats("mv")
    mean = average(means)
    return mean, float(np.sqrt(average(variances + (means - mean) ** 2)))


@dataclass(eq=False)
class Averaged(Distribution):
    """Each entry is one of `averages`, which is None where the posterior is undefined."""

    entries: Ints
    average: Floats
    spread: Floats
    averages: Sequence[Average | None]

    def _each(self, question: Callable[[Average, float], float], given: Floats) -> Floats:
        def answer(entry: int, value: float) -> float:
            return np.nan if (one := self.averages[entry]) is None or np.isnan(value) else question(one, value)

        return np.asarray(np.vectorize(answer, otypes=[float])(self.entries, given))

    def tail(self, x: Floats, upper: bool) -> Floats:
        return self._each(lambda one, value: one.tail(value, upper), x)

    def quantile(self, q: Floats, upper: bool) -> Floats:
        return self._each(lambda one, value: one.quantile(value, upper), q)

    def log_density(self, x: Floats) -> Floats:
        return self._each(Average.log_density, x)

    def moments(self) -> tuple[Floats, Floats]:
        return self.average, self.spread


class AveragedCount(Averaged, Counting):
    """The same of a count."""
