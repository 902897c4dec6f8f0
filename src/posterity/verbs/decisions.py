"""From posteriors to decisions."""

from collections.abc import Mapping
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from posterity.analysis import forecasting
from posterity.analysis.bandit import Bandit
from posterity.analysis.comparison import Comparison, Context
from posterity.analysis.diagnostics import Diagnostics
from posterity.analysis.efficacy import efficacy as vaccine_efficacy
from posterity.analysis.experiment import Experiment, named_control
from posterity.analysis.goals import Goal
from posterity.analysis.results import Efficacy, Forecast
from posterity.analysis.verdict import direction
from posterity.core import progress
from posterity.core.notices import warn
from posterity.engine.ledger import Ledger
from posterity.engine.read import views
from posterity.engine.read.log import Log
from posterity.engine.read.periods import read_every
from posterity.engine.read.units.views import key_of
from posterity.errors import InputError, ModelError
from posterity.models import Model
from posterity.options.base import flag, only, validated
from posterity.options.decisions import (
    ChooseOptions,
    CompareOptions,
    ComparisonOptions,
    EfficacyOptions,
    ExperimentOptions,
    ForecastOptions,
)
from posterity.options.view import View
from posterity.verbs.experiments import (
    ReadTotals,
    read_diagnostics,
    read_experiment,
    stated_control,
    stated_direction,
    unweighted,
)
from posterity.verbs.simulation import read_priors
from posterity.verbs.steps import believed_steps, corrected_steps

_BANDITS: WeakKeyDictionary[Ledger, tuple[bytes, ChooseOptions, Bandit]] = WeakKeyDictionary()
"""Each open stream's latest, with the hash of the head and the options that it stands for."""


def comparison(ledger: Ledger, options: CompareOptions) -> Comparison:
    if options.get("as_believed"):
        raise InputError("--as-believed goes with --every. For what was believed at one time, use --as-of.")
    priors = read_priors(options.get("prior"))
    with ledger.reading() as log:
        parts = _parts(log, options, priors)
    return Comparison(*parts)


def comparisons(ledger: Ledger, every: int | str, options: CompareOptions) -> list[Comparison]:
    """A comparison for each step, from the first at which there is one."""
    priors, believed = read_priors(options.get("prior")), bool(options.get("as_believed"))
    with ledger.reading() as log:
        window = views.resolve(log, only(View, options))
        steps = (believed_steps if believed else corrected_steps)(log, window, read_every(every))
        last = only(CompareOptions, {**options, **steps[-1].view}) if steps else options
        whole, _, _, whole_context = _parts(log, last, priors)
    keys = whole.keys
    totals = views.totals if believed or ledger.model.per_unit else views.Growing()
    found = []
    for at, step in enumerate(steps):
        progress.advance("Comparing", at / len(steps))
        try:
            with ledger.reading() as log:
                then = only(CompareOptions, {**options, **step.view, "arm": keys})
                experiment, diagnostics, settled, context = _parts(log, then, priors, totals)
        except ModelError:  # an arm's posterior is not yet defined
            continue
        context = replace(context, arms_are_picked=whole_context.arms_are_picked)
        each = Comparison(replace(experiment, left_out=whole.left_out), diagnostics, settled, context)
        each.number, each.time, each.as_believed = step.number, step.time, believed
        found.append(each)
    return found


def _parts(
    log: Log,
    options: CompareOptions,
    priors: Mapping[str, Model],
    totals: ReadTotals = views.totals,
) -> tuple[Experiment, Diagnostics, ComparisonOptions, Context]:
    """What a comparison is made of. The stream's settings stand in for the options that weren't given."""
    window = views.resolve(log, only(View, options))
    stored = log.settings(window.selection.commit)
    always_valid = options.get("rule", "always-valid") == "always-valid" and "loss" not in options
    defaults = {"split": stored.get("split"), "margin": stored.get("margin") if always_valid else None}
    stated = {**stated_direction(options, stored), "control": stated_control(log, options, stored)}
    settled = only(ComparisonOptions, {**defaults, **options, **stated})
    experiment = read_experiment(log, window, settled, priors, totals=totals)
    experiment.check("compare")
    diagnostics = read_diagnostics(log, window, experiment)
    partial_view = next((flag(name) for name in ("half_life", "since") if options.get(name) is not None), None)
    context = Context(stored.get("label"), "split" not in options, partial_view, arms_are_picked="arm" in options)
    return experiment, diagnostics, settled, context


