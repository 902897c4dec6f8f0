"""Integration over the unknown ratio of a local level's two variances.

The filter runs at fixed ratios, a factor of e apart. Its results are smooth in the ratio's logarithm, so they are
interpolated to nodes that follow the posterior however narrow it gets, and no row is ever read again.
"""

import math
from collections.abc import Callable

import numpy as np

from posterity.core.types import Floats

LOG_RATIOS = np.arange(-44.0, 29.0)
"""Of the drift's variance for one `per` to the noise's."""

_NODES = 65
_STENCIL = 8
_DIVISORS = np.array([math.prod(i - j for j in range(_STENCIL) if j != i) for i in range(_STENCIL)], float)


def interpolator(points: Floats) -> Callable[[Floats], Floats]:
    """From each key's values at `LOG_RATIOS` to those at its `points`, by Lagrange's polynomial through the nearest."""
    place = points - LOG_RATIOS[0]
    first = np.clip(place.astype(np.intp) - (_STENCIL // 2 - 1), 0, len(LOG_RATIOS) - _STENCIL)
    offset, index = place - first, first + len(LOG_RATIOS) * np.arange(len(points))[:, None]

    def interpolated(values: Floats) -> Floats:
        found, product = np.zeros(points.shape), np.ones(points.shape)
        for at, divisor in enumerate(_DIVISORS):  # each term gains every factor but its own
            factor = offset - at
            found = found * factor + product * values.take(index + at) / divisor
            product *= factor
        return found

    return interpolated


def nodes(log_density: Floats) -> tuple[Floats, Floats]:
    """Each key's nodes and their spacing: close together at the mode, and ever wider apart out to both ends."""
    low, high = LOG_RATIOS[0], LOG_RATIOS[-1]
    mode = LOG_RATIOS[log_density.argmax(axis=1)][:, None]
    for reach in (0.5, 0.1, 0.05):  # Newton's method, by differences
        mode = np.clip(mode, low + reach, high - reach)
        left, middle, right = interpolator(mode + np.array([-reach, 0, reach]))(log_density).T[..., None]
        curvature = np.fmax((2 * middle - left - right) / reach**2, 1.0)
        mode = mode + np.clip(np.nan_to_num((right - left) / (2 * reach) / curvature), -1, 1)
    width = 2 / np.sqrt(curvature)
    first, last = np.arcsinh((low - mode) / width), np.arcsinh((high - mode) / width)
    step = (last - first) / _NODES
    stretched = first + step * (np.arange(_NODES) + 0.5)
    return mode + width * np.sinh(stretched), width * np.cosh(stretched) * step
