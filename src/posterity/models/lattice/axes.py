"""Where a lattice's nodes lie along one of its axes.

Nodes are the whole values of `t(z) = per_fold * sum(asinh((z - centre) / width))`, over the axis's foci. Near a focus
they are evenly spaced, and far from it they spread geometrically, so that few of them follow a heavy tail. The map is
smooth, which keeps the trapezoid rule's error exponentially small.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from posterity.core.types import Floats


@dataclass(frozen=True)
class Axis:
    first: int
    last: int
    per_fold: float = 0.0
    """How many nodes each focus puts in each e-fold of distance from it."""
    foci: tuple[tuple[float, float], ...] = ()
    """Each one's centre and width. A discrete unknown has none: its nodes are the integers."""

    @property
    def size(self) -> int:
        return self.last - self.first + 1

    def index(self, z: Floats) -> Floats:
        if not self.foci:
            return z
        folds: Floats = np.sum([np.arcsinh((z - centre) / width) for centre, width in self.foci], axis=0)
        return self.per_fold * folds

    def position(self, t: Floats) -> Floats:
        """The reverse of `index`."""
        if not self.foci:
            return t
        each = np.array([centre + width * np.sinh(t / self.per_fold / len(self.foci)) for centre, width in self.foci])
        if len(each) == 1:
            return np.asarray(each[0])
        # It lies among those. A table that is fine at every focus gives a start, which Newton's method finishes.
        ends = np.array([each.min(), each.max()])
        table = np.unique(np.concatenate([_about(centre, width, ends) for centre, width in self.foci]))
        z = np.interp(t, self.index(table), table)
        for _ in range(3):
            z = z - (self.index(z) - t) * self.spacing(z)
        return np.asarray(z)

    def spacing(self, z: Floats) -> Floats:
        if not self.foci:
            return np.ones_like(z)
        slope: Floats = np.sum([1 / np.hypot(z - centre, width) for centre, width in self.foci], axis=0)
        return 1 / (self.per_fold * slope)

    def nodes(self, parts: int = 1) -> Floats:
        """With each gap cut into so many parts."""
        return self.position(self.first + np.arange((self.size - 1) * parts + 1) / parts)

    def spanning(self, low: float, high: float) -> Axis:
        first, last = np.nan_to_num(self.index(np.array([low, high])), posinf=2.0**53, neginf=-(2.0**53))
        return replace(self, first=math.floor(first), last=math.ceil(last))

    def finer(self, factor: float) -> Axis:
        return self._remapped(replace(self, per_fold=self.per_fold * factor))

    def focused(self, node: int) -> Axis:
        """With more nodes about one of them: by a new focus, or by narrowing one that is already there."""
        z = self.position(np.array([float(self.first + node)]))
        centre, width = float(z[0]), float(self.spacing(z)[0]) * self.per_fold
        others = tuple(focus for focus in self.foci[1:] if abs(focus[0] - centre) > focus[1] * 2)
        narrowing = 3 if len(others) == len(self.foci) - 1 else 10
        return self._remapped(replace(self, foci=(self.foci[0], *others, (centre, width / narrowing))))

    def _remapped(self, other: Axis) -> Axis:
        return other.spanning(*self.position(np.array([self.first, self.last], float)))


def _about(centre: float, width: float, ends: Floats) -> Floats:
    first, last = np.arcsinh((ends - centre) / width)
    return np.asarray(centre + width * np.sinh(np.arange(first - 0.1, last + 0.2, 0.1)))
