"""Distributions on the counts 0, 1, 2..., which predictions use."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy import special

from posterity.core.types import Floats, Mask, Real
from posterity.models.distributions.base import Distribution, positive, solve
from posterity.models.distributions.beta import Beta, LogOdds
from posterity.models.distributions.discrete import TIE
from posterity.models.distributions.gamma import Gamma


class Counting(Distribution):
    """A count. Its `log_density` is that of a whole number."""

    support = (0.0, np.inf)

    def quantile(self, q: Floats, upper: bool) -> Floats:
        return count_quantile(self, q, upper)

    def below(self, x: ArrayLike) -> Floats:
        return self.cdf(np.ceil(np.asarray(x, float)) - 1)


def count_quantile(count: Distribution, q: Floats, upper: bool) -> Floats:
    """By bisection up to Chebyshev's bound, among the floats from 2**52 on, which are the whole numbers."""

    def reached(x: Floats) -> Mask:
        tail = count.tail(x - 2.0**52, upper)
        return tail <= q * (1 + TIE) if upper else tail >= q * (1 - TIE)

    mean, sd = count.moments()
    return solve(reached, 2.0**52 + 0 * mean * q, 2.0**52 + 1 + mean + sd / np.sqrt(np.minimum(q, 1 - q))) - 2.0**52


@dataclass(eq=False)
class Binomial(Counting):
    p: Floats
    trials: float

    def tail(self, x: Floats, upper: bool) -> Floats:
        k = np.floor(x)
        inside = Beta(k + 1, self.trials - k).tail(self.p, not upper)
        return np.where(k < 0, float(upper), np.where(k >= self.trials, float(not upper), inside))

    def log_density(self, x: Floats) -> Floats:
        return Beta(x + 1, self.trials - x + 1).log_density(self.p) - np.log1p(self.trials)

    def moments(self) -> tuple[Floats, Floats]:
        return self.trials * self.p, np.sqrt(self.trials * self.p * (1 - self.p))


@dataclass(eq=False)
class PoissonCount(Counting):
    expected: Floats

    def tail(self, x: Floats, upper: bool) -> Floats:
        return np.where(x < 0, float(upper), Gamma(np.floor(x) + 1, 1.0).tail(self.expected, not upper))

    def log_density(self, x: Floats) -> Floats:
        return Gamma(x + 1, 1.0).log_density(self.expected)

    def moments(self) -> tuple[Floats, Floats]:
        return self.expected, np.sqrt(self.expected)


@dataclass(eq=False)
class NegativeBinomialCount(Counting):
    """A Poisson count whose expectation is Gamma, with shape `alpha` and rate `beta`."""

    alpha: Floats
    beta: Floats

    def __init__(self, alpha: Real, beta: Real) -> None:
        self.alpha, self.beta = positive(alpha, beta)

    def tail(self, x: Floats, upper: bool) -> Floats:
        inside = LogOdds(self.alpha, np.floor(x) + 1).tail(np.log(self.beta), upper)
        return np.where(x < 0, float(upper) + 0 * self.alpha, inside)

    def log_density(self, x: Floats) -> Floats:
        odds = np.log(self.beta)
        return LogOdds(self.alpha, x + 1).log_density(odds) - special.log_expit(-odds) - np.log(self.alpha + x)

    def moments(self) -> tuple[Floats, Floats]:
        return self.alpha / self.beta, np.sqrt(self.alpha * (1 + self.beta)) / self.beta
