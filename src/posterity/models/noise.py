"""How a family's observations scatter about its main parameter. `check` and `changes` ask nothing else of a family.

An observation is an amount over a size, whose ratio estimates the parameter: successes over trials, events over time
at risk, a number over 1. Amounts and sizes add up, so the same formulas serve a row and a period.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from posterity.core.types import Floats, Real
from posterity.models.columns import Column

Columns = Mapping[str, Any]
_TINY = 1e-300


@dataclass(frozen=True)
class Noise:
    """Nothing is known of the scatter. The amount is the row's value, and its size 1, unless other columns are named."""

    amount: str = "value"
    size: str | None = None

    tests: ClassVar[tuple[str, ...]] = ()
    """The tests of single rows that apply, of `dispersion`, `outliers` and `wear`."""
    looser: ClassVar[tuple[str, ...]] = ()
    """The kinds of model that allow for more scatter than this, the best first."""
    known: ClassVar[bool] = False
    """Whether the parameter fixes the variance."""
    step: ClassVar[float] = 0.0
    """The least difference between two amounts."""
    direct: ClassVar[bool] = False
    """Whether amount over size is the parameter itself, rather than something that moves with it."""

    @property
    def channels(self) -> tuple[str | None, ...]:
        """What each of a row's amounts measures. None is the main parameter."""
        return (None,)

    @property
    def fitted(self) -> tuple[str, ...]:
        """The unknowns whose estimates `measure` needs."""
        return ()

    def measure(self, row: Columns, estimates: Mapping[str, Floats]) -> tuple[list[Real], Real]:
        """Each channel's amount, and the size."""
        return [row[self.amount]], 1.0 if self.size is None else row[self.size]

    def variance(self, level: Floats) -> Floats:
        """Of an amount of size 1. Where it isn't `known`, up to a factor."""
        return np.ones_like(level)

    def deviance(self, amount: Real, size: Real, level: Floats) -> Floats:
        """Twice the log of how much likelier an amount is at its own level than at this one."""
        return (amount - level * size) ** 2 / np.maximum(size, _TINY)

    def bounded(self, amount: Floats, size: Floats) -> Floats:
        """The nearest amounts that can occur."""
        return amount


class NormalNoise(Noise):
    """Normal, with an unknown variance."""

    tests = ("outliers",)
    looser = ("student-t",)
    direct = True


class LogNormalNoise(NormalNoise):
    looser = ()

    def measure(self, row: Columns, estimates: Mapping[str, Floats]) -> tuple[list[Real], Real]:
        return [np.log(row[self.amount])], 1.0


@dataclass(frozen=True, kw_only=True)
class KnownNoise(Noise):
    """Normal, with a standard deviation that each row states. Its size is its precision."""

    sigma: Column

    tests = ("dispersion", "outliers")
    looser = ("random-effects", "normal")
    known = direct = True

    def measure(self, row: Columns, estimates: Mapping[str, Floats]) -> tuple[list[Real], Real]:
        precision = self.sigma.filled(row[self.sigma.name]) ** -2.0
        return [row[self.amount] * precision], precision


@dataclass(frozen=True, kw_only=True)
class RegressionNoise(Noise):
    """The residuals, and their products with each feature: each is the score of one coefficient."""

    features: tuple[str, ...]
    intercept: bool

    tests = ("outliers",)

    @property
    def channels(self) -> tuple[str | None, ...]:
        return ("intercept" if self.intercept else None, *self.features)

    @property
    def fitted(self) -> tuple[str, ...]:
        return (*self.features, *["intercept"] * self.intercept)

    def measure(self, row: Columns, estimates: Mapping[str, Floats]) -> tuple[list[Real], Real]:
        residual = row[self.amount] - estimates.get("intercept", 0.0)
        for name in self.features:
            residual = residual - estimates[name] * row[name]
        residual = np.nan_to_num(residual)  # a key with no fit has nothing to test
        return [residual, *(residual * row[name] for name in self.features)], 1.0


class PoissonNoise(Noise):
    """A count of events over an exposure."""

    tests: ClassVar[tuple[str, ...]] = ("dispersion", "outliers")
    looser: ClassVar[tuple[str, ...]] = ("negative-binomial",)
    known = direct = True
    step = 1.0

    def variance(self, level: Floats) -> Floats:
        return level

    def deviance(self, amount: Real, size: Real, level: Floats) -> Floats:
        expected = level * size
        return 2 * (_surprise(amount, expected) - amount + expected)

    def bounded(self, amount: Floats, size: Floats) -> Floats:
        return np.maximum(amount, 0)

    def excess(self, amount: Real, size: Real, level: Floats) -> Floats:
        """A measure of a row's scatter whose mean is 0 if the model holds, and which is never below -1."""
        expected = level * size
        return ((amount - expected) ** 2 - amount) / (expected + 0.25)


class DurationNoise(PoissonNoise):
    """An exponential duration: one event or none, over the time at risk."""

    tests = ("outliers", "wear")
    looser = ("weibull",)


class BinomialNoise(PoissonNoise):
    """Successes out of trials."""

    looser = ("beta-binomial",)

    def variance(self, level: Floats) -> Floats:
        return level * (1 - level)

    def deviance(self, amount: Real, size: Real, level: Floats) -> Floats:
        return 2 * (_surprise(amount, level * size) + _surprise(size - amount, (1 - level) * size))

    def bounded(self, amount: Floats, size: Floats) -> Floats:
        return np.clip(amount, 0, size)

    def excess(self, amount: Real, size: Real, level: Floats) -> Floats:
        gap, variance = amount - level * size, size * self.variance(level)
        return (gap * (gap - (1 - 2 * level)) - variance) / (variance + (0.5 - level) ** 2 + _TINY)


@dataclass(frozen=True, kw_only=True)
class LabelNoise(BinomialNoise):
    """One of several labels: each is a success or a failure."""

    labels: tuple[str, ...]

    tests = ()

    @property
    def channels(self) -> tuple[str | None, ...]:
        return self.labels

    def measure(self, row: Columns, estimates: Mapping[str, Floats]) -> tuple[list[Real], Real]:
        return [1.0 * (row[self.amount] == position) for position in range(len(self.labels))], 1.0


def plain_noise(columns: tuple[Column, ...]) -> Noise | None:
    """What a family's inputs alone say. Nothing, if it has features, which may drift while the unknowns stay still."""
    value, others = columns[0], tuple(column.name for column in columns[1:])
    if value.kind == "label":
        return LabelNoise(labels=tuple(value.labels))
    ratios: dict[tuple[str, ...], Noise] = {
        (): Noise(),
        ("sigma",): Noise(),
        ("trials",): Noise(size="trials"),
        ("exposure",): Noise(size="exposure"),
        ("event",): Noise("event", "value"),
    }
    return ratios.get(others)


def _surprise(count: Real, expected: Floats) -> Floats:
    """count * log(count / expected), which is 0 for a count of 0."""
    return count * np.log(np.maximum(count, _TINY) / np.maximum(expected, _TINY))
