"""One of several categories, under a Dirichlet prior."""

from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field, ValidationInfo, field_validator

from posterity.core.exact import Exact
from posterity.core.numbers import number
from posterity.core.totals import Layout, Slots, Term, Totals
from posterity.core.types import Floats
from posterity.models.base import Classical, Model, Row
from posterity.models.columns import Column
from posterity.models.distributions import Beta, Distribution
from posterity.models.families.bernoulli import clopper_pearson
from posterity.models.fields import MOST_OUTCOMES, Names, NonNegative, for_each, items
from posterity.models.serialize import Tree, by_arrays
from posterity.models.wide import Wide, log_gamma, plus


class Categorical(Model):
    """One of several named categories."""

    kind = "categorical"
    named_priors: ClassVar = {"flat": {"alpha": 1}, "jeffreys": {"alpha": 0.5}, "improper": {"alpha": 0}}
    needs = "an observation of every category"

    categories: Annotated[Names, Field(min_length=2, max_length=MOST_OUTCOMES)]
    alpha: tuple[NonNegative, ...] = Field((1.0,), validate_default=True)

    @field_validator("alpha", mode="before")
    @classmethod
    def _one_each(cls, alpha: object, info: ValidationInfo) -> list[object]:
        return for_each(alpha, info.data.get("categories", ()))

    def inputs(self) -> tuple[Column, ...]:
        return (Column("value", "label", labels=self.categories),)

    def sums(self) -> Layout:
        return {"counts": len(self.categories)}

    def terms(self, row: Row) -> dict[str, Term]:
        return {"counts": Slots(row["value"])}

    @cached_property
    def _prior(self) -> Floats:
        return np.array(self.alpha)

    def _split(self, totals: Totals) -> tuple[Exact, Exact]:
        """Each category's count, and all of them together."""
        counts = totals["counts"]
        return counts, counts.summed(lambda ints: ints.sum(axis=1, keepdims=True), len(self.alpha))

    @by_arrays
    def parameters(self, totals: Totals) -> dict[str, Tree]:
        return dict(zip(self.categories, plus(totals["counts"], self._prior).T, strict=True))

    def marginals(self, totals: Totals) -> dict[str, Distribution]:
        counts, every = self._split(totals)
        alphas = plus(counts, self._prior)
        others = (sum(map(Exact.of, self.alpha), Exact(0)) - self._prior).rounded()
        each = Beta(np.where((alphas > 0).all(axis=1, keepdims=True), alphas, np.nan), plus(every - counts, others))
        return {name: each[:, position] for position, name in enumerate(self.categories)}

    def log_mass(self, totals: Totals) -> Wide:
        alphas = Wide.of(totals["counts"]) + self._prior
        return log_gamma(alphas).sum() - log_gamma(alphas.sum())

    def predictive(self, totals: Totals, given: Row) -> dict[str, Floats]:
        return {name: share.moments()[0] for name, share in self.marginals(totals).items()}

    def draw(self, totals: Totals, rng: np.random.Generator, draws: int) -> dict[str, Floats]:
        return dict(zip(self.categories, rng.dirichlet(plus(totals["counts"], self._prior)[0], draws).T, strict=True))

    def mean_and_weight(self, totals: Totals) -> tuple[Floats, Floats]:
        alphas = plus(totals["counts"], self._prior)
        return alphas[:, 0] / alphas.sum(axis=1), alphas.sum(axis=1)

    def classical(self, totals: Totals, level: float) -> Classical:
        counts, every = self._split(totals)
        return clopper_pearson(counts[:, 0].rounded(), (every - counts)[:, 0].rounded(), level)

    @classmethod
    def prior_worth(cls, mean: object, worth: float, fields: Mapping[str, object]) -> Mapping[str, object]:
        shares = [number(each) for each in for_each(mean, items(fields.get("categories", ())))]
        if not sum(shares) > 0:
            raise ValueError("the mean needs a share for each category")
        return {"alpha": [share * worth / sum(shares) for share in shares]}
