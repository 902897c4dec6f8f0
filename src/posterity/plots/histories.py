"""Beliefs through time: an estimate in its band, or each hypothesis's probability."""

from collections.abc import Sequence
from datetime import tzinfo
from typing import NamedTuple

import numpy as np
lazy from matplotlib import dates, ticker
lazy from matplotlib.artist import Artist
lazy from matplotlib.axes import Axes

from posterity.core.types import Floats, Ints
from posterity.errors import InputError, listed
from posterity.models import Posteriors
from posterity.models.distributions import Distribution
from posterity.models.distributions.base import quiet
from posterity.plots import bars
from posterity.plots.style import (
    COLOURS,
    FAINT,
    FEW,
    RED,
    LegendEntry,
    blank,
    centre_of,
    drawable,
    dressed,
    label,
    labels,
    legend,
    shown_parameter,
    ticks_for,
    titled,
)
from posterity.render.figures import percent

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
    as_believed: bool = False,
) -> Axes:
    """A trajectory or an outline: each of its first ten keys' estimate and band, or one key's hypotheses.

    It runs along the observations' numbers, or one key's own count; or, given a `zone`, along their times. A
    trajectory that is `as_believed` runs along its commits. `keys` picks the keys, and the order of their colours.
    """
    if steps.numbers is None:
        raise InputError("A plot of a history needs a stream's `trajectory` or `outline`, not its `posteriors`.")
    keys = list(dict.fromkeys(steps.keys if keys is None else keys))
    measure, places = _places(steps, zone, as_believed)
    title = f"History as {'believed' if as_believed else 'corrected'}"
    ax = dressed(ax, title, measure)
    if not len(steps):
        return blank(ax, "No observations yet.")
    rows = {key: _thinned(_rows_of(steps, key)) for key in keys[:FEW]}
    ax.grid(axis="y", color=FAINT)

    if not parameter and bars.shares(steps[:1]):
        if len(keys) > 1:
            raise InputError(f"This history is drawn for one key at a time. Name one with --key: {listed(keys)}.")
        entries = _probabilities(ax, title, steps.take(rows[keys[0]]), places[rows[keys[0]]], zone is None)
    else:
        lines = {key: (places[at], shown_parameter(steps.take(at), parameter)[1]) for key, at in rows.items()}
        if not any(found.defined.any() for _, found in lines.values()):
            return blank(ax, "The posterior is not defined yet.")
        centre, which = centre_of(found for _, found in lines.values()), f", first {FEW} of {len(keys):,} keys"
        titled(ax, f"{title}: {centre} and {percent(level)} band{which * (len(keys) > FEW)}")
        ax.set_ylabel(shown_parameter(steps[:1], parameter)[0])
        entries = _estimates(ax, lines, level, centre)

    along(ax, places, zone)
    entries += _marks(ax, corrections, steps, places, as_believed)
    if entries:
        legend(ax, entries)
    return ax


def _places(steps: Posteriors, zone: tzinfo | None, as_believed: bool) -> tuple[str, Floats]:
    """What the history runs along, and where each step is."""
    if zone is not None:
        return f"time{' of the commit' * as_believed} ({zone})", days(steps.times)
    if as_believed:
        return "commit", steps.commit
    if len(set(steps.keys)) == 1 and steps.keys[0] is not None and "pending" not in steps.extra:
        return f"observation of {label(steps.keys[0])}", steps.totals["rows"].rounded()
    return "observation", steps.numbers


def along(ax: Axes, places: Floats, zone: tzinfo | None) -> None:
    """Ticks for an axis of observations' numbers; or, given a zone, of times."""
    if zone is None:
        ax.xaxis.set_major_locator(ticker.MaxNLocator(ticks_for(ax), steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
        ax.xaxis.set_major_formatter(ticker.EngFormatter(sep=" ") if np.ptp(places) > 5e5 else "{x:,.0f}")
    else:
        ax.xaxis.set_major_locator(locator := dates.AutoDateLocator(zone, minticks=2, maxticks=ticks_for(ax) + 1))
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator, zone))


def days(microseconds: Ints) -> Floats:
    return np.asarray(dates.date2num(microseconds.astype("datetime64[us]")))


def _rows_of(steps: Posteriors, key: str | None) -> Ints:
    """A key's steps, from the first at which any unit counts. The prior before that would flatten the rest."""
    rows: Ints = np.flatnonzero(steps.keys == key)
    return rows[np.argmax(steps.observations[rows] > 0) :] if "pending" in steps.extra and len(rows) else rows


def _thinned(rows: Ints) -> Ints:
    return rows.take(np.linspace(0, len(rows) - 1, min(len(rows), _MOST_POINTS)).round().astype(int))


def _line(ax: Axes, x: Floats, y: Floats, colour: str) -> Artist:
    return ax.plot(x, y, "o-" if np.isfinite(y).sum() <= _DOTS else "-", color=colour, lw=1.7, ms=3.5)[0]


def _estimates(
    ax: Axes, lines: dict[str | None, tuple[Floats, Distribution]], level: float, centre: str
) -> list[LegendEntry]:
    entries: list[LegendEntry] = []
    seen = []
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


def _probabilities(ax: Axes, title: str, steps: Posteriors, x: Floats, numbered: bool) -> list[LegendEntry]:
    found = bars.shares(steps)
    names, table = list(found), np.array(list(found.values()))
    if numbered and x[0] == 1:
        prior = np.array(list(bars.shares(steps.model.update().many).values()))
        x, table = np.append(0, x), np.hstack([prior, table])
    shown = bars.leading(table[:, -1] + np.nan_to_num(table).max(axis=1), FEW)
    which = "" if len(shown) == len(names) else f": the leading {len(shown)} of {len(names):,}"
    titled(ax, title + which)
    ax.set_ylabel("probability")
    top = np.nan_to_num(table).max() or 1
    ax.set_ylim(-0.03 * top, 1.06 * top)
    named = zip(shown, labels((names[at] for at in shown), 16), COLOURS, strict=False)
    return [(_line(ax, x, table[at], colour), name) for at, name, colour in named]


def _marks(
    ax: Axes, corrections: Sequence[Correction], steps: Posteriors, places: Floats, as_believed: bool
) -> list[LegendEntry]:
    """A line where each correction was made: at the latest step that had then been reached."""
    progress = steps.commit if as_believed else steps.numbers
    order = np.argsort(progress)
    earliest = progress[order[0]] - np.ptp(progress) / 20  # before that, the view had not begun
    made = {each: each.commit if as_believed else each.number for each in corrections}
    if not (corrections := [each for each in corrections if made[each] >= earliest]):
        return []
    marks = np.minimum([made[each] for each in corrections], progress[order[-1]])
    if places is not progress:
        reached = progress[order].searchsorted(marks, "right") - 1
        marks = np.maximum.accumulate(places[order])[reached.clip(min=0)]
    lines = ax.vlines(marks, 0, 1, transform=ax.get_xaxis_transform(), color=RED, linewidth=1.1, linestyle=":")
    what = f"commit {corrections[0].commit:,}" if len(corrections) == 1 else f"{len(corrections)} corrections"
    return [(lines, f"{what}: {sum(each.retracted for each in corrections):,} retracted")]
