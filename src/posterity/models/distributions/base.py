"""What every distribution answers, given its two tails, its quantiles and its density."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import wraps
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy import stats

from posterity.core.types import Floats, Ints, Mask, Picks, Real
from posterity.errors import ModelError, quoted


def quiet[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Without numpy's warnings: here NaN and infinity are answers, which stand for "undefined"."""

    @wraps(function)
    def quietly(*args: P.args, **kwargs: P.kwargs) -> R:
        with np.errstate(all="ignore"):
            return function(*args, **kwargs)

    return quietly


def solve(reached: Callable[[Floats], Mask], low: Real, high: Real) -> Floats:
    """The least float from `low` to `high` at which a condition holds, given that it holds from there on.

    This halves the range of bit patterns, so it takes at most 64 steps at any scale, and each entry goes its own way.
    """

    def flipped(ints: Ints) -> Ints:  # between a float's bits and integers in the floats' order
        return np.where(ints < 0, np.iinfo(np.int64).min - ints, ints)

    known = ~np.isnan(low + 0 * np.sign(high))
    below, above = (flipped(np.where(known, end, 0.0).view(np.int64)) for end in (low, high))
    below = below - 1
    while (open_ := below + 1 < above).any():
        middle = np.where(open_, (below >> 1) + (above >> 1) + (below & above & 1), above)
        holds = reached(flipped(middle).view(float))
        below, above = np.where(open_ & ~holds, middle, below), np.where(holds, middle, above)
    return np.where(known, flipped(above).view(float), np.nan)


