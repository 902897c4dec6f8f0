"""Distributions: prior against posterior, arms overlaid, and their differences."""

import textwrap
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
lazy from matplotlib.axes import Axes

from posterity.core.types import Floats
from posterity.models import Posterior, Posteriors
from posterity.models.distributions import Discrete, Distribution
from posterity.models.distributions.base import quiet
from posterity.plots import bars
from posterity.plots.style import (
    COLOURS,
    FEW,
    GREY,
    INK,
    blank,
    drawable,
    dressed,
    fit_ticks,
    label,
    labels,
    legend,
    shown_parameter,
)
from posterity.render.figures import percent
lazy from posterity.analysis.comparison import Comparison

_CELLS = 160
_STEMS = 60  # a grid with more points in sight is drawn as a curve


class Curve(NamedTuple):
    name: str
    distribution: Distribution
    colour: str


@quiet
def posterior(
    one: Posterior,
    ax: Axes | None = None,
    *,
    parameter: str | None = None,
    level: float = 0.95,
    before: Posterior | None = None,
) -> Axes:
    """One key's posterior beside its prior, with the credible interval shaded. `before` is a step's own prior.

    Hypotheses are drawn as bars, and so are categories unless `parameter` names one.
    """
    prior, prior_name = (before.many, "prior: the step before") if before else (one.full_model.update().many, "prior")
    if not parameter and (shares := bars.shares(one.many)):
        return bars.beliefs(shares, bars.shares(prior), ax, prior_name)
    name, each = shown_parameter(one.many, parameter)
    found, earlier = each[0], shown_parameter(prior, parameter)[1][0]
    whose = "" if one.key is None else f" of {label(one.key)}"
    ax = dressed(ax, ("Prior and posterior" if earlier.defined else "Posterior") + whose, name)
    if not found.defined:
        return blank(ax, textwrap.fill(label(f"Not defined yet: {one.undefined}.", 200), 38))
    curve = Curve(f"posterior, {percent(level)} shaded", found, COLOURS[0])
    return _overlaid(ax, [curve], level, prior=Curve(prior_name, earlier, GREY) if earlier.defined else None)


@quiet
def arms(many: Posteriors, ax: Axes | None = None, *, parameter: str | None = None, level: float = 0.95) -> Axes:
    """The first ten keys' posteriors overlaid. Hypotheses and categories are drawn as a bar for each key."""
    if not parameter and bars.shares(many[:1]):
        return bars.stacks(many, ax)
    shown = many[:FEW]
    name, found = shown_parameter(shown, parameter)
    which = "each key" if len(many) <= FEW else f"the first {FEW} of {len(many):,} keys"
    ax = dressed(ax, f"Posterior of {which}, {percent(level)} shaded", name)
    curves = [Curve(text, found[at], COLOURS[at]) for at, text in enumerate(labels(shown.keys)) if found.defined[at]]
    return _overlaid(ax, curves, level) if curves else blank(ax, "No key's posterior is defined yet.")


@quiet
def difference(
    comparison: Comparison, ax: Axes | None = None, *, level: float = 0.95, keys: Sequence[str | None] | None = None
) -> Axes:
    """Each arm less the control, in the colours that `arms` gives to `keys`; of many, the likeliest to be best.

    Medians, which are compared by their logarithms, are drawn as each arm's over the control's.
    """
    others = [arm for arm in comparison.arms if arm.key != comparison.control]
    shown = [others[at].key for at in bars.leading(np.array([arm.p_best for arm in others]), FEW - 1)]
    order = list(keys or comparison.experiment.keys)[:FEW]
    order = order if set(shown) <= set(order) else [comparison.control, *shown]
    base, *names = labels([comparison.control, *shown])
    which = f", {percent(level)} shaded" if len(shown) == len(others) else f": {len(shown)} best of {len(others):,}"
    against = f"{base if len(base) <= 16 else 'the control'}{which}"
    if comparison.logarithmic:
        ax, contrast, even = dressed(ax, f"Ratio to {against}", "ratio of the medians"), comparison.ratio, 1
    else:
        measure = f"difference in {label(comparison.parameter)}"
        ax, contrast, even = dressed(ax, f"Difference from {against}", measure), comparison.difference, 0
    curves = [Curve(name, contrast(key), COLOURS[order.index(key)]) for key, name in zip(shown, names, strict=True)]
    ax.axvline(even, color=INK, linewidth=0.8)
    return _overlaid(ax, curves, level, marks=[even])


