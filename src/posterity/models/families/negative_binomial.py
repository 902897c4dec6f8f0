"""Counts that vary more than a Poisson's."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
lazy from scipy import special, stats

from posterity.core.types import Floats, Real
from posterity.models.base import Row
from posterity.models.columns import Column, Rule
from posterity.models.families.rates import Poisson
from posterity.models.kernels import POISSON
from posterity.models.lattice import Between, Flat, Likelihood, WeightedRows


class NegativeBinomial(Likelihood):
    """A count over an exposure. Its mean m is `rate` times the exposure, and its variance is m + m²/`size`."""

    kind = "negative-binomial"
    priors: ClassVar = {"rate": Flat(log=True), "size": Between(0.3, 30, within=(0, np.inf))}
    needs = "a count of more than 0"
    patience = 3
    kernel = POISSON
    size_input = "exposure"

    @property
    def discrete(self) -> bool:
        return True

    def inputs(self) -> tuple[Column, ...]:
        return Poisson().inputs()

    def rules(self, row: Row) -> Iterator[Rule]:
        return Poisson().rules(row)

    def log_likelihood(self, row: Row, rate: Real, size: Real) -> Floats:
        count, odds = row["value"], rate * row["exposure"] / size
        found: Floats = log_multisets(size, count) - size * np.log1p(odds) - special.xlog1py(count, 1 / odds)
        return found

    def sampling(self, given: Row, rate: Real, size: Real) -> Any:
        size = np.minimum(size, 1e9 * np.maximum(mean := rate * given["exposure"], 1e-9))  # or its chance rounds to 1
        return stats.nbinom(size, size / (size + mean))

    def improper(self, rows: WeightedRows) -> str | None:
        return None if rows["value"].any() else self.needs

    def deciding(self, rows: WeightedRows) -> WeightedRows:
        return rows.take(slice(1))

    def row_outcome_and_size(self, row: Row) -> tuple[Real, Real]:
        return row["value"], row["exposure"]


def log_multisets(kinds: Real, count: Real) -> Floats:
    """The log of Γ(kinds + count) / (Γ(kinds) count!), which keeps its digits where either is far the larger."""
    found: Floats = -special.betaln(kinds, count + 1) - np.log(kinds + count)
    return found
