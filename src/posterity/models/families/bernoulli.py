"""Successes and failures at an unknown rate p, under a Beta prior."""

from collections.abc import Iterator, Mapping
from typing import ClassVar

import numpy as np

from posterity.core.exact import Exact
from posterity.core.numbers import number
from posterity.core.totals import Layout, Term, Totals
from posterity.core.types import Floats, Real
from posterity.errors import ModelError
from posterity.models.base import Classical, Model, OneParameter, Row
from posterity.models.columns import Column, Rule, whole
from posterity.models.distributions import Beta, Binomial, Discrete, Distribution
from posterity.models.family import Simulated, Truth
from posterity.models.fields import NonNegative, check_cells
from posterity.models.kernels import BINOMIAL
from posterity.models.priors import fitted
from posterity.models.quick import Sums, log_gamma_of, trusted
from posterity.models.wide import Wide, log, log_factorial, log_gamma, normalised, plus, times_log

MOST_TRIALS = 1_000_000
"""The most that a prediction may be for."""


class Bernoulli(OneParameter):
    """0/1, or successes out of trials."""

    kind = "bernoulli"
    named_priors: ClassVar = {
        "flat": {"alpha": 1, "beta": 1},
        "jeffreys": {"alpha": 0.5, "beta": 0.5},
        "improper": {"alpha": 0, "beta": 0},
    }
    needs = "a success and a failure"
    kernel = BINOMIAL
    size_input = "trials"

    alpha: NonNegative = 1.0
    beta: NonNegative = 1.0

    def inputs(self) -> tuple[Column, ...]:
        return Column("value", "binary"), Column("trials", default=1.0)

    def rules(self, row: Row) -> Iterator[Rule]:
        yield "trials", whole(row["trials"]), "is not a whole number"
        yield "value", whole(row["value"]), "is not 0/1 or a whole number of successes"
        yield "value", row["value"] <= row["trials"], "is more successes than its {trials} trials"

    def sums(self) -> Layout:
        return {"trials": 0, "successes": 0, "ways": 0, "ways_fine": 0}

    def terms(self, row: Row) -> dict[str, Term]:
        successes, trials = row["value"], row["trials"]
        terms: dict[str, Term] = {"trials": (trials,), "successes": (successes,)}
        if isinstance(trials, float) and trials == 1:
            return terms
        coarse, fine = zip(
            log_factorial(trials), log_factorial(successes), log_factorial(trials - successes), strict=True
        )
        return terms | {"ways": (coarse[0] - coarse[1] - coarse[2],), "ways_fine": (fine[0] - fine[1] - fine[2],)}

    def parameters(self, totals: Totals) -> dict[str, Real]:
        successes = totals["successes"]
        return {"alpha": plus(successes, self.alpha), "beta": plus(totals["trials"] - successes, self.beta)}

    def marginals(self, totals: Totals) -> dict[str, Distribution]:
        return {"p": Beta(**self.parameters(totals))}

    def log_mass(self, totals: Totals) -> Wide:
        successes, failures, ways = _counts(totals)
        alpha, beta = successes + self.alpha, failures + self.beta
        return log_gamma(alpha) + log_gamma(beta) - log_gamma(alpha + beta) + ways

    def quick_log_mass(self, sums: Sums) -> Floats:
        successes, trials = sums["successes"], sums["trials"]
        largest = log_gamma_of(trials, self.alpha + self.beta)
        mass = log_gamma_of(successes, self.alpha) + log_gamma_of(trials - successes, self.beta) - largest
        return trusted(mass + (sums["ways"] + sums["ways_fine"]), largest)

    def scaled_prior(self, totals: Totals) -> tuple[Model, Totals]:
        return self, totals.scaled(2 / np.maximum(totals["trials"].rounded(), 1))  # worth two trials

    def log_likelihood(self, totals: Totals, points: Floats) -> Wide:
        successes, failures, ways = (each[:, None] for each in _counts(totals))
        return times_log(successes, log(points)) + times_log(failures, log(Wide(-points) + 1.0)) + ways

    def sampling(self, points: Floats, given: Row) -> Distribution:
        return Binomial(points, given["trials"])

    def predictive(self, totals: Totals, given: Row) -> Distribution:
        if given["trials"] > MOST_TRIALS:
            raise ModelError(f"A prediction is for at most {MOST_TRIALS:,} trials, not {given['trials']:.0f}.")
        check_cells((totals.size or 0) * given["trials"], "probabilities")
        rate, won = Beta(**self.parameters(totals))[:, None], np.arange(given["trials"] + 1)
        lost = given["trials"] - won
        logs = (
            log_gamma(Wide(rate.alpha) + won)
            - log_gamma(won + 1)
            + log_gamma(Wide(rate.beta) + lost)
            - log_gamma(lost + 1)
        )
        return Discrete(normalised(logs)[0], won)

    def mean_and_weight(self, totals: Totals) -> tuple[Floats, Floats]:
        alpha, beta = map(np.asarray, self.parameters(totals).values())
        return alpha / (alpha + beta), alpha + beta

    def classical(self, totals: Totals, level: float) -> Classical:
        successes, failures, _ = _counts(totals)
        return clopper_pearson(successes.hi, failures.hi, level)

    def outcome_and_size(self, totals: Totals) -> tuple[Exact, Exact]:
        return totals["successes"], totals["trials"]

    def row_outcome_and_size(self, row: Row) -> tuple[Real, Real]:
        return row["value"], row["trials"]

    def squared_outcomes(self, totals: Totals) -> Exact | None:
        several = np.any((totals["trials"] - totals["observations"]).ints) or np.any(totals["ways"].ints)
        return None if several else totals["successes"]

    def simulate(self, truth: Truth, size: float, rng: np.random.Generator) -> Simulated:
        return self.sums_of_count(rng.binomial(int(size), truth["p"]).astype(float), size)

    def sums_of_count(self, counts: Floats, size: float) -> Simulated:
        return {"successes": counts, "trials": size}

    @classmethod
    def prior_worth(cls, mean: object, worth: float, fields: Mapping[str, object]) -> Mapping[str, object]:
        if not 0 < (rate := number(mean)) < 1:
            raise ValueError(f"the mean of a rate lies between 0 and 1, unlike {rate:g}")
        return {"alpha": rate * worth, "beta": worth - rate * worth}

    @classmethod
    def prior_between(cls, low: float, high: float, tail: float) -> dict[str, float]:
        return dict(zip(("alpha", "beta"), fitted(Beta, low, high, tail), strict=True))


def _counts(totals: Totals) -> tuple[Wide, Wide, Wide]:
    """Successes, failures, and the log of the rows' binomial coefficients."""
    successes = totals["successes"]
    return Wide.of(successes), Wide.of(totals["trials"] - successes), Wide.of(totals["ways"]) + totals["ways_fine"]


def clopper_pearson(successes: Floats, failures: Floats, level: float) -> Classical:
    lower = np.where(successes > 0, Beta(successes, failures + 1).interval(level)[0], 0.0)
    upper = np.where(failures > 0, Beta(successes + 1, failures).interval(level)[1], 1.0)
    return Classical(successes / (successes + failures), lower, upper, "Clopper-Pearson")
