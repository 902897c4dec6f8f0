"""Beliefs through time: an estimate in its band, or each hypothesis's probability."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import tzinfo
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from posterity.core.lazy import Lazy
from posterity.errors import InputError, listed
from posterity.models import Posteriors
from posterity.models.distributions.base import quiet
from posterity.plots import bars
from posterity.plots.style import COLOURS, FAINT, FEW, RED, blank, drawable, dressed, label, labels, legend, titled
from posterity.render.figures import percent

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_dates, _ticker = Lazy("matplotlib.dates", "plots"), Lazy("matplotlib.ticker", "plots")
_DOTS = 30  # a line of no more points shows each of them
_MOST_POINTS = 2000


class Correction(NamedTuple):
    commit: int
    number: int
    """The last observation that had arrived when it was made."""
    retracted: int


@quiet
def history(
    steps: Posteriors,
    ax: Axes | None = None,
    *,
    parameter: str | None = None,
    level: float = 0.95,
    corrections: Sequence[Correction] = (),
    zone: tzinfo | None = None,
    keys: Sequence[str | None] | None = None,
) -> Axes:
    """A trajectory or an outline: each of its first ten keys' estimate and band, or one key's hypotheses.

    It runs along the observations' numbers; or, given a `zone`, along their times. `keys` picks the keys, and
    the order in which they take their colours.
    """
    if steps.numbers is None:
        raise InputError("A plot of a history needs a stream's `trajectory` or `outline`, not its `posteriors`.")
    ax = dressed(ax, "History", "observation" if zone is None else f"time ({zone})")
    if not len(steps):
        return blank(ax, "No observations yet.")
    keys = list(dict.fromkeys(steps.keys if keys is None else keys))
    places = steps.numbers if zone is None else days(steps.times)
    rows = {key: _thinned(np.flatnonzero(steps.keys == key)) for key in keys[:FEW]}
    ax.grid(axis="y", color=FAINT)

    if not parameter and bars.shares(steps[:1]):
        if len(keys) > 1:
            raise InputError(f"This history is drawn for one key at a time. Name one with --key: {listed(keys)}.")
        entries = _probabilities(ax, steps.take(rows[keys[0]]), places[rows[keys[0]]], zone is None)
    else:
        lines = {key: (places[at], steps.take(at).marginal(parameter)) for key, at in rows.items()}
        if not any(found.defined.any() for _, found in lines.values()):
            return blank(ax, "The posterior is not defined yet.")
        ax.set_ylabel(label(parameter or next(iter(steps[:1].marginals))))
        entries = _estimates(ax, lines, level, "" if len(keys) <= FEW else f", first {FEW} of {len(keys):,} keys")

    along(ax, places, zone)
    entries += _marks(ax, corrections, steps, places if zone else None)
    if entries:
        legend(ax, entries)
    return ax


def along(ax: Axes, places: Any, zone: tzinfo | None) -> None:
    """Ticks for an axis of observations' numbers; or, given a zone, of times."""
    if zone is None:
        ax.xaxis.set_major_locator(_ticker.MaxNLocator(6, steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
        ax.xaxis.set_major_formatter(_ticker.EngFormatter(sep=" ") if np.ptp(places) > 5e5 else "{x:,.0f}")
    else:
        ax.xaxis.set_major_locator(locator := _dates.AutoDateLocator(zone, minticks=3, maxticks=7))
        ax.xaxis.set_major_formatter(_dates.ConciseDateFormatter(locator, zone))


def days(microseconds: Any) -> Any:
    return _dates.date2num(microseconds.astype("datetime64[us]"))


def _thinned(rows: Any) -> Any:
    return rows[np.linspace(0, len(rows) - 1, min(len(rows), _MOST_POINTS)).round().astype(int)]


def _line(ax: Axes, x: Any, y: Any, colour: str) -> Any:
    return ax.plot(x, y, "o-" if np.isfinite(y).sum() <= _DOTS else "-", color=colour, lw=1.7, ms=3.5)[0]


def _estimates(ax: Axes, lines: dict[Any, Any], level: float, which: str) -> list[tuple[Any, str]]:
    # A heavy tail has no mean, but it always has a median.
    centre = "mean" if all(np.isfinite(found.mean[found.defined]).all() for _, found in lines.values()) else "median"
    titled(ax, f"History: {centre} and {percent(level)} band{which}")
    entries, seen = [], []
    for name, (x, found), colour in zip(labels(lines), lines.values(), COLOURS, strict=False):
        middle, (lower, upper) = drawable(getattr(found, centre)), drawable(found.interval(level))
        if np.isfinite(middle).sum() > 1:
            ax.fill_between(x, lower, upper, color=colour, alpha=0.18 if len(lines) < 5 else 0.08, linewidth=0)
        else:
            ax.vlines(x, lower, upper, color=colour, alpha=0.3, linewidth=5)
        entries.append((_line(ax, x, middle, colour), name))
        settled = len(x) // 12  # the first steps swing so widely that they would flatten the rest
        seen += [lower[settled:], upper[settled:], middle[settled // 3 :]]
    if len(values := (values := np.concatenate(seen))[np.isfinite(values)]):
        margin = max(np.ptp(values) * 0.08, np.abs(values).max() * 1e-11, 1e-280)
        ax.set_ylim(values.min() - margin, values.max() + margin)
    return [] if list(lines) == [None] else entries


def _probabilities(ax: Axes, steps: Posteriors, x: Any, numbered: bool) -> list[tuple[Any, str]]:
    found = bars.shares(steps)
    names, table = list(found), np.array(list(found.values()))
    if numbered and x[0] == 1:
        prior = np.array(list(bars.shares(steps.model.update().many).values()))
        x, table = np.append(0, x), np.hstack([prior, table])
    shown = bars.leading(table[:, -1] + np.nan_to_num(table).max(axis=1), FEW)
    which = "" if len(shown) == len(names) else f": the leading {len(shown)} of {len(names):,}"
    titled(ax, f"History{which}")
    ax.set_ylabel("probability")
    top = np.nan_to_num(table).max() or 1
    ax.set_ylim(-0.03 * top, 1.06 * top)
    return [(_line(ax, x, table[at], colour), label(names[at], 16)) for at, colour in zip(shown, COLOURS, strict=False)]


def _marks(ax: Axes, corrections: Sequence[Correction], steps: Posteriors, times: Any) -> list[tuple[Any, str]]:
    """A line where each correction was made; on an axis of time, at the latest step that had then been reached."""
    order = np.argsort(steps.numbers)
    earliest = steps.numbers[order[0]] - np.ptp(steps.numbers) / 20  # before that, the view had not begun
    if not (corrections := [each for each in corrections if each.number >= earliest]):
        return []
    places = np.minimum([each.number for each in corrections], steps.numbers[order[-1]])
    if times is not None:
        places = np.maximum.accumulate(times[order])[
            np.maximum(steps.numbers[order].searchsorted(places, "right") - 1, 0)
        ]
    lines = ax.vlines(places, 0, 1, transform=ax.get_xaxis_transform(), color=RED, linewidth=1.1, linestyle=":")
    what = f"commit {corrections[0].commit:,}" if len(corrections) == 1 else f"{len(corrections)} corrections"
    return [(lines, f"{what}: {sum(each.retracted for each in corrections):,} retracted")]
