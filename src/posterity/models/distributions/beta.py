"""The Beta distribution, and that of its log-odds, which stays in range where the rate itself rounds to 0 or 1."""

from dataclasses import dataclass
from functools import partial

import numpy as np
lazy from scipy import special, stats

from posterity.core.types import Floats, Real
from posterity.models.distributions.base import Distribution, positive, solve
from posterity.models.distributions.mapped import EXP, Map, Mapped
from posterity.models.distributions.series import (
    UNDERFLOW,
    cornish_fisher,
    deviance,
    digamma_gaps,
    patched,
    stirling_error,
    uniform_tail,
)
from posterity.models.wide import HALF_LOG_TAU, Wide

_LOG = Map(
    lambda y: special.log_expit(y), lambda v: v - np.log(-np.expm1(np.minimum(v, 0))), lambda y: special.log_expit(-y)
)
_RECIPROCAL = Map(lambda y: 1 + np.exp(-y), lambda v: -np.log(np.maximum(v - 1, 0)), lambda y: -y, rising=False)


@dataclass(eq=False)
class Beta(Distribution):
    alpha: Floats
    beta: Floats
    support = (0.0, 1.0)

    def __init__(self, alpha: Real, beta: Real) -> None:
        self.alpha, self.beta = positive(alpha, beta)

    def tail(self, x: Floats, upper: bool) -> Floats:
        a, b, x = self.alpha, self.beta, np.clip(x, 0, 1)
        huge = np.minimum(a, b) > 1e7  # the library's continued fraction slows, and loses digits
        plain = (special.betaincc if upper else special.betainc)(np.where(huge, np.nan, a), b, x)
        return patched(plain, huge, partial(_huge_tail, upper=upper), a, b, x)

    def quantile(self, q: Floats, upper: bool) -> Floats:
        a, b = self.alpha, self.beta
        if a.size > 256 and not q.ndim and np.count_nonzero(a + b < 1000) > a.size / 2:  # small counts repeat
            pairs, index = np.unique(a + 1j * b, return_inverse=True)
            return Beta(pairs.real, pairs.imag)._quantile(q, upper)[index]
        return self._quantile(q, upper)

    def _quantile(self, q: Floats, upper: bool) -> Floats:
        a, b = self.alpha, self.beta
        z = special.ndtri(q) * (-1 if upper else 1)
        x = special.expit(_rough_log_odds(a, b, z))
        rough = ~(np.minimum(a, b) > 1000 * np.maximum(z * z, 4))
        return patched(x, rough & ~np.isnan(a), partial(_polished, upper=upper), a, b, q, x)

    def log_density(self, x: Floats) -> Floats:
        a, b = self.alpha, self.beta
        logs = np.log(x), np.log1p(-x)
        inside = _log_kernel(a, b, x * b - (1 - x) * a, *logs) - logs[0] - logs[1]

        def edge(a: Floats, b: Floats, x: Floats) -> Floats:
            return special.xlogy(a - 1, x) + special.xlog1py(b - 1, -x) - special.betaln(a, b)

        return np.where((x < 0) | (x > 1), a - np.inf, patched(inside, (x == 0) | (x == 1), edge, a, b, x))

    def moments(self) -> tuple[Floats, Floats]:
        n = self.alpha + self.beta
        return self.alpha / n, np.sqrt(self.alpha / n * (self.beta / n) / (n + 1))

    def peak(self) -> Floats:
        a, b = self.alpha, self.beta
        cases = [(a > 1) & (b > 1), (a < b) & (b >= 1), (a > b) & (a >= 1)]  # flat and U shapes have no one mode
        return np.select(cases, [(a - 1) / (a + b - 2), 0.0, 1.0], np.nan)

    def rescaled(self, name: str) -> Distribution:
        a, b = self.alpha, self.beta
        odds = LogOdds(a, b)
        if name == "logit":
            return odds
        if name == "odds":
            return Mapped(odds, EXP, *_odds_moments(a, b), np.maximum(a - 1, 0) / (b + 1))
        if name == "log":
            fall, variance = digamma_gaps(a, b)
            return Mapped(odds, _LOG, -fall, np.sqrt(variance), 0 - np.log1p(np.maximum(b - 1, 0) / a))
        mean, sd = _odds_moments(b, a)
        return Mapped(odds, _RECIPROCAL, 1 + mean, sd, 1 + np.maximum(b - 1, 0) / (a + 1))

    def sample(self, rng: np.random.Generator, draws: int) -> Floats:
        return rng.beta(self.alpha, self.beta, (draws, *self.shape))

    def scipy(self) -> stats.distributions.rv_frozen:
        return stats.beta(float(self.alpha), float(self.beta))


@dataclass(eq=False)
class LogOdds(Distribution):
    """log(p / (1 - p)), where p is Beta(alpha, beta)."""

    alpha: Floats
    beta: Floats

    def tail(self, x: Floats, upper: bool) -> Floats:
        def left(a: Floats, b: Floats, y: Floats, upper: bool) -> Floats:
            power = a * y - np.log(a) - special.betaln(a, b)
            far = -np.expm1(power) if upper else np.exp(power)
            return np.where(y < UNDERFLOW, far, Beta(a, b).tail(special.expit(y), upper))

        a, b = self.alpha, self.beta
        found = patched(np.nan * (a + x), x <= 0, lambda a, b, y: left(a, b, y, upper), a, b, x)
        return patched(found, x > 0, lambda a, b, y: left(b, a, -y, not upper), a, b, x)

    def quantile(self, q: Floats, upper: bool) -> Floats:
        def log_rate(a: Floats, b: Floats, upper: bool) -> Floats:
            far = ((np.log1p(-q) if upper else np.log(q)) + np.log(a) + special.betaln(a, b)) / a
            return np.where(far < UNDERFLOW, far, np.log(Beta(a, b).quantile(q, upper)))

        return log_rate(self.alpha, self.beta, upper) - log_rate(self.beta, self.alpha, not upper)

    def log_density(self, x: Floats) -> Floats:
        a, b = self.alpha, self.beta
        gap = special.expit(x) * b - special.expit(-x) * a
        return _log_kernel(a, b, gap, special.log_expit(x), special.log_expit(-x))

    def moments(self) -> tuple[Floats, Floats]:
        a, b = self.alpha, self.beta
        mean = np.sign(a - b) * digamma_gaps(np.minimum(a, b), np.abs(a - b))[0]
        return mean, np.sqrt(special.zeta(2, a) + special.zeta(2, b))

    def peak(self) -> Floats:
        return np.log(self.alpha / self.beta)


