"""Numbers that add, subtract and multiply without rounding, and sums of floats that produce them.

A result depends only on the values that went in, never on their order or grouping. That is the whole reason why
batch and sequential updating agree bit for bit.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, final

import numpy as np
from numpy.typing import NDArray

from posterity.core.types import Floats, Integers, Ints, Picks, Real

Reduce = Callable[[Floats], Floats]
type Operand = "Exact | Real | Integers"

_ROOM = 62  # bits that an int64 holds with one addition to spare


@final
class Exact:
    """`ints * 2**exponent`: one number, or an array of them.

    `ints` is a Python int, an int64 array while that is wide enough, or else an array of Python ints.
    `+`, `-` and `*` are exact and accept floats; `/` and `rounded()` round once, to floats.
    """

    __slots__ = ("exponent", "ints")
    __array_ufunc__ = None  # so that `array * exact` comes here

    def __init__(self, ints: int | Integers, exponent: int = 0) -> None:
        self.ints: Any = ints  # an int or an array: the caller knows which, and mypy can't follow shapes
        self.exponent = exponent

    @staticmethod
    def of(value: Operand) -> Exact:
        """The exact value of a finite float, an int, or an array of either."""
        if type(value) is Exact:
            return value
        if isinstance(value, float | int):
            numerator, denominator = value.as_integer_ratio()
            return Exact(numerator, 1 - denominator.bit_length())
        array: NDArray[Any] = np.asarray(value)
        if not array.ndim:
            return Exact.of(array.item())
        if array.dtype.kind != "f":
            return Exact(array if array.dtype == object else array.astype(np.int64))
        if (np.abs(array) < 2.0**_ROOM).all() and (array == np.rint(array)).all():
            return Exact(array.astype(np.int64))
        fractions, exponents = np.frexp(array)
        lowest = int(exponents[array != 0].min())
        ints = np.ldexp(fractions, 53).astype(np.int64).astype(object)
        return Exact(ints << np.maximum(exponents - lowest, 0).astype(object), lowest - 53)

    @staticmethod
    def join(parts: Sequence[Exact]) -> Exact:
        """Arrays, end to end."""
        exponent = min(part.exponent for part in parts)
        return Exact(np.concatenate([_shifted(part.ints, part.exponent - exponent) for part in parts]), exponent)

    def __add__(self, other: Operand) -> Exact:
        a, b, exponent = _aligned(self, other)
        return Exact(a + b, exponent)

    def __sub__(self, other: Operand) -> Exact:
        a, b, exponent = _aligned(self, other)
        return Exact(a - b, exponent)

    def __rsub__(self, other: Operand) -> Exact:
        return Exact.of(other) - self

    def __neg__(self) -> Exact:
        return Exact(-self.ints, self.exponent)

    def __mul__(self, other: Operand) -> Exact:
        other = Exact.of(other)
        a, b = self.ints, other.ints
        if (type(a) is not int or type(b) is not int) and max(bits(a), 1) + max(bits(b), 1) > _ROOM:
            a, b = _wide(a), _wide(b)
        return Exact(a * b, self.exponent + other.exponent)

    __radd__ = __add__
    __rmul__ = __mul__

    def __truediv__(self, other: Operand) -> Any:
        """The correctly rounded quotient; NaN where the divisor is zero."""
        a, b, _ = _aligned(self, other)
        if type(a) is int and type(b) is int:
            return _quotient(a, b)
        if max(bits(a), bits(b)) <= 53:
            return np.asarray(a, float) / np.where(b == 0, np.nan, np.asarray(b, float))
        return np.asarray(np.frompyfunc(_quotient, 2, 1)(_wide(a), _wide(b)), float)

    def rounded(self) -> Any:
        """The nearest float, or floats."""
        if self.exponent > -1000:  # no result is subnormal, so scaling doesn't round a second time
            try:
                if type(self.ints) is int:
                    return math.ldexp(self.ints, self.exponent)
                with np.errstate(over="ignore"):
                    return np.ldexp(self.ints.astype(float), self.exponent)
            except OverflowError:
                pass
        return self / 1

    def whole(self) -> Any:
        """As integers, which the value must be."""
        return _shifted(self.ints, self.exponent) if self.exponent >= 0 else self.ints >> -self.exponent

    def __getitem__(self, index: Picks) -> Exact:
        ints = self.ints[index]
        return Exact(ints if isinstance(ints, np.ndarray) else int(ints), self.exponent)

    def summed(self, add: Callable[[Integers], Integers | np.integer], count: int) -> Exact:
        """Apply `add`, a numpy sum (`cumsum`, `reduceat`, ...) of at most `count` entries, without overflow."""
        narrow = self.ints.dtype != object and bits(self.ints) + count.bit_length() <= _ROOM
        ints = add(self.ints if narrow else _wide(self.ints))
        return Exact(ints if isinstance(ints, np.ndarray) else int(ints), self.exponent)

    def __repr__(self) -> str:
        return f"Exact({self.rounded()})"


def bits(ints: int | Integers) -> int:
    """The width of the largest magnitude."""
    if isinstance(ints, int):
        return ints.bit_length()
    return max(int(ints.max()), -int(ints.min())).bit_length() if ints.size else 0


def _wide(ints: Any) -> Any:
    return ints if type(ints) is int else ints.astype(object, copy=False)


def _fits(ints: int | Integers, shift: int = 0) -> bool:
    return (isinstance(ints, int) or ints.dtype != object) and bits(ints) + shift <= _ROOM


def _shifted(ints: Any, shift: int) -> Any:
    return (ints if _fits(ints, shift) else _wide(ints)) << shift if shift else ints


def _aligned(first: Exact, second: Operand) -> tuple[Any, Any, int]:
    """Both operands' integers at one exponent, in a type that holds their sum."""
    if type(second) is not Exact:
        second = Exact.of(second)
    a, b, gap = first.ints, second.ints, first.exponent - second.exponent
    if type(a) is int and type(b) is int:
        return (a << gap, b, second.exponent) if gap >= 0 else (a, b << -gap, first.exponent)
    a, b = _shifted(a, max(gap, 0)), _shifted(b, max(-gap, 0))
    if not (_fits(a) and _fits(b)):
        a, b = _wide(a), _wide(b)
    return a, b, min(first.exponent, second.exponent)


