"""From posteriors to decisions."""

from bisect import bisect_left
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any

import numpy as np

from posterity.analysis import forecasting
from posterity.analysis.comparison import Comparison
from posterity.analysis.efficacy import efficacy as vaccine_efficacy
from posterity.analysis.experiment import Experiment
from posterity.analysis.sample_ratio import events_in
from posterity.core import progress
from posterity.core.keyed import Keyed
from posterity.core.names import as_name
from posterity.core.totals import Totals
from posterity.engine.ledger import Ledger
from posterity.engine.read import history, views
from posterity.errors import ModelError
from posterity.models import Model, Posteriors
from posterity.models.summaries import Record
from posterity.options.base import only
from posterity.options.decisions import (
    ChooseOptions,
    CompareOptions,
    ComparisonOptions,
    ControlOptions,
    EfficacyOptions,
    ForecastOptions,
)
from posterity.options.view import View
from posterity.verbs import traffic
from posterity.verbs.simulation import read_priors
from posterity.verbs.views import with_names


def compare(ledger: Ledger, files: bool, options: CompareOptions) -> Comparison:
    view = only(View, options)
    experiment, window = _experiment(ledger, view, options, read_priors(options.get("prior"), files))
    return _compared(ledger, experiment, window, view, options, partial(_drift, ledger, experiment, window))


def choose(ledger: Ledger, seed: int | np.random.Generator | None, options: ChooseOptions) -> str:
    return _bandit(ledger, options).choose(seed, options.get("floor"))


def weights(ledger: Ledger, options: ChooseOptions) -> dict[str, float]:
    return _bandit(ledger, options).weights(options.get("floor"))


def forecast(ledger: Ledger, key: str | None, options: ForecastOptions) -> list[Record]:
    view = only(View, options)
    if key is not None:
        options["arm"] = [key]
    experiment, window = _experiment(
        ledger, view, options, read_priors(options.get("prior")), options.get("control") is None
    )
    return forecasting.forecast(experiment, _unweighted(ledger, experiment, window), options)


def efficacy(ledger: Ledger, options: EfficacyOptions) -> list[Record]:
    experiment, _ = _experiment(ledger, only(View, options), options, read_priors(options.get("prior")))
    return vaccine_efficacy(experiment, options)


def _bandit(ledger: Ledger, options: Any) -> Comparison:
    experiment, _ = _experiment(ledger, only(View, options), options, read_priors(options.get("prior")), new=True)
    return Comparison(experiment, options)


def _experiment(
    ledger: Ledger,
    view: View,
    options: ControlOptions,
    priors: Mapping[str, Model],
    keyless: bool = False,
    new: bool = False,
    totals: Callable[..., Keyed] = views.totals,
) -> tuple[Experiment, views.Window]:
    """The keys with something in the view, and those that an option names.

    `keyless` admits the observations that have no key, and `new` admits keys that the stream has never had.
    """
    control = None if (name := options.get("control")) is None else as_name(name, "key")
    named = [*priors, *([] if control is None else [control])]
    with ledger.reading() as log:
        window = views.resolve(log, view)
        if arms := options.get("arm"):
            named = [as_name(key, "key") for key in ([arms] if isinstance(arms, str) else arms)]
        codes = {code for key in named if (code := log.code(key)) is not None} if arms else None
        found = with_names(log, window, None, ledger.model, totals(log, window, codes), {})
        keys = [] if arms else [key for key in found.keys if keyless or key is not None]
        for key in () if new and arms else named:
            views.code_of(log, key)
    keys, had = list(dict.fromkeys(keys + named)), list(found.keys)
    experiment = Experiment(found if keys == had else _only(found, keys), priors, control)
    experiment.left_out = None in had and None not in keys and not arms
    return experiment, window


def _unweighted(ledger: Ledger, experiment: Experiment, window: views.Window) -> Totals:
    """The arms' totals as they are without a half-life."""
    if not window.half_life:
        return experiment.found.totals
    with ledger.reading() as log:
        totals = views.totals(log, window._replace(half_life=None))
        return _only(with_names(log, window, None, ledger.model, totals, {}), experiment.keys).totals


def _compared(
    ledger: Ledger,
    experiment: Experiment,
    window: views.Window,
    view: View,
    options: ComparisonOptions,
    drift: Callable[[], str | None],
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

    return Comparison(experiment, options, objection, partial(_unweighted, ledger, experiment, window))


def _drift(ledger: Ledger, experiment: Experiment, window: views.Window) -> str | None:
    if experiment.found.totals["rows"].ints.max() < 2:
        return None
    with ledger.reading() as log:
        events = events_in(experiment.family, experiment.found.totals)
        return traffic.drift(log, window.selection, experiment.family, experiment.keys, events)


def compare_every(ledger: Ledger, every: int | str, files: bool, options: CompareOptions) -> list[Comparison]:
    """A comparison for each step, from the first at which there is one."""
    view, priors = only(View, options), read_priors(options.get("prior"), files)
    whole, window = _experiment(ledger, view, options, priors)
    with ledger.reading() as log:
        steps = traffic.steps(log, window, every)
    fixed: Any = {**options, "arm": whole.keys, "control": whole.keys[whole.control] if whole.keys else None}
    final = _compared(ledger, whole, window, view, options, partial(_drift, ledger, whole, window))
    found: list[Comparison] = []
    states: list[tuple[Experiment, views.Window]] = []

    @cache
    def drift(at: int) -> str | None:
        return _drift(ledger, *states[at])

    def drifted(at: int) -> str | None:
        """A split that has drifted stays so, and halving finds when it began in a few scans."""
        first = (
            bisect_left(range(len(steps)), True, key=lambda at: bool(drift(at))) if drift(len(steps) - 1) else at + 1
        )
        return drift(first) if first <= at else None

    growing = views.Growing()
    for at, (number, time) in enumerate(steps):
        progress.advance("Comparing", at / len(steps))
        then: Any = {"until": time} if every in history.PERIODS else {"at": number}
        states.append(
            _experiment(ledger, {**view, "as_of": window.selection.commit, **then}, fixed, priors, totals=growing)
        )
        try:
            step = final if at == len(steps) - 1 else _compared(ledger, *states[at], view, fixed, partial(drifted, at))
        except ModelError:  # an arm's posterior is not yet defined
            continue
        step.number, step.time = number, time
        found.append(step)
    return found


def _only(found: Posteriors, keys: list[Any]) -> Posteriors:
    """These keys in this order. One that has nothing is left at its prior."""
    places = {key: at for at, key in enumerate(found.keys)}
    padded = Totals.join(found.model.layout, [found.totals, Totals(found.model.layout, 1)])
    totals = padded.take(np.array([places.get(key, len(found)) for key in keys], np.int64))
    return Posteriors(found.model, totals, keys, found.stream, found.commit)
