"""What a picture or a page shows of a stream. Each part is worked out when it is first wanted."""

from __future__ import annotations

import heapq
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from posterity import plots
from posterity.analysis.comparison import Comparison
from posterity.core import clock
from posterity.engine.ledger import Ledger
from posterity.engine.read import views
from posterity.engine.read.history import PERIODS
from posterity.engine.read.log import Log
from posterity.errors import InputError, ModelError, listed, quoted
from posterity.models import Model, Posterior, Posteriors
from posterity.models.summaries import read_level
from posterity.options.decisions import ComparisonOptions
from posterity.options.plots import KINDS
from posterity.options.ranking import RankingOptions
from posterity.options.summary import SummaryOptions
from posterity.options.view import View
from posterity.plots.bars import MOST_ROWS, shares
from posterity.plots.changes import regimes
from posterity.plots.style import FEW, Panel
from posterity.verbs import fleets, records
from posterity.verbs.decisions import compare
from posterity.verbs.records import LogEntry
from posterity.verbs.views import outline, posteriors, trajectory

_CORRECTIONS = 100
_LISTED = 20
_COURSES = 4
_FIGURES = 4_000_000  # in a history: a wide model, such as a grid, gets fewer points


class ReportData:
    """It is held at one commit, so that its parts agree while writes go on."""

    def __init__(self, ledger: Ledger, key: str | None, options: dict[str, Any]) -> None:
        self._ledger, self._key = ledger, key
        self.asked = {name: each for name, each in options.items() if each is not None and each is not False}
        self.name, self.model, self.zone = ledger.name, ledger.model, clock.zone(ledger.timezone)
        self.level, self.parameter = read_level(options.get("level")), options.get("parameter")
        if self.parameter is not None:
            self.prior.marginal(self.parameter)
        view = self._only(View)
        with ledger.reading() as log:
            held = log.commit(views.resolve(log, view, key).selection.commit)
        self.commit, self.last_number, self.retracted = held.number, held.last_number, held.all_retracted
        self.version = held.hash.hex()
        self._view = view | {"as_of": held.number}

    def _only(self, group: type) -> Any:
        return {name: each for name, each in self.asked.items() if name in group.__annotations__}

    # Posteriors

    @cached_property
    def prior(self) -> Posterior:
        prior = self.model.update()
        prior.asking = self._only(SummaryOptions)
        return prior

    @cached_property
    def labelled(self) -> bool:
        """Whether what is shown is the probabilities of hypotheses or categories, rather than one number."""
        return self.parameter is None and self.model.columns[0].kind == "label"

    @cached_property
    def posteriors(self) -> Posteriors:
        return posteriors(self._ledger, self._key, self._only(SummaryOptions) | self._view)

    @property
    def observations(self) -> int:
        return int(self.posteriors.observations.sum(dtype=float))

    @property
    def _main(self) -> bool:
        """Comparisons and rankings are of the main parameter."""
        return not self.labelled and self.parameter in (None, next(iter(self.prior.many.marginals)))

    @property
    def ranked(self) -> bool:
        return self._main and self._key is None and (len(self.posteriors) > FEW or bool(self._only(RankingOptions)))

    def _rank(self, **changes: Any) -> Posteriors:
        options = self._only(RankingOptions) | changes
        if options.get("top", 0) > MOST_ROWS:
            raise InputError(f"A plot has room for {MOST_ROWS} keys, not --top {options['top']}. `rank` lists more.")
        return fleets.rank(self._ledger, options | self._only(SummaryOptions) | self._view)

    @cached_property
    def listed(self) -> Posteriors:
        """The keys that a table has room for."""
        return self._rank()[:MOST_ROWS] if self.ranked else self.posteriors[:_LISTED]

    def leaders(self, one: Posterior, most: int = 1) -> list[tuple[str, float]]:
        """The most probable hypotheses or categories."""
        found = shares(one.many) if self.labelled else {}
        return heapq.nlargest(most, ((name, float(each[0])) for name, each in found.items()), lambda pair: pair[1])

    def names(self, one: Posterior, most: int) -> list[str]:
        """What a table says of one key."""
        if self.labelled:
            return [name for name, _ in self.leaders(one, most)]
        return [self.parameter] if self.parameter else list(one.summary)[:most]

    @cached_property
    def _compared(self) -> tuple[Comparison | None, str | None]:
        if not (self._main and 1 < len(self.posteriors) <= FEW):
            return None, None
        try:
            return self._compare(), None
        except (ModelError, InputError) as error:
            if self._only(ComparisonOptions).keys() - {"level"}:  # it was asked for, or its options are at fault
                raise
            return None, str(error)

    def _compare(self) -> Comparison:
        return compare(self._ledger, True, self._only(ComparisonOptions) | self._view)

    @property
    def comparison(self) -> Comparison | None:
        """Of a few keys, where they can be compared."""
        return self._compared[0]

    @property
    def no_comparison(self) -> str | None:
        return self._compared[1]

    # The log

    def commits(self, most: int) -> list[LogEntry]:
        return records.log(self._ledger, self.commit - most + 1, None, {"as_of": self.commit})

    @cached_property
    def corrections(self) -> list[LogEntry]:
        """The latest commits that retracted something. Each is found by bisection, however many lie between."""
        numbers: list[int] = []
        with self._ledger.reading() as log:
            left = self.retracted
            while left and len(numbers) < _CORRECTIONS:
                numbers.append(_retracting(log, left))
                left -= log.commit(numbers[-1]).retracted
        return [records.log(self._ledger, number, 1, {})[0] for number in reversed(numbers)]

    # Plots

    def panels(self, kind: str | None = None) -> dict[str, Panel]:
        """The plots of one kind; or else those that suit so many keys."""
        makers: dict[str, Callable[[], Panel]] = {
            "posterior": self._posterior,
            "difference": self._difference,
            "history": self._history,
            "rank": self._ranking,
            "changes": self._changes,
            "other end": partial(self._ranking, reverse=True),
        }
        if kind is not None and kind not in KINDS:
            raise InputError(f"--kind {quoted(kind)} is not one of {listed(KINDS)}.")
        names = self._suited() if kind is None else ["posterior", "difference"] if kind == "compare" else [kind]
        return {name: makers[name]() for name in names}

    def _suited(self) -> list[str]:
        count = len(self.posteriors)
        if self.ranked:
            return ["rank", *["other end"] * (count > len(self.listed) and "fdr" not in self.asked)]
        if count > (1 if self.labelled else FEW):
            return ["posterior"]
        return ["posterior", *["difference"] * (self.comparison is not None), "history"]

    def _posterior(self) -> Panel:
        if len(found := self.posteriors) > 1:
            return partial(plots.arms, found, parameter=self.parameter, level=self.level)
        return partial(plots.posterior, found[0] if found else self.prior, parameter=self.parameter, level=self.level)

    def _check_main(self, what: str) -> None:
        if self._key is not None:
            raise InputError(f"A {what} is of several keys, so it doesn't go with --key {quoted(self._key)}.")
        if not self._main and not self.labelled:
            raise InputError(f"A {what} is of the main parameter, not --parameter {quoted(self.parameter)}.")

    def _difference(self) -> Panel:
        self._check_main("comparison")
        return partial(
            plots.difference, self.comparison or self._compare(), level=self.level, keys=list(self.posteriors.keys)
        )

    def _ranking(self, reverse: bool = False) -> Panel:
        self._check_main("ranking")
        lowest = ("lowest" in self.asked) != reverse
        found = self._rank(lowest=lowest) if reverse or not self.ranked else self.listed
        which = "Alerts for" if "fdr" in self.asked else "The lowest" if lowest else "The highest"
        how = f", by {self.asked['by']}" if "by" in self.asked else ""
        title = f"{which} {len(found)} of {len(self.posteriors):,} keys{how}{', pooled' * ('prior' in found.extra)}"
        return partial(plots.ranking, found, level=self.level, title=title)

    def _changes(self) -> Panel:
        courses = fleets.courses(self._ledger, self._key, self._view, _COURSES)
        which = (
            f" in {len(courses)} of {len(self.posteriors):,} keys" if len(self.posteriors) > len(courses) > 0 else ""
        )
        changed = any(course.changes for course in courses)
        return partial(regimes, courses, zone=self.zone, which=which if changed else "")

    def _history(self) -> Panel:
        if (count := len(self.posteriors)) > FEW:
            raise InputError(f"A history has room for {FEW} keys, and there are {count:,}. Name one with --key.")
        if every := self.asked.get("every"):
            steps = trajectory(self._ledger, self._key, every, 0, None, self._view)
        else:
            points = np.clip(_FIGURES // width(self.model) // max(count, 1), 2, 200)
            steps = outline(self._ledger, self._key, int(points), self._view)
        made = [plots.Correction(e.commit, e.last_number - e.added, e.retracted) for e in self.corrections]
        return partial(
            plots.history,
            steps,
            parameter=self.parameter,
            level=self.level,
            corrections=[each for each in made if each.number <= self.asked.get("at", self.last_number)],
            keys=list(self.posteriors.keys),
            zone=self.zone if every in PERIODS else None,
        )


def width(model: Model) -> int:
    """How many figures one posterior's parameters are."""

    def size(tree: Any) -> int:
        if isinstance(tree, dict | list):
            return sum(map(size, tree.values() if isinstance(tree, dict) else tree))
        return np.size(tree)

    return size(model.update().many.parameters)


def _retracting(log: Log, count: int) -> int:
    """The commit by which so many rows had been retracted."""
    return log.first_commit(lambda commit: commit.all_retracted >= count)
