"""One unknown's distribution for many keys, from the lattices' sums over the other unknowns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
lazy from scipy import special

from posterity.core.types import Floats, Ints, Mask
from posterity.models.distributions import Discrete, Distribution, Mapped, transformed
from posterity.models.distributions.mapped import SCALES
from posterity.models.fields import check_cells
from posterity.models.lattice.coordinates import Coordinate
from posterity.models.lattice.smoothness import interpolated
from posterity.models.lattice.survey import Survey

_PARTS = 8
_FLOOR = 760.0  # a fall in log density that takes it past the least float
_INVERSES: dict[str, Callable[[Floats], Floats]] = {
    "logit": lambda y: special.expit(y),
    "odds": lambda y: 1 - 1 / (1 + np.maximum(y, 0)),
    "log": np.exp,
    "reciprocal": lambda y: 1 / np.maximum(y, 0),
}


class Knots(NamedTuple):
    """One key's density after another's. For its running sums, its logarithm is straight from knot to knot."""

    y: Floats
    log_density: Floats
    """Raised by a twelfth of the bend, which gives a chord under a hump the hump's own mass."""
    bend: Floats
    """Minus the second difference of the log density."""
    below: Floats
    above: Floats


@dataclass(eq=False)
class Tabulated(Distribution):
    """Each entry has the knots from `first` to `last`.

    They lie on the unknown's coordinate, less `centre`. On the real line they lie on the asinh of that over `width`,
    where a power's tail is a straight line too.
    """

    first: Ints
    last: Ints
    centre: Floats
    width: Floats
    average: Floats
    spread: Floats
    knots: Knots
    coordinate: Coordinate

    def __post_init__(self) -> None:
        self.support = self.coordinate.low, self.coordinate.high  # type: ignore[misc]

    def _value(self, y: Floats) -> Floats:
        return self.coordinate.value(self.centre + (self.width * np.sinh(y) if _is_line(self.coordinate) else y))

    def _place(self, x: Floats) -> Floats:
        away = self.coordinate.position(x) - self.centre
        return np.arcsinh(away / self.width) if _is_line(self.coordinate) else away

    def _log_slope(self, y: Floats) -> Floats:
        if _is_line(self.coordinate):
            return np.log(self.width / 2) + np.logaddexp(y, -y)
        return self.coordinate.log_slope(self.centre + y)

    def _cell(self, passed: Callable[[Ints], Mask], like: Floats) -> Ints:
        """By bisection, each entry's last knot that is `passed`; but never the last of all."""
        shape = np.broadcast_shapes(np.shape(self.first), np.shape(like))
        low, high = np.broadcast_to(self.first, shape), np.broadcast_to(self.last, shape)
        while (high - low > 1).any():
            middle = (low + high) >> 1
            beyond = passed(middle) | (middle == low)
            low, high = np.where(beyond, middle, low), np.where(beyond, high, middle)
        return low

    def _located(self, x: Floats) -> tuple[Ints, Floats, Floats]:
        """Each value's cell, its place, and the log density there."""
        y, logs = self.knots.y, self.knots.log_density
        place = np.clip(self._place(x), y[self.first], y[self.last])
        at = self._cell(lambda knot: y[knot] <= place, place)
        return at, place, logs[at] + (logs[at + 1] - logs[at]) * (place - y[at]) / (y[at + 1] - y[at])

    def tail(self, x: Floats, upper: bool) -> Floats:
        at, place, log_density = self._located(x)
        end, beyond = (at + 1, self.knots.above) if upper else (at, self.knots.below)
        inside = _mass(np.abs(place - self.knots.y[end]), log_density, self.knots.log_density[end])
        return np.minimum(beyond[end] + inside, 1)

    def quantile(self, q: Floats, upper: bool) -> Floats:
        y, logs, _, below, above = self.knots
        from_top = (q > 0.5) != upper  # the nearer end, where the running sum has its digits
        q = np.minimum(q, 1 - q)
        at = self._cell(lambda knot: np.where(from_top, above[knot] >= q, below[knot] <= q), q)
        start, end = at + from_top, at + ~from_top
        length, rise = y[end] - y[start], logs[end] - logs[start]
        rise = np.where(rise == 0, 1e-100, rise)
        reach = np.log((q - np.where(from_top, above[start], below[start])) * np.abs(rise / length)) - logs[start]
        share = np.where(rise > 0, np.logaddexp(0, reach), np.log1p(-np.exp(np.minimum(reach, 0)))) / rise
        ends = np.where(from_top, np.inf, -np.inf) + 0 * length
        return self._value(np.where(q == 0, ends, y[start] + np.minimum(share, 1) * length))

    def log_density(self, x: Floats) -> Floats:
        at, place, found = self._located(x)
        y, bend = self.knots.y, self.knots.bend
        share = (place - y[at]) / (y[at + 1] - y[at])
        found = found + (bend[at] + (bend[at + 1] - bend[at]) * share) * (share * (1 - share) / 2 - 1 / 12)
        outside = (place == self.knots.y[self.first]) | (place == self.knots.y[self.last])
        return np.where(outside, -np.inf, found - self._log_slope(place))

    def moments(self) -> tuple[Floats, Floats]:
        return self.average, self.spread

    def peak(self) -> Floats:
        found = np.empty(self.shape)
        for index in np.ndindex(self.shape):
            found[index] = (self[index] if index else self)._one_peak()
        return found

    def _one_peak(self) -> Floats:
        """The top of the parabola through the densest knot and its neighbours; or, at a hard edge, that knot."""
        inner = slice(self.first + 1, self.last)
        y = self.knots.y[inner]
        logs = self.knots.log_density[inner] - self._log_slope(y)
        top = int(np.argmax(logs >= logs.max() - 1e-9))
        if not 0 < top < len(y) - 1:
            return self._value(y[top] + (np.inf if top else -np.inf))
        near = slice(top - 1, top + 2)
        slopes, middles = np.diff(logs[near]) / np.diff(y[near]), (y[near][1:] + y[near][:-1]) / 2
        return self._value(np.asarray(np.interp(0, -slopes, middles) if np.ptp(logs[near]) < 0.1 else y[top]))

    def rescaled(self, name: str) -> Distribution:
        low, high = self.support
        if low < 0 or (name in ("logit", "odds") and high > 1):
            return super().rescaled(name)
        found = transformed(self, SCALES[name])
        assert isinstance(found, Mapped)
        return replace(found, map=found.map._replace(inverse=_INVERSES[name], rising=name != "reciprocal"))

    @classmethod
    def stack(cls, parts: Sequence[Self]) -> Self:
        offsets = np.cumsum([0, *(len(part.knots.y) for part in parts)])
        knots = Knots(*map(np.concatenate, zip(*(part.knots for part in parts), strict=True)))
        moved = zip(parts, offsets, strict=False)
        return super().stack([replace(p, first=p.first + by, last=p.last + by, knots=knots) for p, by in moved])


