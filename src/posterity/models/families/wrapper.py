"""A prior that takes its likelihood, and so its rows and totals, from another family."""

from collections.abc import Iterable

from posterity.core.totals import Layout, Term
from posterity.models.base import Model, Row
from posterity.models.columns import Column, Rule


class PriorWrapper(Model):
    @property
    def likelihood_model(self) -> Model:
        raise NotImplementedError

    @property
    def discrete(self) -> bool:
        return self.likelihood_model.discrete

    def inputs(self) -> tuple[Column, ...]:
        return self.likelihood_model.inputs()

    def rules(self, row: Row) -> Iterable[Rule]:
        return self.likelihood_model.rules(row)

    def sums(self) -> Layout:
        return self.likelihood_model.sums()

    def terms(self, row: Row) -> dict[str, Term]:
        return self.likelihood_model.terms(row)
