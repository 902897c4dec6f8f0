"""The Gamma distribution, and those that come from it."""

from dataclasses import dataclass
from functools import partial

import numpy as np
lazy from scipy import special, stats

from posterity.core.types import Floats, Real
from posterity.models.distributions.base import Distribution, positive
from posterity.models.distributions.mapped import Map, Mapped
from posterity.models.distributions.series import UNDERFLOW, deviance, patched, stirling_error, uniform_tail
from posterity.models.wide import HALF_LOG_TAU, Wide

_HUGE = 1e5  # above this shape, scipy's lower tail stops short of converging
_NEGATIVE = Map(np.negative, np.negative, np.zeros_like, rising=False)


@dataclass(eq=False)
class _Shaped(Distribution):
    """`alpha` is a Gamma variable's shape, and `beta` its rate."""

    alpha: Floats
    beta: Floats
    support = (0.0, np.inf)

    def __init__(self, alpha: Real, beta: Real) -> None:
        self.alpha, self.beta = positive(alpha, beta)

    @property
    def gamma(self) -> Gamma:
        return Gamma(self.alpha, self.beta)


class Gamma(_Shaped):
    def tail(self, x: Floats, upper: bool) -> Floats:
        a, x = self.alpha, np.maximum(x, 0)
        plain = (special.gammaincc if upper else special.gammainc)(np.where(a > _HUGE, np.nan, a), x * self.beta)
        return patched(plain, a > _HUGE, partial(_huge_tail, upper=upper), a, self.beta, x)

    def quantile(self, q: Floats, upper: bool) -> Floats:
        def huge(a: Floats, q: Floats) -> Floats:
            z = special.ndtri(q) * (-1 if upper else 1)
            x = a * (1 - 1 / (9 * a) + z / (3 * np.sqrt(a))) ** 3  # Wilson and Hilferty, then Newton on the z scale
            for _ in range(3):
                reached = special.ndtri(_huge_tail(a, 1.0, x, upper)) * (-1 if upper else 1)
                x = x - (reached - z) * np.sqrt(a) * (x / a) ** (2 / 3)
            return x

        a = self.alpha
        large = (a > _HUGE) & (q > 0) & (q < 1)
        plain = (special.gammainccinv if upper else special.gammaincinv)(np.where(large, np.nan, a), q)
        return patched(plain, large, huge, a, q) / self.beta

    def log_density(self, x: Floats) -> Floats:
        a, b = self.alpha, self.beta
        inside = LogGamma(a, b).kernel(x, np.log(x)) - np.log(x)
        return np.where(x > 0, inside, np.where(x == 0, special.xlogy(a - 1, 0) + np.log(b), a - np.inf))

    def moments(self) -> tuple[Floats, Floats]:
        return self.alpha / self.beta, np.sqrt(self.alpha) / self.beta

    def peak(self) -> Floats:
        return np.maximum(self.alpha - 1, 0) / self.beta

    def rescaled(self, name: str) -> Distribution:
        kind = {"log": LogGamma, "reciprocal": InverseGamma}.get(name)
        return kind(self.alpha, self.beta) if kind else super().rescaled(name)

    def sample(self, rng: np.random.Generator, draws: int) -> Floats:
        return rng.standard_gamma(self.alpha, (draws, *self.shape)) / self.beta

    def scipy(self) -> stats.distributions.rv_frozen:
        return stats.gamma(float(self.alpha), scale=1 / float(self.beta))


