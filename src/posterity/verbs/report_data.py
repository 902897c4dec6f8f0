"""What a picture or a page shows of a stream: the results of the other verbs, each got when it is first wanted."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from posterity.analysis.changes.report import RegimeChange
from posterity.analysis.check.findings import Finding
from posterity.analysis.comparison import Comparison
from posterity.analysis.experiment import named_control
from posterity.analysis.pooling.posteriors import pools_by_default
from posterity.core import clock
from posterity.engine.ledger import Ledger
from posterity.engine.read import views
from posterity.errors import InputError, ModelError
from posterity.models import Model, Posterior, Posteriors
from posterity.models.explanation import Explanation
from posterity.models.summaries import read_level
from posterity.options.base import only
from posterity.options.checking import CheckOptions
from posterity.options.decisions import CompareOptions, ComparisonOptions
from posterity.options.plots import PlotOptions
from posterity.options.ranking import RankingOptions, RankOptions
from posterity.options.settings import Direction
from posterity.options.summary import ExplainOptions, ShowOptions, SummaryOptions
from posterity.options.view import View
from posterity.plots.bars import MOST_ROWS
from posterity.plots.style import FEW
from posterity.render.text.fleets import sizes
from posterity.storage.runs import COLUMNS, NUMBERS
from posterity.verbs import decisions, fleets, questions, settings
from posterity.verbs.audit import Audit
from posterity.verbs.experiments import stated_direction
from posterity.verbs.views import posteriors

LIKELY_ARMS = 30
"""More keys than this are taken for a fleet, unless something says that they are a test's arms."""
MOST_ARMS = 100
SCANNED_ROWS = 2_000_000
"""In a longer view, a page leaves out what must read every row."""

_NEGATABLE = ("pooled", *Direction.__annotations__)  # False says something too
_OF_ARMS = ComparisonOptions.__annotations__.keys() - {"level", "parameter", *Direction.__annotations__}


class Attempt[Result](NamedTuple):
    """A part of a page; or, where its verb refuses this stream or view, why."""

    result: Result | None = None
    refusal: str | None = None


class Standing(NamedTuple):
    """One key in its fleet's ranking."""

    place: int
    keys: int
    posterior: Posterior


def _attempt[Result](
    verb: Callable[[], Result], refusals: tuple[type[Exception], ...] = (ModelError, InputError)
) -> Attempt[Result]:
    try:
        return Attempt(verb())
    except refusals as error:
        return Attempt(refusal=str(error))


