"""The first few of many keys. A cheap bound rules most keys out, so that few tails and quantiles are worked out."""

from functools import partial

import numpy as np

from posterity.analysis.goals import Goal
from posterity.analysis.own_data import backed_by_data, main_parameter, on_prior_alone, unused
from posterity.core.types import Floats, Ints
from posterity.errors import InputError, ModelError, quoted
from posterity.models import Posteriors
from posterity.models.distributions import Distribution
from posterity.models.distributions.base import quiet
from posterity.options.ranking import RankingOptions
from posterity.options.summary import LEVEL

TOP = 20
_SLACK = 1e-9  # a screen must not lose a key to rounding


@quiet
def rank(found: Posteriors, options: RankingOptions, counts: tuple[Floats, Floats] | None = None) -> Posteriors:
    """`counts` are each key's events and non-events, for a model of counts whose totals don't hold them."""
    if not found[:0].marginals:
        raise ModelError(
            "`rank` needs a model with a numeric parameter, such as bernoulli, poisson, normal or a grid. "
            f"The {quoted(found.model.kind)} model has only a table of hypotheses."
        )
    if (rate := options.get("fdr")) is not None:
        if options.get("lowest") or options.get("by"):
            raise InputError("--fdr lists the surest keys first, so it takes neither --by nor --lowest.")
        return _alerts(found, rate)[: options.get("top")]
    top, each = options.get("top") or TOP, main_parameter(found)
    highest = bool(options.get("lowest")) == (options.get("by") == "p_below")
    last = unused(found) if options.get("pooled") is False else on_prior_alone(found, highest, counts)
    order = np.empty(0, np.int64)
    for group in np.flatnonzero(~last), np.flatnonzero(last):
        if len(order) < top:
            order = np.append(order, group[_order(each[group], top - len(order), found, options)])
    if len(shown := found.take(order)) and not shown.defined.any():
        whose = "The posterior" if shown.keys[0] is None else f"The posterior of {quoted(shown.keys[0])}"
        raise ModelError(f"{whose} is undefined: {shown[0].undefined}. Wait for more data, or give it a proper prior.")
    return shown


def _order(each: Distribution, top: int, found: Posteriors, options: RankingOptions) -> Ints:
    asking, by, sign = found.asking, options.get("by") or "mean", -1 if options.get("lowest") else 1
    if by == "mean":
        # A Weibull's scale often has no mean. One key's median can't be set against another's mean, which is higher.
        heavy = found.basis and (each.defined & ~np.isfinite(each.mean)).any()
        return _first(top, sign * (each.median if heavy else each.mean))
    if by in ("lower", "upper"):
        level = asking.get("level") or LEVEL
        if asking.get("hdi"):
            return _first(top, sign * each.hdi(level)[by == "upper"])
        return _by_bound(each, top, sign, (1 - level) / 2, by == "upper")
    if (threshold := asking.get("above") if by == "p_above" else asking.get("below")) is None:
        raise InputError(f"--by={by} needs a threshold: add --{by.removeprefix('p_')} X.")
    return _by_tail(each, top, sign, Goal(threshold, by == "p_above"))


def _first(top: int, scores: Floats) -> Ints:
    """The positions of the highest scores. Ties go to the key first seen, and undefined scores come last."""
    places = np.where(np.isnan(scores), np.inf, -scores)
    near = np.flatnonzero(places <= np.partition(places, top)[top]) if top < len(places) else np.arange(len(places))
    return near[np.argsort(places[near], kind="stable")[:top]]


def _by_bound(each: Distribution, top: int, sign: int, tail: float, upper: bool) -> Ints:
    def bounds(index: Ints) -> Floats:
        return np.asarray(sign * each[index].quantile(np.asarray(tail), upper))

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


def _possible(each: Distribution, x: float, upward: bool, least: float) -> Ints:
    """The keys whose chance on one side of x may reach `least`, by Cantelli's inequality."""
    mean, sd = each.moments()
    short = np.maximum(x - mean if upward else mean - x, 0)
    return np.flatnonzero(~(1 / (1 + (short / sd) ** 2) < least - _SLACK))


def _doubt(side: Goal, each: Distribution) -> Floats:
    """1 less the chance of that side, with all its digits."""
    return np.asarray(each.cdf(side.x) if side.above else each.sf(np.nextafter(side.x, -np.inf)))


def _by_tail(each: Distribution, top: int, sign: int, side: Goal) -> Ints:
    (mean, sd), upward, (high, low) = (
        each.moments(),
        side.above == (sign > 0),
        (side.chance, partial(_doubt, side))[::sign],
    )
    lead = (mean - side.x if upward else side.x - mean) / sd
    index = _possible(each, side.x, upward, high(each[_first(top, lead)]).min(initial=1))
    chances = high(each[index])
    # Chances that round to 1 are told apart by the other tail, and those that underflow by distance.
    rest = np.zeros(len(index))
    rest[chances > 0.99] = low(each[index[chances > 0.99]])
    return index[np.lexsort((-lead[index], rest, -chances))[:top]]


def _alerts(found: Posteriors, rate: float) -> Posteriors:
    """The longest list, surest first, in which the expected share of false alarms is at most `rate`."""
    above, below = found.asking.get("above"), found.asking.get("below")
    sides = [Goal(x, upward) for x, upward in ((above, True), (below, False)) if x is not None]
    if len(sides) != 1:
        raise InputError("--fdr needs one threshold: --above X or --below X.")
    side, each = sides[0], main_parameter(found)
    # A key that is probably sound is never listed, however many sure ones would make room for it.
    index = _possible(each, *side, 0.5)
    doubts = _doubt(side, each[index])
    listed = doubts < 0.5
    listed[listed] = backed_by_data(found.take(index[listed]), *side)
    index, doubts = index[listed], doubts[listed]
    order = np.lexsort((-each[index].mean * (1 if side.above else -1), doubts))
    rates = doubts[order].cumsum() / np.arange(1, len(order) + 1)
    listing = found.take(index[order[rates <= rate]])
    listing.extra = {**listing.extra, "fdr": rates[rates <= rate]}
    return listing
