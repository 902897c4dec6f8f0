"""Numbers with an unknown mean and variance, under a normal-inverse-gamma prior."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field
lazy from scipy import special

from posterity.core.exact import Exact
from posterity.core.numbers import number
from posterity.core.totals import Layout, Term, Totals
from posterity.core.types import Floats, Real
from posterity.models.base import Classical, Model, Row
from posterity.models.distributions import Distribution, InverseGamma, Student
from posterity.models.family import Simulated, Truth, exactly
from posterity.models.fields import NonNegative, Number
from posterity.models.kernels import STUDENT
from posterity.models.quick import Sums, trusted
from posterity.models.wide import HALF_LOG_TAU, Wide, log, log_gamma, plus, where


class Normal(Model):
    """A number whose mean and variance are both unknown."""

    kind = "normal"
    named_priors: ClassVar = {
        "flat": {"kappa": 0, "alpha": -1.5, "beta": 0},
        "jeffreys": {"kappa": 0, "alpha": -0.5, "beta": 0},
        "improper": {"kappa": 0, "alpha": -0.5, "beta": 0},
    }
    needs = "more values that differ"
    kernel = STUDENT
    power_names: ClassVar[tuple[str, str]] = ("x", "xx")
    """Totals that add to the two `powers`."""

    mu: Number = 0.0
    kappa: NonNegative = 0.0
    alpha: Annotated[Number, Field(ge=-1.5)] = -0.5
    beta: NonNegative = 0.0

    def sums(self) -> Layout:
        return {"n": 0, "x": 0, "xx": 0}

    def terms(self, row: Row) -> dict[str, Term]:
        return {"n": (), "x": (row["value"],), "xx": (row["value"], row["value"])}

    def powers(self, totals: Totals) -> tuple[Exact, Exact]:
        """The sum of the values, and of their squares."""
        return totals["x"], totals["xx"]

    def _centred(self, totals: Totals) -> tuple[Exact, Exact, Exact]:
        """kappa, kappa mu and 2 kappa beta. The squares are centred without rounding, so an offset costs no digits."""
        kappa, (first, second) = totals["n"], self.powers(totals)
        if self.kappa:
            pull = Exact.of(self.kappa) * self.mu
            kappa, first, second = kappa + self.kappa, first + pull, second + pull * self.mu
        if self.beta:
            second += Exact.of(self.beta) * 2
        return kappa, first, second * kappa - first * first

    def parameters(self, totals: Totals) -> dict[str, Any]:
        kappa, first, spread = self._centred(totals)
        return {
            "mu": first / kappa,
            "kappa": kappa.rounded(),
            "alpha": plus(totals["n"] * 0.5, self.alpha),
            "beta": where(kappa.ints == 0, self.beta, spread / (kappa * 2)),
        }

    def marginals(self, totals: Totals) -> dict[str, Distribution]:
        mu, kappa, alpha, beta = self.parameters(totals).values()
        root = np.sqrt(beta)
        if (beyond := (beta == np.inf) | (beta < 1e-300)).any():  # values near 1e200 have squares that no float holds
            root[beyond] = np.exp(log(self._centred(totals.take(beyond))[2]).hi / 2) / np.sqrt(2 * kappa[beyond])
        variance = InverseGamma(alpha, np.where(kappa > 0, beta, np.nan))
        return {"mu": Student(mu, root / np.sqrt(alpha * kappa), 2 * alpha), "variance": variance}

    def log_mass(self, totals: Totals) -> Wide:
        kappa, _, spread = self._centred(totals)
        n, log_kappa = Wide.of(totals["n"]), log(kappa)
        alpha = n * 0.5 + self.alpha
        return log_gamma(alpha) - alpha * (log(spread * 0.5) - log_kappa) - log_kappa * 0.5 - n * HALF_LOG_TAU

    def quick_log_mass(self, sums: Sums) -> Floats:
        n, pull = sums["n"], self.kappa * self.mu
        kappa, alpha, squares = n + self.kappa, n / 2 + self.alpha, sums["xx"] + (pull * self.mu + 2 * self.beta)
        spread = squares - (sums["x"] + pull) ** 2 / kappa
        mass = special.gammaln(alpha) - alpha * np.log(spread / 2) - np.log(kappa) / 2 - n * HALF_LOG_TAU.hi
        return trusted(np.where(alpha > 0, mass, np.nan), alpha * squares / spread)

    def scaled_prior(self, totals: Totals) -> tuple[Model, Totals]:
        """The data's variance, worth two observations; and their mean, worth so little that a jump isn't held back."""
        n, (first, second) = totals["n"], self.powers(totals)
        mean, variance = (Exact.of(np.nan_to_num(each)) for each in (first / n, (second * n - first * first) / (n * n)))
        weight = Exact(np.ones(totals.size or 0, np.int64), -7)
        x, xx = self.power_names
        terms = {"n": weight, x: weight * mean, xx: weight * mean * mean + variance}
        return type(self)(alpha=1), Totals(self.layout, totals.size, terms)

    def predictive(self, totals: Totals, given: Row) -> Distribution:
        mu = self.marginals(totals)["mu"]
        assert isinstance(mu, Student)
        return Student(mu.loc, mu.scale * np.sqrt(plus(totals["n"], self.kappa + 1)), mu.df)

    def draw(self, totals: Totals, rng: np.random.Generator, draws: int) -> dict[str, Floats]:
        mu, kappa, alpha, beta = self.parameters(totals).values()
        variance = beta / rng.standard_gamma(alpha, draws)
        return {"mu": mu + np.sqrt(variance / kappa) * rng.standard_normal(draws), "variance": variance}

    def mean_and_weight(self, totals: Totals) -> tuple[Floats, Floats]:
        mu, kappa, _, _ = self.parameters(totals).values()
        return mu, kappa

    def classical(self, totals: Totals, level: float) -> Classical:
        default = type(self)()
        return Classical(
            default.parameters(totals)["mu"], *default.marginals(totals)["mu"].interval(level), "Student's t"
        )

    def in_data_units(self, values: Floats) -> tuple[str, Floats]:
        return "the mean", values

    def outcome_and_size(self, totals: Totals) -> tuple[Exact, Exact]:
        return self.powers(totals)[0], totals["n"]

    def row_outcome_and_size(self, row: Row) -> tuple[Real, Real]:
        return row["value"], 1.0

    def squared_outcomes(self, totals: Totals) -> Exact:
        return self.powers(totals)[1]

    def simulate(self, truth: Truth, size: float, rng: np.random.Generator) -> Simulated:
        powers = simulated_powers(truth["mu"], truth["variance"], size, rng)
        return {"n": size, **dict(zip(self.power_names, powers, strict=True))}

    @classmethod
    def check_words(cls, fields: Mapping[str, object]) -> None:
        if "mu" in fields and fields.keys().isdisjoint({"kappa", "worth"}):
            raise ValueError(
                f'"mu" counts for nothing without "kappa", the observations that it is worth. '
                f"Give both, or {cls.typical_word}=X worth=N"
            )

    @classmethod
    def prior_worth(cls, mean: object, worth: float, fields: Mapping[str, object]) -> Mapping[str, object]:
        # A proper prior on the mean brings its own factor of 1/sd, so alpha 0 leaves the variance at 1/variance.
        return {"mu": number(mean), "kappa": worth, **({} if "alpha" in fields else {"alpha": 0})}


def simulated_powers(mu: Floats, variance: Real, size: float, rng: np.random.Generator) -> tuple[Exact, Exact]:
    """The sum of so many normal values, and of their squares."""
    mean = exactly(rng.normal(mu, np.sqrt(variance / size)))
    scatter = exactly(2 * variance * rng.standard_gamma((size - 1) / 2, len(mu)))
    return mean * size, mean * mean * size + scatter
