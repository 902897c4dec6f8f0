"""A prior that takes its likelihood, and so its rows and totals, from another family."""

from collections.abc import Iterable

from posterity.models.base import Model, Row
from posterity.models.columns import Column, Rule
from posterity.totals import Layout, Term


class Borrowing(Model):
    @property
    def lender(self) -> Model:
        raise NotImplementedError

    @property
    def discrete(self) -> bool:
        return self.lender.discrete

    def inputs(self) -> tuple[Column, ...]:
        return self.lender.inputs()

    def rules(self, row: Row) -> Iterable[Rule]:
        return self.lender.rules(row)

    def sums(self) -> Layout:
        return self.lender.sums()

    def terms(self, row: Row) -> dict[str, Term]:
        return self.lender.terms(row)
