"""Series for the places where a textbook formula cancels, or a library's gives out, at large counts."""

from collections.abc import Callable

import numpy as np
lazy from scipy import special

from posterity.core.types import Floats, Mask, Real
from posterity.models.wide import HALF_LOG_TAU, stirling_rest

UNDERFLOW = -600.0
"""Below this logarithm, a Beta or Gamma variable's tail is a plain power of it."""


def stirling_error(x: Floats) -> Floats:
    """log Γ(x), less Stirling's formula."""
    return np.where(x < 16, special.gammaln(x) - (x - 0.5) * np.log(x) + x - HALF_LOG_TAU.hi, stirling_rest(x))


def deviance(count: Floats, gap: Floats, log_ratio: Floats) -> Floats:
    """`gap - count * log(1 + gap / count)`, given that logarithm, which serves unless the gap is small."""
    v = gap / (2 * count + gap)
    w = v * v
    series = gap * v - 2 * count * v * w * np.polyval(1 / np.arange(17.0, 2, -2), w)
    return np.where(w < 0.01, series, gap - count * log_ratio)


def uniform_tail(root: Floats, correction: Floats, upper: bool) -> Floats:
    """A normal tail at `root`, corrected by a multiple of the density there: the form of Temme's expansions."""
    sign = 1 if upper else -1
    return special.ndtr(-sign * root) + sign * np.exp(-root * root / 2 - HALF_LOG_TAU.hi) * correction


def digamma_gaps(a: Floats, b: Floats) -> tuple[Floats, Floats]:
    """ψ(a + b) - ψ(a) and ψ'(a) - ψ'(a + b), with every digit even where b is tiny beside a."""
    first: Real = 0.0
    second: Real = 0.0
    for k in range(32):
        step = b / (a + k) / (a + b + k)
        first, second = first + step, second + step * (1 / (a + k) + 1 / (a + b + k))
    start = a + 32
    growth = np.log1p(b / start)

    def fall(power: int) -> Floats:  # start**-power - (start + b)**-power
        return -np.expm1(-power * growth) / start**power

    first = first + growth + fall(1) / 2 + fall(2) / 12 - fall(4) / 120 + fall(6) / 252
    return first, second + fall(1) + fall(2) / 2 + fall(3) / 6 - fall(5) / 30 + fall(7) / 42


def cornish_fisher(z: Floats, g1: Floats, g2: Floats, g3: Floats, g4: Floats) -> Floats:
    """A standardised quantile, from the normal one and the third to sixth standardised cumulants."""
    s = z * z
    gg = g1 * g1
    return (
        z
        + g1 * ((s - 1) / 6)
        + g2 * (z * (s - 3) / 24)
        - gg * (z * (2 * s - 5) / 36)
        + g3 * ((s * s - 6 * s + 3) / 120)
        - g1 * g2 * ((s * s - 5 * s + 2) / 24)
        + gg * g1 * ((12 * s * s - 53 * s + 17) / 324)
        + g4 * (z * (s * s - 10 * s + 15) / 720)
        - g2 * g2 * (z * (3 * s * s - 24 * s + 29) / 384)
        - g1 * g3 * (z * (2 * s * s - 17 * s + 21) / 180)
        + gg * g2 * (z * (14 * s * s - 103 * s + 107) / 288)
        - gg * gg * (z * (252 * s * s - 1688 * s + 1511) / 7776)
    )


def patched(result: Floats, chosen: Mask, function: Callable[..., Floats], *arguments: Real) -> Floats:
    """`result`, with the chosen entries worked out by another function of the arguments' entries."""
    result = np.array(result, float)
    chosen = np.broadcast_to(chosen, result.shape)
    if chosen.any():
        result[chosen] = function(*(np.broadcast_to(each, result.shape)[chosen] for each in arguments))
    return result
