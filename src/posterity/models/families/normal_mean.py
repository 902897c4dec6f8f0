"""Measurements of an unknown mean, whose errors have a known standard deviation."""

from collections.abc import Iterator, Mapping
from typing import ClassVar

import numpy as np

from posterity.core.exact import Exact
from posterity.core.numbers import number
from posterity.core.totals import Layout, Term, Totals
from posterity.core.types import Floats, Real
from posterity.errors import ModelError
from posterity.models.base import Classical, Model, OneParameter, Row
from posterity.models.columns import UNSET, Column, Rule
from posterity.models.distributions import Distribution, Gaussian
from posterity.models.families.normal import simulated_powers
from posterity.models.family import Simulated, Truth
from posterity.models.fields import Number, Spread
from posterity.models.kernels import GAUSSIAN
from posterity.models.quick import Sums, trusted
from posterity.models.serialize import by_arrays
from posterity.models.wide import HALF_LOG_TAU, Wide, log


class NormalMean(OneParameter):
    """A number with a known error: `sigma` for all, or each its own."""

    kind = "normal-mean"
    named_priors: ClassVar = {"flat": {}, "jeffreys": {}, "improper": {}}
    needs = "one observation"
    kernel = GAUSSIAN

    sigma: Spread | None = None
    mu: Number = 0.0
    sd: Spread | None = None

    def check(self) -> None:
        if self.mu and self.sd is None:
            raise ValueError('a prior mean "mu" needs its "sd"; without both, the prior is flat')

    def inputs(self) -> tuple[Column, ...]:
        return Column("value"), Column("sigma", default=self.sigma and UNSET, fallback=self.sigma)

    def _sigma(self, row: Row) -> Real:
        return self.columns[1].filled(row["sigma"])

    def rules(self, row: Row) -> Iterator[Rule]:
        sigma = self._sigma(row)
        yield "sigma", (sigma >= 1e-150) & (sigma <= 1e150), "is not a positive number from 1e-150 to 1e150"

    def sums(self) -> Layout:
        return {"w": 0, "wx": 0, "wxx": 0, "log_scale": 0}

    def terms(self, row: Row) -> dict[str, Term]:
        x, sigma = row["value"], self._sigma(row)
        w = 1 / (sigma * sigma)
        return {"w": (w,), "wx": (x, w), "wxx": (x, x, w), "log_scale": ((log(sigma) + HALF_LOG_TAU).hi,)}

    def _pooled(self, totals: Totals) -> tuple[Exact, Exact, Exact]:
        """The weighted sums, with the prior as one more measurement."""
        w = Exact.of(1 / (self.sd * self.sd) if self.sd else 0)
        return totals["w"] + w, totals["wx"] + w * self.mu, totals["wxx"] + w * self.mu * self.mu

    @by_arrays
    def parameters(self, totals: Totals) -> dict[str, Real]:
        w, wx, _ = self._pooled(totals)
        return {"mu": wx / w, "sd": np.sqrt(Exact(1) / w)}

    def marginals(self, totals: Totals) -> dict[str, Distribution]:
        return {"mu": Gaussian(*self.parameters(totals).values())}

    def log_mass(self, totals: Totals) -> Wide:
        w, wx, wxx = self._pooled(totals)
        return -(log(w) + Wide.of(wxx * w - wx * wx) / w) * 0.5 - totals["log_scale"]

    def quick_log_mass(self, sums: Sums) -> Floats:
        prior = 1 / (self.sd * self.sd) if self.sd else 0.0
        w, wx, wxx = sums["w"] + prior, sums["wx"] + prior * self.mu, sums["wxx"] + prior * self.mu * self.mu
        return trusted(-(np.log(w) + (wxx - wx * wx / w)) / 2 - sums["log_scale"], wxx)

    def scaled_prior(self, totals: Totals) -> tuple[Model, Totals]:
        """The data's mean, with ten times the spread of one measurement about it."""
        w, wx, wxx = totals["w"], totals["wx"], totals["wxx"]
        variance = (wxx * w - wx * wx) / (w * w) + totals["observations"] / w
        weight, mean = (Exact.of(np.nan_to_num(each)) for each in (0.01 / variance, wx / w))
        return self, Totals(self.layout, totals.size, {"w": weight, "wx": weight * mean, "wxx": weight * mean * mean})

    def log_likelihood(self, totals: Totals, points: Floats) -> Wide:
        w, wx, wxx = totals["w"], totals["wx"], totals["wxx"]
        divisor = Wide.of(w).only(w.ints != 0, 1.0)
        gap = (Wide.of(wx) / divisor)[:, None] - points
        least = Wide.of(wxx * w - wx * wx) / divisor * 0.5 + totals["log_scale"]
        return -(gap * gap * (Wide.of(w) * 0.5)[:, None] + least[:, None])

    def sampling(self, points: Floats, given: Row) -> Distribution:
        return Gaussian(points, self._sigma(given))

    def predictive(self, totals: Totals, given: Row) -> Distribution:
        mu, sd = self.parameters(totals).values()
        return Gaussian(mu, np.hypot(sd, self._sigma(given)))

    def mean_and_weight(self, totals: Totals) -> tuple[Floats, Floats]:
        w, wx, _ = self._pooled(totals)
        return wx / w, w.rounded()

    def classical(self, totals: Totals, level: float) -> Classical:
        flat = NormalMean().marginals(totals)["mu"]
        return Classical(flat.mean, *flat.interval(level), "normal")

    def in_data_units(self, values: Floats) -> tuple[str, Floats]:
        return "the mean", values

    def outcome_and_size(self, totals: Totals) -> tuple[Exact, Exact]:
        return totals["wx"], totals["w"]

    def row_outcome_and_size(self, row: Row) -> tuple[Real, Real]:
        precision = 1 / np.square(self._sigma(row))
        return row["value"] * precision, precision

    def simulate(self, truth: Truth, size: float, rng: np.random.Generator) -> Simulated:
        if self.sigma is None:
            raise ModelError('Future observations need their error: give the model a "sigma".')
        w, (first, second) = 1 / self.sigma**2, simulated_powers(truth["mu"], self.sigma**2, size, rng)
        return {"w": Exact.of(w) * size, "wx": first * w, "wxx": second * w}

    @classmethod
    def prior_worth(cls, mean: object, worth: float, fields: Mapping[str, object]) -> Mapping[str, object]:
        if fields.get("sigma") is None:
            raise ValueError('a prior that is worth so many observations needs their "sigma"')
        return {"mu": number(mean), "sd": number(fields["sigma"]) / worth**0.5}

    @classmethod
    def prior_between(cls, low: float, high: float, tail: float) -> dict[str, float]:
        return {"mu": low / 2 + high / 2, "sd": float(f"{(high / 2 - low / 2) / Gaussian(0.0, 1.0).isf(tail):.14g}")}
