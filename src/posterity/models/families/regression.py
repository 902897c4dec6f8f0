"""A linear regression with an unknown variance, under a normal-inverse-gamma prior, solved without rounding."""

from collections.abc import Mapping
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Annotated, ClassVar, NamedTuple

import numpy as np
from pydantic import BeforeValidator, Field, ValidationInfo, field_validator

from posterity.core.exact import Exact
from posterity.core.names import folded
from posterity.core.totals import Layout, Term, Totals
from posterity.core.types import Floats, Objects
from posterity.errors import listed
from posterity.models.base import Classical, Model, Row
from posterity.models.columns import Column
from posterity.models.distributions import Distribution, InverseGamma, Student
from posterity.models.fields import Names, NonNegative, Number, for_each, pairs
from posterity.models.serialize import Tree, by_arrays
from posterity.models.wide import HALF_LOG_TAU, Wide, log, log_gamma, plus

MOST_FEATURES = 50
_TAKEN = ("value", "count", "key", "time", "id", "intercept", "variance")
_COLLINEAR = 96  # bits: a feature that the others give to 15 digits differs from them only by its rounding


class _Fit(NamedTuple):
    """The normal equations, swept. With `det` as denominator, `swept` holds minus the inverse of the precision, then
    in its last column the coefficients, and in its corner twice beta. `det` is zero where there is no one solution."""

    precision: Exact
    swept: Exact
    det: Exact


