"""What a lattice's values say: the evidence and the moments, and whether the lattice can be trusted for them."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from posterity.core.types import Floats, Mask
from posterity.models.lattice.geometry import Lattice
from posterity.models.lattice.smoothness import roughness
from posterity.models.lattice.unknowns import Unknown


class Standard(NamedTuple):
    """The most that a lattice may leave in doubt, each as a share of an integral."""

    mass_on_face: float
    moment_on_face: float
    roughness: float


LAID = Standard(3e-8, 3e-7, 4e-5)
KEPT = Standard(5e-7, 5e-6, 1e-4)
"""A lattice is laid to a higher standard than it is kept to, so that it outlasts many rows."""

_MOST_BEYOND, _FALLING = 5e-5, 0.9
"""The mass that may lie past the range of floats, in a tail whose nodes each hold at most that share of the last."""

_MOMENT_SLACK = 5  # a tail quantile is about that much more sensitive than a moment to misplaced mass


class Survey:
    """`logs` is the log of prior times likelihood at each node, and is finite somewhere.

    The integrands are the density, and then its products with the distance from the median and with the square of
    that distance, for each unknown that the lattice is aligned with.
    """

    def __init__(self, lattice: Lattice, logs: Floats, unknowns: Sequence[Unknown]) -> None:
        self.lattice, self.unknowns = lattice, unknowns
        logs = logs.reshape(lattice.shape) + lattice.log_volumes
        top = logs.max()
        self.log_mass = float(top + np.log(np.exp(logs - top).sum()))
        self.logs: Floats = logs - self.log_mass
        self.masses: Floats = np.exp(self.logs)

    def profile(self, values: Floats, axis: int) -> Floats:
        """The sums over every other axis, of each of several arrays of the lattice's shape."""
        found: Floats = values.sum(axis=tuple(1 + other for other in range(self.logs.ndim) if other != axis))
        return found

    def marginal(self, axis: int) -> Floats:
        return np.asarray(self.profile(self.masses[None], axis)[0])

    @cached_property
    def _moments(self) -> tuple[Floats, list[tuple[float, float]]]:
        """What multiplies the density in each integrand, scaled to a mean of 1; and the means and sds."""
        factors, moments = np.ones((1 + 2 * len(self.lattice.aligned), *self.lattice.shape)), []
        for place, at in enumerate(self.lattice.aligned):
            masses, shape = self.marginal(at), [-1 if axis == at else 1 for axis in range(self.logs.ndim)]
            x = self.unknowns[at].coordinate.value(self.lattice.origin[at] + self.lattice.nodes[at])
            median = x[np.searchsorted(masses.cumsum(), 0.5)]
            unit = masses @ np.abs(x - median) or 1.0
            away = np.clip((x - median) / unit, -1e150, 1e150)
            shift, square = masses @ away, masses @ away**2
            moments.append((median + unit * shift, unit * np.sqrt(masses @ (away - shift) ** 2)))
            factors[1 + 2 * place] = np.abs(away).reshape(shape)
            factors[2 + 2 * place] = (away**2 / (square or 1.0)).reshape(shape)
        return factors, moments

    @cached_property
    def profiles(self) -> list[Floats]:
        """For each axis, each integrand's share at each node."""
        integrands = self._moments[0] * self.masses
        return [self.profile(integrands, axis) for axis in range(self.logs.ndim)]

    @cached_property
    def limits(self) -> Floats:
        """The first and last node that each axis may have."""
        found = []
        for axis, origin, unknown in zip(self.lattice.axes, self.lattice.origin, self.unknowns, strict=True):
            ends = unknown.coordinate.limits(origin, axis.foci[0][1] if axis.foci else 1.0)
            first, last = axis.index(np.array(ends, float) - origin)
            found.append((np.ceil(first), np.floor(last)))
        return np.array(found)

    @cached_property
    def _at_limit(self) -> Mask:
        ends = np.array([(axis.first, axis.last) for axis in self.lattice.axes])
        return np.asarray((ends - self.limits) * [-1, 1] >= 0)

    @cached_property
    def _faces(self) -> Floats:
        """Each integrand's share on each axis's two faces. Nothing lies past the end of a discrete unknown's range."""
        shares = np.stack([profile[:, [0, -1]] for profile in self.profiles], axis=1)
        discrete = np.array([[unknown.discrete] for unknown in self.unknowns])
        # Integers don't spread out as other nodes do, so many more of them may lie in the tail beyond a face.
        return np.where(discrete, shares * ~self._at_limit * np.array(self.lattice.shape)[:, None], shares)

    def _spilling(self, standard: Standard) -> Mask:
        allowed = np.full((len(self._faces), 1, 1), standard.moment_on_face)
        allowed[0] = standard.mass_on_face
        return ~(self._faces <= allowed)

    @property
    def _mass_beyond(self) -> Floats:
        """Past each axis's two faces, if its nodes' shares go on falling as they do there; infinite if they don't."""
        found = np.full(self._at_limit.shape, np.inf)
        for at, profile in enumerate(self.profiles):
            if not self.unknowns[at].discrete:
                face, inner = profile[0, [0, -1]], profile[0, [1, -2]]
                found[at] = np.where(face < _FALLING * inner, face * face / (inner - face), np.inf)
        return found

    @cached_property
    def converges(self) -> Mask:
        """Which integrands have fallen away wherever they can be followed no further."""
        spilling = self._spilling(KEPT) & self._at_limit
        spilling[0] &= ~(self._mass_beyond <= _MOST_BEYOND)
        found = ~np.asarray(spilling.any(axis=(1, 2)))
        found[2::2] &= found[1::2]
        return np.asarray(found)

    def wanted(self, order: int) -> Mask:
        """The integrands of the moments up to an order, that exist."""
        return np.asarray(self.converges & (np.array([0, *[1, 2] * len(self.lattice.aligned)]) <= order))

    def short(self, standard: Standard, order: int) -> Mask:
        """For each axis, the ends that must reach further."""
        return np.asarray(self._spilling(standard)[self.wanted(order)].any(axis=0) & ~self._at_limit)

    def errors(self, axis: int, order: int) -> Floats:
        """The share of an integral that an axis's spacing may misplace, about each of its nodes."""
        if self.unknowns[axis].discrete:
            return np.zeros(1)
        weights = np.maximum(self._moments[0][self.wanted(order)].max(axis=0) / _MOMENT_SLACK, 1)
        logs, masses, weights = (each.swapaxes(0, axis) for each in (self.logs, self.masses, weights))
        local = (roughness(logs, masses) * weights).reshape(len(logs), -1)
        if logs.ndim == 1:
            return local[:, 0]
        # A line that is only summed needs less than one that is interpolated: it is enough that its two halves agree.
        weighted = (masses * weights).reshape(local.shape)
        halves = np.abs(weighted[::2].sum(axis=0) - weighted[1::2].sum(axis=0))
        summed = local @ np.fmin(halves / local.sum(axis=0), 1)
        marginal = self.marginal(axis)
        own = roughness(np.log(marginal), marginal) * np.fmax(weighted.sum(axis=1) / np.maximum(marginal, 1e-300), 1)
        return np.asarray(np.maximum(summed, own))

    def meets(self, standard: Standard, order: int) -> bool:
        return (
            bool(self.converges[0])
            and not self.short(standard, order).any()
            and all(self.errors(axis, order).sum() <= standard.roughness for axis in range(self.logs.ndim))
        )

    def moments(self, order: int) -> Floats:
        """The mean and sd of each aligned unknown; NaN for those that don't exist, or are past the order."""
        return np.where(self.wanted(order)[1:].reshape(-1, 2), self._moments[1], np.nan)
