"""The normal distribution and Student's t."""

from dataclasses import dataclass

import numpy as np
lazy from scipy import special, stats

from posterity.core.types import Floats, Real
from posterity.models.distributions.base import Distribution, positive
from posterity.models.distributions.series import patched, stirling_error
from posterity.models.wide import HALF_LOG_TAU


@dataclass(eq=False)
class Gaussian(Distribution):
    loc: Floats
    scale: Floats

    def __init__(self, loc: Real, scale: Real) -> None:
        (self.scale,) = positive(scale + 0 * loc)
        self.loc = np.asarray(loc + 0 * self.scale)

    def tail(self, x: Floats, upper: bool) -> Floats:
        return special.ndtr((self.loc - x if upper else x - self.loc) / self.scale)

    def quantile(self, q: Floats, upper: bool) -> Floats:
        return self.loc + self.scale * special.ndtri(q) * (-1 if upper else 1)

    def log_density(self, x: Floats) -> Floats:
        return -(((x - self.loc) / self.scale) ** 2) / 2 - np.log(self.scale) - HALF_LOG_TAU.hi

    def moments(self) -> tuple[Floats, Floats]:
        return self.loc, self.scale

    def peak(self) -> Floats:
        return self.loc

    def hdi(self, level: float = 0.95) -> tuple[Floats, Floats]:
        return self.interval(level)

    def scipy(self) -> stats.distributions.rv_frozen:
        return stats.norm(float(self.loc), float(self.scale))


@dataclass(eq=False)
class Student(Gaussian):
    df: Floats

    def __init__(self, loc: Real, scale: Real, df: Real) -> None:
        self.scale, self.df = positive(scale + 0 * loc, df)
        self.loc = np.asarray(loc + 0 * self.scale)

    def tail(self, x: Floats, upper: bool) -> Floats:
        return special.stdtr(self.df, (self.loc - x if upper else x - self.loc) / self.scale)

    def quantile(self, q: Floats, upper: bool) -> Floats:
        def far(df: Floats, q: Floats) -> Floats:  # where the library's answer stalls, the tail is a plain power
            power = -(np.log(np.minimum(q, 1 - q) * df) + special.betaln(df / 2, 0.5)) / df
            return np.sign(q - 0.5) * np.sqrt(df) * np.exp(power)

        t = np.where(q == 0.5, 0.0, special.stdtrit(self.df, np.where(q == 0.5, np.nan, q)))
        return self.loc + self.scale * patched(t, ~(np.abs(t) < 1e50), far, self.df, q) * (-1 if upper else 1)

    def log_density(self, x: Floats) -> Floats:
        half = self.df / 2
        top = half * np.log1p(0.5 / half) - 0.5 + stirling_error(half + 0.5) - stirling_error(half) - HALF_LOG_TAU.hi
        return top - np.log(self.scale) - (half + 0.5) * np.log1p(((x - self.loc) / self.scale) ** 2 / self.df)

    def moments(self) -> tuple[Floats, Floats]:
        return np.where(self.df > 1, self.loc, np.nan), self.scale * np.sqrt(self.df / np.maximum(self.df - 2, 0))

    def scipy(self) -> stats.distributions.rv_frozen:
        return stats.t(float(self.df), float(self.loc), float(self.scale))
