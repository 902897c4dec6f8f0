"""Arms whose posteriors lie on a grid's points: the questions of `continuous`, by sums. Here arms can tie."""

from collections.abc import Sequence

import numpy as np

from posterity.analysis import quadrature
from posterity.core.types import Floats, Index
from posterity.models.distributions import Discrete
from posterity.models.fields import check_cells


class DiscreteArms:
    positive = False
    origin = 0.0

    def __init__(self, probabilities: Floats, points: Floats) -> None:
        possible = probabilities.any(axis=0)
        self.probabilities, self.points = probabilities[:, possible], points[possible]

    @staticmethod
    def of(grids: Sequence[Discrete]) -> DiscreteArms:
        points = np.unique(np.concatenate([grid.points for grid in grids]))
        check_cells(sum(grid.shape[0] for grid in grids) * len(points), "probabilities")
        rows = [np.zeros((*grid.shape, len(points))) for grid in grids]
        for row, grid in zip(rows, grids, strict=True):
            row[:, points.searchsorted(grid.points)] = grid.probabilities
        return DiscreteArms(np.concatenate(rows), points)

    def __len__(self) -> int:
        return len(self.probabilities)

    def take(self, index: Index | list[int]) -> DiscreteArms:
        return DiscreteArms(self.probabilities[index], self.points)

    def leads(self, arm: int) -> Floats:
        return np.asarray((self.probabilities[arm] - self.probabilities) @ (self.points - self.points[0]))

    def contest(self, sign: int) -> tuple[Floats, Floats]:
        """Arms that tie for best share the win, as if each point were smeared evenly over an interval of its own."""
        masses = self.probabilities[:, ::sign]
        upto = masses.cumsum(axis=1)
        before = np.hstack([np.zeros((len(self), 1)), upto[:, :-1]])
        best = np.zeros(len(self))
        for node, weight in zip(*quadrature.gauss(min(len(self) // 2 + 1, 100)), strict=True):
            below = np.maximum(before + node * masses, 1e-300)
            best += weight * (masses / below) @ below.prod(axis=0)
        leader = int((sign * self.leads(0)).argmin())
        beyond = np.minimum(np.delete(masses, leader, axis=0)[:, :0:-1].cumsum(axis=1)[:, ::-1], 1)
        passed = -np.expm1(np.log1p(-beyond).sum(axis=0))
        loss = (upto[leader, :-1] * passed) @ np.diff(self.points)[::sign]
        best[best < 1e-280] = 0
        return best / best.sum(), sign * self.leads(leader) + loss

    def beats(self, arm: int, other: int, sign: int) -> float:
        masses = self.probabilities[:, ::sign]
        return min(float(masses[arm, 1:] @ masses[other, :-1].cumsum()), 1.0)

    def moved(self, y: Floats, by: float, ratio: bool) -> Floats:
        """A little further, so that 0.7 + 0.1 reaches the point 0.8."""
        found = y * by if ratio else y + by
        return found + 1e-15 * np.maximum(np.abs(y), np.abs(found))

    def tidied(self, found: float, ratio: bool) -> float:
        """A quantile, without what `moved` added."""
        return (
            float(f"{found * (abs(found) > 2e-15):.13g}") + 0.0
            if ratio
            else round(found, 13 - int(np.log10(np.abs(self.points).max() or 1)))
        )

    def facing(self, other: DiscreteArms, by: float, ratio: bool) -> tuple[Floats, Floats]:
        return self.points, self.probabilities

    def tail(self, y: Floats, upper: bool) -> Floats:
        step = -1 if upper else 1
        sums = np.hstack([np.zeros((len(self), 1)), self.probabilities[:, ::step].cumsum(axis=1)])
        return sums[:, ::step][:, self.points.searchsorted(y, "right")]
