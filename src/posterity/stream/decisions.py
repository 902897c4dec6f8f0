"""From posteriors to decisions."""

from bisect import bisect_left
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any, Unpack, overload

import numpy as np

from posterity import progress
from posterity.analysis.comparison import Comparison
from posterity.analysis.efficacy import efficacy
from posterity.analysis.forecasting import forecast
from posterity.analysis.lineup import Lineup
from posterity.analysis.ranking import rank
from posterity.analysis.split import events_in
from posterity.deciding import Choosing, Comparing, Controlled, Forecasting, Protecting, Ranking
from posterity.engine import history, views
from posterity.errors import ModelError
from posterity.keyed import Keyed
from posterity.models import Model, Posteriors
from posterity.models.summaries import Record
from posterity.options import View, check_names
from posterity.rows import as_name
from posterity.stream import traffic
from posterity.stream.simulation import read_priors
from posterity.stream.views import Showing, Views
from posterity.totals import Totals


class Compared(Comparing, View, total=False):
    pass


class Chosen(Choosing, View, total=False):
    pass


class Forecast(Forecasting, View, total=False):
    pass


class Protected(Protecting, View, total=False):
    pass


class Ranked(Ranking, Showing, total=False):
    pass


class Decisions(Views):
    @overload
    def compare(self, *, every: None = None, files: bool = True, **options: Unpack[Compared]) -> Comparison: ...
    @overload
    def compare(self, *, every: int | str, files: bool = True, **options: Unpack[Compared]) -> list[Comparison]: ...
    def compare(
        self, *, every: int | str | None = None, files: bool = True, **options: Unpack[Compared]
    ) -> Comparison | list[Comparison]:
        """The keys as the arms of a test: which is best, by how much, and a verdict that is safe to read every day.

        `every` gives the comparison at the end of each "hour", "day", "week" or "commit", or every N observations.
        Without `files`, a prior's spec is never taken for a file's name.
        """
        view, priors = _view(options, Compared), read_priors(options.get("prior"), files)
        if every is not None:
            return self._course(every, view, options, priors)
        lineup, window = self._lineup(view, options, priors)
        return self._compared(lineup, window, view, options, partial(self._drift, lineup, window))

    def choose(self, seed: int | np.random.Generator | None = None, **options: Unpack[Chosen]) -> str:
        """The arm to try next, by Thompson sampling. `arm` names the arms, so that new ones take part."""
        return self._bandit(options).choose(seed, options.get("floor"))

    def weights(self, **options: Unpack[Chosen]) -> dict[str, float]:
        """The share of traffic that Thompson sampling gives each arm."""
        return self._bandit(options).weights(options.get("floor"))

    def forecast(self, key: str | None = None, **options: Unpack[Forecast]) -> list[Record]:
        """Each key's chance to end in success; or, given a `control`, each other arm's chance to end by beating it."""
        view = _view(options, Forecast)
        if key is not None:
            options["arm"] = [key]
        lineup, window = self._lineup(view, options, read_priors(options.get("prior")), options.get("control") is None)
        return forecast(lineup, self._unweighted(lineup, window), options)

    def efficacy(self, **options: Unpack[Protected]) -> list[Record]:
        """A vaccine's efficacy: one less each arm's rate of cases over the control's."""
        lineup, _ = self._lineup(_view(options, Protected), options, read_priors(options.get("prior")))
        return efficacy(lineup, options)

    def rank(self, **options: Unpack[Ranked]) -> Posteriors:
        """The highest keys, or the lowest; with `fdr`, those past a threshold at that false discovery rate."""
        check_names(options, Ranked)
        showing: Any = {name: value for name, value in options.items() if name not in Ranking.__annotations__}
        return rank(self.posteriors(**showing), options)

    def _bandit(self, options: Any) -> Comparison:
        lineup, _ = self._lineup(_view(options, Chosen), options, read_priors(options.get("prior")), new=True)
        return Comparison(lineup, options)

    def _lineup(
        self,
        view: View,
        options: Controlled,
        priors: Mapping[str, Model],
        keyless: bool = False,
        new: bool = False,
        totals: Callable[..., Keyed] = views.totals,
    ) -> tuple[Lineup, views.Window]:
        """The keys with something in the view, and those that an option names.

        `keyless` admits the observations that have no key, and `new` admits keys that the stream has never had.
        """
        control = None if (name := options.get("control")) is None else as_name(name, "key")
        named = [*priors, *([] if control is None else [control])]
        with self._ledger.reading() as log:
            window = views.resolve(log, view)
            if arms := options.get("arm"):
                named = [as_name(key, "key") for key in ([arms] if isinstance(arms, str) else arms)]
            codes = {code for key in named if (code := log.code(key)) is not None} if arms else None
            found = self._gathered(log, window, None, self.model, totals(log, window, codes), {})
            keys = [] if arms else [key for key in found.keys if keyless or key is not None]
            for key in () if new and arms else named:
                views.code_of(log, key)
        keys, had = list(dict.fromkeys(keys + named)), list(found.keys)
        lineup = Lineup(found if keys == had else _only(found, keys), priors, control)
        lineup.left_out = None in had and None not in keys and not arms
        return lineup, window

    def _unweighted(self, lineup: Lineup, window: views.Window) -> Totals:
        """The arms' totals as they are without a half-life."""
        if not window.half_life:
            return lineup.found.totals
        with self._ledger.reading() as log:
            totals = views.totals(log, window._replace(half_life=None))
            return _only(self._gathered(log, window, None, self.model, totals, {}), lineup.keys).totals

    def _compared(
        self, lineup: Lineup, window: views.Window, view: View, options: Comparing, drift: Callable[[], str | None]
    ) -> Comparison:
        def objection() -> str | None:
            for name in "half_life", "since":
                if view.get(name) is not None:
                    return (
                        f"--{name.replace('_', '-')} leaves out or discounts part of the test, "
                        "and a verdict's guarantee holds only for the whole of it"
                    )
            if not (moved := drift()):
                return None
            return (
                f"the split has drifted ({moved}), so a change over time could pass for a difference between the arms. "
                "Start a new stream for each split"
            )

        return Comparison(lineup, options, objection, partial(self._unweighted, lineup, window))

    def _drift(self, lineup: Lineup, window: views.Window) -> str | None:
        if lineup.found.totals["rows"].ints.max() < 2:
            return None
        with self._ledger.reading() as log:
            events = events_in(lineup.family, lineup.found.totals)
            return traffic.drift(log, window.selection, lineup.family, lineup.keys, events)

    def _course(
        self, every: int | str, view: View, options: Comparing, priors: Mapping[str, Model]
    ) -> list[Comparison]:
        """A comparison for each step, from the first at which there is one."""
        whole, window = self._lineup(view, options, priors)
        with self._ledger.reading() as log:
            steps = traffic.steps(log, window, every)
        fixed: Any = {**options, "arm": whole.keys, "control": whole.keys[whole.control] if whole.keys else None}
        final = self._compared(whole, window, view, options, partial(self._drift, whole, window))
        found: list[Comparison] = []
        states: list[tuple[Lineup, views.Window]] = []

        @cache
        def drift(at: int) -> str | None:
            return self._drift(*states[at])

        def drifted(at: int) -> str | None:
            """A split that has drifted stays so, and halving finds when it began in a few scans."""
            first = (
                bisect_left(range(len(steps)), True, key=lambda at: bool(drift(at)))
                if drift(len(steps) - 1)
                else at + 1
            )
            return drift(first) if first <= at else None

        growing = views.Growing()
        for at, (number, time) in enumerate(steps):
            progress.advance("Comparing", at / len(steps))
            then: Any = {"until": time} if every in history.PERIODS else {"at": number}
            states.append(
                self._lineup({**view, "as_of": window.selection.commit, **then}, fixed, priors, totals=growing)
            )
            try:
                step = final if at == len(steps) - 1 else self._compared(*states[at], view, fixed, partial(drifted, at))
            except ModelError:  # an arm's posterior is not yet defined
                continue
            step.number, step.time = number, time
            found.append(step)
        return found


def _view(options: Mapping[str, Any], kind: type) -> View:
    check_names(options, kind)
    view: Any = {name: value for name, value in options.items() if name in View.__annotations__}
    return view  # type: ignore[no-any-return]


def _only(found: Posteriors, keys: list[Any]) -> Posteriors:
    """These keys in this order. One that has nothing is left at its prior."""
    places = {key: at for at, key in enumerate(found.keys)}
    padded = Totals.join(found.model.layout, [found.totals, Totals(found.model.layout, 1)])
    totals = padded.take(np.array([places.get(key, len(found)) for key in keys], np.int64))
    return Posteriors(found.model, totals, keys, found.stream, found.commit)
