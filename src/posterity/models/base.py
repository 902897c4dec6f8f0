"""The class that every family extends. What it may state is in `spec.py`, `summing.py` and `family.py`."""

from __future__ import annotations

from typing import Any

import numpy as np

from posterity.core.totals import Totals
from posterity.core.types import Floats
from posterity.models.distributions import Distribution
from posterity.models.family import Classical, Family
from posterity.models.posterior import Posterior
from posterity.models.summing import Row
from posterity.models.wide import Wide

__all__ = ["Classical", "Model", "OneParameter", "Row"]


class Model(Family):
    """A likelihood and a prior."""

    @property
    def likelihood_model(self) -> Model:
        """The model that answers for this one's rows and totals: a mixture's component, or itself."""
        return self

    def scaled_prior(self, totals: Totals) -> tuple[Model, Totals]:
        """In place of an improper prior, a weak one on the scale of each key's data: a model, and totals to add to it.

        By default it is worth a few average observations: two more than there are unknowns.
        """
        worth = len(self.marginals(Totals(self.layout, 1))) + 2
        return self, totals.scaled(worth / np.maximum(totals["observations"].rounded(), 1))

    def update(self, values: Any = (), /, **inputs: Any) -> Posterior:
        """The posterior after one value or many. Their other inputs are keywords, each one value or as many.

        >>> from posterity.models import Bernoulli
        >>> Bernoulli().update([1, 0]).update(7, trials=10).parameters
        {'alpha': 9.0, 'beta': 5.0}
        """
        return Posterior(self, Totals(self.layout)).update(values, **inputs)


class OneParameter(Model):
    """A family with one unknown, over which a grid can be laid."""

    def log_likelihood(self, totals: Totals, points: Floats) -> Wide:
        """A row for each key and a column for each point; NaN where the data rule the point out."""
        raise NotImplementedError

    def sampling(self, points: Floats, given: Row) -> Distribution:
        """The distribution of one observation at each point."""
        raise NotImplementedError
