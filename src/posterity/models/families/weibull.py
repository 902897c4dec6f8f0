"""Lifetimes that wear out, or that fail early."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
lazy from scipy import stats

from posterity.core.types import Floats, Real
from posterity.models.base import Row
from posterity.models.columns import Column, Rule
from posterity.models.lattice import Between, Flat, Likelihood, WeightedRows


class Weibull(Likelihood):
    """A duration that ended in an event, or was censored. By `scale`, 63% have failed; a `shape` above 1 is wear."""

    kind = "weibull"
    priors: ClassVar = {"scale": Flat(log=True), "shape": Between(0.5, 5, within=(0, np.inf))}
    needs = "an event"
    patience = 1

    def inputs(self) -> tuple[Column, ...]:
        return Column("value"), Column("event", "binary", default=1.0)

    def rules(self, row: Row) -> Iterator[Rule]:
        yield "value", row["value"] >= 0, "is negative, which no duration is"
        yield "event", (row["event"] == 0) | (row["event"] == 1), "is not 1 (an event) or 0 (censored)"
        yield (
            "value",
            (row["value"] > 0) | (row["event"] == 0),
            "is no Weibull lifetime. For an event too soon to measure, give half of the least time that can be",
        )

    def log_likelihood(self, row: Row, scale: Real, shape: Real) -> Floats:
        log_time, event = np.log(np.maximum(row["value"], 5e-324)), row["event"]
        log_hazard = shape * (log_time - np.log(scale))  # the cumulative hazard's
        found: Floats = log_hazard + np.log(shape)
        found -= log_time
        found *= event
        found -= np.exp(log_hazard, out=log_hazard) if row["value"].all() else np.exp(log_hazard) * (row["value"] > 0)
        return found

    def sampling(self, given: Row, scale: Real, shape: Real) -> Any:
        return stats.weibull_min(shape, scale=scale)

    def improper(self, rows: WeightedRows) -> str | None:
        return None if rows["event"].any() else self.needs

    def deciding(self, rows: WeightedRows) -> WeightedRows:
        return rows.take(slice(1))
