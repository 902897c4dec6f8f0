"""Pairs of floats that carry about 30 digits, with a logarithm, an exponential and a log-gamma of their own.

Log evidence at a count of 1e12 is a difference of terms near 1e13, which one float can't hold to ten places. And a
library's logarithm varies in its last bit from one CPU to the next, which would unsettle stored totals. Everything
here is built from IEEE addition, multiplication and division, so a float and an array give the same bits anywhere.
"""

import math
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any, final

import numpy as np

from posterity.core.exact import Exact, bits, two_product
from posterity.core.types import Floats, Mask, Picks, Real

type Numeric = "Wide | Exact | Real"


@final
class Wide:
    """`hi + lo`, where `hi` is the nearest float: one number, or an array of them."""

    __slots__ = ("hi", "lo")
    __array_ufunc__ = None  # so that `array * wide` comes here

    def __init__(self, hi: Real, lo: Real = 0.0) -> None:
        self.hi: Any = hi  # floats or arrays: the caller knows which, and mypy can't follow shapes
        self.lo: Any = lo

    @staticmethod
    def of(value: Numeric) -> Wide:
        """From an `Exact`, a float or an array."""
        if type(value) is not Exact:
            return value if type(value) is Wide else Wide(value)
        hi = value.rounded()
        return Wide(hi) if bits(value.ints) <= 53 else Wide(hi, (value - np.nan_to_num(hi)).rounded())

    @staticmethod
    def join(parts: Sequence[Wide], axis: int = 0) -> Wide:
        """Arrays, end to end."""
        lows = [np.broadcast_to(part.lo, part.hi.shape) for part in parts]
        return Wide(np.concatenate([part.hi for part in parts], axis), np.concatenate(lows, axis))

    def sum(self) -> Wide:
        """Of each row, by adding its halves."""
        width = self.hi.shape[1]
        if width == 1:
            return self[:, 0]
        half = width // 2
        return Wide.join([self[:, :half] + self[:, half : 2 * half], self[:, 2 * half :]], axis=1).sum()

    def __add__(self, other: Numeric) -> Wide:
        other = Wide.of(other)
        hi, lo = _two_sum(self.hi, other.hi)
        return _normal(hi, lo + (self.lo + other.lo))

    def __neg__(self) -> Wide:
        return Wide(-self.hi, -self.lo)

    def __sub__(self, other: Numeric) -> Wide:
        return self + -Wide.of(other)

    def __mul__(self, other: Numeric) -> Wide:
        other = Wide.of(other)
        hi, lo = two_product(self.hi, other.hi)
        return _normal(hi, lo + (self.hi * other.lo + self.lo * other.hi))

    def __truediv__(self, other: Numeric) -> Wide:
        other = Wide.of(other)
        first = self.hi / other.hi
        return _normal(first, (self - other * first).hi / other.hi)

    __radd__ = __add__
    __rmul__ = __mul__

    def __getitem__(self, index: Picks) -> Wide:
        return Wide(self.hi[index], np.broadcast_to(self.lo, self.hi.shape)[index])

    def only(self, holds: bool | Mask, otherwise: float = math.nan) -> Wide:
        return Wide(where(holds, self.hi, otherwise), where(holds, self.lo, 0.0))


HALF_LOG_TAU = Wide(0.9189385332046728, -3.8782941580672414e-17)
"""log(2π) / 2."""


def where(holds: bool | Mask, chosen: Real, otherwise: Real) -> Any:
    """`numpy.where`, which leaves plain floats plain."""
    return (chosen if holds else otherwise) if type(holds) is bool else np.where(holds, chosen, otherwise)


def plus(total: Exact, prior: Real) -> Any:
    """A total plus a prior's parameter, rounded once."""
    if bits(total.ints) <= 53 and -1000 < total.exponent < 900:  # the total is a float, so floats round the same
        ints = total.ints if type(total.ints) is int else total.ints.astype(float)
        return ints * 2.0**total.exponent + prior
    return (total + prior).rounded()


def on_grid[Number: (float, Floats)](values: Number, power: int) -> Number:
    """The nearest multiples of `2**power`, for values under `2**(power + 51)`."""
    large = math.ldexp(1.5, power + 52)
    return values + large - large


def _two_sum(a: Real, b: Real) -> tuple[Real, Real]:
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


def _normal(hi: Real, lo: Real) -> Wide:
    total = hi + lo
    return Wide(total, lo - (total - hi))


