"""Arms whose posteriors have densities: which is best, by quadrature.

Only densities are evaluated. Their running integrals give the distribution functions, at a small part of the cost of
incomplete beta functions, and every sum is of positive terms, so that a chance of 1e-80 keeps its digits.
"""

from functools import cached_property

import numpy as np

from posterity.analysis import quadrature
from posterity.analysis.scales import Scale
from posterity.core.types import Floats, Index, Mask
from posterity.models.fields import check_cells

_NEAR_DROPS = np.array([2.5, 5, 7.5, 10, 12]) ** 2 / 2
"""Falls in log density at which panels end. These serve every chance above 1e-14."""
_FAR_DROPS = np.append(_NEAR_DROPS, np.arange(94.0, 800, 22))
"""These go on to the least float."""
_MARGIN = 40
"""How far the panels must reach beyond the logarithm of the least chance."""
_LEAST = 1e-280
"""Smaller chances are given as 0."""
_ROUNDS = 20
_FEW_HUMPS = 8
"""A lone arm with more has its tails tabulated once, since each point would cost a tail of every hump."""


class ContinuousArms:
    """An arm is a row of `weights`, with a column for each hump of its mixture."""

    def __init__(self, scale: Scale, weights: Floats) -> None:
        self.scale, self.weights, self.positive, self.origin = scale, weights, scale.positive, scale.origin
        self._tails_at_nodes: dict[bool, Floats] = {}

    def __len__(self) -> int:
        return len(self.weights)

    def take(self, index: Index | list[int]) -> ContinuousArms:
        parameters = (each.reshape(self.weights.shape)[index].reshape(-1, 1) for each in self.scale.parameters)
        return ContinuousArms(type(self.scale)(*parameters), self.weights[index])

    def _mixed(self, humps: Floats) -> Floats:
        if self.weights.shape[1] == 1:
            return humps
        return np.asarray(np.einsum("ah,ahn->an", self.weights, humps.reshape(*self.weights.shape, -1)))

    def _edges(self, drops: Floats) -> Floats:
        centre, bend = self.scale.centre, self.scale.bend
        left, right = self.scale.reach(drops)
        away = np.concatenate([-left[:, ::-1], 0 * centre, right], axis=1)
        gaps = away[:, 1:] - away[:, :-1]
        points = [
            quadrature.snapped(centre + away, np.concatenate([gaps[:, : len(drops) + 1], gaps[:, len(drops) :]], 1))
        ]
        if (spread := (np.maximum(left[:, -1:], right[:, -1:]) / bend).max()) > 2:
            steps = bend * 3.0 ** np.arange(np.log(spread) / np.log(3)) + 0 * centre
            for sign, side in (-1, left), (1, right):
                points.append(quadrature.snapped(centre + sign * steps, steps / 2)[(steps < side[:, -1:]).ravel()])
        found = np.sort(np.concatenate(points))
        rising = np.append(True, found[1:] > found[:-1])
        return found[rising]

    def _ends(self, drops: Floats) -> tuple[Floats, Floats]:
        left, right = self.scale.reach(drops[-1:])
        return self.scale.centre - left, self.scale.centre + right

    def _masses(self, y: Floats, weights: Floats) -> Floats:
        check_cells(self.weights.size * len(y), "densities")
        humps = np.exp(self.scale.log_kernel(y))
        humps *= weights
        humps /= humps.sum(axis=1, keepdims=True)
        return self._mixed(humps)

    # Which is best

    def leads(self, arm: int) -> Floats:
        """This arm's mean less each arm's. Near 1, rates differ only in the digits of their complements."""
        means, rests = self._means
        return np.asarray(np.where(means[arm] + means > rests[arm] + rests, rests - rests[arm], means[arm] - means))

    @cached_property
    def _means(self) -> list[Floats]:
        return [self._mixed(each)[:, 0] for each in self.scale.means()]

    def contest(self, sign: int) -> tuple[Floats, Floats]:
        """Each arm's chance to be best, and its expected loss. `sign` is -1 where lower is better."""
        # Every other loss is the leader's plus a difference of means. If one has no mean, no loss is finite.
        leader = int((sign * self._means[0]).argmax())
        behind = sign * self.leads(leader)
        if (alive := self._contenders(sign, leader)).all():
            best, loss = self._settled(sign, leader)
        else:
            best, loss = alive.astype(float), 0.0
            if alive.sum() > 1:
                best[alive], loss = self.take(alive)._settled(sign, int(alive[:leader].sum()))
        return best, behind + loss

    def beats(self, arm: int, other: int, sign: int) -> float:
        return float(self.take([arm, other]).contest(sign)[0][0])

    def _contenders(self, sign: int, leader: int) -> Mask:
        """The arms whose chance a float can tell from 0. A few are quicker to integrate than to sift."""
        if len(self) <= 12:
            return np.ones(len(self), bool)
        worst, best = ((sign * end).reshape(self.weights.shape) for end in self._ends(_FAR_DROPS)[::sign])
        alive = best.max(axis=1) >= worst.min(axis=1).max()
        alive[leader] = True
        return np.asarray(alive)

    def _settled(self, sign: int, leader: int) -> tuple[Floats, float]:
        depth = _NEAR_DROPS[-1]
        edges = (sign * self._edges(_NEAR_DROPS))[::sign]
        for _ in range(_ROUNDS):
            masses = self._integrands(edges, sign, leader)
            totals = masses.sum(axis=1)
            if (needed := min(_MARGIN - np.log(totals[:-1].min()), _FAR_DROPS[-1])) > depth:
                drops = _FAR_DROPS[: _FAR_DROPS.searchsorted(_FAR_DROPS[-1] if needed > 150 else needed + 10) + 1]
                depth, edges = drops[-1], (sign * self._edges(drops))[::sign]
            # Near the humps the error is about the square of the roughness. In steep tails it is nearly all of it.
            elif (rough := quadrature.rough(masses, totals * max(1e-6 * np.exp((72 - depth) / 12), 1e-11))).any():
                edges = np.sort(np.append(edges, (edges[:-1] + edges[1:])[rough] / 2))
            else:
                break
        best = np.where(totals[:-1] < _LEAST, 0, totals[:-1])
        return best / best.sum(), float(totals[-1]) if np.count_nonzero(best) > 1 or not best[leader] else 0.0

    def _integrands(self, edges: Floats, sign: int, leader: int) -> Floats:
        """A row for each arm's chance to be best, and a last one for the leader's loss."""
        y, weights = quadrature.laid(edges)
        y *= sign
        masses = self._masses(y, weights)
        below = np.maximum(np.abs(quadrature.running(masses)), 1e-300)
        found = np.empty((len(self) + 1, len(y)))
        np.divide(masses, below, out=found[:-1])
        own = found[leader].copy()
        found[leader], found[-1], behind = 0, 0, below[leader].copy()
        below[leader] = 1
        others = below.prod(axis=0)
        # The loss is the integral over x of the chance that the leader is below x, and the best of the rest above it.
        beyond = quadrature.running((found.sum(axis=0) * others)[::-1])[::-1]
        found[leader] = own
        found *= others * behind
        found[-1] = np.abs(beyond) * behind * weights * self.scale.slope(y)
        return found

    # One arm against another

    def moved(self, y: Floats, by: float, ratio: bool) -> Floats:
        return y if not by and (self.positive or not ratio) else self.scale.moved(y, by, ratio)

    @cached_property
    def edges(self) -> Floats:
        return self._edges(_NEAR_DROPS)

    def facing(self, other: ContinuousArms, by: float, ratio: bool) -> tuple[Floats, Floats]:
        """Nodes and each arm's masses at them, and fine enough for `other` at the moved nodes. See `tail`."""
        own, theirs = self.edges, other.edges
        if by and self.positive:  # the move squeezes a whole tail against one point, which panels must close in on
            steps = (np.arange(-40.0, 41, 2) + np.log(abs(by)) * np.array([[-1], [0], [1]])).ravel()
            own, theirs = _with_edges(own, steps), _with_edges(theirs, steps)
        theirs = theirs + (other.origin - self.origin)
        if ratio and not self.positive:
            theirs = np.append(self.moved(theirs, 1 / by, True) if by else [], -self.origin)
        else:
            theirs = self.moved(theirs, -by, ratio)
        y, weights = quadrature.laid(_with_edges(own, theirs))
        return y, self._masses(y, weights)

    def tail(self, y: Floats, upper: bool) -> Floats:
        """Each arm's chance of at most each point, or of more."""
        if self.weights.shape[1] <= _FEW_HUMPS or len(self) > 1:
            return self._tail_by_humps(y, upper)
        if upper not in self._tails_at_nodes:
            self._tails_at_nodes[upper] = self._tail_by_humps(quadrature.laid(self.edges)[0], upper)
        return np.clip(quadrature.interpolated(self.edges, self._tails_at_nodes[upper], y), 0, 1)

    def _tail_by_humps(self, y: Floats, upper: bool) -> Floats:
        check_cells(self.weights.size * len(y), "densities")
        low, high = self._ends(_NEAR_DROPS)
        found = ((y < high) if upper else (y > low)).astype(float)
        rows, columns = np.nonzero((y > low) & (y < high))
        found[rows, columns] = self.scale.distribution(rows).tail(y[columns], upper)
        return self._mixed(found)


def _with_edges(edges: Floats, more: Floats) -> Floats:
    return np.union1d(edges, more[(more > edges[0]) & (more < edges[-1])])
