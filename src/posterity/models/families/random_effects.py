"""Studies whose true effects differ: a meta-analysis."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
lazy from scipy import stats

from posterity.core.numbers import number
from posterity.core.types import Floats, Real
from posterity.models.base import Row
from posterity.models.columns import Column, Rule
from posterity.models.lattice import Flat, Likelihood, WeightedRows


class RandomEffects(Likelihood):
    """A study's estimate, with its standard error `sigma`. True effects are normal, with mean `mu` and sd `tau`."""

    kind = "random-effects"
    priors: ClassVar = {"mu": Flat(), "tau": Flat(0)}
    needs = "more studies"
    patience = 4
    optional_in_prediction = ("sigma",)

    def inputs(self) -> tuple[Column, ...]:
        return Column("value"), Column("sigma")

    def rules(self, row: Row) -> Iterator[Rule]:
        sigma = row["sigma"]
        yield "value", abs(row["value"]) <= 1e100, "is not a number from -1e100 to 1e100"
        yield "sigma", (sigma >= 1e-100) & (sigma <= 1e100), "is not a positive number from 1e-100 to 1e100"

    def log_likelihood(self, row: Row, mu: Real, tau: Real) -> Floats:
        variance = np.square(row["sigma"]) + np.square(tau)
        found: Floats = -0.5 * (np.square(row["value"] - mu) / variance + np.log(2 * np.pi * variance))
        return found

    def sampling(self, given: Row, mu: Real, tau: Real) -> Any:
        """A new study's true effect; or, given its `sigma`, its estimate."""
        sigma = 0.0 if given["sigma"] is None else number(given["sigma"])
        return stats.norm(mu, np.maximum(np.hypot(tau, sigma), 1e-150))

    def improper(self, rows: WeightedRows) -> str | None:
        """Each study takes a power of tau from the tail, and each flat prior gives one back."""
        if self.is_flat("tau") and rows.weights.sum() <= 1 + self.is_flat("mu"):
            return f"{'three' if self.is_flat('mu') else 'two'} studies, or a prior for tau"
        return None
