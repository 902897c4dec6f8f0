"""One key's state: its lattices with the log density at their nodes, or why it has none."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from posterity.core.types import Floats
from posterity.models.lattice.geometry import Lattice
from posterity.models.lattice.laying import UnresolvedError, lay
from posterity.models.lattice.search import find_modes
from posterity.models.lattice.survey import KEPT, Survey
from posterity.models.lattice.target import Target, WeightedRows
from posterity.models.lattice.unknowns import Unknown
from posterity.models.states import States

_GROWTH = 1.5  # of the rows' weight, after which the search for modes is made again
_SCOUTS = 24
_FEW_ROWS, _MANY_POINTS, _QUICK_CELLS = 64, 1500, 1 << 22
_SAFE_DEPTH, _SCOUT_RISE = 25.0, 5.0  # in log density


class Status(IntEnum):
    EMPTY = 0
    """There are no rows, so the posterior is the model's prior."""
    LAID = 1
    IMPROPER = 2
    UNBOUNDED = 3
    UNRESOLVED = 4
    IMPOSSIBLE = 5
    STALE = 6


@dataclass(frozen=True)
class Coverage:
    """Where a key's density is kept: on lattices, and at scouts, which watch for mass that gathers anywhere else."""

    lattices: tuple[Lattice, ...]
    orders: tuple[int, ...]
    """The highest moment for which each lattice was made accurate."""
    scouts: Floats
    ceilings: Floats
    """How near each scout's log density may come to the highest on the lattices."""

    @cached_property
    def points(self) -> Floats:
        return np.hstack([*(lattice.points for lattice in self.lattices), self.scouts])

    def surveys(self, logs: Floats, unknowns: Sequence[Unknown]) -> list[Survey]:
        parts = np.split(logs, np.cumsum([lattice.size for lattice in self.lattices]))
        return [Survey(lattice, part, unknowns) for lattice, part in zip(self.lattices, parts, strict=False)]

    def written(self) -> Floats:
        lattices = [lattice.written() for lattice in self.lattices]
        head = [len(self.scouts), len(self.lattices), *self.orders]
        return np.concatenate([head, *lattices, np.vstack([self.scouts, self.ceilings]).ravel()])

    @staticmethod
    @lru_cache(maxsize=16)
    def read(written: bytes) -> Coverage:
        numbers = iter(np.frombuffer(written).tolist())
        unknowns, count = int(next(numbers)), int(next(numbers))
        orders = tuple(int(next(numbers)) for _ in range(count))
        lattices = tuple(Lattice.read(numbers, unknowns) for _ in range(count))
        rest = np.reshape(list(numbers), (unknowns + 1, -1))
        return Coverage(lattices, orders, rest[:-1], rest[-1])


class Fit(NamedTuple):
    status: Status
    moments: Floats
    """A mean and an sd for each unknown."""
    log_mass: float = np.nan
    room: float = 0.0
    """The weight of further rows that it may take before it is fitted anew."""
    layout: Floats = np.empty(0)
    """Its coverage, written."""
    values: Floats = np.empty(0)
    """The log density at the coverage's points, unless it is worked out from `rows` when it is needed."""
    rows: Floats = np.empty(0)
    """A table of all its rows, where that is far smaller. While it is improper, of those that make it so."""

    @staticmethod
    def without_lattice(status: Status, unknowns: int) -> Fit:
        return Fit(status, np.full((unknowns, 2), np.nan))

    @property
    def coverage(self) -> Coverage:
        return Coverage.read(self.layout.tobytes())


def as_states(fits: Sequence[Fit], unknowns: int) -> States:
    return States(
        status=np.array([fit.status for fit in fits], np.int8),
        moments=np.array([fit.moments for fit in fits], float).reshape(-1, unknowns, 2),
        log_mass=np.array([fit.log_mass for fit in fits], float),
        room=np.array([fit.room for fit in fits], float),
        layout=np.fromiter((fit.layout for fit in fits), object, len(fits)),
        values=np.fromiter((fit.values for fit in fits), object, len(fits)),
        rows=np.fromiter((fit.rows for fit in fits), object, len(fits)),
    )


def fit_at(states: States, at: int) -> Fit:
    return Fit(Status(states["status"][at]), *(states[name][at] for name in Fit._fields[1:]))


def compacted(fit: Fit, rows: WeightedRows) -> Fit:
    """A few rows leave a wide posterior, which needs many points. Then the rows are kept, and not the values."""
    worthwhile = len(rows) <= _FEW_ROWS and _MANY_POINTS < len(fit.values) <= _QUICK_CELLS / max(len(rows), 1)
    return fit._replace(values=np.empty(0), rows=rows.table()) if worthwhile else fit


def fitted(target: Target, patience: int) -> Fit:
    """From all of a key's rows."""
    unknowns = list(target.unknowns.values())
    modes, candidates = find_modes(target, patience)
    if not modes:
        return Fit.without_lattice(Status.IMPOSSIBLE, len(unknowns))
    try:
        lattices, logs, orders = zip(*lay(target, modes), strict=True)
    except UnresolvedError as error:
        return Fit.without_lattice(Status.UNBOUNDED if error.unbounded else Status.UNRESOLVED, len(unknowns))
    scouts = np.column_stack([*(mode.point for mode in modes[1:]), candidates[:, : _SCOUTS * (patience > 1)]])
    heights, top = np.fmax(target.log_density(scouts), -np.inf), max(each.max() for each in logs)
    coverage = Coverage(lattices, orders, scouts, np.maximum(heights - top + _SCOUT_RISE, -_SAFE_DEPTH))
    values = np.concatenate([*map(np.ravel, logs), heights])
    room = (_GROWTH - 1) * float(target.rows.weights.sum())
    return _summarised(coverage, coverage.surveys(values, unknowns), room, coverage.written(), values)


def stepped(fit: Fit, target: Target) -> Fit:
    """After the target's rows as well: one pass over the points, and a check that they still hold the posterior."""
    coverage, unknowns = fit.coverage, list(target.unknowns.values())
    stale = Fit.without_lattice(Status.STALE, len(unknowns))
    if (room := fit.room - float(target.rows.weights.sum())) < 0 or min(coverage.orders) < 2:
        return stale
    values = fit.values + target.log_likelihood(coverage.points)
    nodes = len(values) - len(coverage.ceilings)
    if (broken := np.isnan(values)).any():
        if (fit.values[broken] > fit.values.max() - 2 * _SAFE_DEPTH).any():
            return stale
        values[broken] = -np.inf
    top = values[:nodes].max()
    if top == -np.inf or (values[nodes:] - top > coverage.ceilings).any():
        return stale
    surveys = coverage.surveys(values, unknowns)
    if not all(survey.meets(KEPT, 2) for survey in surveys):
        return stale
    return _summarised(coverage, surveys, room, fit.layout, values)


def _summarised(coverage: Coverage, surveys: Sequence[Survey], room: float, layout: Floats, values: Floats) -> Fit:
    moments = np.empty((len(coverage.scouts), 2))
    for survey, order in zip(surveys, coverage.orders, strict=True):
        moments[list(survey.lattice.aligned)] = survey.moments(order)
    return Fit(Status.LAID, moments, surveys[0].log_mass, room, layout, values)