@cache
def _logs() -> tuple[Floats, Floats]:
    """log(j / 1024) at j from 512 to 1024, each as a multiple of 2**-40 and a remainder."""
    his, los, total = np.zeros(1025), np.zeros(1025), 0
    for j in range(1023, 511, -1):
        total -= sum((2 << 128) // (k * (2 * j + 1) ** k) for k in range(1, 13, 2))  # log(1 + 1/j), as an atanh
        head = (total + (1 << 87)) >> 88
        his[j], los[j] = math.ldexp(head, -40), math.ldexp(total - (head << 88), -128)
    return his, los


def log(value: Numeric) -> Wide:
    """The logarithm, to about 1e-25. It is NaN at zero: NaN marks what is ruled out or improper."""
    if type(value) is Exact and abs(value.exponent) + bits(value.ints) > 900:
        return _log_beyond(value)
    x = Wide.of(value)
    his, los = _logs()
    if type(x.hi) is float:
        if not 0 < x.hi < math.inf:
            return Wide(math.nan)
        fraction, power = math.frexp(x.hi)
        step = round(fraction * 1024)
        head, rest = his.item(step), los.item(step)
    else:
        good = (x.hi > 0) & (x.hi < math.inf)
        if not good.all():
            return log(x.only(good, 1.0)).only(good)
        fraction, power = np.frexp(x.hi)
        step = np.rint(fraction * 1024).astype(np.intp)
        head, rest = his.take(step), los.take(step)
    # log(fraction / near) = 2 atanh(z), where z = gap / (2 near + gap) is under 2**-11.
    near = step * 2.0**-10
    gap = fraction - near
    span = _normal(2 * near, gap)
    z = gap / span.hi
    product, error = two_product(z, span.hi)
    square = z * z
    small = 2 * (gap - product - error - z * span.lo) / span.hi + z * square * (
        2 / 3 + square * (0.4 + square * (2 / 7))
    )
    hi, lo = _two_sum(head - power * his.item(512), 2 * z)
    return _normal(hi, rest - power * los.item(512) + small + lo + x.lo / x.hi)


def _log_beyond(value: Exact) -> Wide:
    """Of an array that may lie outside the floats' range, as a determinant or a sum of squares can."""
    ints = value.ints.astype(object)
    widths = np.frompyfunc(int.bit_length, 1, 1)(ints)
    powers = widths.astype(float) + value.exponent
    inside = np.abs(powers) <= 900
    fractions = log(Wide.of(Exact((ints << 200) >> widths, -200))) + log(2.0) * powers
    plain = log(Wide.of(Exact(np.where(inside, ints, 0), value.exponent)))  # an entry's result mustn't depend on others
    return Wide(np.where(inside, plain.hi, fractions.hi), np.where(inside, plain.lo, fractions.lo))


def exp(x: Wide) -> Floats:
    """The exponential of an array that is at most zero; zero where it is NaN."""
    his, los = _logs()
    x = x.only(x.hi > -800, -800.0)
    power = np.rint(x.hi * 1.4426950408889634)
    rest = (x.hi + power * his.item(512)) + (x.lo + power * los.item(512))
    series = np.zeros(rest.shape)
    for k in range(14, -1, -1):
        series *= rest
        series += 1 / math.factorial(k)
    np.ldexp(series, power.astype(np.int32), out=series)
    return series


def normalised(logs: Wide) -> tuple[Floats, Wide]:
    """Log weights, a row for each key, as probabilities, and the log of each row's sum."""
    top = logs[np.arange(len(logs.hi)), np.where(np.isnan(logs.hi), -np.inf, logs.hi).argmax(axis=1)]
    weights = exp(logs - top[:, None])
    total = weights.sum(axis=1)
    return weights / total[:, None], top + log(total)


def times_log(count: Wide, logarithm: Wide) -> Wide:
    """Their product, which is zero where the count is, even if the logarithm is of zero."""
    return (count * logarithm).only(count.hi != 0, 0.0)


def stirling_rest(x: Floats) -> Floats:
    """What Stirling's formula leaves out of log Γ(x), for x of 16 or more."""
    r = 1 / (x * x)
    return (1 / 12 - r * (1 / 360 - r * (1 / 1260 - r * (1 / 1680 - r * (1 / 1188 - r * (691 / 360360)))))) / x


def log_gamma(value: Numeric) -> Wide:
    """log Γ, to about 1e-15 however large it is; NaN unless the value is positive."""
    x = Wide.of(value)
    small = x.hi < 16
    lifted: Wide = x + where(small, 16.0, 0.0)
    result: Wide = (lifted - 0.5) * log(lifted) - lifted + HALF_LOG_TAU + stirling_rest(lifted.hi)
    if not np.any(small):
        return result
    start = where(small & (x.hi > 0), x.hi, math.nan)
    return result - log(where(small, math.prod(start + k for k in range(16)), 1.0))


def parts(x: Wide) -> tuple[Real, Real]:
    """As a multiple of 256 and a multiple of 2**-43: two terms that add exactly to others like them."""
    coarse = on_grid(x.hi, 8)
    return coarse, on_grid(x.hi - coarse + x.lo, -43)


@lru_cache(maxsize=4096)
def _log_factorial(count: float) -> tuple[Real, Real]:
    return parts(log_gamma(count + 1))


@cache
def _log_factorials(width: int) -> tuple[Floats, Floats]:
    coarse, fine = parts(log_gamma(np.arange(1.0, 2**width + 1)))
    return np.asarray(coarse), np.asarray(fine)


def log_factorial(counts: Real) -> tuple[Real, Real]:
    """The `parts` of log(count!), for a whole float or an array of them."""
    if not isinstance(counts, np.ndarray):
        return _log_factorial(float(counts))
    width = int(counts.max(initial=0)).bit_length()
    if width > 18:
        return parts(log_gamma(counts + 1))
    coarse, fine = _log_factorials(width)
    index = counts.astype(np.intp)
    return coarse.take(index) if coarse[-1] else 0.0, fine.take(index)
