"""A view of a stream as an experiment: its arms, and the stream's settings under the caller's options."""

from collections.abc import Callable, Collection, Mapping
from functools import partial

import numpy as np

from posterity.analysis.diagnostics import Diagnostics
from posterity.analysis.experiment import Experiment
from posterity.core.keyed import Keyed
from posterity.core.rows import NO_KEY
from posterity.core.totals import Totals
from posterity.engine.read import views
from posterity.engine.read.log import Log
from posterity.errors import InputError, quoted
from posterity.models import Model, Posteriors
from posterity.options.decisions import ExperimentOptions
from posterity.options.settings import DIRECTION, Direction
from posterity.verbs.period_totals import period_tables
from posterity.verbs.views import basis_of, unit_counts

ReadTotals = Callable[[Log, views.Window, Collection[int] | None], Keyed]


def stated_direction(options: Direction, stored: Mapping[str, object]) -> Direction:
    """The caller's, else the stream's. `lower_is_better=False` says that higher is, and the other way round."""
    lower, higher = options.get("lower_is_better"), options.get("higher_is_better")
    if lower is None and higher is None:
        if not isinstance(setting := stored.get(DIRECTION), bool):
            return {}
        lower = setting
    return {
        "lower_is_better": not higher if lower is None else lower,
        "higher_is_better": not lower if higher is None else higher,
    }


def stated_control(log: Log, options: ExperimentOptions, stored: Mapping[str, object]) -> str | None:
    """The caller's, else the stream's, unless the caller's arms leave that one out."""
    if control := options.get("control"):
        return control
    if not isinstance(key := stored.get("control"), str) or key not in (options.get("arm") or [key]):
        return None
    if log.code(key) is None:
        raise InputError(
            f"The stream's control, {quoted(key)}, has no observations. If it is misnamed, `configure` another."
        )
    return key


def read_experiment(
    log: Log,
    window: views.Window,
    options: ExperimentOptions,
    priors: Mapping[str, Model],
    *,
    keyless: bool = False,
    new: bool = False,
    totals: ReadTotals = views.totals,
) -> Experiment:
    """The keys with something in the view, and those that an option names, which stand at their prior if need be.

    `keyless` admits the observations that have no key, and `new` admits keys that the stream has never had.
    """
    control, chosen = options.get("control"), options.get("arm")
    named = list(dict.fromkeys(chosen or [*priors, *([control] if control else [])]))
    known = {key: log.code(key) if new and chosen else views.code_of(log, key) for key in named}
    found = totals(log, window, {code for code in known.values() if code is not None} if chosen else None)
    present: dict[str | None, int | None] = {}
    if not chosen:
        present = dict(zip(log.names_of(found.codes).tolist(), found.codes.tolist(), strict=True))
        if keyless and not present and log.head.key_count <= 1 and not any(log.names()):
            present = {None: None}
    left_out = not keyless and present.pop(None, None) is not None
    arms = present | known
    unused = iter(range(log.head.key_count, log.head.key_count + len(arms)))
    codes = np.array([next(unused) if code is None else code for code in arms.values()], np.int64)

    model = log.model.without_units
    arm_totals, counts = unit_counts(
        log, model, found.totals if np.array_equal(codes, found.codes) else found.at(codes), window
    )
    if basis := basis_of(log, window, model, ascending := np.sort(codes)):
        basis = basis.take(ascending.searchsorted(codes))
    posteriors = Posteriors(
        model, arm_totals, list(arms), log.ledger.name, window.commit, asking={}, basis=basis, **counts
    )
    return Experiment(posteriors, priors, control, options.get("parameter"), left_out)


def read_diagnostics(log: Log, window: views.Window, experiment: Experiment) -> Diagnostics:
    read = partial(period_tables, log.ledger, experiment.keys, window)
    return Diagnostics(experiment, unweighted(log, window, experiment), read)


def unweighted(log: Log, window: views.Window, experiment: Experiment) -> Totals:
    """The arms' totals as they are without a half-life."""
    if not window.half_life:
        return experiment.found.totals
    codes = [log.code(key or NO_KEY) for key in experiment.keys]
    found = views.totals(log, window._replace(half_life=None))
    totals = found.at(np.array([log.head.key_count if code is None else code for code in codes], np.int64))
    return unit_counts(log, experiment.found.model, totals)[0]
