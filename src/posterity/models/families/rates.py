"""Events at an unknown rate, under a Gamma prior: counted over an exposure, or timed."""

from collections.abc import Iterator, Mapping
from typing import ClassVar

import numpy as np

from posterity.core.exact import Exact
from posterity.core.numbers import number
from posterity.core.totals import Layout, Term, Totals
from posterity.core.types import Floats, Real
from posterity.errors import InputError, quoted
from posterity.models.base import Classical, Model, OneParameter, Row
from posterity.models.columns import Column, Rule, whole
from posterity.models.distributions import Distribution, Gamma, Lomax, NegativeBinomialCount, PoissonCount
from posterity.models.family import Simulated, Truth
from posterity.models.fields import NonNegative
from posterity.models.kernels import POISSON
from posterity.models.priors import fitted
from posterity.models.quick import Sums, log_gamma_of, trusted
from posterity.models.wide import Wide, log, log_factorial, log_gamma, parts, plus, times_log

_DRAWN_SINGLY = 100
_WITH_RATE = {"shape", "prior", "worth", "between", "life"}
"""Beside any of these, a "rate" isn't taken for the rate that its writer expects."""


class Rate(OneParameter):
    """Both likelihoods are `rate**events * exp(-rate * exposure)`, times a constant."""

    needs = "an event, and some time at risk"
    kernel = POISSON

    shape: NonNegative = 0.0
    rate: NonNegative = 0.0

    def sums(self) -> Layout:
        return {"events": 0, "exposure": 0}

    def constant(self, totals: Totals) -> Wide:
        return Wide(np.zeros(totals.size or 0))

    def parameters(self, totals: Totals) -> dict[str, Real]:
        return {"shape": plus(totals["events"], self.shape), "rate": plus(totals["exposure"], self.rate)}

    def marginals(self, totals: Totals) -> dict[str, Distribution]:
        return {"rate": Gamma(*self.parameters(totals).values())}

    def log_mass(self, totals: Totals) -> Wide:
        shape = Wide.of(totals["events"]) + self.shape
        return log_gamma(shape) - shape * log(Wide.of(totals["exposure"]) + self.rate) + self.constant(totals)

    def quick_log_mass(self, sums: Sums) -> Floats:
        gamma = log_gamma_of(sums["events"], self.shape)
        mass = gamma - (sums["events"] + self.shape) * np.log(sums["exposure"] + self.rate)
        if "constant" in sums:
            mass += sums["constant"] + sums["constant_fine"]
        return trusted(mass, gamma)

    def scaled_prior(self, totals: Totals) -> tuple[Model, Totals]:
        """The rate so far, worth an eighth of an event or one average observation, whichever is less."""
        events = totals["events"].rounded() + 1
        share = 1 / np.maximum(8 * events, totals["observations"].rounded())
        terms = {"events": Exact.of(events * share), "exposure": Exact.of(totals["exposure"].rounded() * share)}
        return type(self)(shape=0, rate=0), Totals(self.layout, totals.size, terms)

    def log_likelihood(self, totals: Totals, points: Floats) -> Wide:
        events, exposure = Wide.of(totals["events"])[:, None], Wide.of(totals["exposure"])[:, None]
        return times_log(events, log(points)) - exposure * points + self.constant(totals)[:, None]

    def mean_and_weight(self, totals: Totals) -> tuple[Floats, Floats]:
        shape, rate = map(np.asarray, self.parameters(totals).values())
        return shape / rate, rate

    def classical(self, totals: Totals, level: float) -> Classical:
        events, exposure = totals["events"].rounded(), totals["exposure"].rounded()
        lower = np.where(events > 0, Gamma(events, exposure).interval(level)[0], 0.0)
        return Classical(events / exposure, lower, Gamma(events + 1, exposure).interval(level)[1], "Garwood")

    def outcome_and_size(self, totals: Totals) -> tuple[Exact, Exact]:
        return totals["events"], totals["exposure"]

    @classmethod
    def prior_between(cls, low: float, high: float, tail: float) -> dict[str, float]:
        return dict(zip(("shape", "rate"), fitted(Gamma, low, high, tail), strict=True))


