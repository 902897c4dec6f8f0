"""Distributions on a list of points."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
lazy from scipy import stats

from posterity.core.types import Floats, Mask
from posterity.errors import ModelError
from posterity.models.distributions.base import Distribution, quiet

TIE = 1e-13  # a running sum that should land on a quantile may fall this short of it


@dataclass(eq=False)
class Discrete(Distribution):
    """`probabilities` has a last axis over the ascending `points`, which all entries share."""

    probabilities: Floats
    points: NDArray[Any] = field(metadata={"shared": True})

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.probabilities.shape[:-1])

    def _chance(self, chosen: Mask) -> Floats:
        return np.minimum((self.probabilities * chosen).sum(axis=-1), 1)

    def tail(self, x: Floats, upper: bool) -> Floats:
        return self._chance(self.points > x[..., None] if upper else self.points <= x[..., None])

    def below(self, x: ArrayLike) -> Floats:
        return self._chance(self.points < np.asarray(x)[..., None])

    def quantile(self, q: Floats, upper: bool) -> Floats:
        if upper:
            rest = np.cumsum(self.probabilities[..., :0:-1], axis=-1)
            index = (rest > q[..., None] * (1 + TIE)).sum(axis=-1)
        else:
            running = np.cumsum(self.probabilities[..., :-1], axis=-1)
            index = ((running < q[..., None] * (1 - TIE)) | (running == 0)).sum(axis=-1)
        return self.points[index] + 0 * self.probabilities[..., 0]

    def log_density(self, x: Floats) -> Floats:
        return np.log(self._chance(self.points == x[..., None]))

    def moments(self) -> tuple[Floats, Floats]:
        def average(values: Floats) -> Floats:  # a point at infinity counts only if it is possible
            return np.where(self.probabilities == 0, 0.0, self.probabilities * values).sum(axis=-1)

        top = self.peak()
        shift = average(self.points - top[..., None])
        return top + shift, np.sqrt(average((self.points - top[..., None] - shift[..., None]) ** 2))

    def peak(self) -> Floats:
        return self.points[self.probabilities.argmax(axis=-1)] + 0 * self.probabilities[..., 0]

    @quiet
    def hdi(self, level: float = 0.95) -> tuple[Floats, Floats]:
        def shortest(probabilities: Floats) -> Floats:
            running = np.concatenate([[0], np.cumsum(probabilities)])
            ends = np.searchsorted(running, running[:-1] + level * (1 - TIE))
            (starts,) = np.nonzero((ends < len(running)) & (probabilities > 0))
            if not len(starts):
                return np.full(2, np.nan)
            ends = np.maximum(ends[starts], starts + 1)
            widths = self.points[ends - 1] - self.points[starts]
            best = np.argmax(np.where(widths <= widths.min() * (1 + 1e-9), running[ends] - running[starts], 0))
            return self.points[[starts[best], ends[best] - 1]]

        if not self.probabilities.size:
            return self.interval(level)
        found = np.apply_along_axis(shortest, -1, self.probabilities)
        return found[..., 0][()], found[..., 1][()]

    def mapped(self, function: Callable[[Floats], Floats]) -> Discrete:
        points = function(self.points)
        if np.isnan(points).any():
            raise ModelError(f"The transform has no value at the grid's point {self.points[np.isnan(points)][0]:g}.")
        order = np.argsort(points, kind="stable")
        return Discrete(self.probabilities.take(order, axis=-1), points[order])

    def sample(self, rng: np.random.Generator, draws: int) -> Floats:
        rows = self.probabilities.reshape(-1, len(self.points))
        return np.stack([rng.choice(self.points, draws, p=row) for row in rows], -1).reshape(draws, *self.shape)

    def scipy(self) -> stats.distributions.rv_frozen:
        return stats.rv_discrete(values=(self.points, self.probabilities))
