"""Posteriors: now, in any view, through time, and under other models."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from posterity.core.keyed import Keyed
from posterity.core.names import as_name
from posterity.core.rows import NO_KEY
from posterity.core.totals import Totals
from posterity.core.types import Ints, Objects
from posterity.engine.ledger import Ledger
from posterity.engine.read import believed, states, views
from posterity.engine.read.block_index import Selection
from posterity.engine.read.history import History, history, page
from posterity.engine.read.log import LedgerFacts, Log
from posterity.engine.read.periods import Stride
from posterity.engine.read.units import outcomes
from posterity.engine.read.units import views as unit_views
from posterity.engine.read.units import views as units
from posterity.engine.read.units.history import MOST_AFRESH
from posterity.engine.replay import replay_into, replayed
from posterity.errors import InputError, listed, quoted
from posterity.models import Model, Posterior, Posteriors
from posterity.models.beliefs import Basis
from posterity.models.replays import Replays, side_by_side
from posterity.models.states import States
from posterity.models.updater import Series, StateBasis, Updater
from posterity.options.base import only
from posterity.options.summary import HistoryOptions, ShowOptions, SummaryOptions
from posterity.options.view import View


def posteriors(ledger: Ledger, key: str | None, options: ShowOptions) -> Posteriors:
    with ledger.reading() as log:
        window = views.resolve(log, options, key)
        return posteriors_of(log, window, key, ledger.model, views.totals(log, window), only(SummaryOptions, options))


def posterior(ledger: Ledger, key: str | None, view: View) -> Posterior:
    with ledger.reading() as log:
        name = _sole_key(log, view) if key is None else key
        window = views.resolve(log, view, name)
        found = views.totals(log, window)
        if ledger.model.per_unit or isinstance(ledger.model, Updater):
            return posteriors_of(log, window, name, ledger.model, found, {})[0]
    totals = found.totals.take(0) if len(found.codes) else Totals(ledger.model.layout)
    return Posterior(ledger.model, totals, ledger.name, _shown(name), window.commit)


def after_event(ledger: Ledger, unit: str, key: str, commit: int) -> Posterior:
    """The posterior of an event's key; or, if it has none, of its unit's."""
    with ledger.reading() as log:
        name = key or units.key_of(log, unit) or NO_KEY
        window = views.resolve(log, {"as_of": commit}, None if log.code(name) is None else name)
        return posteriors_of(log, window, name, ledger.model, views.totals(log, window), {})[0]


def trajectory(
    ledger: Ledger, key: str | None, every: int | str | None, after: int, limit: int | None, options: HistoryOptions
) -> Posteriors:
    if after < 0 or (limit is not None and limit < 1):
        raise InputError(f"A page needs `after` from 0 and `limit` from 1, not {after} and {limit}.")
    if options.get("as_believed"):
        return _as_believed(ledger, key, every, slice(after, None if limit is None else after + limit), options)
    return _steps(ledger, key, options, lambda log, window: page(log, window, every, after, limit))


def _as_believed(
    ledger: Ledger, key: str | None, every: int | str | None, part: slice, options: ShowOptions
) -> Posteriors:
    """A page of these goes by position, since a correction adds a step but no number."""
    with ledger.reading() as log:
        steps = believed.history(log, views.resolve(log, options, key), every).take(part)
        return as_stored(log, steps, only(SummaryOptions, options))


def as_stored(log: Log, steps: History, asking: SummaryOptions) -> Posteriors:
    """The posteriors that some commits stored."""
    ledger, model, codes, basis = log.ledger, log.model.without_units, steps.keyed.codes, None
    if isinstance(model, Updater):

        def series_at(place: int) -> Series | None:
            commit, last = int(steps.commits[place]), int(steps.numbers[place])
            return _series(ledger, model, views.Window(Selection(commit, last), commit, None), int(codes[place]))

        found = (
            _refitted(model, len(codes), series_at)
            if log.model.per_unit
            else states.as_stored(log, model, codes, steps.commits)
        )
        basis = StateBasis(model, found, np.arange(len(codes)), series_at)
    return _through(log, steps, log.names_of(codes), asking, basis)


def _through(log: Log, steps: History, keys: Objects, asking: SummaryOptions, basis: Basis | None) -> Posteriors:
    model, (totals, counts) = log.model.without_units, unit_counts(log, log.model, steps.keyed.totals)
    return Posteriors(
        model,
        totals,
        keys,
        log.ledger.name,
        steps.commits,
        numbers=steps.numbers,
        times=steps.times,
        asking=asking,
        basis=basis,
        **counts,
    )


def unit_counts(
    log: Log, model: Model, totals: Totals, window: views.Window | None = None
) -> tuple[Totals, dict[str, Any]]:
    """A model's own totals, and the counts of units that come with them; given a view, of its units with no key too."""
    if not log.model.per_unit:
        return totals, {}
    own, counts = outcomes.split(model, totals)
    keyless = unit_views.keyless(log, window) if window else 0
    return own, {**counts, "keyless": keyless} if keyless else {**counts}


