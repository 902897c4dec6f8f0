"""Each unknown is integrated over a coordinate that has no ends: itself, its logarithm, its logit, or an integer."""

import math
from dataclasses import dataclass

import numpy as np
lazy from scipy import special

from posterity.core.types import Floats

_LOG_RANGE = 690.0  # exp() of this is a float
_LOG_REACH = 300.0  # a ratio of exp() of this still has a square
_REACH = 1e10  # widths; a tail as heavy as Cauchy's has lost all that matters by then


@dataclass(frozen=True)
class Coordinate:
    """The real line as it is. `low` and `high` are the ends of the unknown's own range."""

    low: float = -math.inf
    high: float = math.inf

    def value(self, u: Floats) -> Floats:
        return u

    def position(self, x: Floats) -> Floats:
        """The reverse of `value`; not finite for a value out of range."""
        return x

    def log_slope(self, u: Floats) -> Floats:
        """Of the value against the coordinate."""
        return np.zeros_like(u)

    def limits(self, centre: float, width: float) -> tuple[float, float]:
        """How far a posterior of that centre and width is followed."""
        return centre - _REACH * width, centre + _REACH * width


@dataclass(frozen=True)
class HalfLine(Coordinate):
    """The logarithm of the distance from the range's one end, with the sign that makes it rise."""

    @property
    def _end_and_sign(self) -> tuple[float, int]:
        return (self.low, 1) if math.isfinite(self.low) else (self.high, -1)

    def value(self, u: Floats) -> Floats:
        end, sign = self._end_and_sign
        return np.asarray(end + sign * np.exp(u * sign))

    def position(self, x: Floats) -> Floats:
        end, sign = self._end_and_sign
        return np.asarray(sign * np.log(np.maximum(sign * (x - end), 0)))

    def log_slope(self, u: Floats) -> Floats:
        return u * self._end_and_sign[1]

    def limits(self, centre: float, width: float) -> tuple[float, float]:
        end, sign = self._end_and_sign
        near, far = max(_nearest(end), sign * centre - _LOG_RANGE), min(_LOG_RANGE, sign * centre + _LOG_REACH)
        return (near, far) if sign > 0 else (-far, -near)


@dataclass(frozen=True)
class Bounded(Coordinate):
    """The logit of the share of the way from one end to the other."""

    def value(self, u: Floats) -> Floats:
        inward = (self.high - self.low) * special.expit(-np.abs(u))
        return np.asarray(np.where(u < 0, self.low + inward, self.high - inward))

    def position(self, x: Floats) -> Floats:
        return np.asarray(np.log(np.maximum(x - self.low, 0)) - np.log(np.maximum(self.high - x, 0)))

    def log_slope(self, u: Floats) -> Floats:
        return np.asarray(math.log(self.high - self.low) - np.abs(u) - 2 * np.log1p(np.exp(-np.abs(u))))

    def limits(self, centre: float, width: float) -> tuple[float, float]:
        log_length = math.log(self.high - self.low)
        return _nearest(self.low) - log_length, log_length - _nearest(self.high)


@dataclass(frozen=True)
class Integers(Coordinate):
    """Whole numbers; or, for a prior that lists its `points`, positions in that list."""

    points: tuple[float, ...] = ()

    def value(self, u: Floats) -> Floats:
        if self.points:
            return np.take(self.points, u.astype(int), mode="clip")
        return u

    def position(self, x: Floats) -> Floats:
        return np.searchsorted(self.points, x).astype(float) if self.points else np.round(x)

    def limits(self, centre: float, width: float) -> tuple[float, float]:
        return (0, len(self.points) - 1) if self.points else (max(self.low, -(2.0**53)), min(self.high, 2.0**53))


def coordinate_for(low: float, high: float) -> Coordinate:
    """Of a continuous unknown with that range."""
    return (Coordinate, HalfLine, Bounded)[math.isfinite(low) + math.isfinite(high)](low, high)


def _nearest(end: float) -> float:
    """The logarithm of the least distance from an end that floats can tell."""
    return math.log(abs(end) * 2.0**-51) if end else -_LOG_RANGE
