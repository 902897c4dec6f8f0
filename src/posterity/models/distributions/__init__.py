"""Distributions over arrays of parameters: one entry for each key, or for each row of a history."""

from posterity.models.distributions.base import Distribution, solve
from posterity.models.distributions.beta import Beta, LogOdds
from posterity.models.distributions.counts import Binomial, Counting, NegativeBinomialCount, PoissonCount
from posterity.models.distributions.discrete import Discrete
from posterity.models.distributions.gamma import Gamma, InverseGamma, LogGamma, Lomax
from posterity.models.distributions.mapped import Mapped, transformed
from posterity.models.distributions.mixed import Mixed
from posterity.models.distributions.symmetric import Gaussian, Student

__all__ = [
    "Beta",
    "Binomial",
    "Counting",
    "Discrete",
    "Distribution",
    "Gamma",
    "Gaussian",
    "InverseGamma",
    "LogGamma",
    "LogOdds",
    "Lomax",
    "Mapped",
    "Mixed",
    "NegativeBinomialCount",
    "PoissonCount",
    "Student",
    "solve",
    "transformed",
]
