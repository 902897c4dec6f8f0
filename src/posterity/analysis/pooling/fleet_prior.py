"""The fleet's prior, with its unknown centre and spread integrated out: a mixture of Beta or Gamma priors.

A key is like the fleet, or with a small chance that is itself learned, unlike it: drawn from a vague prior. That
chance keeps one bad key from being shrunk out of sight, and from widening the prior of all the others.

The spread is the standard deviation of the keys' log rates (or log-odds), under a half-Cauchy prior. At each of a
ladder of spreads, Newton's method finds the best centre, and the trapezoid rule integrates around it.
"""

from typing import NamedTuple

import numpy as np
lazy from scipy import special

from posterity.analysis.pooling.scales import PriorScale
from posterity.core.totals import starts_of
from posterity.core.types import Floats, Real
from posterity.models.distributions import Mixed

_SAMPLE = 1500  # distinct keys that stand for a larger fleet
_RUNGS = 14
_WIDEST = 8.0
_CENTRE_SD = 3.0  # of the centre's prior, about the rate of all the data together
_UNLIKE = np.geomspace(1e-7, 0.5, 24)
"""The shares of unlike keys that are weighed, under a Beta(1/2, 10) prior."""
_FIRST_GUESS = 0.02


class Counts(NamedTuple):
    """What each key's data add to a prior's two parameters, and how many keys it counts for."""

    first: Floats
    second: Floats
    weights: Floats


class FleetPrior(NamedTuple):
    """A mixture, whose last component is the vague one."""

    scale: PriorScale
    weights: Floats
    alpha: Floats
    beta: Floats

    def log_evidence(self, first: Floats, second: Floats) -> Floats:
        """Of each key under each component, less a constant of the key's."""
        after = self.scale.log_mass(first[:, None] + self.alpha, second[:, None] + self.beta)
        return after - self.scale.log_mass(self.alpha, self.beta)

    def posterior(self, first: Floats, second: Floats) -> Mixed:
        """The weights already hold these keys' data, which now only say whether each is like the fleet."""
        logs = self.log_evidence(first, second)
        odds = logs[:, :-1] - logs[:, -1:] - special.logit(self.weights[-1])
        shares = self.weights[:-1] / self.weights[:-1].sum()
        weights = np.column_stack([special.expit(odds) * shares, special.expit(-odds) @ shares])
        return Mixed(weights, self.scale.distribution(first[:, None] + self.alpha, second[:, None] + self.beta))

    def simplified(self, most: int) -> FleetPrior:
        """With neighbouring components merged, keeping their mean and variance, until at most so many are left."""
        if len(self.weights) <= most:
            return self
        like = self.weights[:-1]
        starts = starts_of(((np.cumsum(like) - like / 2) / like.sum() * (most - 1)).astype(int))
        groups = np.searchsorted(starts, np.arange(len(like)), "right") - 1
        shares = like * (groups == np.arange(len(starts))[:, None])
        parts = self.scale.distribution(self.alpha[:-1], self.beta[:-1])
        merged = shares.sum(axis=1), *self.scale.matching(Mixed(shares / shares.sum(axis=1, keepdims=True), parts))
        return FleetPrior(self.scale, *(np.append(new, old[-1]) for new, old in zip(merged, self[1:], strict=True)))


def representatives(scale: PriorScale, counts: Counts) -> Counts:
    """Each distinct key once; or of very many, some spread evenly over the fleet's sizes and rates."""
    pairs, which = np.unique(counts.first + 1j * counts.second, return_inverse=True)
    first, second, weights = pairs.real, pairs.imag, np.bincount(which, counts.weights).astype(float)
    if len(pairs) <= _SAMPLE:
        return Counts(first, second, weights)
    size = scale.size(first, second)
    bands = np.round(np.log(size + size.max() * 1e-9) * 1.5)
    order = np.lexsort((size, first / size, bands))
    # A key with more events says more of the spread, so it is likelier to be picked, and stands for fewer.
    interest = (1 + np.minimum(first, 10) / max(np.average(np.minimum(first, 10), weights=weights), 1e-9))[order]
    reach = np.cumsum(weights[order] * interest)
    picked = np.searchsorted(reach, (np.arange(_SAMPLE) + 0.5) / _SAMPLE * reach[-1])
    return Counts(first[order[picked]], second[order[picked]], reach[-1] / _SAMPLE / interest[picked])


