"""Which plots suit a view, and what each is drawn from."""

from collections.abc import Callable
from functools import partial

import numpy as np

from posterity import plots
from posterity.core.dates import DAY, HOUR
from posterity.engine.read import views
from posterity.engine.read.history import PERIODS
from posterity.engine.read.periods import time_range
from posterity.errors import InputError, listed, quoted
from posterity.models import Model, Posterior
from posterity.models.updater import Updater
from posterity.options.base import only
from posterity.options.plots import KINDS
from posterity.options.summary import HistoryOptions, ShowOptions
from posterity.options.view import View
from posterity.plots.bars import MOST_ROWS
from posterity.plots.changes import regimes
from posterity.plots.style import FEW, Panel
from posterity.verbs import fleets
from posterity.verbs.report_data import SCANNED_ROWS, ReportData, width
from posterity.verbs.views import outline, trajectory

_COURSES = 4
_POINTS = 200  # in a key's history
_REFITTED = 30  # in a history whose every point is fitted afresh
_FIGURES = 4_000_000  # in a history: a wide model, such as a grid, gets fewer points
_SOLVING = 150_000  # operations in a history: a regression's exact fit takes the cube of its features
_LENGTHS = dict(zip(PERIODS, (HOUR, DAY, 7 * DAY, 31 * DAY, 366 * DAY), strict=True))
_LEAST_SPAN = 12 * HOUR  # a shorter history would have too few hours to draw


def panels_of(data: ReportData, kind: str | None = None) -> dict[str, Panel]:
    """The plots of one kind; or else those that suit so many keys."""
    if kind is not None and kind not in KINDS:
        raise InputError(f"--kind {quoted(kind)} is not one of {listed(KINDS)}.")
    names = _suited(data) if kind is None else ["posterior", "difference"] if kind == "compare" else [kind]
    return {name: _MAKERS[name](data) for name in names}


def page_panels(data: ReportData) -> dict[str, Panel]:
    """A page also has the changes that were found, and draws a step against the step before."""
    found = panels_of(data)
    if "posterior" in found and len(data.posteriors) == 1:
        found["posterior"] = _posterior(data, data.before_step)
    return found | ({"changes": _changes(data)} if data.changes.result else {})


def _suited(data: ReportData) -> list[str]:
    count, difference = len(data.posteriors), ["difference"] * bool(data.comparison.result)
    if not data.ranked:
        return ["posterior", *difference, *["history"] * data.has_history]
    other_end = count > len(data.ranking) and "fdr" not in data.asked and not difference
    return ["rank", *["other end"] * other_end, *difference, *["history"] * data.has_history]


def _posterior(data: ReportData, before: Posterior | None = None) -> Panel:
    if len(found := data.posteriors) > 1:
        return partial(plots.arms, found, parameter=data.parameter, level=data.level)
    one = found[0] if found else data.prior
    return partial(plots.posterior, one, parameter=data.parameter, level=data.level, before=before)


def _check_several(data: ReportData, what: str) -> None:
    if data.key is not None:
        raise InputError(f"A {what} is of several keys, so it doesn't go with --key {quoted(data.key)}.")


def _difference(data: ReportData) -> Panel:
    _check_several(data, "comparison")
    found = data.comparison.result or data.compare()
    return partial(plots.difference, found, level=data.level, keys=list(data.posteriors.keys))


def _ranking(data: ReportData, reverse: bool = False) -> Panel:
    _check_several(data, "ranking")
    if not data.of_main_parameter and not data.labelled:
        raise InputError(f"A ranking is of the main parameter, not --parameter {quoted(data.parameter)}.")
    lowest = bool(data.asked.get("lowest")) != reverse
    found = (data.rank(lowest) if reverse else data.ranking)[:MOST_ROWS]
    which = "Alerts for" if "fdr" in data.asked else "The lowest" if lowest else "The highest"
    how = f", by {data.asked['by']}" if "by" in data.asked else ""
    title = f"{which} {len(found)} of {len(data.posteriors):,} keys{how}{', pooled' * ('prior' in found.extra)}"
    return partial(plots.ranking, found, level=data.level, title=title)


def _changes(data: ReportData) -> Panel:
    courses, count = fleets.courses(data.ledger, data.key, only(View, data.held), _COURSES), len(data.posteriors)
    some = count > len(courses) and any(course.changes for course in courses)
    return partial(regimes, courses, zone=data.zone, which=f" in {len(courses)} of {count:,} keys" * some)


def _history(data: ReportData) -> Panel:
    if (count := len(data.posteriors)) > FEW:
        raise InputError(f"A history has room for {FEW} keys, and there are {count:,}. Name one with --key.")
    points, believed = _points(data.model, max(count, 1)), bool(data.asked.get("as_believed"))
    every = data.asked.get("every") or (max(data.audit.commit // points, 1) if believed else _period(data, points))
    if every:
        steps = trajectory(data.ledger, data.key, every, 0, None, only(HistoryOptions, data.held))
    else:
        steps = outline(data.ledger, data.key, points, only(ShowOptions, data.held))
    made = [plots.Correction(e.commit, e.last_number - e.added, e.retracted) for e in data.audit.corrections]
    return partial(
        plots.history,
        steps,
        parameter=data.parameter,
        level=data.level,
        corrections=[each for each in made if each.number <= data.number],
        keys=list(data.posteriors.keys),
        zone=data.zone if every in PERIODS else None,
        as_believed=believed,
    )


def _points(model: Model, keys: int) -> int:
    """How many a key's history can afford, since each is an exact posterior."""
    refitted = isinstance(model, Updater) and (not model.ordered or model.per_unit is not None)
    by_width, by_solving = _FIGURES // width(model), _SOLVING // (len(model.linear_features) + 1) ** 3
    return int(np.clip(min(by_width, by_solving) // keys, 2, _REFITTED if refitted else _POINTS))


def _period(data: ReportData, points: int) -> str | None:
    """The shortest that makes no more than twice so many steps, if the observations were given their times."""
    if data.rows > SCANNED_ROWS:
        return None
    with data.ledger.reading() as log:
        window = views.resolve(log, only(View, data.held), data.key)
        earliest, latest = (time_range(log, window) if fleets.given_times(log, window) else None) or (0, 0)
    if latest - earliest < _LEAST_SPAN:
        return None
    return next((name for name, length in _LENGTHS.items() if latest - earliest <= 2 * points * length), None)


_MAKERS: dict[str, Callable[[ReportData], Panel]] = {
    "posterior": _posterior,
    "difference": _difference,
    "history": _history,
    "rank": _ranking,
    "other end": partial(_ranking, reverse=True),
    "changes": _changes,
}
