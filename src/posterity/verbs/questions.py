"""What one asks of a posterior."""

import numpy as np

from posterity.core.rows import Rows
from posterity.engine.ledger import Ledger
from posterity.engine.read import views
from posterity.engine.read.block_index import Selection
from posterity.engine.read.log import Log, summed
from posterity.engine.read.times import decay, latest_time
from posterity.errors import InputError, quoted
from posterity.models import Posterior
from posterity.models.explanation import Explanation, explained
from posterity.models.updater import Updater
from posterity.options.summary import ExplainOptions
from posterity.verbs.views import basis_of


def explain(ledger: Ledger, key: str | None, options: ExplainOptions) -> Explanation:
    if ledger.model.per_unit:
        raise InputError(
            "An event may change a unit, or nothing, so it is no step to explain. `history` shows its effect."
        )
    with ledger.reading() as log:
        window = views.resolve(log, options, key)
        if (row := _last_row(log, window.selection)) is None:
            raise InputError(f"There is no step to explain: this view of {quoted(ledger.name)} has no observation.")
        code, weight = int(row.full(row.keys)[0]), None
        if window.half_life:
            weight = decay(latest_time(log, window.selection) - row.full(row.times), window.half_life)
        totals = views.totals(log, window._replace(selection=window.selection._replace(key=code))).totals.take(0)
        name = log.names_of(np.array([code]))[0]
        before = Posterior(ledger.model, totals - summed(ledger.model, row, weight).totals.take(0), ledger.name, name)
        after = Posterior(ledger.model, totals, ledger.name, name)
        if isinstance(ledger.model, Updater):
            after.basis = basis_of(log, window, ledger.model, np.array([code]))
            before.basis = basis_of(log, _without(log, window, int(row.numbers[0])), ledger.model, np.array([code]))
    return explained(before, after, int(row.numbers[0]), ledger.model.shown(row.columns, 0), options.get("level"))


def _without(log: Log, window: views.Window, number: int) -> views.Window:
    """The view short of an observation, with a half-life still measured from the same moment."""
    selection = window.selection._replace(last=number - 1)
    if window.half_life:
        selection = selection._replace(until=latest_time(log, window.selection))
    return views.Window(selection, log.commit_of(number - 1) if number > 1 else 0, window.half_life)


def _last_row(log: Log, selection: Selection) -> Rows | None:
    """Looks back from the end in growing spans, since it is nearly always close."""
    last, span = selection.last, 1
    while last > 0:
        first = max(last - span + 1, 1)
        runs = log.live(selection._replace(first=first, last=last))
        if found := [rows.take(np.argmax(rows.numbers, keepdims=True)) for rows in runs]:
            return max(found, key=lambda row: int(row.numbers[0]))
        last, span = first - 1, span * 32
    return None
