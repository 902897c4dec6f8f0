"""What a trial sets out to show, and the chance that posteriors give it."""

from typing import NamedTuple

import numpy as np

from posterity.analysis.arms import factors, lined_up
from posterity.analysis.predictive_totals import as_rows
from posterity.core.types import Floats
from posterity.errors import InputError
from posterity.models import Posteriors
from posterity.models.distributions import Distribution
from posterity.options.decisions import GoalOptions

_AT_ONCE = 1500  # distinct posteriors that share one quadrature


class Goal(NamedTuple):
    """That a parameter, or a difference, is above x or below it."""

    x: float
    above: bool

    @staticmethod
    def of(options: GoalOptions) -> Goal | None:
        above, below = options.get("above"), options.get("below")
        if above is not None and below is not None:
            raise InputError("Give one threshold: --above X or --below X, not both.")
        if below is not None:
            return Goal(below, False)
        return None if above is None else Goal(above, True)

    def chance(self, each: Distribution) -> Floats:
        return np.asarray(each.sf(self.x) if self.above else each.below(self.x))

    def factors(self, arms: Posteriors, controls: Posteriors) -> tuple[Floats, Floats]:
        """Two matrices. An arm's row times a control's is the chance for their difference."""
        first, second = lined_up([arms.marginal()]), lined_up([controls.marginal()])
        if type(first) is not type(second):
            lined_up([arms.marginal(), controls.marginal()])  # which refuses
        # Only "more than" is strict, which matters on a grid.
        return factors(first, second, self.x, True) if self.above else factors(second, first, -self.x, True)[::-1]

    def of_pairs(self, arms: Posteriors, controls: Posteriors) -> Floats:
        """The chance for each arm against the control at the same position; NaN if either is undefined."""
        found = np.full(len(arms), np.nan)
        waiting = [np.flatnonzero(arms.defined & controls.defined)]
        marks = [as_rows(each.totals) for each in (arms, controls)]
        while waiting and len(index := waiting.pop()):
            (_, first, rows), (_, second, columns) = (
                np.unique(each[:, index], axis=1, return_index=True, return_inverse=True) for each in marks
            )
            if len(first) + len(second) > _AT_ONCE:
                waiting += np.array_split(index[np.argsort(columns)], 2)
            else:
                left, right = self.factors(arms.take(index[first]), controls.take(index[second]))
                found[index] = (left @ right.T)[rows, columns]
        return found
