"""Posteriors: now, in any view, through time, and under other models."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from posterity.asking import Asking
from posterity.engine import views
from posterity.engine.history import History, Stride, history, page
from posterity.engine.log import Log
from posterity.engine.replay import keep, replayed
from posterity.errors import InputError, listed, quoted
from posterity.keyed import Keyed
from posterity.models import Model, Posterior, Posteriors, side_by_side
from posterity.models.replays import Replays
from posterity.options import View, check_names
from posterity.reading.specs import load_model
from posterity.rows import NO_KEY, as_name, several
from posterity.stream.core import Core
from posterity.totals import Totals

Spec = Model | dict[str, Any] | str | Path
"""A model, its fields, its one-line spec, or a TOML or JSON file."""


class Showing(View, Asking, total=False):
    """A view, and how its posteriors are summarised."""


class Views(Core):
    def posteriors(self, key: str | None = None, **options: Unpack[Showing]) -> Posteriors:
        """The posterior of each key that has something in the view, in the order first seen; or only of `key`."""
        view, asking = _split(options)
        with self._ledger.reading() as log:
            window = views.resolve(log, view, key)
            return self._gathered(log, window, key, self.model, views.totals(log, window), asking)

    show = posteriors

    def posterior(self, key: str | None = None, **view: Unpack[View]) -> Posterior:
        """One key's posterior. `key` may be left out where the stream has only one, or observations without."""
        with self._ledger.reading() as log:
            name = self._sole_key(log) if key is None else key
            window = views.resolve(log, view, name)
            found = views.totals(log, window).totals
        totals = found.take(0) if found.size else Totals(self.model.layout)
        return Posterior(self.model, totals, self.name, _shown(name), window.commit)

    def trajectory(
        self,
        key: str | None = None,
        *,
        every: int | str | None = None,
        after: int = 0,
        limit: int | None = None,
        **options: Unpack[Showing],
    ) -> Posteriors:
        """The rows of `history`, as posteriors; or a page of them: `limit`, after the one numbered `after`."""
        if after < 0 or (limit is not None and limit < 1):
            raise InputError(f"A page needs `after` from 0 and `limit` from 1, not {after} and {limit}.")
        return self._steps(key, options, lambda log, window: page(log, window, every, after, limit))

    def outline(self, key: str | None = None, *, points: int = 200, **options: Unpack[Showing]) -> Posteriors:
        """At most `points` rows of each key's history, spread over all of it. This is quick however long the log."""

        def steps(log: Log, window: views.Window) -> History:
            last, found = window.selection.last, views.totals(log, window._replace(half_life=None))
            most = int(found.totals["rows"].ints.max(initial=0))
            stride = Stride(-(-last // points))
            return history(log, window, stride if most > max(last / 12, 1e5) else max(-(-most // points), 1))

        return self._steps(key, options, steps)

    def _steps(self, key: str | None, options: Any, find: Callable[[Log, views.Window], History]) -> Posteriors:
        view, asking = _split(options)
        with self._ledger.reading() as log:
            steps = find(log, views.resolve(log, view, key))
            keys = _keys(log, steps.keyed, key)
        totals = steps.keyed.totals
        return Posteriors(self.model, totals, keys, self.name, steps.commits, steps.numbers, steps.times, asking)

    def history(self, key: str | None = None, *, every: int | str | None = None, **options: Unpack[Showing]) -> Any:
        """An Arrow table of the posterior after each observation in the view, for that observation's key.

        `every` thins it to each key's every Nth observation and its last, or to the end of each
        "hour", "day", "week" or "commit".
        """
        return self.trajectory(key, every=every, **options).to_arrow()

    def replay(
        self,
        *models: Spec,
        model: Spec | Sequence[Spec] | None = None,
        key: str | None = None,
        into: str | None = None,
        **options: Unpack[Showing],
    ) -> Replays:
        """The final posteriors from the raw log, under the stream's own model or under each of these in turn.

        `into` names a new stream that keeps the result.
        """
        view, asking = _split(options)
        chosen = [load_model(each) for each in (*models, *([] if model is None else several(model)))] or [self.model]
        if into is not None and len(chosen) > 1:
            raise InputError("--into keeps one replay, so give it one --model.")
        with self._ledger.reading() as log:
            window = views.resolve(log, view, key)
            results = [self._gathered(log, window, key, each, replayed(log, window, each), asking) for each in chosen]
            if into is not None:
                keep(log, window, chosen[0], as_name(into, "stream name"))
        return side_by_side(results)

    def _sole_key(self, log: Log) -> str | None:
        if not log.head.key_count:
            return None
        if log.code(NO_KEY) is not None:
            return NO_KEY
        if log.head.key_count > 1:
            keys = listed(log.tables.key_names(0, min(log.head.key_count, 13)))
            raise InputError(f"Stream {quoted(self.name)} has several keys; name one with --key: {keys}.")
        return log.names()[0]

    def _gathered(
        self, log: Log, window: views.Window, key: str | None, model: Model, found: Keyed, asking: Asking
    ) -> Posteriors:
        keyless = log.head.key_count == 0 or (log.head.key_count == 1 and log.code(NO_KEY) is not None)
        if not len(found.codes) and (key is not None or keyless):
            found = Keyed(np.zeros(1, np.int64), Totals(model.layout, 1))
        keys = _keys(log, found, NO_KEY if keyless else key)
        return Posteriors(model, found.totals, keys, self.name, window.commit, asking=asking)


def _split(options: Any) -> tuple[View, Asking]:
    check_names(options, Showing)
    view: Any = {name: value for name, value in options.items() if name in View.__annotations__}
    asking: Any = {name: value for name, value in options.items() if name not in view}
    return view, asking


def _shown(key: object) -> str | None:
    return None if key is None or key == NO_KEY else as_name(key, "key")


def _keys(log: Log, found: Keyed, key: str | None) -> Any:
    if key is not None:
        return np.full(len(found.codes), _shown(key), object)
    return log.names_of(found.codes)
