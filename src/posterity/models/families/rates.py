"""Events at an unknown rate, under a Gamma prior: counted over an exposure, or timed."""

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

import numpy as np

from posterity.core.numbers import number
from posterity.core.totals import Layout, Term, Totals
from posterity.core.types import Floats
from posterity.errors import InputError
from posterity.models.base import Classical, OneParameter, Row
from posterity.models.columns import Column, Rule, whole
from posterity.models.distributions import Distribution, Gamma, Lomax, NegativeBinomial, PoissonCount
from posterity.models.fields import NonNegative
from posterity.models.priors import fitted
from posterity.models.wide import Wide, log, log_factorial, log_gamma, parts, plus, times_log


class Rate(OneParameter):
    """Both likelihoods are `rate**events * exp(-rate * exposure)`, times a constant."""

    needs = "an event, and some time at risk"

    shape: NonNegative = 0.0
    rate: NonNegative = 0.0

    def sums(self) -> Layout:
        return {"events": 0, "exposure": 0}

    def constant(self, totals: Totals) -> Wide:
        return Wide(np.zeros(totals.size or 0))

    def parameters(self, totals: Totals) -> dict[str, Any]:
        return {"shape": plus(totals["events"], self.shape), "rate": plus(totals["exposure"], self.rate)}

    def marginals(self, totals: Totals) -> dict[str, Distribution]:
        return {"rate": Gamma(*self.parameters(totals).values())}

    def log_mass(self, totals: Totals) -> Wide:
        shape = Wide.of(totals["events"]) + self.shape
        return log_gamma(shape) - shape * log(Wide.of(totals["exposure"]) + self.rate) + self.constant(totals)

    def log_likelihood(self, totals: Totals, points: Floats) -> Wide:
        events, exposure = Wide.of(totals["events"])[:, None], Wide.of(totals["exposure"])[:, None]
        return times_log(events, log(points)) - exposure * points + self.constant(totals)[:, None]

    def mean_and_weight(self, totals: Totals) -> tuple[Any, Any]:
        shape, rate = self.parameters(totals).values()
        return shape / rate, rate

    def classical(self, totals: Totals, level: float) -> Classical:
        events, exposure = totals["events"].rounded(), totals["exposure"].rounded()
        lower = np.where(events > 0, Gamma(events, exposure).interval(level)[0], 0.0)
        return Classical(events / exposure, lower, Gamma(events + 1, exposure).interval(level)[1], "Garwood")

    @classmethod
    def prior_between(cls, low: float, high: float, tail: float) -> dict[str, Any]:
        return dict(zip(("shape", "rate"), fitted(Gamma, low, high, tail), strict=True))


class Poisson(Rate):
    """A count of events over an exposure."""

    kind = "poisson"
    named_priors: ClassVar = {
        "flat": {"shape": 1, "rate": 0},
        "jeffreys": {"shape": 0.5, "rate": 0},
        "improper": {"shape": 0, "rate": 0},
    }

    shape: NonNegative = 0.5

    @property
    def discrete(self) -> bool:
        return True

    def inputs(self) -> tuple[Column, ...]:
        return Column("value"), Column("exposure", default=1.0)

    def rules(self, row: Row) -> Iterator[Rule]:
        yield "value", whole(row["value"]), "is not a count: a whole number, 0 or more"
        yield "exposure", row["exposure"] >= 0, "is negative"
        yield "exposure", (row["exposure"] > 0) | (row["value"] == 0), "leaves no room for {value} events"

    def sums(self) -> Layout:
        return {**super().sums(), "constant": 0, "constant_fine": 0}

    def terms(self, row: Row) -> dict[str, Term]:
        events, exposure = row["value"], row["exposure"]
        coarse, fine = (-part for part in log_factorial(events))
        if not isinstance(exposure, float) or exposure != 1:
            more = parts(times_log(Wide(events), log(exposure)))
            coarse, fine = coarse + more[0], fine + more[1]
        return {"events": (events,), "exposure": (exposure,), "constant": (coarse,), "constant_fine": (fine,)}

    def constant(self, totals: Totals) -> Wide:
        return Wide.of(totals["constant"]) + totals["constant_fine"]

    def why_undefined(self, totals: Totals) -> str:
        return (
            super().why_undefined(totals) if not self.shape else "the prior is improper, and there is no exposure yet"
        )

    def sampling(self, points: Floats, given: Row) -> Distribution:
        return PoissonCount(points * given["exposure"])

    def predictive(self, totals: Totals, given: Row) -> Distribution:
        if not given["exposure"]:
            raise InputError('A prediction needs an exposure of more than "0".')
        shape, rate = self.parameters(totals).values()
        return NegativeBinomial(shape, rate / given["exposure"])

    @classmethod
    def prior_worth(cls, mean: Any, worth: float, fields: Mapping[str, Any]) -> dict[str, Any]:
        return {"shape": _positive(mean) * worth, "rate": worth}


class Exponential(Rate):
    """A duration that ended in an event, or was censored."""

    kind = "exponential"
    named_priors: ClassVar = {
        "flat": {"shape": 1, "rate": 0},
        "jeffreys": {"shape": 0, "rate": 0},
        "improper": {"shape": 0, "rate": 0},
    }

    def inputs(self) -> tuple[Column, ...]:
        return Column("value"), Column("event", "binary", default=1.0)

    def rules(self, row: Row) -> Iterator[Rule]:
        yield "value", row["value"] >= 0, "is negative, which no duration is"
        yield "event", (row["event"] == 0) | (row["event"] == 1), "is not 1 (an event) or 0 (censored)"

    def terms(self, row: Row) -> dict[str, Term]:
        return {"events": (row["event"],), "exposure": (row["value"],)}

    def sampling(self, points: Floats, given: Row) -> Distribution:
        return Gamma(1.0, points)

    def predictive(self, totals: Totals, given: Row) -> Distribution:
        return Lomax(*self.parameters(totals).values())

    def classical(self, totals: Totals, level: float) -> Classical:
        events, exposure = totals["events"].rounded(), totals["exposure"].rounded()
        return Classical(events / exposure, *Gamma(events, exposure).interval(level), "chi-square")

    @classmethod
    def prior_worth(cls, mean: Any, worth: float, fields: Mapping[str, Any]) -> dict[str, Any]:
        return {"shape": worth, "rate": worth / _positive(mean)}


def _positive(mean: Any) -> float:
    if (found := number(mean)) <= 0:
        raise ValueError(f"the mean of a rate is more than 0, unlike {found:g}")
    return found
