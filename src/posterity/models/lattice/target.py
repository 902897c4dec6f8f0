"""The function that a lattice integrates: the prior, times the likelihood of some weighted rows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import NoReturn

import numpy as np

from posterity.core.types import Floats, Index
from posterity.errors import InputError
from posterity.models.lattice.unknowns import Unknown, typical_point

_CELLS = 1 << 14  # rows times points in one call, so that its arrays stay in the processor's cache


@dataclass(frozen=True)
class WeightedRows:
    """Rows of a model's inputs, and the power to which each one's likelihood is raised."""

    columns: Mapping[str, Floats]
    weights: Floats

    def __len__(self) -> int:
        return len(self.weights)

    def __getitem__(self, name: str) -> Floats:
        return self.columns[name]

    def take(self, index: Index) -> WeightedRows:
        return WeightedRows({name: cells[index] for name, cells in self.columns.items()}, self.weights[index])

    def table(self) -> Floats:
        """A line for each column, and a last one for the weights."""
        return np.array([*self.columns.values(), self.weights])

    def __add__(self, other: WeightedRows) -> WeightedRows:
        columns = {name: np.concatenate([cells, other[name]]) for name, cells in self.columns.items()}
        return WeightedRows(columns, np.concatenate([self.weights, other.weights]))

    def distinct(self) -> WeightedRows:
        """With equal rows as one, and none that weighs nothing. They are sorted, so their order leaves no trace."""
        rows = self if self.weights.all() else self.take(self.weights != 0)
        if len(rows) < 2:
            return rows
        keys = [cells for cells in (*rows.columns.values(), rows.weights) if (cells != cells[0]).any()]
        rows = rows.take(np.lexsort(keys[::-1])) if keys else rows
        differs = np.any([cells[1:] != cells[:-1] for cells in rows.columns.values()], axis=0)
        starts = np.flatnonzero(np.append(True, differs))
        return WeightedRows(rows.take(starts).columns, np.add.reduceat(rows.weights, starts))

    def thinned(self, most: int) -> WeightedRows:
        """About `most` rows that stand for all, with each input's extremes, since those set any hard edge."""
        if len(self) <= 2 * most:
            return self
        running = self.weights.cumsum()
        picks = np.searchsorted(running, (np.arange(most) + 0.5) / most * running[-1])
        extremes = np.unique([pick(cells) for cells in self.columns.values() for pick in (np.argmin, np.argmax)])
        return WeightedRows(self.take(picks).columns, np.full(most, running[-1] / most)) + self.take(extremes)


@dataclass(frozen=True)
class Target:
    """Points are arrays with a row for each unknown's coordinate."""

    unknowns: Mapping[str, Unknown]
    function: Callable[[Mapping[str, Floats], Mapping[str, Floats]], Floats]
    """The log likelihood of each row at each point."""
    describe: Callable[[WeightedRows], str]
    """Names the first of some rows, and the model."""
    rows: WeightedRows

    def of(self, rows: WeightedRows) -> Target:
        return replace(self, rows=rows)

    def log_density(self, points: Floats) -> Floats:
        """NaN where the function has no value, outside what the prior allows; that may be only an overflow."""
        priors = zip(self.unknowns.values(), points, strict=True)
        found = np.sum([unknown.log_density(u) for unknown, u in priors], axis=0)
        if (possible := found > -np.inf).all():
            return np.asarray(found + self.log_likelihood(points))
        found[possible] += self.log_likelihood(points[:, possible])
        return np.where(possible, found, -np.inf)

    def log_likelihood(self, points: Floats) -> Floats:
        found, values = np.zeros(points.shape[1]), self.values(points)
        step = max(_CELLS // max(len(found), 1), 1)
        for first in range(0, len(self.rows) if len(found) else 0, step):
            rows = self.rows.take(slice(first, first + step))
            found += np.dot(rows.weights, self._each(rows, values))
        if (broken := ~(found < np.inf)).any():
            low, high = np.transpose([unknown.plausible for unknown in self.unknowns.values()])
            if (plausible := broken & ((low <= points.T) & (high >= points.T)).all(axis=1)).any():
                self.refuse(points[:, plausible.argmax()])
            found[broken] = np.nan
        return found

    def probe(self) -> None:
        """Try the function on the rows, where there is no lattice to try it on."""
        self.log_likelihood(typical_point(self.unknowns))

    def refuse(self, point: Floats) -> NoReturn:
        """Name a row for which the function has no value at a point."""
        values = self.values(point[:, None])
        each = self._each(self.rows, values)[:, 0]
        at = int((each < np.inf).argmin())
        where = ", ".join(f"{name}={value[0]:g}" for name, value in values.items())
        raise InputError(
            f"{self.describe(self.rows.take(slice(at, None)))} is {'NaN' if np.isnan(each[at]) else 'infinite'} at "
            f"{where}. It must be a number, or -inf where the observation is impossible."
        )

    def values(self, points: Floats) -> dict[str, Floats]:
        return {name: each.coordinate.value(u) for (name, each), u in zip(self.unknowns.items(), points, strict=True)}

    def _each(self, rows: WeightedRows, values: Mapping[str, Floats]) -> Floats:
        shape = len(rows), len(next(iter(values.values())))
        try:
            # Copies, since the function may work in place.
            row = {name: cells[:, None].copy() for name, cells in rows.columns.items()}
            found = self.function(row, {name: cells.copy() for name, cells in values.items()})
            return found if np.shape(found) == shape else np.broadcast_to(found, shape)
        except Exception as error:
            for half in (slice(len(rows) // 2), slice(len(rows) // 2, None)) if len(rows) > 1 else ():
                self._each(rows.take(half), values)
            raise InputError(
                f"{self.describe(rows)} raised {type(error).__name__}: {str(error).rstrip('.')}. "
                "It is given arrays of rows and of unknowns, which broadcast."
            ) from error
