"""What one asks of a posterior."""

from typing import Any, Unpack

import numpy as np

from posterity.engine import views
from posterity.engine.catalogue import Selection
from posterity.engine.log import Log, summed
from posterity.errors import InputError, quoted
from posterity.models import Posterior
from posterity.models.draws import Draws
from posterity.models.explanation import explained
from posterity.models.summaries import Record
from posterity.options import View
from posterity.rows import Rows
from posterity.stream.views import Views


class Questions(Views):
    def explain(self, key: str | None = None, *, level: float | str | None = None, **view: Unpack[View]) -> Record:
        """How the view's last observation (or `key`'s last) moved its key's posterior: prior, evidence, posterior."""
        with self._ledger.reading() as log:
            window = views.resolve(log, view, key)
            if (row := _last_row(log, window.selection)) is None:
                raise InputError(f"There is no step to explain: this view of {quoted(self.name)} has no observation.")
            code, weight = int(row.full(row.keys)[0]), None
            if window.half_life:
                weight = views.decay(views.reference(log, window.selection) - row.full(row.times), window.half_life)
            totals = views.totals(log, window._replace(selection=window.selection._replace(key=code))).totals.take(0)
            name = log.names_of(np.array([code]))[0]
        before = Posterior(self.model, totals - summed(self.model, row, weight).totals.take(0), self.name, name)
        after = Posterior(self.model, totals, self.name, name)
        return explained(before, after, int(row.numbers[0]), self.model.shown(row.columns, 0), level)

    def predict(self, key: str | None = None, **options: Any) -> list[Record]:
        """Each key's next observation. Takes a view, `level`, `above`, `below`, `trials`, `exposure` and features."""
        features = {column.name for column in self.model.columns}
        view = {name: options.pop(name) for name in View.__annotations__.keys() & options.keys() - features}
        return self.posteriors(key, **view).predict(**options)

    def sample(self, key: str | None = None, *, draws: int = 1000, seed: int = 0, **view: Unpack[View]) -> list[Draws]:
        """Draws from each key's posterior: the same ones for the same seed, and independent between keys."""
        return self.posteriors(key, **view).sample(draws, seed)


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
