"""Fitting a prior to the interval that someone believes in."""

from collections.abc import Callable

import numpy as np
lazy from scipy.optimize import brentq

from posterity.core.types import Real
from posterity.models.distributions import Distribution, solve


def fitted(make: Callable[[Real, Real], Distribution], low: float, high: float, tail: float) -> tuple[float, float]:
    """The two parameters that leave `tail` below `low` and above `high`. The second must pull the mass down."""

    def second(first: float) -> float:
        return float(solve(lambda b: make(first, b).cdf(low) >= tail, np.array(1e-300), np.array(1e300)))

    def excess(log_first: float) -> float:
        return float(make(np.exp(log_first), second(np.exp(log_first))).sf(high)) - tail

    if not excess(-7) > 0 > excess(35):
        raise ValueError(f"no prior of this family has that much of its mass between {low:g} and {high:g}")
    first = float(np.exp(brentq(excess, -7, 35, xtol=1e-14)))
    return float(f"{first:.12g}"), float(f"{second(first):.12g}")  # so that the same words name the same model anywhere