def _quotient(a: int, b: int) -> float:
    try:
        return a / b if a else 0 / abs(b)  # never -0.0
    except ZeroDivisionError:
        return math.nan
    except OverflowError:
        return math.inf if (a > 0) == (b > 0) else -math.inf


def two_product[Number: (float, Floats)](a: Number, b: Number) -> tuple[Number, Number]:
    """The rounded product of floats or arrays, and its rounding error (Dekker)."""
    a_high, a_low = _halves(a)
    b_high, b_low = (a_high, a_low) if b is a else _halves(b)
    product = a * b
    error = a_high * b_high
    error -= product
    error += a_high * b_low
    error += a_low * b_high
    error += a_low * b_low
    return product, error


def _halves[Number: (float, Floats)](values: Number) -> tuple[Number, Number]:
    high = values * 134217729.0  # 2**27 + 1
    high -= high - values
    return high, values - high


def sum_of_products(factors: Sequence[Floats], reduce: Reduce) -> Exact | None:
    """`reduce(factors[0] * factors[1] * ...)` without rounding, or None if every product is zero.

    `reduce` is any way of adding up entries by group, such as `bincount` or `reduceat`.
    """
    result, factors = None, list(factors)
    for position in range(len(factors) - 1, -1, -1):  # a factor of zeros and ones can't cause rounding
        factor = factors[position]
        if len(factors) > 1 and {*factor[:9].tolist()} <= {0, 1} and ((factor == 0) | (factor == 1)).all():
            del factors[position]
            factors[0] = factors[0] * factor
    for tame, exponent in _tamed(factors, 0):
        parts = [tame[0]]
        for factor in tame[1:]:
            parts = [half for part in parts for half in two_product(part, factor)]
        for part in parts:
            for ints, unit in _extracted(part, reduce):
                piece = Exact(ints, unit + exponent)
                result = piece if result is None else result + piece
    return result


def _tamed(factors: list[Floats], exponent: int) -> Iterator[tuple[list[Floats], int]]:
    """Split rows by magnitude and rescale them, until no product or rounding error leaves the float range."""
    limit = 2.0 ** (1000 // len(factors) - 53)
    for position, factor in enumerate(factors):
        if position and factor is factors[position - 1]:
            continue
        low = factor.min(initial=limit)
        top = max(factor.max(initial=0), -low)
        if top < limit and (len(factors) == 1 or low > 1 / limit or not _has_tiny(factor, 1 / limit)):
            continue
        shift = math.frexp(top)[1]
        large = np.abs(factor) > math.ldexp(2 / limit, shift)
        scaled = [np.where(large, other, 0.0) for other in factors]
        scaled[position] = np.ldexp(scaled[position], -shift)
        yield from _tamed(scaled, exponent + shift)
        if factor[~large].any():
            yield from _tamed([np.where(large, 0.0, other) for other in factors], exponent)
        return
    yield factors, exponent


def _has_tiny(values: Floats, bound: float) -> bool:
    return bool(np.count_nonzero(np.abs(values) < bound) > np.count_nonzero(values == 0))


def _extracted(values: Floats, reduce: Reduce) -> Iterator[tuple[Ints, int]]:
    """Peel off the leading bits of all values at once (Rump, Ogita and Oishi's extraction).

    Adding and subtracting a large number leaves multiples of one unit, few enough bits wide to sum without rounding.
    """
    headroom = max(len(values).bit_length(), 2)
    while top := max(values.max(initial=0), -values.min(initial=0)):
        unit = max(math.frexp(top)[1] + headroom - 53, -1074)
        large = math.ldexp(1.5, unit + 52)
        part = values + large
        part -= large
        ints = np.ldexp(reduce(part), -unit).astype(np.int64)
        if used := int(np.bitwise_or.reduce(ints, axis=None)):
            spare = min((used & -used).bit_length() - 1, max(-unit, 0))  # so that whole numbers stay small
            yield ints >> spare, unit + spare
        values = np.subtract(values, part, out=part)