class InverseGamma(_Shaped):
    def tail(self, x: Floats, upper: bool) -> Floats:
        return self.gamma.tail(1 / np.maximum(x, 0), not upper)

    def quantile(self, q: Floats, upper: bool) -> Floats:
        return 1 / self.gamma.quantile(q, not upper)

    def log_density(self, x: Floats) -> Floats:
        return np.where(x > 0, self.gamma.log_density(1 / x) - 2 * np.log(x), self.alpha - np.inf)

    def moments(self) -> tuple[Floats, Floats]:
        mean = self.beta / np.maximum(self.alpha - 1, 0)
        return mean, mean / np.sqrt(np.maximum(self.alpha - 2, 0))

    def peak(self) -> Floats:
        return self.beta / (self.alpha + 1)

    def rescaled(self, name: str) -> Distribution:
        if name == "log":
            logs = LogGamma(self.alpha, self.beta)
            mean, sd = logs.moments()
            return Mapped(logs, _NEGATIVE, -mean, sd, -logs.peak())
        return self.gamma if name == "reciprocal" else super().rescaled(name)

    def scipy(self) -> stats.distributions.rv_frozen:
        return stats.invgamma(float(self.alpha), scale=float(self.beta))


class LogGamma(_Shaped):
    """The logarithm of a Gamma variable, which stays in range where the variable itself underflows."""

    support = (-np.inf, np.inf)

    def tail(self, x: Floats, upper: bool) -> Floats:
        power = self.alpha * (x + np.log(self.beta)) - special.gammaln(self.alpha + 1)
        return np.where(x < UNDERFLOW, -np.expm1(power) if upper else np.exp(power), self.gamma.tail(np.exp(x), upper))

    def quantile(self, q: Floats, upper: bool) -> Floats:
        far = ((np.log1p(-q) if upper else np.log(q)) + special.gammaln(self.alpha + 1)) / self.alpha
        return np.where(far < UNDERFLOW, far - np.log(self.beta), np.log(self.gamma.quantile(q, upper)))

    def log_density(self, x: Floats) -> Floats:
        return self.kernel(np.exp(x), x)

    def kernel(self, x: Floats, log_x: Floats) -> Floats:
        """The log density at log(x) in Loader's form, where nothing large cancels."""
        a, b = self.alpha, self.beta
        return np.log(a) / 2 - HALF_LOG_TAU.hi - stirling_error(a) - deviance(a, x * b - a, log_x + np.log(b / a))

    def moments(self) -> tuple[Floats, Floats]:
        a, b = self.alpha, self.beta
        large = np.log1p((a - b) / b) - (1 / 2 + 1 / (12 * a)) / a
        return np.where((a > _HUGE) & (b < 2 * a), large, special.psi(a) - np.log(b)), np.sqrt(special.zeta(2, a))

    def peak(self) -> Floats:
        return np.log(self.alpha / self.beta)


class Lomax(_Shaped):
    """An exponential duration whose rate is Gamma."""

    def tail(self, x: Floats, upper: bool) -> Floats:
        power = -self.alpha * np.log1p(np.maximum(x, 0) / self.beta)
        return np.exp(power) if upper else -np.expm1(power)

    def quantile(self, q: Floats, upper: bool) -> Floats:
        return self.beta * np.expm1(-(np.log(q) if upper else np.log1p(-q)) / self.alpha)

    def log_density(self, x: Floats) -> Floats:
        return np.where(x < 0, -np.inf, np.log(self.alpha / self.beta) - (self.alpha + 1) * np.log1p(x / self.beta))

    def moments(self) -> tuple[Floats, Floats]:
        mean = self.beta / np.maximum(self.alpha - 1, 0)
        return mean, mean * np.sqrt(self.alpha / np.maximum(self.alpha - 2, 0))


def _huge_tail(a: Floats, rate: Real, x: Floats, upper: bool) -> Floats:
    """Temme's uniform expansion (DLMF 8.12), with its coefficients as series: a tail is zero before η is 0.13."""
    x = np.minimum(x, 2 * a / rate)
    gap = (Wide(x) * rate - a).hi
    root = np.clip(np.sign(gap) * np.sqrt(2 * deviance(a, gap, np.log(x * rate / a))), -40, 40)
    eta = root / np.sqrt(a)
    first = np.polyval([1 / 25515, -139 / 777600, 1 / 2835, 1 / 864, -2 / 135, 1 / 12, -1 / 3], eta)
    second = np.polyval([1 / 378, -1 / 288, -1 / 540], eta)
    return uniform_tail(root, (first + second / a) / np.sqrt(a), upper)
