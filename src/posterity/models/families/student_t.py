"""Measurements with outliers."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
lazy from scipy import special, stats

from posterity.core.types import Floats, Real
from posterity.models.base import Row
from posterity.models.columns import Rule
from posterity.models.lattice import Between, Fixed, Flat, Likelihood, WeightedRows


class StudentT(Likelihood):
    """A number about `mu`, on the scale `sigma`, with tails that are heavier for fewer degrees of freedom, `nu`."""

    kind = "student-t"
    priors: ClassVar = {"mu": Flat(), "sigma": Flat(log=True), "nu": Fixed(4, within=(0, np.inf))}
    needs = "observations that differ"
    patience = 6

    def rules(self, row: Row) -> Iterator[Rule]:
        yield "value", abs(row["value"]) <= 1e100, "is not a number from -1e100 to 1e100"

    def log_likelihood(self, row: Row, mu: Real, sigma: Real, nu: Real) -> Floats:
        width = sigma * np.sqrt(nu)
        found: Floats = np.log1p(np.square((row["value"] - mu) / width)) * (-(nu + 1) / 2)
        found -= np.log(width) + special.betaln(nu / 2, 0.5)
        return found

    def sampling(self, given: Row, mu: Real, sigma: Real, nu: Real) -> Any:
        return stats.t(nu, mu, sigma)

    def improper(self, rows: WeightedRows) -> str | None:
        """As sigma shrinks about one value, each row there gains a power of it, and each other row loses nu."""
        if not self.is_flat("sigma"):
            return None
        free, total = "mu" in self.unknowns, rows.weights.sum()
        tied = rows.weights.max() if free else rows.weights[rows["value"] == self.fixed["mu"]].sum()
        nu = self.unknowns.get("nu")
        if tied - free >= (nu.low if isinstance(nu, Between) else self.fixed["nu"]) * (total - tied):
            return self.needs if total == tied else "fewer equal observations, or a prior for sigma"
        return "more observations" if total <= self.is_flat("mu") else None
