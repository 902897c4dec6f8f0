"""Successes whose rate differs from one observation to the next."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from posterity.core.types import Floats, Real
from posterity.models.base import Row
from posterity.models.columns import Column, Rule
from posterity.models.families.bernoulli import Bernoulli
from posterity.models.families.negative_binomial import log_multisets
from posterity.models.kernels import BINOMIAL
from posterity.models.lattice import Between, Likelihood


class BetaBinomial(Likelihood):
    """Successes out of trials, at a rate drawn from a Beta whose mean is `p` and whose α + β is `concentration`."""

    kind = "beta-binomial"
    priors: ClassVar = {"p": Between(0.02, 0.98, within=(0, 1)), "concentration": Between(1, 1000, within=(0, np.inf))}
    patience = 3
    kernel = BINOMIAL
    size_input = "trials"

    def inputs(self) -> tuple[Column, ...]:
        return Column("value", "binary"), Column("trials", default=1.0)

    def rules(self, row: Row) -> Iterator[Rule]:
        return Bernoulli().rules(row)

    def log_likelihood(self, row: Row, p: Real, concentration: Real) -> Floats:
        successes, trials = row["value"], row["trials"]
        ways = log_multisets(p * concentration, successes) + log_multisets((1 - p) * concentration, trials - successes)
        return ways - log_multisets(concentration, trials)

    def row_outcome_and_size(self, row: Row) -> tuple[Real, Real]:
        return row["value"], row["trials"]