class Regression(Model):
    """A number that is linear in some features, with normal noise."""

    kind = "regression"
    named_priors: ClassVar = {"flat": {}, "jeffreys": {}, "improper": {}}
    has_main_parameter = False

    features: Annotated[Names, Field(min_length=1, max_length=MOST_FEATURES)]
    intercept: bool = True
    coefficients: Annotated[dict[str, Number], BeforeValidator(pairs)] | None = None
    precision: tuple[tuple[Number, ...], ...] | None = None
    """Of the coefficients, in units of 1/variance: one number, one for each, or a matrix. None is flat."""
    alpha: Number | None = None
    beta: NonNegative = 0.0

    @field_validator("precision", mode="before")
    @classmethod
    def _matrix(cls, given: object, info: ValidationInfo) -> list[list[object]] | None:
        names = (*info.data.get("features", ()), *["intercept"] * info.data.get("intercept", True))
        if given is None:
            return None
        rows = for_each(given, names, 0)
        if all(isinstance(row, Mapping | list | tuple) for row in rows):
            return [for_each(row, names, 0) for row in rows]
        return [[row if i == j else 0 for j in range(len(names))] for i, row in enumerate(rows)]

    def check(self) -> None:
        if taken := [name for name in self.features if folded(name) in _TAKEN]:
            raise ValueError(
                f"a feature can't be called {listed(taken)}. Rename it, and feed with --column NAME=COLUMN"
            )
        if unknown := (self.coefficients or {}).keys() - set(self.names):
            raise ValueError(
                f'"coefficients" names {listed(sorted(unknown))}, which is not one of {listed(self.names)}'
            )
        if any((self.coefficients or {}).values()) and self.precision is None:
            raise ValueError('prior "coefficients" need their "precision"; without both, the prior is flat')
        _ = self._prior

    @cached_property
    def names(self) -> tuple[str, ...]:
        return (*self.features, "intercept") if self.intercept else self.features

    @cached_property
    def _prior(self) -> tuple[Exact, int]:
        """The prior as sums of products, like those of observations; and in how many directions it is flat."""
        size = len(self.names)
        matrix = np.array(self.precision or np.zeros((size, size)))
        precision = Exact.of(matrix)
        rank = _rank(precision.ints.astype(object))
        if (matrix != matrix.T).any() or rank is None:
            raise ValueError('"precision" must be symmetric and positive semidefinite: nowhere negative')
        mean = Exact.of(np.array([(self.coefficients or {}).get(name, 0.0) for name in self.names]))
        pull = (precision * mean).summed(lambda ints: ints.sum(axis=1), size)
        corner = (pull * mean).summed(lambda ints: ints.sum(keepdims=True), size) + Exact.of(self.beta) * 2
        rows = [Exact.join([precision[i], pull[i : i + 1]]) for i in range(size)] + [Exact.join([pull, corner])]
        return Exact.join([row[None] for row in rows]), size - rank

    @cached_property
    def _alpha(self) -> float:
        """By default, the value that makes the prior's density of the variance proportional to 1/variance."""
        return -self._prior[1] / 2 if self.alpha is None else self.alpha

    def inputs(self) -> tuple[Column, ...]:
        return Column("value"), *map(Column, self.features)

    def sums(self) -> Layout:
        return {"n": 0, **{f"{i}*{j}": 0 for i, j in combinations_with_replacement(range(len(self.names) + 1), 2)}}

    def terms(self, row: Row) -> dict[str, Term]:
        factors = [*((row[name],) for name in self.features), *[()] * self.intercept, (row["value"],)]
        products = combinations_with_replacement(enumerate(factors), 2)
        return {"n": (), **{f"{i}*{j}": first + second for (i, first), (j, second) in products}}

    def _products(self, totals: Totals) -> Exact:
        """Each key's sums of products, the prior's included: a matrix with the value last."""
        size = len(self.names)
        cells = Exact.join([totals[f"{min(i, j)}*{max(i, j)}"][None] for i in range(size + 1) for j in range(size + 1)])
        return Exact(cells.ints.T.reshape(-1, size + 1, size + 1), cells.exponent) + self._prior[0]

    def _fit(self, totals: Totals) -> _Fit:
        size, sums = len(self.names), self._products(totals)
        ints = sums.ints.astype(object)
        swept, det = _swept(ints)
        if self._prior[1]:
            inflation = -np.diagonal(ints * swept, axis1=1, axis2=2)[:, :size]
            det = np.where((inflation > det[:, None] << _COLLINEAR).any(axis=1), 0, det)
        # The sums are in units of 2**exponent, which the inverse has to the power -1, and the corner to the power 1.
        unit = sums.exponent
        powers = np.add.outer(*[np.append(np.zeros(size, int), 1)] * 2) - 1
        scaled = Exact(swept << (powers * unit + abs(unit)).astype(object), size * unit - abs(unit))
        return _Fit(sums[:, :size, :size], scaled, Exact(det, size * unit))

    def _solved(self, totals: Totals) -> tuple[_Fit, Floats, Floats, Floats]:
        """The fit, and from it the coefficients, alpha and beta."""
        fit = self._fit(totals)
        beta = np.where(totals["n"].ints == 0, self.beta, fit.swept[:, -1, -1] / (fit.det * 2))
        return fit, fit.swept[:, :-1, -1] / fit.det[:, None], plus(totals["n"] * 0.5, self._alpha), beta

    @by_arrays
    def parameters(self, totals: Totals) -> dict[str, Tree]:
        fit, means, alpha, beta = self._solved(totals)
        rows = [dict(zip(self.names, row, strict=True)) for row in fit.precision.rounded().transpose(1, 2, 0)]
        coefficients, precision = (dict(zip(self.names, each, strict=True)) for each in (means.T, rows))
        return {"coefficients": coefficients, "precision": precision, "alpha": alpha, "beta": beta}

    def marginals(self, totals: Totals) -> dict[str, Distribution]:
        fit, means, alpha, beta = self._solved(totals)
        scales = [np.sqrt(-fit.swept[:, i, i] / fit.det * beta / alpha) for i in range(len(self.names))]
        each = {name: Student(means[:, i], scales[i], 2 * alpha) for i, name in enumerate(self.names)}
        return {**each, "variance": InverseGamma(alpha, np.where(fit.det.ints != 0, beta, np.nan))}

    def log_mass(self, totals: Totals) -> Wide:
        fit, n = self._fit(totals), Wide.of(totals["n"])
        alpha, log_det = n * 0.5 + self._alpha, log(fit.det)
        return log_gamma(alpha) - alpha * (log(fit.swept[:, -1, -1] * 0.5) - log_det) - log_det * 0.5 - n * HALF_LOG_TAU

    def predictive(self, totals: Totals, given: Row) -> Distribution:
        fit, _, alpha, beta = self._solved(totals)
        x = Exact.of(np.array([given.get(name, 1.0) for name in self.names]))
        along = (fit.swept[:, :, :-1] * x).summed(lambda ints: ints.sum(axis=2), len(self.names))
        leverage = -(along[:, :-1] * x).summed(lambda ints: ints.sum(axis=1), len(self.names)) / fit.det
        return Student(along[:, -1] / fit.det, np.sqrt(beta / alpha * (1 + leverage)), 2 * alpha)

    def draw(self, totals: Totals, rng: np.random.Generator, draws: int) -> dict[str, Floats]:
        fit, means, alpha, beta = self._solved(totals)
        variance = beta / rng.standard_gamma(alpha, draws)
        noise = rng.standard_normal((draws, len(self.names))) @ _root(-fit.swept[0, :-1, :-1], fit.det[0]).T
        return {
            **dict(zip(self.names, (means + noise * np.sqrt(variance)[:, None]).T, strict=True)),
            "variance": variance,
        }

    def _first(self, totals: Totals) -> tuple[Exact, Exact, Exact]:
        """The first coefficient's precision with the others integrated out, that times its mean, and their divisor."""
        size, sums = len(self.names), self._products(totals)
        order = [*range(1, size), 0, size]
        reached = [_eliminated(each[np.ix_(order, order)])[-2] for each in sums.ints.astype(object)]
        precision, pull, divisor = np.array([(*column[-2:], last) for column, last in reached], object).T
        return Exact(precision, sums.exponent), Exact(pull, sums.exponent), Exact(divisor)

    def mean_and_weight(self, totals: Totals) -> tuple[Floats, Floats]:
        precision, pull, divisor = self._first(totals)
        return pull / precision, precision / divisor

    def estimate(self, then: Totals, now: Totals) -> Floats:
        """One row has no least-squares slope, but it has one given what was known of the other coefficients."""
        (old, old_pull, old_divisor), (new, pull, divisor) = self._first(then), self._first(now)
        return (pull * old_divisor - old_pull * divisor) / (new * old_divisor - old * divisor)

    def classical(self, totals: Totals, level: float) -> Classical:
        flat = Regression(features=self.features, intercept=self.intercept)
        main = flat.marginals(totals)[self.names[0]]
        return Classical(flat._solved(totals)[1][:, 0], *main.interval(level), "least squares")

    @property
    def linear_features(self) -> tuple[str, ...]:
        return self.features

    def why_undefined(self, totals: Totals) -> str:
        fit, _, alpha, _ = self._solved(totals)
        if alpha[0] <= 0:
            return f"the prior is improper, and {len(self.names)} coefficients need more observations than these"
        if fit.det.ints[0]:
            return "the prior is improper, and the fit is perfect, which leaves nothing to measure the variance by"
        return "the features are collinear (one is constant, or follows from the others). Drop one, or give a precision"