def choose(ledger: Ledger, seed: int | np.random.Generator | None, options: ChooseOptions) -> str:
    if (unit := options.pop("unit", None)) is not None:
        if not ledger.model.per_unit:
            raise InputError("--unit is for a stream that was made with --per-unit.")
        with ledger.reading() as log:
            if (known := key_of(log, unit)) is not None:
                return known
    return _bandit(ledger, options).choose(seed)


def weights(ledger: Ledger, options: ChooseOptions) -> dict[str, float]:
    if "unit" in options:
        raise InputError("--unit goes with `choose`, which gives a known unit its arm again.")
    return _bandit(ledger, options).weights()


def _bandit(ledger: Ledger, options: ChooseOptions) -> Bandit:
    with ledger.reading() as log:
        if (known := _BANDITS.get(ledger)) and known[0] == log.head.hash and known[1] == options:
            return known[2]
        window = views.resolve(log, only(View, options))
        sign = direction(stated_direction(options, log.settings(window.selection.commit)))
        priors = read_priors(options.get("prior"))
        experiment = read_experiment(log, window, only(ExperimentOptions, options), priors, new=True)
        diagnostics = read_diagnostics(log, window, experiment)
    if experiment.keys and (excess := diagnostics.overdispersion):
        experiment = experiment.widened(excess.factors)
    if experiment.family.hazard and not sign:
        warn("The highest hazard counts as best. Say which is: --lower-is-better or --higher-is-better.")
    bandit = Bandit(experiment, sign or 1, float(options.get("floor") or 0))
    if options.keys().isdisjoint({"prior", "as_of"}):  # a prior's file, or a tag, can change without a commit
        _BANDITS[ledger] = log.head.hash, options, bandit
    return bandit


def forecast(ledger: Ledger, key: str | None, options: ForecastOptions) -> list[Forecast]:
    arms, goal = only(ExperimentOptions, options), Goal.of(options)
    with ledger.reading() as log:
        window = views.resolve(log, only(View, options))
        stored = log.settings(window.selection.commit)
        if key is None or not goal:
            arms["control"] = stated_control(log, arms, stored)
        if not (goal or arms.get("control")):  # success can then only be to beat a control
            arms["control"] = named_control(arms.get("arm") or log.names())
        paired = (control := arms.get("control")) is not None
        if key is not None:
            arms |= validated(ExperimentOptions, {"arm": [control, key] if paired else [key]})
        experiment = read_experiment(log, window, arms, read_priors(options.get("prior")), keyless=not paired)
        totals = unweighted(log, window, experiment)
        diagnostics = read_diagnostics(log, window, experiment)
    if paired and not goal:
        options = only(ForecastOptions, {**options, **stated_direction(options, stored)})
    return forecasting.forecast(experiment, totals, diagnostics.overdispersion if paired else None, options)


def efficacy(ledger: Ledger, options: EfficacyOptions) -> list[Efficacy]:
    arms = only(ExperimentOptions, options)
    with ledger.reading() as log:
        window = views.resolve(log, only(View, options))
        arms["control"] = stated_control(log, arms, log.settings(window.selection.commit))
        experiment = read_experiment(log, window, arms, read_priors(options.get("prior")))
        experiment.check("efficacy")
        diagnostics = read_diagnostics(log, window, experiment)
    return vaccine_efficacy(experiment, diagnostics, options)
