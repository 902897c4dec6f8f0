"""The contract for a model whose data don't reduce to sums: `init` and `step`, over `States`.

A key's posterior is a function of its live rows, and its state is only a cache of that work. So wherever a state
can't be stepped on (a late row, a retraction, a lattice that the posterior has left), the rows are read again.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from posterity.core.rows import Rows
from posterity.core.totals import Layout, Term
from posterity.core.types import Floats, Ints, Mask
from posterity.errors import ModelError
from posterity.models.base import Model, Row
from posterity.models.beliefs import Beliefs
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