def _swept(matrices: Objects) -> tuple[Objects, Objects]:
    """Sweep every pivot but the last, without fractions (Bareiss): each division is exact. Also the determinants."""
    last = np.ones((len(matrices), 1, 1), object)
    singular = np.zeros(len(matrices), bool)
    for k in range(matrices.shape[1] - 1):
        row, pivot = matrices[:, k, :], matrices[:, k, k]
        singular |= pivot == 0
        pivot = np.where(singular, 1, pivot)[:, None, None]
        matrices = (matrices * pivot - row[:, :, None] * row[:, None, :]) // last
        matrices[:, k, :] = matrices[:, :, k] = row
        matrices[:, k, k] = -last[:, 0, 0]
        matrices[singular] = 0
        last = pivot
    return matrices, np.where(singular, 0, last[:, 0, 0])


def _eliminated(matrix: Objects) -> list[tuple[Objects, int]]:
    """Each column as Bareiss's elimination reaches it, with the pivot before. A zero pivot is passed over."""
    columns, last = [], 1
    for k in range(len(matrix)):
        columns.append((column := matrix[:, k], last))
        if column[k]:
            matrix, last = (matrix * column[k] - np.outer(column, column)) // last, column[k]
    return columns


def _rank(matrix: Objects) -> int | None:
    """Of a symmetric matrix of integers; None unless it is positive semidefinite."""
    used = [column[k] for k, (column, _) in enumerate(_eliminated(matrix)) if column.any()]
    return len(used) if all(pivot > 0 for pivot in used) else None


def _root(matrix: Exact, divisor: Exact) -> Floats:
    """The Cholesky factor of their quotient, which floats would lose where features are nearly collinear."""
    columns = [
        Exact(column) / Exact(column[k]) * np.sqrt(Exact(column[k], matrix.exponent) / (divisor * last))
        for k, (column, last) in enumerate(_eliminated(matrix.ints))
    ]
    return np.stack(columns, axis=1)
