"""What a test's rows say beyond their totals: how they vary, and how they fell to the arms over time."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from posterity.analysis import sample_ratio
from posterity.analysis.cells import Cells
from posterity.analysis.dispersion import Dispersion, confounding, dispersion, within_periods
from posterity.analysis.experiment import Experiment, named_control
from posterity.analysis.sequential_test import Sample
from posterity.core.totals import Totals
from posterity.core.types import Floats
from posterity.models import Model
from posterity.models.distributions.base import quiet


class PeriodTables(NamedTuple):
    """The same rows, by periods of up to two lengths."""

    fine: Cells
    """For their dispersion."""
    coarse: Cells
    """For the split."""
    unit: str
    """The coarse periods': day, hour or commit."""
    dated: bool
    """Whether the rows came with times of their own."""


def needs_squares(family: Model, totals: Totals) -> bool:
    """Whether only the rows themselves can say how much they vary."""
    if family.kernel is None or not family.reduces_to_sums:
        return family.kernel is not None
    return bool((totals["rows"].ints > 1).any()) and family.squared_outcomes(totals) is None


class Diagnostics:
    """The log is read at most once, and only for an answer that needs it."""

    def __init__(self, experiment: Experiment, totals: Totals, read: Callable[[bool], PeriodTables]) -> None:
        """`totals` are without any half-life. `read` is told whether the rows' squares are wanted."""
        self._family, self._keys, self._control = experiment.family, experiment.keys, experiment.control
        self._named_control = experiment.stated_control or named_control(self._keys)
        self._totals, self._read = totals, read
        counts = experiment.found.extra
        self._waiting = counts["pending"] + counts["crossed"] if "pending" in counts else None
        """Units that were assigned to each arm, but don't count."""
        self._squares = needs_squares(self._family, totals)

    @cached_property
    @quiet
    def _tables(self) -> PeriodTables:
        return self._read(self._squares)

    @property
    def sizes(self) -> Floats:
        """Each arm's trials, exposure or observations."""
        if self._family.size_input and not self._family.reduces_to_sums:
            return np.asarray(self._tables.coarse.size.sum(axis=0))
        return self._family.sizes(self._totals)

    # Dispersion

    @cached_property
    @quiet
    def _dispersion(self) -> Dispersion | None:
        kernel = self._family.kernel
        if kernel is None or (self._family.reduces_to_sums and self._family.squared_outcomes(self._totals) is not None):
            return None
        lengths = self._tables.fine, self._tables.coarse  # a day's totals may reach the arms in different hours
        return dispersion(kernel, max(lengths, key=lambda cells: cells.observations[cells.matched].sum()))

    @property
    def overdispersion(self) -> Dispersion | None:
        """The rows' dispersion, if it clearly makes the stream's posteriors too narrow."""
        found = self._dispersion if self._squares and self._family.reduces_to_sums else None
        return found if found and found.clear else None

    @cached_property
    @quiet
    def _matched(self) -> Dispersion | None:
        kernel = self._family.kernel
        if kernel is None or kernel.known_variance or self._squares or not self._family.reduces_to_sums:
            return None
        if (rows := self._totals["observations"].rounded()).min() < rows.max() / 2:
            return None  # most rows can't be in matched periods, so none need be read
        return within_periods(kernel, self._tables.fine, Sample.of(kernel, self._family, self._totals).variance_factors)

    @cached_property
    @quiet
    def scaling(self) -> tuple[float, Floats] | None:
        """The variance to allow for over the model's, in all and for each arm, if the two clearly differ."""
        if excess := self.overdispersion:
            return excess.pooled, excess.factors
        if self._family.kernel and (matched := self._matched):
            own = Sample.of(self._family.kernel, self._family, self._totals).variance_factors
            return float(matched.factors.sum() / own.sum()), matched.factors / own
        return None

    @property
    def may_be_undated_totals(self) -> bool:
        """Rows without times, of which every arm has as many."""
        return not self._tables.dated and bool(np.ptp(self._totals["observations"].rounded()) == 0)

    @cached_property
    @quiet
    def sample(self) -> Sample | None:
        """What the always-valid test needs, if the family has one."""
        if (kernel := self._family.kernel) is None:
            return None
        cells = self._tables.coarse
        if self._family.reduces_to_sums:
            sample = Sample.of(kernel, self._family, self._totals)
        else:
            observations, outcome, size = (table.sum(axis=0) for table in cells[:3])
            sample = Sample(kernel, observations, outcome, size, np.ones(len(size)))
        if len(cells.size) > 1:
            sample = sample._replace(confounding=confounding(cells, self._control))
        if matched := self._matched:
            return sample._replace(variance_factors=matched.factors, freedom=matched.freedom)
        return sample.dispersed(self._dispersion, self._tables.dated) if self._dispersion else sample

    # The split

    @cached_property
    def _periods(self) -> Cells | None:
        """Those over which the split can be followed. Within a day, arms may just have been loaded one by one."""
        cells, unit = self._tables.coarse, self._tables.unit
        if unit == "commit":  # only those that hold both of the two largest arms
            largest = cells.observations.sum(axis=0).argsort(kind="stable")[-2:]
            cells = cells.take(np.all(cells.present[:, largest], axis=1))
        several = len(cells.size) > 1 and (unit == "day" or cells.present.sum(axis=0).max() > 1)
        return cells if several else None

    @property
    def split_followed(self) -> bool:
        return self._periods is not None

    @cached_property
    @quiet
    def drift(self) -> str | None:
        return None if self._periods is None else sample_ratio.drift(self._family, self._periods, self._keys)

    def planned(self, split: sample_ratio.Split) -> Floats | None:
        return sample_ratio.planned(split, self._keys, self._named_control, self.sizes)

    def missing_arm(self, split: sample_ratio.Split) -> str | None:
        return sample_ratio.missing_arm(split, self._family, self._tables.coarse, self._keys)

    @quiet
    def mismatch(self, shares: Floats) -> str | None:
        cells = self._tables.coarse
        if self._waiting is not None:
            assigned = (self._totals["observations"].rounded() + self._waiting)[None]
            cells = Cells(assigned, 0 * assigned, assigned, assigned, 0 * assigned, 0 * assigned)
        return sample_ratio.mismatch(self._family, cells, shares, self._keys)

    def __getstate__(self) -> dict[str, object]:
        """A pickle can't ask the store later, so it takes the tables along."""
        return {"_tables": self._tables, **vars(self), "_read": None}
