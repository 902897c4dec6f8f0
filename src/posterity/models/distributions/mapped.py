"""The distribution of a monotone function of a variable, without simulation."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
lazy from scipy import special

from posterity.core.types import Floats, Real
from posterity.errors import ModelError, listed, quoted
from posterity.models.distributions.base import Distribution, quiet, solve
from posterity.models.distributions.discrete import Discrete

Function = Callable[[Floats], Floats]

SCALES: dict[str, Function] = {
    "logit": lambda p: special.logit(p),
    "odds": lambda p: p / (1 - p),
    "log": np.log,
    "reciprocal": np.reciprocal,
}


class Map(NamedTuple):
    """A monotone function. Its inverse and the logarithm of its slope are found numerically unless they are given."""

    forward: Function
    inverse: Function | None = None
    log_slope: Function | None = None
    rising: bool = True


EXP = Map(np.exp, lambda v: np.log(np.maximum(v, 0)), lambda y: y)


@dataclass(eq=False)
class Mapped(Distribution):
    base: Distribution
    map: Map
    centre: Floats
    spread: Floats
    top: Floats | None = None
    """The result's mean, its standard deviation and, if it is known, its mode."""

    def _back(self, value: Floats) -> Floats:
        forward, inverse, _, rising = self.map
        if inverse:
            return inverse(value)
        low, high = (self.base.quantile(np.asarray(1e-300), upper) + 0 * value for upper in (False, True))
        return solve(lambda x: forward(x) >= value if rising else forward(x) <= value, low, high)

    def tail(self, x: Floats, upper: bool) -> Floats:
        return self.base.tail(self._back(x), upper == self.map.rising)

    def quantile(self, q: Floats, upper: bool) -> Floats:
        return self.map.forward(self.base.quantile(q, upper == self.map.rising))

    def log_density(self, x: Floats) -> Floats:
        at, forward = self._back(x), self.map.forward
        if self.map.log_slope:
            found = self.base.log_density(at) - self.map.log_slope(at)
        else:
            low, high = self.base.support
            room, spread = np.minimum(at - low, high - at), self.base.isf(0.25) - self.base.ppf(0.25)
            step = 1e-3 * np.minimum(room, spread)
            near, far = (forward(at + k * step) - forward(at - k * step) for k in (1, 2))
            found = self.base.log_density(at) - np.log(np.abs(8 * near - far) / (12 * step))
        return np.where(np.isnan(found) & self.base.defined, -np.inf, found)

    def moments(self) -> tuple[Floats, Floats]:
        return self.centre, self.spread

    def peak(self) -> Floats:
        return super().peak() if self.top is None else self.top


@quiet
def transformed(base: Distribution, transform: str | Callable[..., Real]) -> Distribution:
    """The distribution of a variable's logit, odds, log or reciprocal, or of any monotone function of it."""
    if not callable(transform) and transform not in SCALES:
        raise ModelError(f"There is no transform {quoted(transform)}. The transforms are {listed(SCALES)}.")
    if isinstance(base, Discrete):
        return base.mapped(_over_arrays(transform) if callable(transform) else SCALES[transform])
    return _by_quadrature(base, _over_arrays(transform)) if callable(transform) else base.rescaled(transform)


def _over_arrays(function: Callable[..., Real]) -> Function:
    """A function such as `math.log` takes one float, and raises where numpy's would give NaN."""

    def one(x: float) -> float:
        try:
            return float(function(x))
        except ValueError, ArithmeticError:
            return np.nan

    def many(x: Floats) -> Floats:
        try:
            return np.asarray(function(x), float) + 0 * np.sign(x)
        except TypeError, ValueError, ArithmeticError:
            return np.vectorize(one, otypes=[float])(x)

    return many


def _by_quadrature(base: Distribution, function: Function) -> Mapped:
    """Moments by the tanh-sinh rule over the quantiles. One that the far tails still add to is undefined."""
    t = base._across(np.arange(0.5, 150) / 32)
    tails = special.expit(-np.pi * np.sinh(t))
    weights = np.pi / 32 * np.cosh(t) * tails * (1 - tails)
    points = np.concatenate([base.quantile(tails, False)[::-1], base.quantile(tails, True)])
    weights, values = np.concatenate([weights[::-1], weights]), function(points)
    # A quantile may round onto the end of the support, where the function has no finite value.
    usable = np.isfinite(values)
    lost = (weights * ~usable).sum(axis=0)
    steps = np.diff(np.where(usable, values, np.nan), axis=0)
    rises, falls = (steps > 0).any(), (steps < 0).any()
    if (rises == falls and base.defined.any()) or (
        base.defined & ((weights * np.isnan(values)).sum(axis=0) > 1e-12)
    ).any():
        raise ModelError(
            "A transform must be defined, and only rise or only fall, wherever the parameter may be. "
            "For any other function, summarise the draws of sample()."
        )
    rim = usable & ((np.cumsum(usable, axis=0) <= 2) | (np.cumsum(usable[::-1], axis=0)[::-1] <= 2))

    def average(terms: Floats) -> Floats:
        terms = np.where(usable, terms * weights, 0.0)
        settled = (np.abs(terms * rim).sum(axis=0) <= 1e-9 * np.abs(terms).sum(axis=0)) & (lost < 1e-10)
        return np.where(settled, terms.sum(axis=0), np.nan)

    mean = average(values)
    return Mapped(base, Map(function, rising=bool(rises)), mean, np.sqrt(average((values - mean) ** 2)))
