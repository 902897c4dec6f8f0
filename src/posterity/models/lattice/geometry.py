"""A lattice: the product of an axis for each unknown, perhaps sheared to lie along a ridge."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from posterity.core.types import Floats
from posterity.models.lattice.axes import Axis


@dataclass(frozen=True)
class Lattice:
    """A node's coordinates are `origin + shear @ z`, where z has its position on each axis."""

    axes: tuple[Axis, ...]
    origin: tuple[float, ...]
    shear: tuple[tuple[float, ...], ...]
    """Its determinant is 1, and so is each entry of its diagonal."""

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(axis.size for axis in self.axes)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def aligned(self) -> tuple[int, ...]:
        """The unknowns that change along their own axis only, so that a sum over the other axes is their marginal."""
        return tuple(at for at, row in enumerate(self.shear) if np.count_nonzero(row) == 1)

    @cached_property
    def nodes(self) -> tuple[Floats, ...]:
        return tuple(axis.nodes() for axis in self.axes)

    @cached_property
    def points(self) -> Floats:
        """The nodes' coordinates, with a row for each unknown."""
        return self.product(self.nodes)

    def product(self, positions: Sequence[Floats]) -> Floats:
        """The coordinates of every combination of positions on the axes."""
        return self.placed(np.reshape(np.meshgrid(*positions, indexing="ij"), (len(positions), -1)))

    def placed(self, z: Floats) -> Floats:
        found: Floats = np.array(self.origin)[:, None] + np.array(self.shear) @ z
        return found

    @cached_property
    def log_volumes(self) -> Floats:
        """The trapezoid rule's weights."""
        each = [np.log(axis.spacing(z)) for axis, z in zip(self.axes, self.nodes, strict=True)]
        return np.asarray(sum(np.ix_(*each)))

    def with_axes(self, axes: Sequence[Axis]) -> Lattice:
        return replace(self, axes=tuple(axes))

    def written(self) -> list[float]:
        numbers = [*self.origin, *np.ravel(self.shear)]
        for axis in self.axes:
            numbers += [axis.first, axis.last, axis.per_fold, len(axis.foci), *np.ravel(axis.foci)]
        return numbers

    @staticmethod
    def read(numbers: Iterator[float], unknowns: int) -> Lattice:
        """The reverse of `written`. It takes no more of the numbers than are its own."""

        def take(count: int) -> tuple[float, ...]:
            return tuple(next(numbers) for _ in range(count))

        origin, shear, axes = take(unknowns), tuple(take(unknowns) for _ in range(unknowns)), []
        for _ in range(unknowns):
            first, last, per_fold, foci = take(4)
            pairs = tuple((next(numbers), next(numbers)) for _ in range(int(foci)))
            axes.append(Axis(int(first), int(last), per_fold, pairs))
        return Lattice(tuple(axes), origin, shear)
