"""Plots with a row for each name: hypotheses, categories, and keys in rank."""

from collections.abc import Iterable

import numpy as np
lazy from matplotlib.axes import Axes

from posterity.core.types import Floats, Ints
from posterity.models import Posteriors
from posterity.models.distributions.base import quiet
from posterity.plots.style import (
    COLOURS,
    FAINT,
    FEW,
    GREY,
    INK,
    blank,
    centre_of,
    drawable,
    dressed,
    fit_ticks,
    labels,
    legend,
    make_room,
    shown_parameter,
)
from posterity.render.figures import percent

MOST_ROWS = 100
_BARS = 15


def shares(many: Posteriors) -> dict[str, Floats]:
    """The probability of each hypothesis, or the mean share of each category; nothing for other models."""
    if not many.marginals:
        return many.parameters
    if many.model.columns[0].kind != "label":
        return {}
    return {name: each.mean for name, each in many.marginals.items()}


def leading(weights: Floats, most: int) -> Ints:
    """The positions of the largest, in their own order."""
    return np.sort(np.argsort(-np.nan_to_num(weights), kind="stable")[:most])


def _rows(ax: Axes, names: Iterable[object]) -> Ints:
    """Name a row for each, from the top down, and give their places."""
    count = len(texts := labels(names, 22))
    places, spare = np.arange(count), max(5 - count, 0) / 2
    ax.set_yticks(places, texts, fontsize=9 if count <= _BARS else 8.5)
    ax.set_ylim(count - 0.4 + spare, -0.6 - spare)
    make_room(ax, count)
    ax.grid(axis="x", color=FAINT)
    return places


def beliefs(posterior: dict[str, Floats], prior: dict[str, Floats], ax: Axes | None, prior_name: str) -> Axes:
    after, before = (np.concatenate(list(each.values())) for each in (posterior, prior))
    shown = leading(after, _BARS)
    which = "" if len(shown) == len(after) else f": the likeliest {len(shown)} of {len(after):,}"
    ax = dressed(ax, f"Prior and posterior{which}", "probability")
    if np.isnan(after).all():
        return blank(ax, "Not defined yet.")
    places = _rows(ax, np.array(list(posterior), object)[shown])
    now = ax.barh(places - 0.13, after[shown], 0.48, color=COLOURS[0])
    then = ax.barh(places + 0.26, before[shown], 0.22, color=GREY, alpha=0.55)
    ax.bar_label(now, [f"{each:.3g}" for each in after[shown]], padding=3, fontsize=8.5, color=INK)
    ax.set_xlim(0, np.nanmax([after[shown], before[shown]]) * 1.25)
    legend(ax, [(now, "posterior"), (then, prior_name)])
    return ax


def stacks(many: Posteriors, ax: Axes | None) -> Axes:
    found = shares(shown := many[:_BARS])
    which = "each key" if len(shown) == len(many) else f"the first {len(shown)} of {len(many):,} keys"
    ax = dressed(ax, f"Posterior of {which}", "probability")
    names, table = list(found), np.nan_to_num(np.array(list(found.values())))
    places, left, entries = _rows(ax, shown.keys), np.zeros(len(shown)), []
    most = leading(table.max(axis=1), FEW)
    for at, name, colour in zip(most, labels((names[at] for at in most), 16), COLOURS, strict=False):
        entries.append((ax.barh(places, table[at], 0.7, left, color=colour), name))
        left = left + table[at]
    if len(names) > FEW:
        entries.append((ax.barh(places, table.sum(axis=0) - left, 0.7, left, color=FAINT), "others"))
    ax.set_xlim(0, 1)
    legend(ax, entries)
    return ax


@quiet
def ranking(ranked: Posteriors, ax: Axes | None = None, *, level: float = 0.95, title: str = "Ranking") -> Axes:
    """The first hundred keys in the order given, each with its mean (else its median) and credible interval."""
    shown = ranked[:MOST_ROWS]
    name, found = shown_parameter(shown, None)
    (lower, upper), centre = drawable(found.interval(level)), centre_of([found])
    ax = dressed(ax, title, f"{name}, in its {percent(level)} interval")
    if np.isnan(lower).all():
        return blank(ax, "No key's posterior is defined yet." if shown else "There are none.")
    places = _rows(ax, shown.keys)
    ax.hlines(places, lower, upper, color=COLOURS[0], alpha=0.4, linewidth=3)
    ax.plot(drawable(getattr(found, centre)), places, "o", color=COLOURS[0], markersize=4.5)
    fit_ticks(ax)
    return ax
