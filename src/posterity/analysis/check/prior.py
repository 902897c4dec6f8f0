"""Conflict between a key's data and the prior, of which a grid's edge is the hardest kind."""

import numpy as np

from posterity.analysis.own_data import interval_of_data
from posterity.core.types import Floats
from posterity.models import Posteriors
from posterity.models.distributions import Discrete, Distribution

_TAILS = 10.0 ** -np.array([2.5, 3, 4, 6, 8, 10, 13])


class PriorConflict:
    """If the parameter is drawn from the prior, the data's interval seldom lies wholly in one of the prior's tails.

    Twice the sum of the interval's tail and the prior's is a p-value. A model that has no interval from the data
    alone uses its posterior's, which the prior has pulled in, so it errs towards finding nothing.
    """

    def __init__(self, found: Posteriors) -> None:
        self.found, self.priors = found, found.model.update().many.marginals
        self._conflicts: dict[int, tuple[str, float]] = {}

    @property
    def applies(self) -> bool:
        return any(prior.defined.all() for prior in self.priors.values())

    def p_values(self, most: float) -> Floats:
        """Each key's, or 1 where it is plainly more than `most`; and then NaN, for all keys together."""
        found = np.ones(len(self.found))
        for position, (name, prior) in enumerate(self._tested.items()):
            estimates = self._estimates(name, main=position == 0)
            tails = np.minimum(prior.cdf(estimates), prior.sf(np.nextafter(estimates, -np.inf)))
            # A flat prior has tails too, as at a rate of one in a million, but it has nothing against them.
            flat = not isinstance(prior, Discrete) and prior.logpdf(estimates) > prior.logpdf(prior.median) - np.log(5)
            if len(index := np.flatnonzero((tails < most) & ~np.asarray(flat))):
                each = self._p_values(self.found.take(index), name, prior, position == 0) * len(self._tested)
                lower = index[each < found[index]]
                self._conflicts |= {at: (name, estimates[at]) for at in lower.tolist()}
                found[index] = np.fmin(found[index], each)
        return np.append(found, np.nan)

    @property
    def _tested(self) -> dict[str, Distribution]:
        """The other unknowns of a model of sums move with the main one, or are a nuisance."""
        names = list(self.priors) if self.found.basis else list(self.priors)[:1]
        return {name: self.priors[name] for name in names}

    def _estimates(self, name: str, main: bool) -> Floats:
        family = self.found.model.likelihood_model
        if self.found.basis or not main:
            return np.asarray(self.found.marginal(name).median)
        if family.kernel:
            outcome, size = family.outcome_and_size(self.found.totals)
            return np.asarray(outcome / size)
        classical = self.found.model.classical(self.found.totals, 0.5)
        return np.asarray(classical.estimate if classical else self.found.median)

    @staticmethod
    def _p_values(found: Posteriors, name: str, prior: Distribution, main: bool) -> Floats:
        least = np.ones(len(found))
        for tail in _TAILS:
            ends = interval_of_data(found, 1 - 2 * tail) if main else None
            lower, upper = ends or found.marginal(name).interval(1 - 2 * tail)
            beyond = np.minimum(prior.cdf(upper), prior.sf(np.nextafter(lower, -np.inf)))
            least = np.fmin(least, 2 * (tail + beyond))
        return least

    def finding(self, at: int) -> str:
        name, estimate = self._conflicts[at]
        prior, said = self.priors[name], f"The data put {name} near {estimate:.4g}"
        if isinstance(prior, Discrete) and not prior.points.min() <= estimate <= prior.points.max():
            edge = np.clip(estimate, prior.points.min(), prior.points.max())
            return f"{said}, past the grid's edge at {edge:.4g}, where the posterior is stuck."
        lower, upper = (float(end[0]) for end in prior.interval())
        return f"{said}, which the prior all but rules out: it was 95% sure of {lower:.4g} to {upper:.4g}."
