"""Arms whose posteriors have any continuous shape, by their distribution functions on one fine mesh.

Within each of its intervals a posterior is taken as flat, which is how `DiscreteArms` already settles ties.
"""

from collections.abc import Sequence

import numpy as np
lazy from scipy import special

from posterity.analysis.discrete import DiscreteArms
from posterity.core.types import Floats, Index
from posterity.models.distributions import Distribution
from posterity.models.fields import check_cells

_SCORES = np.linspace(-6, 6, 25)
_POINTS = 2000


class TabulatedArms(DiscreteArms):
    def __init__(self, below: Floats, edges: Floats) -> None:
        """`below` has each arm's chance of at most each edge."""
        self.below, self.edges = below, edges
        self.probabilities, self.points = np.diff(below, axis=1), edges[:-1] / 2 + edges[1:] / 2

    @staticmethod
    def tabulate(distributions: Sequence[Distribution]) -> TabulatedArms:
        knots = np.unique(np.concatenate([each.ppf(special.ndtr(_SCORES)[:, None]).ravel() for each in distributions]))
        knots = knots[np.isfinite(knots)]
        edges = np.unique(np.interp(np.linspace(0, len(knots) - 1, _POINTS), np.arange(len(knots)), knots))
        check_cells(sum(each.shape[0] for each in distributions) * len(edges), "probabilities")
        below = np.concatenate([np.maximum.accumulate(each.cdf(edges[:, None])).T for each in distributions])
        return TabulatedArms((below - below[:, :1]) / (below[:, -1:] - below[:, :1]), edges)

    def take(self, index: Index | list[int]) -> TabulatedArms:
        return TabulatedArms(self.below[index], self.edges)

    def beats(self, arm: int, other: int, sign: int) -> float:
        return float(self.take([arm, other]).contest(sign)[0][0])

    def tidied(self, found: float, ratio: bool) -> float:
        return found

    def tail(self, y: Floats, upper: bool) -> Floats:
        below = np.stack([np.interp(y, self.edges, each) for each in self.below])
        return 1 - below if upper else below