def outline(ledger: Ledger, key: str | None, points: int, options: ShowOptions) -> Posteriors:
    def steps(log: Log, window: views.Window) -> History:
        last, found = window.selection.last, views.totals(log, window._replace(half_life=None))
        most = int(found.totals["rows"].ints.max(initial=0))
        stride = Stride(max(-(-last // points), 1))
        return history(
            log, window, stride if most > max(last / 12, 1e5) or log.model.per_unit else max(-(-most // points), 1)
        )

    return _steps(ledger, key, options, steps)


def _steps(
    ledger: Ledger, key: str | None, options: ShowOptions, find: Callable[[Log, views.Window], History]
) -> Posteriors:
    with ledger.reading() as log:
        steps = find(log, window := views.resolve(log, options, key))
        keys, basis = _keys(log, steps.keyed, key), _basis_through(log, window, steps)
        return _through(log, steps, keys, only(SummaryOptions, options), basis)


def replay(ledger: Ledger, models: Sequence[Model], key: str | None, into: str | None, options: ShowOptions) -> Replays:
    if into is not None and len(models) > 1:
        raise InputError("--into keeps one replay, so give it one --model.")
    asking = only(SummaryOptions, options)
    with ledger.reading() as log:
        window = views.resolve(log, options, key)
        results = [
            posteriors_of(log, window, key, each, replayed(log, window, each), asking, from_rows=True)
            for each in models
        ]
        if into is not None:
            replay_into(log, window, models[0], as_name(into, "stream name"))
    return side_by_side(results)


def posteriors_of(
    log: Log,
    window: views.Window,
    key: str | None,
    model: Model,
    found: Keyed,
    asking: SummaryOptions,
    from_rows: bool = False,
) -> Posteriors:
    """Totals as posteriors with their keys' names. A key that was asked for is there even if it has nothing."""
    model = model.without_units
    keyless = log.head.key_count == 0 or (log.head.key_count == 1 and log.code(NO_KEY) is not None)
    if not len(found.codes) and (key is not None or keyless):
        found = Keyed(np.array([window.selection.key or 0]), Totals(model.layout, 1))
    keys, basis = _keys(log, found, NO_KEY if keyless else key), basis_of(log, window, model, found.codes, from_rows)
    totals, counts = unit_counts(log, model, found.totals, window)
    return Posteriors(model, totals, keys, log.ledger.name, window.commit, asking=asking, basis=basis, **counts)


def basis_of(log: Log, window: views.Window, model: Model, codes: Ints, from_rows: bool = False) -> StateBasis | None:
    """An updater's states for these keys; None for a model of sums."""
    if not isinstance(model, Updater):
        return None
    found = (states.fitted if from_rows else states.in_view)(log, window, model, codes)
    return StateBasis(model, found, codes, partial(_series, log.ledger, model, window))


def _basis_through(log: Log, window: views.Window, steps: History) -> StateBasis | None:
    if not isinstance(model := log.model.without_units, Updater):
        return None
    codes, ends = steps.keyed.codes, steps.times if steps.by_time else steps.numbers

    def series_at(place: int) -> Series | None:
        end = int(ends[place])
        selection = window.selection._replace(until=end) if steps.by_time else window.selection._replace(last=end)
        return _series(log.ledger, model, window._replace(selection=selection), int(codes[place]))

    if log.model.per_unit:
        found = _refitted(model, len(codes), series_at)
    else:
        found = states.through(log, window, model, codes, ends, steps.moments, steps.by_time)
    return StateBasis(model, found, np.arange(len(codes)), series_at)


def _refitted(model: Updater, size: int, series_at: Callable[[int], Series | None]) -> States:
    """Each entry's state from its own rows. A later event changes a unit's row, so no state can be stepped on."""
    if size > MOST_AFRESH:
        raise InputError(f"Each step of this history is worked out afresh, and {size:,} are too many. Use --every.")
    each = (model.fit(series) if (series := series_at(place)) else model.init(1) for place in range(size))
    return States.join([model.init(0), *each])


def _series(ledger: LedgerFacts, model: Updater, window: views.Window, code: int) -> Series | None:
    """A key's rows, read again: the window names its commit, so later ones change nothing."""
    with ledger.reading() as log:
        return states.series_of(log, window, model, np.array([code]))[1]


def _sole_key(log: Log, view: View) -> str | None:
    """The rows without a key, if there are any; else the only key. One whose rows were all retracted doesn't count."""
    codes = np.arange(min(log.head.key_count, 14))
    if log.head.key_count > 1 and (log.head.all_retracted or log.model.per_unit):
        live = views.totals(log, views.resolve(log, {"as_of": view.get("as_of")})).codes
        codes = live if len(live) else codes
    elif log.code(NO_KEY) is not None:
        return NO_KEY
    if log.code(NO_KEY) in codes:
        return NO_KEY
    if len(names := log.names_of(codes[:14])) > 1:
        raise InputError(f"Stream {quoted(log.ledger.name)} has several keys; name one with --key: {listed(names)}.")
    return names[0] if len(names) else None


def _shown(key: object) -> str | None:
    return None if key is None or key == NO_KEY else as_name(key, "key")


def _keys(log: Log, found: Keyed, key: str | None) -> Objects:
    return log.names_of(found.codes) if key is None else np.full(len(found.codes), _shown(key), object)
