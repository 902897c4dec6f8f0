"""Successes and failures at an unknown rate p, under a Beta prior."""

from collections.abc import Iterator
from typing import Any

from posterity.models.base import Model, Row
from posterity.models.columns import Column, Rule, whole
from posterity.totals import Layout, Term, Totals


class Bernoulli(Model):
    kind = "bernoulli"

    alpha: float = 1
    beta: float = 1

    def inputs(self) -> tuple[Column, ...]:
        return Column("value", "binary"), Column("trials", default=1.0)

    def rules(self, row: Row) -> Iterator[Rule]:
        yield "trials", whole(row["trials"]), "is not a whole number"
        yield "value", whole(row["value"]), "is not 0/1 or a whole number of successes"
        yield "value", row["value"] <= row["trials"], "is more successes than its {trials} trials"

    def sums(self) -> Layout:
        return {"trials": 0, "successes": 0}

    def terms(self, row: Row) -> dict[str, Term]:
        return {"trials": (row["trials"],), "successes": (row["value"],)}

    def parameters(self, totals: Totals) -> dict[str, Any]:
        successes = totals["successes"]
        return {"alpha": (successes + self.alpha).rounded(), "beta": (totals["trials"] - successes + self.beta).rounded()}
