"""A weighted mixture of distributions of one type."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from posterity.core.types import Floats
from posterity.models.distributions.base import Distribution, quiet, solve
from posterity.models.distributions.counts import Counting, count_quantile


@dataclass(eq=False)
class Mixed(Distribution):
    """`weights`, and the parameters of `parts`, have a last axis over the components."""

    weights: Floats
    parts: Distribution

    def __post_init__(self) -> None:
        self.support = self.parts.support  # type: ignore[misc]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.weights.shape[:-1])

    def _average(self, values: Floats) -> Floats:
        return np.where(self.weights == 0, 0.0, self.weights * values).sum(axis=-1)

    def tail(self, x: Floats, upper: bool) -> Floats:
        return np.minimum(self._average(self.parts.tail(x[..., None], upper)), 1)

    @quiet
    def below(self, x: ArrayLike) -> Floats:
        return np.minimum(self._average(self.parts.below(np.asarray(x)[..., None])), 1)

    def quantile(self, q: Floats, upper: bool) -> Floats:
        if isinstance(self.parts, Counting):
            return count_quantile(self, q, upper)
        each = np.where(self.weights > 0, self.parts.quantile(q[..., None], upper), np.nan)
        low, high = np.fmin.reduce(each, axis=-1), np.fmax.reduce(each, axis=-1)
        return self._refined(q, np.clip(self._average(each), low, high), low, high, upper, steps=10)

    def _refined(self, q: Floats, x: Floats, low: Floats, high: Floats, upper: bool, steps: int) -> Floats:
        """Newton's method inside a bracket, on the entries that still need it; and bisection for the stubborn."""
        if not steps:
            return solve(lambda x: self.tail(x, True) <= q if upper else self.tail(x, False) >= q, low, high)
        miss = (self.tail(x, upper) - q) * (-1 if upper else 1)
        low, high = np.where(miss < 0, x, low), np.where(miss > 0, x, high)
        stepped = x - miss / np.exp(self.log_density(x))
        inside = (stepped >= low) & (stepped <= high)
        done = ~(low < high) | (inside & (np.abs(miss) < 1e-8 * np.minimum(q, 1 - q)))
        x = np.where(inside, stepped, np.where(done, low, low / 2 + high / 2))
        if (unsettled := ~done).any():
            wide = (*x.shape, self.weights.shape[-1])
            rest = self._remade([self], lambda arrays: np.broadcast_to(arrays[0], wide)[unsettled])
            q = np.broadcast_to(q, x.shape)[unsettled]
            x[unsettled] = rest._refined(q, x[unsettled], low[unsettled], high[unsettled], upper, steps - 1)
        return x

    def log_density(self, x: Floats) -> Floats:
        each = np.where(self.weights == 0, -np.inf, self.parts.log_density(x[..., None]) + np.log(self.weights))
        return np.logaddexp.reduce(each, axis=-1)

    def moments(self) -> tuple[Floats, Floats]:
        means, sds = self.parts.moments()
        mean = self._average(means)
        return mean, np.sqrt(self._average(sds**2 + (means - mean[..., None]) ** 2))

    def rescaled(self, name: str) -> Distribution:
        return Mixed(self.weights, self.parts.rescaled(name))

    def sample(self, rng: np.random.Generator, draws: int) -> Floats:
        chosen = (rng.random((draws, *self.shape, 1)) > np.cumsum(self.weights[..., :-1], axis=-1)).sum(axis=-1)
        return np.take_along_axis(self.parts.sample(rng, draws), chosen[..., None], axis=-1)[..., 0]
