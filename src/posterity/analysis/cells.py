"""A test's data as a table, with a row for each period and a column for each arm."""

from typing import NamedTuple

import numpy as np

from posterity.core.totals import Layout, Term, Totals
from posterity.core.types import Floats, Ints, Mask
from posterity.models.base import Model, Row


class RowSquares(Model):
    """Sums a family's rows as outcomes and sizes with their squares, which the stored totals don't hold."""

    kind = "squares"

    family: Model

    def sums(self) -> Layout:
        return dict.fromkeys(("outcome", "size", "outcome*outcome", "outcome*size", "size*size"), 0)

    def terms(self, row: Row) -> dict[str, Term]:
        outcome, size = self.family.row_outcome_and_size(row)
        factors = {"outcome": outcome, "size": size}
        return {name: tuple(factors[each] for each in name.split("*")) for name in self.sums()}


class Cells(NamedTuple):
    """A residual is an observation's outcome less its size times its cell's rate."""

    observations: Floats
    outcome: Floats
    size: Floats
    squared_sizes: Floats
    squared_residuals: Floats
    residuals_by_size: Floats

    @staticmethod
    def of(model: Model, totals: Totals, periods: Ints, arms: Ints, width: int) -> Cells:
        """From each period and arm's totals: of `RowSquares`; or of a family, whose rows are then taken to be alike."""
        observations = totals["observations"].rounded()
        zeros = np.zeros(len(observations))
        if isinstance(model, RowSquares):
            y, n, yy, yn, nn = (totals[name] for name in model.sums())
            residuals = (yy * n * n - yn * y * n * 2 + nn * y * y) / (n * n), (yn * n - nn * y) / n
            sums = y.rounded(), n.rounded(), nn.rounded(), *map(np.nan_to_num, residuals)
        elif model.kernel and model.reduces_to_sums:
            outcome, size = (each.rounded() for each in model.outcome_and_size(totals))
            sums = outcome, size, size * size / np.maximum(observations, 1), zeros, zeros
        else:
            sums = zeros, observations, observations, zeros, zeros
        labels, places = np.unique(periods, return_inverse=True)
        tables = np.zeros((len(Cells._fields), len(labels), width))
        tables[:, places, arms] = observations, *sums
        return Cells(*tables)

    @property
    def rates(self) -> Floats:
        """0 in an empty cell."""
        return np.divide(self.outcome, self.size, out=np.zeros(self.size.shape), where=self.size > 0)

    @property
    def present(self) -> Mask:
        return self.size > 0

    @property
    def matched(self) -> Mask:
        """The periods in which every arm that has data has as many rows."""
        rows = self.observations[:, self.present.any(axis=0)]
        return np.asarray((rows == rows[:, :1]).all(axis=1))

    def take(self, periods: Mask | slice) -> Cells:
        return Cells(*(table[periods] for table in self))