@dataclass(eq=False)
class Distribution:
    """Parameters are arrays that broadcast against the arguments. An improper entry answers NaN to everything.

    A result with no axes is a numpy scalar, which has an array's methods and is annotated as one.
    """

    support: ClassVar[tuple[float, float]] = (-np.inf, np.inf)

    # What a distribution states

    def tail(self, x: Floats, upper: bool) -> Floats:
        """The chance of at most x, or of more than x."""
        raise NotImplementedError

    def quantile(self, q: Floats, upper: bool) -> Floats:
        """The point with q below it, or above it."""
        raise NotImplementedError

    def log_density(self, x: Floats) -> Floats:
        raise NotImplementedError

    def moments(self) -> tuple[Floats, Floats]:
        """The mean and the standard deviation."""
        raise NotImplementedError

    def peak(self) -> Floats:
        """The mode. This default climbs from the densest of many quantiles."""
        points = self.quantile(self._across(np.linspace(0, 1, 65)), False)
        best = np.nan_to_num(self.log_density(points), nan=-np.inf).argmax(axis=0)
        low, top, high = (_picked(points, np.clip(best + step, 0, 64)) for step in (-1, 0, 1))
        step = (points[40] - points[24]) * 1e-5
        found = solve(lambda x: self.log_density(x + step) <= self.log_density(x - step), low, high)
        return np.where(self.log_density(found) > self.log_density(top), found, top)

    def rescaled(self, name: str) -> Distribution:
        """The distribution of its logit, odds, log or reciprocal."""
        needs = "lies between 0 and 1" if name in ("logit", "odds") else "is always positive"
        raise ModelError(f"The transform {quoted(name)} needs a parameter that {needs}, and this model's may not.")

    def scipy(self) -> stats.distributions.rv_frozen:
        """One entry, as a frozen scipy distribution."""

        def moments() -> tuple[Floats, Floats, None, None]:
            return self.mean, self.sd**2, None, None

        methods = {
            f"_{name}": staticmethod(getattr(self, name)) for name in ("pdf", "logpdf", "cdf", "sf", "ppf", "isf")
        }
        methods["_stats"] = staticmethod(moments)
        low, high = float(self.ppf(0.0)), float(self.ppf(1.0))
        return type("posterior", (stats.rv_continuous,), methods)(a=low, b=high, name="posterior")()

    # What follows from that

    @quiet
    def cdf(self, x: ArrayLike) -> Floats:
        return self.tail(np.asarray(x, float), False)[()]

    @quiet
    def sf(self, x: ArrayLike) -> Floats:
        return self.tail(np.asarray(x, float), True)[()]

    def below(self, x: ArrayLike) -> Floats:
        """The chance of less than x."""
        return self.cdf(x)

    @quiet
    def ppf(self, q: ArrayLike) -> Floats:
        return self.quantile(np.asarray(q, float), False)[()]

    @quiet
    def isf(self, q: ArrayLike) -> Floats:
        return self.quantile(np.asarray(q, float), True)[()]

    @quiet
    def logpdf(self, x: ArrayLike) -> Floats:
        return self.log_density(np.asarray(x, float))[()]

    @quiet
    def pdf(self, x: ArrayLike) -> Floats:
        return np.exp(self.logpdf(x))

    @property
    def mean(self) -> Floats:
        return np.asarray(quiet(self.moments)()[0])[()]

    @property
    def sd(self) -> Floats:
        return np.asarray(quiet(self.moments)()[1])[()]

    @property
    def mode(self) -> Floats:
        return np.asarray(quiet(self.peak)())[()]

    @property
    def median(self) -> Floats:
        return self.ppf(0.5)

    @property
    def shape(self) -> tuple[int, ...]:
        first = getattr(self, fields(self)[0].name)
        return first.shape if isinstance(first, Distribution) else np.shape(first)

    @property
    def defined(self) -> Mask:
        """Which entries are proper."""
        return ~np.isnan(self.cdf(0.0))

    def interval(self, level: float = 0.95) -> tuple[Floats, Floats]:
        """With equal tails."""
        return self.ppf((1 - level) / 2), self.isf((1 - level) / 2)

    @quiet
    def hdi(self, level: float = 0.95) -> tuple[Floats, Floats]:
        """The shortest interval: the best of a few ways to share out the tails, then where both ends are as dense."""

        def ends(share: Floats) -> tuple[Floats, Floats]:
            return self.quantile((1 - level) * share, False), self.quantile((1 - level) * (1 - share), True)

        def past(share: Floats) -> Mask:
            lower, upper = ends(share)
            return self.log_density(lower) >= self.log_density(upper)

        lower, upper = ends(self._across(np.linspace(0, 1, 17)))
        widths = np.nan_to_num(upper - lower, nan=np.inf, posinf=np.inf)
        flat = widths.max(axis=0) <= widths.min(axis=0) * (1 + 1e-9)  # any would do, so the tails are left equal
        best = np.where(flat, 8, widths.argmin(axis=0))
        lower, upper = _picked(lower, best), _picked(upper, best)
        low, high = ends(solve(past, np.maximum(best - 1, 0) / 16, np.minimum(best + 1, 16) / 16))
        better = ~flat & (high - low <= (upper - lower) * (1 + 1e-9))
        return np.where(better, low, lower)[()], np.where(better, high, upper)[()]

    def sample(self, rng: np.random.Generator, draws: int) -> Floats:
        """Draws along a new first axis."""
        return self.ppf(rng.random((draws, *self.shape)))

    def __getitem__(self, index: Picks) -> Self:
        """Some entries; `[:, None]` adds an axis to broadcast along."""
        return self._remade([self], lambda arrays: arrays[0][index])

    @classmethod
    def stack(cls, parts: Sequence[Self]) -> Self:
        """Distributions of one type side by side, along a second axis."""
        return parts[0]._remade(parts, lambda arrays: np.stack(arrays, axis=1))

    def _remade(self, parts: Sequence[Self], combine: Callable[[list[Floats]], Floats]) -> Self:
        changes: dict[str, Any] = {}
        for field in fields(self):
            values = [getattr(part, field.name) for part in parts]
            if isinstance(values[0], Distribution):
                changes[field.name] = values[0]._remade(values, combine)
            elif isinstance(values[0], np.ndarray) and not field.metadata.get("shared"):
                changes[field.name] = combine(values)
        return replace(self, **changes)

    def _across(self, values: Floats) -> Floats:
        """Values along a new first axis, to be tried on every entry."""
        return values.reshape(-1, *[1] * len(self.shape))


def positive(*parameters: Real) -> list[Floats]:
    """The parameters as arrays of one shape, all NaN wherever one of them is not positive and finite."""
    good: bool | Mask = True
    for each in parameters:
        good = good & (each > 0) & (each < np.inf)
    return [np.where(good, each, np.nan) for each in parameters]


def _picked(rows: Floats, index: Ints) -> Floats:
    return np.take_along_axis(rows, np.asarray(index)[None], axis=0)[0]
