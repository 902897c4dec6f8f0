"""The shapes of likelihood that verdicts, pooling and checks know: a GLM's families.

Each is of an outcome seen over a size, such as successes in trials or events in an exposure. Their quotient, the rate,
estimates a model's main parameter. A model names its kernel, and so says how an outcome varies about its rate.
"""

from typing import ClassVar

import numpy as np
lazy from scipy import special

from posterity.core.types import Floats, Real

_LOG_EFFECTS = np.array([0.03, 0.1, 0.3, 1])
_STANDARD_EFFECTS = np.array([0.01, 0.03, 0.1, 0.3, 1, 3])


class Kernel:
    rates: ClassVar[tuple[float, float]]
    """The least and the greatest rate."""
    counts: ClassVar[bool] = True
    """Whether outcomes are counts."""
    known_variance: ClassVar[bool] = True
    """If not, `variance` holds only up to a factor, which the model learns from its rows."""

    def variance(self, rate: Floats) -> Floats:
        """Of the outcome, for each unit of size."""
        raise NotImplementedError

    def deviance(self, outcome: Floats, size: Floats, rate: Floats) -> Floats:
        """Twice the log likelihood ratio of an outcome's own rate to this one."""
        raise NotImplementedError

    def padded_rate(self, outcome: Floats, size: Floats) -> Floats:
        """The rate at which to take a variance, so that it isn't 0 where an outcome is rare (Agresti and Coull)."""
        raise NotImplementedError

    def effects(self, rate: Floats, sd: Floats) -> Floats:
        """Along a new last axis, plausible sizes of a difference from a rate, where one observation has this `sd`."""
        return np.asarray(self.variance(rate)[..., None] * _LOG_EFFECTS)  # as log odds ratios, or log rate ratios

    def magnitude(self, rate: Floats, sd: Floats) -> Floats:
        """The size beside which a difference from a rate counts as small."""
        return rate

    def units(self, outcome: float, size: float, rows: float) -> float:
        """How many users, or other units assigned to an arm by chance, some rows of totals stand for."""
        return size

    def prior_fields(self, outcome: Real, size: Real) -> dict[str, Real]:
        """The fields of the conjugate prior that is worth this outcome in this size."""
        raise NotImplementedError


class BinomialKernel(Kernel):
    """`p**outcome * (1 - p)**(size - outcome)`, whose conjugate prior is Beta(alpha, beta)."""

    rates = (0.0, 1.0)

    def variance(self, rate: Floats) -> Floats:
        return rate * (1 - rate)

    def deviance(self, outcome: Floats, size: Floats, rate: Floats) -> Floats:
        return count_deviance(outcome, size * rate) + count_deviance(size - outcome, size * (1 - rate))

    def padded_rate(self, outcome: Floats, size: Floats) -> Floats:
        return (outcome + 2) / (size + 4)

    def magnitude(self, rate: Floats, sd: Floats) -> Floats:
        return np.minimum(rate, 1 - rate)

    def prior_fields(self, outcome: Real, size: Real) -> dict[str, Real]:
        return {"alpha": outcome, "beta": size - outcome}


class PoissonKernel(Kernel):
    """`rate**outcome * exp(-rate * size)`, whose conjugate prior is Gamma(shape, rate)."""

    rates = (0.0, np.inf)

    def variance(self, rate: Floats) -> Floats:
        return rate

    def deviance(self, outcome: Floats, size: Floats, rate: Floats) -> Floats:
        return count_deviance(outcome, size * rate)

    def padded_rate(self, outcome: Floats, size: Floats) -> Floats:
        return (outcome + 2) / size

    def units(self, outcome: float, size: float, rows: float) -> float:
        return min(max(outcome, size), 500 * rows)  # an exposure may be in seconds or in centuries

    def prior_fields(self, outcome: Real, size: Real) -> dict[str, Real]:
        return {"shape": outcome, "rate": size}


class GaussianKernel(Kernel):
    """A measurement. Its size is its precision, and its outcome is its value times that."""

    rates = (-np.inf, np.inf)
    counts = False

    def variance(self, rate: Floats) -> Floats:
        return np.ones_like(rate)

    def deviance(self, outcome: Floats, size: Floats, rate: Floats) -> Floats:
        return size * np.square(outcome / size - rate)

    def padded_rate(self, outcome: Floats, size: Floats) -> Floats:
        return outcome / size

    def effects(self, rate: Floats, sd: Floats) -> Floats:
        return np.asarray(sd[..., None] * _STANDARD_EFFECTS)

    def magnitude(self, rate: Floats, sd: Floats) -> Floats:
        return np.minimum(np.abs(rate), sd)


class StudentKernel(GaussianKernel):
    """A measurement of size 1, whose variance is unknown."""

    known_variance = False


BINOMIAL, POISSON, GAUSSIAN, STUDENT = BinomialKernel(), PoissonKernel(), GaussianKernel(), StudentKernel()


def count_deviance(seen: Floats, expected: Floats) -> Floats:
    halves: Floats = special.kl_div(seen, expected)
    return 2 * halves