@quiet
def _span(distribution: Distribution) -> Floats:
    """Nearly all of a distribution; but a heavy tail may not squeeze its body out of sight."""
    (low, high), (lower, upper) = (np.array(distribution.interval(p), float) for p in (0.9998, 0.95))
    margin = (upper - lower) * 0.6 or np.inf
    return np.array([max(low, lower - margin), min(high, upper + margin)]).clip(-1e300, 1e300)


def _overlaid(
    ax: Axes, curves: Sequence[Curve], level: float, prior: Curve | None = None, marks: Sequence[float] = ()
) -> Axes:
    spans = [_span(curve.distribution) for curve in curves]
    low, high = np.nanmin([*np.ravel(spans), *marks]), np.nanmax([*np.ravel(spans), *marks])
    if prior is not None:
        start, stop = np.min([low, (ends := _span(prior.distribution))[0]]), np.max([high, ends[1]])
        if stop - start < 6 * (high - low) or (
            isinstance(prior.distribution, Discrete) and len(prior.distribution.points) <= _STEMS
        ):
            low, high = start, stop
    if not high - low > (least := max(abs(low) * 1e-11, 1e-280)):  # narrower than an axis can be
        low, high = low - least, high + least
    everywhere, entries, tops = np.linspace(low, high, _CELLS + 1), [], []

    tint = min(0.2, 0.4 / len(curves))  # many shades on top of each other would turn to mud
    for curve, span in zip(curves, spans, strict=True):
        close, far = np.linspace(span[0], span[1], _CELLS + 1), everywhere[::4]
        edges = np.concatenate([far[far < close[0] - least], close, far[far > close[-1] + least]])
        x, y, stems = _heights(curve.distribution, edges if span[1] - span[0] > least else everywhere)
        lower, upper = curve.distribution.interval(level)
        inside = (x >= lower) & (x <= upper)
        if stems:
            ax.vlines(x[inside], 0, y[inside], color=curve.colour, alpha=0.3, linewidth=5)
        else:
            under = np.clip([lower, *x[inside], upper], x[0], x[-1])
            ax.fill_between(under, np.interp(under, x, y), color=curve.colour, alpha=tint, linewidth=0)
        entries.append((ax.plot(x, y, "o" if stems else "-", color=curve.colour, lw=1.8, ms=4.5)[0], curve.name))
        tops.append(_top(y, isinstance(curve.distribution, Discrete)))
    top = max(tops) or 1.0
    if prior is not None:
        x, y, stems = _heights(prior.distribution, everywhere)
        entries.append((ax.plot(x, y, "_" if stems else "--", color=GREY, lw=1.4, ms=9, zorder=1.9)[0], prior.name))
        top = np.clip(_top(y, stems), top, 2.5 * top)

    ax.set_xlim(low - (high - low) * 0.03, high + (high - low) * 0.03)
    fit_ticks(ax)
    ax.set_ylim(0, top * 1.07)
    if isinstance(curves[0].distribution, Discrete):
        ax.set_ylabel("probability")
    else:
        ax.set_yticks([])
    legend(ax, entries)
    return ax


def _heights(distribution: Distribution, edges: Floats) -> tuple[Floats, Floats, bool]:
    """A curve, and whether it is a few separate points. Each cell has its mean density, which is always finite."""
    if not isinstance(distribution, Discrete):
        return (edges[1:] + edges[:-1]) / 2, drawable(np.diff(distribution.cdf(edges)) / np.diff(edges)), False
    inside = (distribution.points >= edges[0]) & (distribution.points <= edges[-1])
    x, y = distribution.points[inside], distribution.probabilities[inside]
    if len(x) > 10 * _CELLS:
        starts = np.arange(0, len(x), len(x) // (5 * _CELLS))
        x, y = x[starts], np.maximum.reduceat(y, starts)
    return x, y, len(x) <= _STEMS


def _top(heights: Floats, whole: bool) -> float:
    """How much of a curve to show: a spike at the end of its range is cut off."""
    ordered = np.sort(heights := np.nan_to_num(heights))
    if whole or len(ordered) < 12 or not ordered[-12] or 0 < heights.argmax() < len(heights) - 1:
        return float(ordered.max(initial=0))
    return float(min(ordered[-1], 3 * ordered[-12]))