@dataclass(eq=False)
class Enumerated(Discrete):
    """The points that hold a discrete unknown's mass. A tail beyond them may still leave it with no moments."""

    average: Floats
    spread: Floats

    def moments(self) -> tuple[Floats, Floats]:
        return self.average, self.spread


class Section(NamedTuple):
    """One key's marginal: where its nodes or knots are, and their masses or log densities."""

    places: Floats
    heights: Floats
    centre: float = np.nan
    width: float = np.nan


UNDEFINED = Section(np.full(3, np.nan), np.full(3, np.nan))


def section(survey: Survey, at: int) -> Section:
    axis, centre, unknown = survey.lattice.axes[at], survey.lattice.origin[at], survey.unknowns[at]
    masses = survey.marginal(at)
    if unknown.discrete:
        return Section(unknown.coordinate.value(centre + survey.lattice.nodes[at]), masses)
    z, width = axis.nodes(_PARTS), axis.foci[0][1]
    y, logs = z, interpolated(np.log(masses), _PARTS) - np.log(axis.spacing(z))
    if _is_line(unknown.coordinate):
        y, logs = np.arcsinh(z / width), logs + np.log(np.hypot(z, width))
    logs = np.fmax(logs - logs.max(), -_FLOOR)
    # Each tail goes on at its last slope, until nothing is left of it.
    ends, inside = [0, -1], [_PARTS, -1 - _PARTS]
    beyond = y[ends] + (y[ends] - y[inside]) * _FLOOR / np.maximum(logs[inside] - logs[ends], 0.03)
    y = np.concatenate([beyond[:1], y, beyond[1:]])
    return Section(y, np.concatenate([logs[:1] - _FLOOR, logs, logs[-1:] - _FLOOR]), centre, width)


def tabulated(sections: Sequence[Section], moments: Floats, coordinate: Coordinate) -> Tabulated:
    tables = [np.empty((len(Knots._fields), 0))]
    for y, logs, _, _ in sections:
        gaps, table = np.diff(y), np.zeros((len(Knots._fields), len(y)))
        table[2, 2:-2] = np.clip(-np.diff(np.diff(logs) / gaps) * (gaps[1:] + gaps[:-1]) / 2, -0.1, 0.1)[1:-1]
        logs = logs + table[2] / 12
        masses = _mass(gaps, logs[:-1], logs[1:])
        total = masses.sum()
        table[0], table[1] = y, logs - np.log(total)
        table[3, 1:], table[4, -2::-1] = masses.cumsum() / total, masses[::-1].cumsum() / total
        tables.append(table)
    bounds = np.cumsum([table.shape[1] for table in tables])
    centres, widths = np.array([(each.centre, each.width) for each in sections]).reshape(-1, 2).T
    knots = Knots(*np.hstack(tables))
    return Tabulated(bounds[:-1], bounds[1:] - 1, centres, widths, moments[:, 0], moments[:, 1], knots, coordinate)


def enumerated(sections: Sequence[Section], moments: Floats) -> Enumerated:
    defined = {at: each for at, each in enumerate(sections) if each is not UNDEFINED}
    points = np.unique(np.concatenate([each.places for each in defined.values()] or [np.zeros(1)]))
    check_cells(len(sections) * len(points), "probabilities")
    probabilities = np.full((len(sections), len(points)), np.nan)
    for at, each in defined.items():
        probabilities[at] = np.bincount(points.searchsorted(each.places), each.heights, len(points))
    return Enumerated(probabilities, points, moments[:, 0], moments[:, 1])


def _is_line(coordinate: Coordinate) -> bool:
    return type(coordinate) is Coordinate


def _mass(length: Floats, first: Floats, second: Floats) -> Floats:
    """Under a density whose logarithm is straight between two values."""
    found: Floats = length * np.exp(np.maximum(first, second)) * special.exprel(-np.abs(first - second))
    return found
