"""A view's rows as outcomes over sizes, which is all that `check` and `changes` ask of a model."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from posterity.core.rows import Rows
from posterity.core.types import Floats, Ints, Mask, Real
from posterity.models import Model, Posteriors
from posterity.models.kernels import BINOMIAL, POISSON, STUDENT, Kernel
from posterity.models.updater import Updater

_SLICE = 1 << 16  # rows whose figures stay in the processor's cache


class _Ratio(NamedTuple):
    name: str
    outcome: str
    size: str | None = None
    kernel: Kernel = STUDENT


_RATIOS: dict[tuple[str, ...], _Ratio] = {
    (): _Ratio("mean", "value"),
    ("sigma",): _Ratio("mean", "value"),
    ("trials",): _Ratio("rate", "value", "trials"),
    ("exposure",): _Ratio("rate", "value", "exposure"),
    ("event",): _Ratio("hazard", "event", "value", POISSON),
}
"""What is followed in a model that names no kernel, by its inputs other than `value`."""


@dataclass(frozen=True)
class Observed:
    """A row has an outcome in each channel: one for most models, one for each label, or one for each coefficient."""

    posteriors: Posteriors
    codes: Ints
    """Of the posteriors' keys, ascending."""
    scan: Callable[[], Iterator[Rows]]
    """The rows a run at a time, each run sorted by key and then by arrival."""
    scan_times: Callable[[], Iterator[Ints]]
    """Only their times, which is quicker."""
    timed: bool
    """Whether the times order the rows. If not, their arrival does."""
    span: int
    """The microseconds from the earliest row to the latest, or 0 if they were given no times."""
    timezone: str
    unit_of: Callable[[int], str] | None = None
    """Where the rows are units, the name of the one that began with an event of this number."""

    @property
    def family(self) -> Model:
        return self.posteriors.model.likelihood_model

    @property
    def labels(self) -> tuple[str, ...]:
        return self.family.columns[0].labels

    @property
    def kernel(self) -> Kernel:
        return BINOMIAL if self.labels else self.family.kernel or (self._ratio.kernel if self._ratio else STUDENT)

    @property
    def direct(self) -> bool:
        """Whether outcome over size estimates what a channel is named for, rather than just moving with it."""
        return bool(self.labels or self.family.kernel) or isinstance(self.family, Updater)

    @property
    def follows_kernel(self) -> bool:
        """Whether the model says that its rows vary as its kernel does. An updater exists to say otherwise."""
        return self.family.kernel is not None and not isinstance(self.family, Updater)

    @cached_property
    def channels(self) -> tuple[str, ...]:
        """Their names. There are none where inputs may drift while the unknowns stay still, as doses may."""
        if self.labels:
            return self.labels
        unknowns = tuple(self.posteriors[:0].marginals)
        if features := self.family.linear_features:
            return ("intercept" if "intercept" in unknowns else features[0], *features)
        if self.family.kernel:
            return unknowns[:1]
        return () if self._ratio is None else (self._ratio.name,) if self.direct else unknowns[:1]

    @cached_property
    def rows_of_keys(self) -> Ints:
        return np.asarray(self.posteriors.totals["rows"].rounded(), np.int64)

    def slices(self, chosen: Mask | None = None) -> Iterator[Rows]:
        """The rows of all keys or some, a few at a time. Their `keys` are positions among the posteriors."""
        positions = np.zeros(self.codes.max(initial=0) + 1, np.int64)
        positions[self.codes] = np.arange(len(self.codes))
        for run in self.scan():
            keys = positions[run.full(run.keys)]
            rows = Rows(run.size, run.columns, keys, times=run.full(run.times), numbers=run.numbers)
            rows = rows if chosen is None else rows.take(chosen[keys])
            for first in range(0, rows.size, _SLICE):
                yield rows.take(slice(first, first + _SLICE))

    def outcomes(self, rows: Rows) -> tuple[list[Real], Real]:
        """Each channel's outcome, and the size, of one observation in each row of a slice."""
        row = rows.columns
        if self.labels:
            return [1.0 * (row["value"] == position) for position in range(len(self.labels))], 1.0
        if features := self.family.linear_features:  # each product is the score of one coefficient
            fitted = sum(slope[rows.keys] * row.get(name, 1.0) for name, slope in self._coefficients.items())
            residual = np.nan_to_num(row["value"] - fitted)  # a key with no fit has nothing to test
            return [residual, *(residual * row[name] for name in features)], 1.0
        if self.family.kernel or self._ratio is None:
            outcome, size = self.family.row_outcome_and_size(row)
            return [outcome], size
        return [row[self._ratio.outcome]], 1.0 if self._ratio.size is None else row[self._ratio.size]

    @cached_property
    def _ratio(self) -> _Ratio | None:
        return _RATIOS.get(tuple(column.name for column in self.family.inputs()[1:]))

    @cached_property
    def _coefficients(self) -> dict[str, Floats]:
        names = {*self.family.linear_features, "intercept"}
        return {name: each.median for name, each in self.posteriors.marginals.items() if name in names}