def fleet_prior(scale: PriorScale, counts: Counts) -> FleetPrior:
    """Some key must have data."""
    fleet = _Fleet(scale, counts)
    spreads = np.linspace(np.log(fleet.narrowest), np.log(_WIDEST), _RUNGS)
    centres, steps, heights = fleet.ridge(spreads, np.full(_RUNGS, fleet.typical), rounds=5)
    best = int(heights.argmax())
    fleet.learn_unlike(centres[best], spreads[best])
    for _ in range(3):  # the more keys, the fewer rungs hold all the mass
        high = np.flatnonzero(heights > heights.max() - 9).tolist()
        closer = np.linspace(spreads[max(high[0] - 1, 0)], spreads[min(high[-1] + 1, _RUNGS - 1)], _RUNGS)
        spreads, (centres, steps, heights) = closer, fleet.ridge(closer, np.interp(closer, spreads, centres), rounds=1)
        if len(high) > 2:
            break

    held = np.flatnonzero(heights > heights.max() - 12)
    reach = 3 if counts.weights.sum() > 20 else 6  # among few keys the centre has heavy tails
    nodes = centres[held, None] + steps[held, None] * 1.2 * np.arange(-reach, reach + 1)
    logs = fleet.log_posterior(nodes, spreads[held, None]) + np.log(steps[held, None])
    weights = _normalised(logs.ravel()) * (1 - fleet.unlike)
    alpha, beta = scale.prior(nodes, _concentration(spreads[held, None]))
    like = zip((weights, alpha.ravel(), beta.ravel()), (fleet.unlike, *fleet.vague), strict=True)
    return FleetPrior(scale, *(np.append(each[weights > 1e-9], last) for each, last in like))


class _Fleet:
    """The posterior of the centre and of the spread's logarithm."""

    def __init__(self, scale: PriorScale, counts: Counts) -> None:
        self.scale, self.every, self.counts = scale, counts, representatives(scale, counts)
        first, second = float(counts.first @ counts.weights), float(counts.second @ counts.weights)
        self.overall = scale.centre(first, second)
        # A fleet can't be shown to be more alike than its common rate is known.
        self.narrowest = max(0.7 / np.sqrt(scale.events(first, second) + 1), 1e-4)
        self.typical = self._without_extremes()
        self.vague, self.unlike = scale.vague(self.overall), _FIRST_GUESS
        self.if_unlike = self._log_evidence(self.counts, *map(np.asarray, self.vague))

    def _without_extremes(self) -> float:
        """The centre of the keys, less any whose rate is far above most of theirs."""
        first, second, weights = self.counts
        size = self.scale.size(first, second)
        order = np.argsort(rates := (first + 0.5) / size)
        middle = rates[order[np.searchsorted(np.cumsum(weights[order]), weights.sum() / 2)]]
        kept = weights * (rates <= 3 * middle) * np.minimum(1, np.median(size) / size)
        return self.scale.centre(float(first @ kept), float(second @ kept))

    def _log_evidence(self, counts: Counts, alpha: Floats, beta: Floats) -> Floats:
        """With a last axis over the keys."""
        alpha, beta = alpha[..., None], beta[..., None]
        return self.scale.log_mass(alpha + counts.first, beta + counts.second) - self.scale.log_mass(alpha, beta)

    def log_posterior(self, centres: Floats, spreads: Floats) -> Floats:
        if_like = self._log_evidence(self.counts, *self.scale.prior(centres, _concentration(spreads)))
        either = np.logaddexp(if_like - self.if_unlike + np.log1p(-self.unlike), np.log(self.unlike))
        of_spread = spreads - np.log1p(np.exp(2 * spreads))
        of_centre = self.scale.log_jeffreys(centres) - ((centres - self.overall) / _CENTRE_SD) ** 2 / 2
        found: Floats = either @ self.counts.weights + of_spread + of_centre
        return found

    def ridge(self, spreads: Floats, centres: Floats, rounds: int) -> tuple[Floats, Floats, Floats]:
        """At each spread: the best centre, its standard deviation, and the log of the posterior's mass."""
        rough = np.hypot(self.narrowest, np.exp(spreads) / np.sqrt(self.counts.weights.sum()))
        steps, reach = np.minimum(rough, 1), np.minimum(np.maximum(3 * rough, 0.25), 1.5)
        for _ in range(rounds):
            left, middle, right = self.log_posterior(centres + np.outer([-1, 0, 1], steps), spreads)
            slope = (right - left) / (2 * steps)
            curvature = np.maximum((2 * middle - left - right) / steps**2, _CENTRE_SD**-2)
            move = np.clip(slope / curvature, -reach, reach)
            centres, steps = centres + move, np.minimum(curvature**-0.5, 3 * steps)
        return centres, steps, self.log_posterior(centres, spreads) + np.log(steps)

    def learn_unlike(self, centre: float, spread: float) -> None:
        """The posterior mean of the share of unlike keys. They are rare, so no sample can stand for the fleet here."""
        if_like = self._log_evidence(self.every, *map(np.asarray, self.scale.prior(centre, _concentration(spread))))
        odds = np.exp(np.minimum(self._log_evidence(self.every, *map(np.asarray, self.vague)) - if_like, 50))
        logs = np.array([np.log1p(share * (odds - 1)) @ self.every.weights for share in _UNLIKE])
        self.unlike = float(_normalised(logs + np.log(_UNLIKE) / 2 + 9 * np.log1p(-_UNLIKE)) @ _UNLIKE)


def _concentration(log_spread: Real) -> Floats:
    """The shape of the Gamma whose logarithm has about that standard deviation: trigamma's inverse, within 13%.

    One over the variance serves only for narrow fleets. In wide ones it would put most rates at next to nothing.
    """
    spread = np.exp(log_spread)
    return np.asarray(spread**-2 + 1 / (spread + 2))


def _normalised(logs: Floats) -> Floats:
    weights = np.exp(logs - logs.max(axis=-1, keepdims=True))
    found: Floats = weights / weights.sum(axis=-1, keepdims=True)
    return found