class ReportData:
    """It is held at one commit, so that its parts agree while writes go on."""

    def __init__(self, ledger: Ledger, key: str | None, options: PlotOptions) -> None:
        self.ledger, self.key = ledger, key
        given = {name: each for name, each in options.items() if each is not False or name in _NEGATABLE}
        self.asked = only(PlotOptions, given)
        self.name, self.model, self.zone = ledger.name, ledger.model, clock.zone(ledger.timezone)
        self.level, self.parameter = read_level(options.get("level")), options.get("parameter")
        if self.parameter is not None:
            self.prior.marginal(self.parameter)
        with ledger.reading() as log:
            self._window = views.resolve(log, only(View, self.asked), key)
            self.audit = Audit(ledger, log, self._window.selection.commit)
            self.keyed = log.head.key_count > 1 or any(log.names())
        self.held = only(PlotOptions, {**self.asked, "as_of": self.audit.commit})
        """The options, fixed at the view's commit."""

    @cached_property
    def settings(self) -> settings.Settings:
        return settings.configure(self.ledger, {"as_of": self.audit.commit})

    @property
    def lower_is_better(self) -> bool | None:
        """As asked, else as the stream's settings have it; None if neither says."""
        stated = self.settings.lower_is_better or self.settings.higher_is_better
        stored = {"lower_is_better": self.settings.lower_is_better} if stated else {}
        return stated_direction(only(Direction, self.asked), stored).get("lower_is_better")

    @property
    def unused(self) -> list[str]:
        """The options that were given, but bear on nothing that a page shows of this view."""
        used = {*View.__annotations__, "level", "parameter"}
        if self.comparison.result:
            used |= {*_OF_ARMS, *Direction.__annotations__}
        if self.ranked:
            used |= {*RankingOptions.__annotations__, *Direction.__annotations__}
        if self.standing:
            used |= {"pooled"}
        if self.of_main_parameter:
            used |= {"above", "below"}
        if self.has_history:
            used |= {"every", "as_believed"}
        return [name for name in self.asked if name not in used]

    # Posteriors

    @cached_property
    def prior(self) -> Posterior:
        prior = self.model.without_units.update()
        prior.asking = only(SummaryOptions, self.asked)
        return prior

    @cached_property
    def posteriors(self) -> Posteriors:
        return posteriors(self.ledger, self.key, only(ShowOptions, self.held))

    @cached_property
    def rows(self) -> int:
        return int(self.posteriors.totals["rows"].ints.sum())

    @property
    def size(self) -> tuple[str, float]:
        """The view's trials, exposure or observations, and which it is. A model with a state keeps no such sum."""
        measure, amounts = sizes(self.posteriors)
        name = next((each.name for each in self.model.columns if each.name in ("trials", "exposure")), measure)
        if name == measure or self.rows > SCANNED_ROWS:
            return measure, float(amounts.sum(dtype=float))
        with self.ledger.reading() as log:
            runs = views.rows(log, self._window, [COLUMNS])
            return name, sum(float(rows.full(rows.columns[name] * rows.columns["count"]).sum()) for rows in runs)

    @cached_property
    def labelled(self) -> bool:
        """Whether what is shown is the probabilities of hypotheses or categories, rather than one number."""
        return self.parameter is None and self.model.columns[0].kind == "label"

    @property
    def of_main_parameter(self) -> bool:
        """Rankings and thresholds are of no other."""
        return not self.labelled and self.parameter in (None, next(iter(self.prior.many.marginals)))

    @property
    def has_history(self) -> bool:
        return len(self.posteriors) <= (1 if self.labelled else FEW)

    # Several keys

    @cached_property
    def comparison(self) -> Attempt[Comparison]:
        count, asked = len(self.posteriors), bool(self.asked.keys() & _OF_ARMS)
        if self.key is not None or self.labelled or (count < 2 and not self.asked.get("control")):
            return Attempt()
        if asked and count > 1:  # then an InputError is about the caller's own options
            return _attempt(self.compare, (ModelError,))
        stored = self.settings.control or self.settings.split or self.settings.margin
        if stored or count <= LIKELY_ARMS or named_control(self.posteriors.keys):
            return _attempt(self.compare)
        return Attempt()

    def compare(self) -> Comparison:
        if (count := len(self.posteriors)) > MOST_ARMS:
            raise InputError(f"A page or a plot has room for {MOST_ARMS} arms, not {count:,}. `compare` takes more.")
        return decisions.comparison(self.ledger, only(CompareOptions, {**self.held, "as_believed": False}))

    @property
    def ranked(self) -> bool:
        wanted = len(self.posteriors) > FEW or bool(only(RankingOptions, self.asked))
        return wanted and self.of_main_parameter and self.key is None and bool(self.posteriors.defined.any())

    @cached_property
    def ranking(self) -> Posteriors:
        return self.rank(bool(self.asked.get("lowest")))

    def rank(self, lowest: bool) -> Posteriors:
        if (top := self.asked.get("top") or 0) > MOST_ROWS:
            raise InputError(f"A plot has room for {MOST_ROWS} keys, not --top {top}. `rank` lists more.")
        return fleets.rank(self.ledger, only(RankOptions, {**self.held, "lowest": lowest}))

    @cached_property
    def standing(self) -> Standing | None:
        """A key's page has the key's own figures. This is the pooled one, which its fleet's ranking shows."""
        asked = self.asked.get("pooled")
        if self.key is None or not self.of_main_parameter or not (asked or pools_by_default(self.model)):
            return None
        with self.ledger.reading() as log:
            count = log.commit(self.audit.commit).key_count
        if asked is False or (count <= FEW and not asked) or not self.posteriors.defined.any():
            return None
        fleet = fleets.rank(
            self.ledger, only(RankOptions, {**only(ShowOptions, self.held), "pooled": True, "top": count})
        )
        if (key := self.posteriors.keys[0]) not in fleet or "prior" not in fleet.extra:
            return None
        return Standing(fleet.position(key) + 1, len(fleet), fleet[key])

    # Whether the model fits

    @cached_property
    def findings(self) -> Attempt[list[Finding]]:
        return self._scan("check", lambda: fleets.check(self.ledger, self.key, only(CheckOptions, self.held)))

    @cached_property
    def changes(self) -> Attempt[list[RegimeChange]]:
        return self._scan("changes", lambda: fleets.changes(self.ledger, self.key, only(View, self.held)))

    def _scan[Result](self, name: str, verb: Callable[[], Result]) -> Attempt[Result]:
        if self.rows > SCANNED_ROWS:
            return Attempt(refusal=f"A page doesn't read more than {SCANNED_ROWS:,} rows. `posterity {name}` does.")
        return _attempt(verb) if self.rows else Attempt()

    # One step

    @cached_property
    def step(self) -> Explanation | None:
        """With `at`, the view's last observation and what it did."""
        if not self.asked.get("at"):
            return None
        return _attempt(lambda: questions.explain(self.ledger, self.key, only(ExplainOptions, self.held))).result

    @property
    def before_step(self) -> Posterior | None:
        if self.step is None or "half_life" in self.asked:  # there a step also fades what came before
            return None
        earlier = posteriors(self.ledger, self.step.key, only(ShowOptions, {**self.held, "at": self.step.number - 1}))
        return earlier[0] if len(earlier) == 1 else None

    @property
    def number(self) -> int:
        """Of the last observation that the view may hold."""
        return self._window.selection.last

    @property
    def arrival(self) -> int:
        """With `at`, the commit in which that observation arrived."""
        return self._window.commit

    def keys_containing(self, text: str) -> Posteriors:
        found, wanted = self.posteriors, text.casefold()
        return found.take(np.array([wanted in (key or "").casefold() for key in found.keys], bool))

    def next_number(self) -> int | None:
        """Of the key's next observation, whether or not it was retracted afterwards."""
        with self.ledger.reading() as log:
            if self.key is None:
                return self.number + 1 if self.number < log.head.last_number else None
            later = log.whole()._replace(first=self.number + 1, key=self._window.selection.key)
            return next((int(np.min(rows.numbers)) for rows in log.added(later, [NUMBERS])), None)


def width(model: Model) -> int:
    """How many figures one posterior's parameters are."""

    def size(tree: object) -> int:
        if isinstance(tree, dict | list):
            return sum(map(size, tree.values() if isinstance(tree, dict) else tree))
        return int(np.size(np.asarray(tree)))

    return size(model.without_units.update().many.parameters)
