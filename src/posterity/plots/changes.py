"""Regimes, drawn over the data that they were found in."""

from collections.abc import Sequence
from datetime import tzinfo

import numpy as np
lazy from matplotlib.axes import Axes

from posterity.analysis.changes.regime_plot import RegimePlotData
from posterity.core.types import Floats, Ints
from posterity.errors import counted
from posterity.plots.histories import along, days
from posterity.plots.style import COLOURS, FAINT, LegendEntry, blank, drawable, dressed, label, labels, legend


def regimes(courses: Sequence[RegimePlotData], ax: Axes | None = None, *, zone: tzinfo, which: str = "") -> Axes:
    """Each key's data by period, a line at each regime's level, and a band where each change may have been."""
    count = sum(len(course.changes) for course in courses)
    timed = any(course.timed for course in courses)
    title = f"{counted(count, 'change') if count else 'No change found'}{which}"
    ax = dressed(ax, title, f"time ({zone})" if timed else "observation")
    if not any(len(course.places) for course in courses):
        return blank(ax, "No observations yet.")
    ax.set_ylabel(", ".join(dict.fromkeys(label(course.measure) for course in courses)))
    ax.grid(axis="y", color=FAINT)

    def placed(places: Ints) -> Floats:
        return days(places) if timed else places.astype(float)

    entries: list[LegendEntry] = []
    for course, name, colour in zip(courses, labels(course.key for course in courses), COLOURS, strict=False):
        ax.plot(placed(course.places), drawable(course.values), "o", color=colour, ms=2.5, alpha=0.45, mew=0)
        line = ax.stairs(drawable(course.levels), placed(course.bounds), baseline=None, color=colour, lw=2)
        for change in course.changes:
            ax.axvspan(*placed(np.array(change.span)), color=colour, alpha=0.15, lw=0)
        entries.append((line, name))
    along(ax, np.concatenate([course.bounds for course in courses]), zone if timed else None)
    if [course.key for course in courses] != [None]:
        legend(ax, entries)
    return ax
