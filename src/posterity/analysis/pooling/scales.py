"""Beta and Gamma priors by their centre and concentration, so that one fit serves both.

The centre is the log-odds of a Beta's mean, or the log of a Gamma's. On that scale a narrow prior's variance is
about 1/concentration. `first` and `second` are what a key's data add to the prior's two parameters.
"""

from abc import ABC, abstractmethod

import numpy as np
lazy from scipy import special

from posterity.analysis.pooling.best_fit import BetaFit, GammaFit, best_fit
from posterity.core.totals import Totals
from posterity.core.types import Floats, Real
from posterity.models import Model
from posterity.models.distributions import Beta, Distribution, Gamma
from posterity.models.kernels import BINOMIAL, POISSON, Kernel
from posterity.models.updater import Updater


class PriorScale(ABC):
    distribution: type[Beta] | type[Gamma]

    @abstractmethod
    def size(self, first: Floats, second: Floats) -> Floats:
        """The trials, or the exposure."""

    @abstractmethod
    def events(self, first: float, second: float) -> float:
        """The count that limits how well the centre can be known."""

    @abstractmethod
    def centre(self, first: float, second: float) -> float:
        """Of all the data together, with half an event added so that it is finite."""

    @abstractmethod
    def log_jeffreys(self, centre: Floats) -> Floats:
        """Jeffreys's prior on the centre. Its half an event keeps a fleet with none from seeming surely perfect."""

    @abstractmethod
    def prior(self, centre: Real, concentration: Real) -> tuple[Floats, Floats]: ...

    @abstractmethod
    def vague(self, centre: float) -> tuple[float, float]:
        """A prior that reaches to many times the fleet's rate, whatever its units."""

    @abstractmethod
    def log_mass(self, alpha: Real, beta: Real) -> Floats:
        """The log of the normalising constant."""

    @abstractmethod
    def matching(self, each: Distribution) -> tuple[Floats, Floats]:
        """The parameters that give the same mean and standard deviation."""

    @abstractmethod
    def best_fit(self, first: Floats, second: Floats) -> tuple[float, float]: ...


class GammaScale(PriorScale):
    distribution = Gamma

    def size(self, first: Floats, second: Floats) -> Floats:
        return second

    def events(self, first: float, second: float) -> float:
        return first

    def centre(self, first: float, second: float) -> float:
        return float(np.log((first + 0.5) / second))

    def log_jeffreys(self, centre: Floats) -> Floats:
        return centre / 2

    def prior(self, centre: Real, concentration: Real) -> tuple[Floats, Floats]:
        second = np.asarray(concentration * np.exp(-centre))
        return np.broadcast_to(concentration, np.shape(second)), second

    def vague(self, centre: float) -> tuple[float, float]:
        return 0.5, 0.025 * float(np.exp(-centre))

    def log_mass(self, alpha: Real, beta: Real) -> Floats:
        found: Floats = special.gammaln(alpha) - alpha * np.log(beta)
        return found

    def matching(self, each: Distribution) -> tuple[Floats, Floats]:
        mean, sd = each.moments()
        return (mean / sd) ** 2, mean / sd / sd

    def best_fit(self, first: Floats, second: Floats) -> tuple[float, float]:
        return best_fit(GammaFit(first[second > 0], second[second > 0]))


class BetaScale(PriorScale):
    distribution = Beta

    def size(self, first: Floats, second: Floats) -> Floats:
        return first + second

    def events(self, first: float, second: float) -> float:
        return first * second / (first + second)

    def centre(self, first: float, second: float) -> float:
        return float(np.log((first + 0.5) / (second + 0.5)))

    def log_jeffreys(self, centre: Floats) -> Floats:
        return np.asarray(centre / 2 - np.logaddexp(0, centre))

    def prior(self, centre: Real, concentration: Real) -> tuple[Floats, Floats]:
        return np.asarray(concentration * (1 + np.exp(centre))), np.asarray(concentration * (1 + np.exp(-centre)))

    def vague(self, centre: float) -> tuple[float, float]:
        return 0.5 + 0.025 * float(np.exp(centre)), 0.5 + 0.025 * float(np.exp(-centre))

    def log_mass(self, alpha: Real, beta: Real) -> Floats:
        found: Floats = special.gammaln(alpha) + special.gammaln(beta) - special.gammaln(alpha + beta)
        return found

    def matching(self, each: Distribution) -> tuple[Floats, Floats]:
        mean, sd = each.moments()
        weight = mean * (1 - mean) / sd**2 - 1
        return mean * weight, (1 - mean) * weight

    def best_fit(self, first: Floats, second: Floats) -> tuple[float, float]:
        return best_fit(BetaFit(first, second))


BETA, GAMMA = BetaScale(), GammaScale()
_SCALES: dict[Kernel | None, PriorScale] = {BINOMIAL: BETA, POISSON: GAMMA}


def scale_of(model: Model) -> PriorScale | None:
    """That of a model whose likelihood has a Beta or Gamma prior to match."""
    return None if isinstance(model, Updater) else _SCALES.get(model.likelihood_model.kernel)


def counts_of(model: Model, totals: Totals) -> tuple[Floats, Floats]:
    """`first` and `second`, for a model that has a scale."""
    outcome, size = model.likelihood_model.outcome_and_size(totals)
    return outcome.rounded(), (size - outcome if scale_of(model) is BETA else size).rounded()
