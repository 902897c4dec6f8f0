"""The contract for a model whose data don't reduce to sums: `init` and `step`, over `States`.

A key's posterior is a function of its live rows, and its state is only a cache of that work. So wherever a state
can't be stepped on (a late row, a retraction, a lattice that the posterior has left), the rows are read again.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from posterity.core import clock
from posterity.core.lists import as_list
from posterity.core.numbers import number
from posterity.core.rows import Rows
from posterity.core.totals import Layout, Term, Totals
from posterity.core.types import Floats, Ints, Mask
from posterity.errors import InputError, ModelError, quoted
from posterity.models.base import Model, Row
from posterity.models.beliefs import Basis, Beliefs
from posterity.models.posterior import Posterior
from posterity.models.states import States


@dataclass(frozen=True)
class Series:
    """Some keys' rows, one key after another. Each key has at least one."""

    rows: Rows
    """With the model's columns; and for an `ordered` model, with times, in order of time and then of arrival."""
    starts: Ints
    """Where each key's rows begin."""
    weights: Floats | None = None
    """Under a half-life, the power to which each row's likelihood is raised."""
    timezone: str = "UTC"
    """The stream's, in which days and weeks begin."""

    @property
    def lengths(self) -> Ints:
        return np.diff(self.starts, append=self.rows.size)

    def take(self, keys: Ints) -> Series:
        """The rows of some of its keys, by their places."""
        return self.stretches(self.starts[keys], self.lengths[keys])

    def stretches(self, firsts: Ints, lengths: Ints) -> Series:
        """Stretches of its rows, each as a key of its own."""
        starts = np.cumsum(lengths) - lengths
        index = np.arange(lengths.sum()) + np.repeat(firsts - starts, lengths)
        return Series(
            self.rows.take(index), starts, None if self.weights is None else self.weights[index], self.timezone
        )

    def in_order_of_time(self) -> Series:
        """With each key's rows in order of time, and otherwise as they were."""
        times, keys = self.rows.full(self.rows.times), np.repeat(np.arange(len(self.starts)), self.lengths)
        if ((times[1:] >= times[:-1]) | (keys[1:] != keys[:-1])).all():
            return self
        order = np.lexsort((times, keys))
        return replace(self, rows=self.rows.take(order), weights=None if self.weights is None else self.weights[order])


class Updater(Model):
    """Every method takes many keys at once. One that raises a `PosterityError` refuses the write."""

    ordered: ClassVar[bool] = False
    """Whether the rows' order in time matters. If so, `step` is never given a row earlier than one it has seen."""
    tolerance: ClassVar[float] = 1e-12
    """How far two ways to the same rows may differ, in posterior standard deviations. `verify` allows that much."""

    def init(self, size: int) -> States:
        """The states of keys that have no rows."""
        raise NotImplementedError

    def step(self, states: States, series: Series) -> States:
        """The states after each key's further rows, at a cost that doesn't grow with those before."""
        raise NotImplementedError

    def beliefs(self, states: States) -> Beliefs:
        """What the states say."""
        raise NotImplementedError

    def stale(self, states: States) -> Mask:
        """The states that `step` couldn't keep accurate. They are dropped, and `fit` is given all those keys' rows."""
        return np.zeros(states.size, bool)

    def fit(self, series: Series) -> States:
        """The states after all of each key's rows. None may be stale."""
        return self.step(self.init(len(series.starts)), series)

    def inherit_rows(self, series: Series | None, discount: float) -> Self:
        """The model whose prior is the posterior after one key's rows, if it has any, weighted by `discount`."""
        raise ModelError(f"The posterior of a {self.kind} model can't be handed on as a prior.")

    def sums(self) -> Layout:
        return {}

    def terms(self, row: Row) -> dict[str, Term]:
        return {}

    def update(self, values: Any = (), /, **inputs: Any) -> Posterior:
        """The posterior after one value or many. An `ordered` model takes their `time` too."""
        prior = Posterior(self, Totals(self.layout))
        prior.basis = StateBasis(self, self.init(1), np.zeros(1, np.int64), partial(_held, [None]))
        return prior.update(values, **inputs)


def _held(held: list[Series | None], place: int) -> Series | None:
    if not held:
        raise ModelError("These posteriors were pickled without their rows. Pickle one alone, or their stream.")
    return held[place]


@dataclass(frozen=True)
class StateBasis(Basis):
    """An updater's states, and the way back to the rows that they came from."""

    model: Updater
    states: States
    places: Ints
    series_at: Callable[[int], Series | None]
    """Given an entry's place, all of its rows, if it has any."""

    def __reduce__(self) -> tuple[type[StateBasis], tuple[object, ...]]:
        """The store doesn't travel with it: one key's rows do, and many keys' are left behind."""
        held = [self.series_at(int(self.places[0]))] if len(self.places) == 1 else []
        return StateBasis, (self.model, self.states, np.arange(len(self.places)), partial(_held, held))

    def beliefs(self) -> Beliefs:
        return self.model.beliefs(self.states)

    def take(self, index: Ints) -> StateBasis:
        return replace(self, states=self.states.take(index), places=self.places[index])

    def updated(self, values: object, inputs: Mapping[str, Any]) -> tuple[Totals, StateBasis]:
        model, inputs = self.model, dict(inputs)
        if isinstance(values, Mapping):
            inputs, values = dict(values) | inputs, {}
        given = inputs.pop("time", None) if model.ordered else None
        if not (rows := model.rows_of(values, inputs)).size:
            return Totals(model.layout), self
        before, start = self.series_at(int(self.places[0])), np.zeros(1, np.int64)
        zone, latest = (before.timezone, int(np.max(before.rows.times))) if before else ("UTC", 0)
        times = [latest] if given is None else [clock.instant(each, zone) for each in as_list(given)]
        if len(times) not in (1, rows.size):
            raise InputError(f"There are {rows.size:,} values, but {len(times):,} times.")
        rows = replace(rows, times=np.resize(times, rows.size))
        whole = more = Series(rows, start, timezone=zone).in_order_of_time()
        if before:
            weights = None if before.weights is None else np.append(before.weights, np.ones(rows.size))
            both = Rows.join([Rows(part.size, part.columns, times=part.times) for part in (before.rows, more.rows)])
            whole = Series(both, start, weights, zone)
            whole = whole.in_order_of_time() if model.ordered else whole
        states = model.step(self.states, more) if before and min(times) >= latest else None
        if states is None or model.stale(states)[0]:
            states = model.fit(whole)
        return model.total(rows, start).take(0), StateBasis(model, states, start, partial(_held, [whole]))

    def as_prior(self, discount: float | str) -> Updater:
        if not 0 <= (weight := number(discount)) <= 1:
            raise InputError(f"The discount {quoted(discount)} is not between 0 and 1.")
        return self.model.inherit_rows(self.series_at(int(self.places[0])), weight)
