"""The first few of many keys. A cheap bound rules most keys out, so that few tails and quantiles are worked out."""

from typing import Any

import numpy as np

from posterity.analysis import given, pooling
from posterity.analysis.arms import check_defined, main
from posterity.analysis.goals import Goal
from posterity.errors import InputError, listed, quoted
from posterity.models import Posteriors
from posterity.models.distributions import Distribution, transformed
from posterity.models.distributions.base import quiet
from posterity.models.summaries import read_level
from posterity.options.ranking import RankingOptions

_BY = ("mean", "lower", "upper", "p_above", "p_below")
_SLACK = 1e-9  # a screen must not lose a key to rounding
_FLEET = 20
"""From this many keys on, an alert fits a prior in place of a default one."""


@quiet
def rank(found: Posteriors, options: RankingOptions) -> Posteriors:
    asking, by, alert = found.asking, options.get("by") or "mean", options.get("fdr") is not None
    top = given.count("top", options.get("top"), len(found) if alert else 20, 10**12)
    if by not in _BY:
        raise InputError(f"--by {quoted(by)} is not one of {listed(_BY)}.")
    main(found[:0], "rank")
    # Under a flat prior a key with no traffic looks likely to be bad, and the false discovery rate would be fiction.
    if options.get("pooled") or (alert and len(found) >= _FLEET and pooling.has_default_prior(found.model)):
        found = pooling.pooled(found)
    each = found.marginal()
    if (transform := asking.get("transform")) is not None:
        each = transformed(each, transform)
    if alert:
        if options.get("lowest") or options.get("by"):
            raise InputError("--fdr lists the surest keys first, so it takes neither --by nor --lowest.")
        return _alerts(found, each, given.chance("fdr", options["fdr"]))[:top]
    sign = -1 if options.get("lowest") else 1
    if by == "mean":
        order = _first(top, sign * each.mean)
    elif by in ("lower", "upper"):
        level = read_level(asking.get("level"))
        if asking.get("hdi"):
            order = _first(top, sign * each.hdi(level)[by == "upper"])
        else:
            order = _by_bound(each, top, sign, (1 - level) / 2, by == "upper")
    elif (threshold := asking.get(by[2:])) is None:
        raise InputError(f"--by={by} needs a threshold: add --{by[2:]} X.")
    else:
        order = _by_tail(each, top, sign, Goal(given.figure(by[2:], threshold), by == "p_above"))
    if len(shown := found.take(order)) and not shown.defined.any():
        check_defined(shown, "rank")
    return shown


def _first(top: int, scores: Any) -> Any:
    """The positions of the highest scores. Ties go to the key first seen, and undefined scores come last."""
    places = np.where(np.isnan(scores), np.inf, -scores)
    near = np.flatnonzero(places <= np.partition(places, top)[top]) if top < len(places) else np.arange(len(places))
    return near[np.argsort(places[near], kind="stable")[:top]]


def _by_bound(each: Distribution, top: int, sign: int, tail: float, upper: bool) -> Any:
    def bounds(index: Any) -> Any:
        return sign * each[index].quantile(np.asarray(tail), upper)

    mean, sd = each.moments()
    outward = upper == (sign > 0)
    beyond = tail if outward else 1 - tail  # the chance beyond the bound, in the direction of the ranking
    chosen = np.ones(len(mean), bool)
    if top < len(mean):
        likely = _first(top, sign * mean + (2 if outward else -2) * sd)
        if not np.isnan(bar := bounds(likely).min()):
            # Cantelli's inequality limits how far from its mean a quantile can be; then one tail settles it.
            chosen = ~(sign * mean + sd * np.sqrt((1 - beyond) / beyond) * (1 + _SLACK) < bar)
            some = each[chosen]
            chosen[chosen] = (1 - some.below(bar) if sign > 0 else some.cdf(-bar)) >= beyond - _SLACK
            chosen[likely] = True
    index = np.flatnonzero(chosen)
    return index[_first(top, bounds(index))]


def _possible(each: Distribution, x: float, upward: bool, least: float) -> Any:
    """The keys whose chance on one side of x may reach `least`, by Cantelli's inequality."""
    mean, sd = each.moments()
    short = np.maximum(x - mean if upward else mean - x, 0)
    return np.flatnonzero(~(1 / (1 + (short / sd) ** 2) < least - _SLACK))


def _by_tail(each: Distribution, top: int, sign: int, goal: Goal) -> Any:
    (mean, sd), upward, (high, low) = each.moments(), goal.above == (sign > 0), (goal.chance, goal.doubt)[::sign]
    lead = (mean - goal.x if upward else goal.x - mean) / sd
    index = _possible(each, goal.x, upward, high(each[_first(top, lead)]).min(initial=1))
    chances = high(each[index])
    # Chances that round to 1 are told apart by the other tail, and those that underflow by distance.
    rest = np.zeros(len(index))
    rest[chances > 0.99] = low(each[index[chances > 0.99]])
    return index[np.lexsort((-lead[index], rest, -chances))[:top]]


def _alerts(found: Posteriors, each: Distribution, rate: float) -> Posteriors:
    """The longest list, surest first, in which the expected share of false alarms is at most `rate`."""
    if (goal := Goal.of(found.asking)) is None:
        raise InputError("--fdr needs a threshold: --above X or --below X.")
    # A key that is probably sound is never listed, however many sure ones would make room for it.
    index = _possible(each, *goal, 0.5)
    doubts = goal.doubt(each[index])
    order = np.lexsort((-each[index].mean * (1 if goal.above else -1), doubts))
    rates = doubts[order].cumsum() / np.arange(1, len(order) + 1)
    kept = (rates <= rate) & (doubts[order] < 0.5)
    listing = found.take(index[order[kept]])
    listing.extra = {**listing.extra, "fdr": rates[kept]}
    return listing
