"""An unknown's prior: a scipy distribution, a flat one, or a 90% interval."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
lazy from scipy import special

from posterity.core.numbers import number, plain
from posterity.core.types import Floats
from posterity.errors import quoted
from posterity.models.fields import items
from posterity.models.lattice.coordinates import Coordinate, HalfLine, Integers, coordinate_for

_Z_95 = 1.6448536269514722
_NEGLIGIBLE = 1e-6


class Unknown:
    """A prior, as a density over the unknown's coordinate."""

    coordinate: Coordinate
    proper = True

    @property
    def discrete(self) -> bool:
        return isinstance(self.coordinate, Integers)

    def log_density(self, u: Floats) -> Floats:
        raise NotImplementedError

    def quantile(self, q: Floats) -> Floats:
        """On the coordinate. A flat prior has none, and gives 0."""
        raise NotImplementedError

    @cached_property
    def plausible(self) -> tuple[float, float]:
        """The range, on the coordinate, that holds all but a negligible part of the prior."""
        low, high = self.quantile(np.array([_NEGLIGIBLE, 1 - _NEGLIGIBLE]))
        return low, high


class Flat(Unknown):
    """An improper prior: flat from `low` up, or with `log`, flat in the logarithm of a positive unknown."""

    proper = False

    def __init__(self, low: float = -math.inf, *, log: bool = False) -> None:
        self.coordinate, self.log = coordinate_for(0.0 if log else low, math.inf), log

    def log_density(self, u: Floats) -> Floats:
        return np.zeros_like(u) if self.log else self.coordinate.log_slope(u)

    def quantile(self, q: Floats) -> Floats:
        return np.zeros_like(q)


class Between(Unknown):
    """Normal on the coordinate of the range `within`, with 90% of its mass from `low` to `high`."""

    def __init__(self, low: float, high: float, within: tuple[float, float] = (-math.inf, math.inf)) -> None:
        self.low, self.high, self.coordinate = float(low), float(high), coordinate_for(*within)
        if not low < high:
            raise ValueError(f"the lower end of an interval comes first, unlike in {plain(low)},{plain(high)}")
        if not (within[0] < low and high < within[1]):
            raise ValueError(f"both ends of its interval must be {_range_in_words(self.coordinate)}")
        first, last = self.coordinate.position(np.array([self.low, self.high]))
        self.centre, self.spread = first / 2 + last / 2, (last / 2 - first / 2) / _Z_95

    def log_density(self, u: Floats) -> Floats:
        found: Floats = -0.5 * ((u - self.centre) / self.spread) ** 2 - math.log(self.spread * math.sqrt(math.tau))
        return found

    def quantile(self, q: Floats) -> Floats:
        found: Floats = self.centre + self.spread * special.ndtri(q)
        return found


class Fixed:
    """A number that a spec may change, or set free with an interval, inside the range `within`."""

    def __init__(self, value: float, within: tuple[float, float] = (-math.inf, math.inf)) -> None:
        self.value, self.coordinate = float(value), coordinate_for(*within)


class FromScipy(Unknown):
    def __init__(self, distribution: Any) -> None:
        if not all(hasattr(distribution, name) for name in ("support", "median")):
            raise ValueError(f"{quoted(distribution)} is not a scipy distribution, such as scipy.stats.norm(0, 1)")
        try:
            low, high = map(float, distribution.support())
        except TypeError:
            raise ValueError("its distribution needs one number for each of its parameters") from None
        if not low <= high:
            raise ValueError("its distribution's parameters are out of range")
        self.distribution = distribution
        # The distributions of scipy 1.15 and later have `icdf`, and both a `logpdf` and a `logpmf`.
        self._inverse = getattr(distribution, "icdf", None) or distribution.ppf
        if hasattr(distribution, "pmf") and distribution.pmf(self._inverse(0.5)) > 0:
            points = getattr(getattr(distribution, "dist", distribution), "xk", np.empty(0))
            self.coordinate = Integers(low, high, tuple((points + low - points[:1]).tolist()))
        else:
            self.coordinate = coordinate_for(low, high)

    def log_density(self, u: Floats) -> Floats:
        x = self.coordinate.value(u)
        found = self.distribution.logpmf(x) if self.discrete else self.distribution.logpdf(x)
        # A value that has rounded onto the end of its range may have an infinite density.
        return np.where(found < np.inf, found + self.coordinate.log_slope(u), -np.inf)

    def quantile(self, q: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            return self.coordinate.position(np.asarray(self._inverse(q), float))


def typical_point(unknowns: Mapping[str, Unknown]) -> Floats:
    """As a column. It is a little off the priors' medians, which are often 0 or equal, and so may be singular."""
    return np.array([each.quantile(np.array([0.51 + at / 100])) for at, each in enumerate(unknowns.values())])


def as_prior(declared: object) -> Unknown | Fixed:
    """An entry of a model's `priors`. A number fixes its unknown."""
    if isinstance(declared, int | float):
        return Fixed(declared)
    return declared if isinstance(declared, Unknown | Fixed) else FromScipy(declared)


def restated(declared: Unknown | Fixed, given: object) -> Unknown | Fixed:
    """The prior that a spec gives in place of the declared one: one number, or the ends of a 90% interval."""
    numbers = items(given)
    if isinstance(given, bool) or not isinstance(numbers, list | tuple) or len(numbers) not in (1, 2):
        raise ValueError(f"{quoted(given)} is neither one number, which fixes it, nor two, its 90% prior interval")
    ends = [number(each) + 0.0 for each in numbers]
    coordinate = declared.coordinate
    if len(ends) == 2:
        if isinstance(coordinate, Integers):
            raise ValueError("it is discrete, so a spec can only fix it, with one number")
        return Between(ends[0], ends[1], (coordinate.low, coordinate.high))
    closed = isinstance(coordinate, Integers) or (isinstance(declared, Flat) and not declared.log)
    if not (coordinate.low < ends[0] < coordinate.high or (closed and ends[0] in (coordinate.low, coordinate.high))):
        raise ValueError(f"it must be {_range_in_words(coordinate)}, unlike {plain(ends[0])}")
    return Fixed(ends[0])


def _range_in_words(coordinate: Coordinate) -> str:
    low, high = coordinate.low, coordinate.high
    if isinstance(coordinate, HalfLine):
        return f"more than {low:g}" if math.isfinite(low) else f"less than {high:g}"
    return f"between {low:g} and {high:g}"