def _odds_moments(a: Floats, b: Floats) -> tuple[Floats, Floats]:
    mean = a / np.maximum(b - 1, 0)
    return mean, np.sqrt(mean * (mean + 1) / np.maximum(b - 2, 0))


def _deviance(a: Floats, b: Floats, gap: Floats, log_p: Floats, log_q: Floats) -> Floats:
    """How far `a log p + b log q` is below its peak, where `gap` is `(a + b) p - a`."""
    return deviance(a, gap, log_p + np.log1p(b / a)) + deviance(b, -gap, log_q + np.log1p(a / b))


def _log_kernel(a: Floats, b: Floats, gap: Floats, log_p: Floats, log_q: Floats) -> Floats:
    """log(p**a q**b / B(a, b)) in Loader's form, where nothing large cancels."""
    top = np.log(a / (a + b) * b) / 2 - HALF_LOG_TAU.hi + stirling_error(a + b) - stirling_error(a) - stirling_error(b)
    return top - _deviance(a, b, gap, log_p, log_q)


def _huge_tail(a: Floats, b: Floats, x: Floats, upper: bool) -> Floats:
    """Temme's uniform expansion, whose first correction is a short series this near the mean."""
    gap = ((Wide(a) + b) * x - a).hi
    root = np.clip(np.sign(gap) * np.sqrt(2 * _deviance(a, b, gap, np.log(x), np.log1p(-x))), -40, 40)
    p, q = a / (a + b), b / (a + b)
    spread = np.sqrt(a * q)
    eta = root / spread
    series = (p - q) / 3 + eta * (
        (1 - p * q) / 12 + eta * (p - q) * (2 + p * q) / 135 + eta**2 * (1 - p * q) ** 2 / 864
    )
    return uniform_tail(root, series / spread, upper)


def _rough_log_odds(a: Floats, b: Floats, z: Floats) -> Floats:
    """A quantile of the log-odds from their cumulants, with an error that falls as the cube of the smaller count."""

    def cumulants(x: Floats) -> tuple[Floats, ...]:  # of the log of a Gamma(x) variable; the first lacks its log(x)
        r = 1 / x
        s = r * r
        return (
            -r * (1 / 2 + r * (1 / 12 - s / 120)),
            r * (1 + r * (1 / 2 + r * (1 / 6 - s / 30))),
            -s * (1 + r * (1 + r / 2)),
            s * r * (2 + r * (3 + 2 * r)),
            -s * s * (6 + r * (12 + 10 * r)),
            s * s * r * (24 + r * (60 + 60 * r)),
        )

    of_a, of_b = cumulants(a), cumulants(b)
    k1, k2, k3, k4, k5, k6 = (of_a[i] + of_b[i] if i % 2 else of_a[i] - of_b[i] for i in range(6))
    sd = np.sqrt(k2)
    square = k2 * k2
    return (
        np.log(a / b) + k1 + sd * cornish_fisher(z, k3 / (k2 * sd), k4 / square, k5 / (square * sd), k6 / (square * k2))
    )


def _polished(a: Floats, b: Floats, q: Floats, x: Floats, upper: bool, steps: int = 4) -> Floats:
    """Halley's method finishes a good guess in a step or two, at a fraction of the cost of the library's inverse."""
    each = Beta(a, b)
    if upper:  # the library's upper tail is much the slower, and only a small one needs it
        miss = each.tail(x, False) - (1 - q)
        miss = patched(miss, q < 1e-3, lambda a, b, q, x: q - Beta(a, b).tail(x, True), a, b, q, x)
    else:
        miss = each.tail(x, False) - q
    step = miss / np.exp(each.log_density(x))
    done = (np.abs(step) < 1e-5 * np.minimum(each.moments()[1], np.minimum(x, 1 - x))) & (q > 0) & (q < 0.999)
    x = x - step / (1 - step * ((a - 1) / x - (b - 1) / (1 - x)) / 2)
    again = ~done & (x > 0) & (x < 1) & (steps > 1)
    x = patched(x, again, partial(_polished, upper=upper, steps=steps - 1), a, b, q, x)
    return patched(x, ~done & ~again, partial(_inverse, upper=upper), a, b, q)


def _inverse(a: Floats, b: Floats, q: Floats, upper: bool) -> Floats:
    """The library's, where it can be trusted; else by bisection."""

    def searched(a: Floats, b: Floats, q: Floats) -> Floats:
        each = Beta(a, b)
        found = solve(lambda x: each.tail(x, True) <= q if upper else each.tail(x, False) >= q, 0 * a * q, 0 * a + 1)
        return np.where((q == 0) | (q == 1), 1 - q if upper else q, found)

    x = (special.betainccinv if upper else special.betaincinv)(np.where(np.maximum(a, b) < 1e5, a, np.nan), b, q)
    return patched(x, np.isnan(x), searched, a, b, q)