class Poisson(Rate):
    """A count of events over an exposure."""

    kind = "poisson"
    named_priors: ClassVar = {
        "flat": {"shape": 1, "rate": 0},
        "jeffreys": {"shape": 0.5, "rate": 0},
        "improper": {"shape": 0, "rate": 0},
    }
    size_input = "exposure"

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
        return NegativeBinomialCount(shape, rate / given["exposure"])

    def in_data_units(self, values: Floats) -> tuple[str, Floats]:
        return "the mean count in an exposure of 1", values

    def row_outcome_and_size(self, row: Row) -> tuple[Real, Real]:
        return row["value"], row["exposure"]

    def simulate(self, truth: Truth, size: float, rng: np.random.Generator) -> Simulated:
        if not (expected := truth["rate"] * size).max() <= 1e18:
            raise InputError("That rate and exposure would make more than 1e18 events. Simulate a smaller trial.")
        return self.sums_of_count(rng.poisson(expected).astype(float), size)

    def sums_of_count(self, counts: Floats, size: float) -> Simulated:
        return {"events": counts, "exposure": size}

    @classmethod
    def check_words(cls, fields: Mapping[str, object]) -> None:
        if "rate" in fields and fields.keys().isdisjoint(_WITH_RATE):
            raise ValueError(
                f'"rate" is the exposure that the prior is worth, and needs its "shape". If {quoted(fields["rate"])} '
                "is the rate that you expect, give mean=RATE worth=EXPOSURE"
            )

    @classmethod
    def prior_worth(cls, mean: object, worth: float, fields: Mapping[str, object]) -> Mapping[str, object]:
        return {"shape": _positive("the mean of a rate", mean) * worth, "rate": worth}


class Exponential(Rate):
    """A duration that ended in an event, or was censored."""

    kind = "exponential"
    named_priors: ClassVar = {
        "flat": {"shape": 1, "rate": 0},
        "jeffreys": {"shape": 0, "rate": 0},
        "improper": {"shape": 0, "rate": 0},
    }
    typical_word = interval_word = "life"
    hazard = True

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

    def why_undefined(self, totals: Totals) -> str:
        events, time = (float(each.rounded()[0]) for each in self.outcome_and_size(totals))
        if events or not time:
            return super().why_undefined(totals)
        return (
            f"there has been no event, and the prior is improper. With none in a total time of {time:.6g}, the mean "
            f"life is over {time / -np.log(0.05):.4g} with 95% confidence; the model 'exponential prior=flat' gives "
            "that bound. Or state what you expect, as in 'exponential life=LOW,HIGH'"
        )

    def in_data_units(self, values: Floats) -> tuple[str, Floats]:
        return "the mean life", 1 / values

    def events(self, totals: Totals) -> Floats:
        found: Floats = totals["events"].rounded()
        return found

    def row_outcome_and_size(self, row: Row) -> tuple[Real, Real]:
        return row["event"], row["value"]

    def simulate(self, truth: Truth, size: float, rng: np.random.Generator) -> Simulated:
        return {"events": size, "exposure": rng.standard_gamma(size, len(truth["rate"])) / truth["rate"]}

    def simulate_follow_up(self, truth: Truth, at_risk: int, time: float, rng: np.random.Generator) -> Simulated:
        hazards = np.maximum(truth["rate"] * time, 1e-100)
        events = rng.binomial(at_risk, -np.expm1(-hazards)).astype(float)
        return {"events": events, "exposure": (at_risk - events + _times_to_events(hazards, events, rng)) * time}

    @classmethod
    def check_words(cls, fields: Mapping[str, object]) -> None:
        if "mean" in fields or "between" in fields or ("rate" in fields and fields.keys().isdisjoint(_WITH_RATE)):
            raise ValueError(
                "give its prior as a mean life in the units of the durations: life=1000 worth=2 (events), or "
                'life=500,2000. "mean", "between" and a "rate" without its "shape" are too easily misread'
            )

    @classmethod
    def prior_worth(cls, mean: object, worth: float, fields: Mapping[str, object]) -> Mapping[str, object]:
        return {"shape": worth, "rate": worth * _positive("a life", mean)}

    @classmethod
    def prior_between(cls, low: float, high: float, tail: float) -> dict[str, float]:
        return super().prior_between(1 / high, 1 / _positive("a life", low), tail)


def _times_to_events(hazards: Floats, events: Floats, rng: np.random.Generator) -> Floats:
    """The sum of so many exponential times, each known to be under 1. Past the first few, a sum is taken as normal."""
    found = np.zeros(len(events))
    for drawn in range(int(min(events.max(initial=0), _DRAWN_SINGLY))):
        found -= (events > drawn) * np.log1p(rng.random(len(events)) * np.expm1(-hazards)) / hazards
    steep = np.clip(hazards, 1e-3, None)  # under this the times are as good as uniform, and these forms lose digits
    mean, variance = 1 / steep - 1 / np.expm1(steep), 1 / steep**2 - 1 / (2 * np.sinh(steep / 2)) ** 2
    rest = np.maximum(events - _DRAWN_SINGLY, 0)
    return found + np.clip(rng.normal(rest * mean, np.sqrt(rest * variance)), 0, rest)


def _positive(what: str, value: object) -> float:
    if (found := number(value)) <= 0:
        raise ValueError(f"{what} is more than 0, unlike {found:g}")
    return found
