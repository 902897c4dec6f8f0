"""The normal distribution and Student's t."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from posterity.core.lazy import special
from posterity.models.distributions.base import Distribution, positive, stats
from posterity.models.distributions.series import patched, stirling_error
from posterity.models.wide import HALF_LOG_TAU


@dataclass(eq=False)
class Gaussian(Distribution):
    loc: Any
    scale: Any

    def __post_init__(self) -> None:
        (self.scale,) = positive(self.scale + 0 * self.loc)
        self.loc = np.asarray(self.loc + 0 * self.scale)

    def tail(self, x: Any, upper: bool) -> Any:
        return special.ndtr((self.loc - x if upper else x - self.loc) / self.scale)

    def quantile(self, q: Any, upper: bool) -> Any:
        return self.loc + self.scale * special.ndtri(q) * (-1 if upper else 1)

    def log_density(self, x: Any) -> Any:
        return -(((x - self.loc) / self.scale) ** 2) / 2 - np.log(self.scale) - HALF_LOG_TAU.hi

    def moments(self) -> tuple[Any, Any]:
        return self.loc, self.scale

    def peak(self) -> Any:
        return self.loc

    def hdi(self, level: float = 0.95) -> tuple[Any, Any]:
        return self.interval(level)

    def scipy(self) -> Any:
        return stats.norm(float(self.loc), float(self.scale))


@dataclass(eq=False)
class Student(Gaussian):
    df: Any

    def __post_init__(self) -> None:
        self.scale, self.df = positive(self.scale + 0 * self.loc, self.df)
        self.loc = np.asarray(self.loc + 0 * self.scale)

    def tail(self, x: Any, upper: bool) -> Any:
        return special.stdtr(self.df, (self.loc - x if upper else x - self.loc) / self.scale)

    def quantile(self, q: Any, upper: bool) -> Any:
        def far(df: Any, q: Any) -> Any:  # where the library's answer stalls, the tail is a plain power
            power = -(np.log(np.minimum(q, 1 - q) * df) + special.betaln(df / 2, 0.5)) / df
            return np.sign(q - 0.5) * np.sqrt(df) * np.exp(power)

        t = np.where(q == 0.5, 0.0, special.stdtrit(self.df, np.where(q == 0.5, np.nan, q)))
        return self.loc + self.scale * patched(t, ~(np.abs(t) < 1e50), far, self.df, q) * (-1 if upper else 1)

    def log_density(self, x: Any) -> Any:
        half = self.df / 2
        top = half * np.log1p(0.5 / half) - 0.5 + stirling_error(half + 0.5) - stirling_error(half) - HALF_LOG_TAU.hi
        return top - np.log(self.scale) - (half + 0.5) * np.log1p(((x - self.loc) / self.scale) ** 2 / self.df)

    def moments(self) -> tuple[Any, Any]:
        return np.where(self.df > 1, self.loc, np.nan), self.scale * np.sqrt(self.df / np.maximum(self.df - 2, 0))

    def scipy(self) -> Any:
        return stats.t(float(self.df), float(self.loc), float(self.scale))
