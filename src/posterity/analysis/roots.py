"""The root of a rising function that is costly to evaluate."""

import math
import struct
from collections.abc import Callable


def root(function: Callable[[float], float], start: float, step: float, close: float = 0.0) -> float:
    """Secant steps from a guess that is about `step` out, until the value is `close` to 0 or the step is nothing.

    Where they wander, the range of bit patterns is halved, which reaches a root of any size. Infinite if there is none.
    """
    low, high, x, last, last_value = -math.inf, math.inf, float(start), math.nan, math.nan
    for turn in range(160):
        if abs(value := float(function(x))) <= close:
            return x
        low, high = (x, high) if value < 0 else (low, x)
        secant = x - value * ((x - last) / (value - last_value)) if value != last_value else math.nan
        if turn < 12 and abs(secant - x) <= 1e-14 * abs(x) and math.isfinite(last_value):
            return secant
        last, last_value = x, value
        if low < secant < high and (turn < 12 or turn % 2) and (high - low < math.inf or abs(secant - x) < 8 * step):
            x = secant
        elif turn >= 12:
            x = _between(low, high)
        elif high - low < math.inf:
            x = low / 2 + high / 2
        else:
            x, step = x - math.copysign(step, value), step * 4
        if not low < x < high:
            break
    return low if low == -math.inf else high


def _between(low: float, high: float) -> float:
    """Halfway in the order of floats."""
    middle = sum(struct.unpack("q", struct.pack("d", abs(end)))[0] * (1 if end > 0 else -1) for end in (low, high)) // 2
    return math.copysign(struct.unpack("d", struct.pack("q", abs(middle)))[0], middle)
