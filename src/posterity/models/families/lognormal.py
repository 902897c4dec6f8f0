"""Positive numbers whose logarithms are normal."""

from collections.abc import Iterator, Mapping

import numpy as np

from posterity.core.exact import Exact
from posterity.core.numbers import number
from posterity.core.totals import Layout, Term, Totals
from posterity.core.types import Floats, Real
from posterity.models.base import Row
from posterity.models.columns import Rule
from posterity.models.distributions import Distribution, Mapped
from posterity.models.distributions.mapped import EXP
from posterity.models.families.normal import Normal
from posterity.models.quick import Sums
from posterity.models.wide import Wide, log, on_grid

_FIRST, _SECOND = ("x0", "x1"), ("xx0", "xx1", "xx2", "xx3", "xx4")


class LogNormal(Normal):
    """A positive number: `normal` on the log scale."""

    kind = "lognormal"
    typical_word = "median"
    logarithmic = True
    power_names = ("x0", "xx0")

    def rules(self, row: Row) -> Iterator[Rule]:
        yield "value", row["value"] > 0, "is not a positive number"

    def sums(self) -> Layout:
        return dict.fromkeys(("n", *_FIRST, *_SECOND), 0)

    def terms(self, row: Row) -> dict[str, Term]:
        # Values near 1e9 differ only in the last digits of their logarithms, so one float is too short for those.
        # They are held to 2**-67 in three pieces, each so short that these sums and products don't round.
        x = log(row["value"])
        high = on_grid(x.hi, -15)
        rest = x.hi - high
        middle = on_grid(rest, -41)
        low = on_grid(rest - middle + x.lo, -67)
        squares = high * high, 2 * high * middle, middle * middle + 2 * high * low, 2 * middle * low, low * low
        pieces = zip(_FIRST + _SECOND, (high + middle, low, *squares), strict=True)
        return {"n": (), **{name: (piece,) for name, piece in pieces}}

    def powers(self, totals: Totals) -> tuple[Exact, Exact]:
        return totals["x0"] + totals["x1"], sum((totals[name] for name in _SECOND), Exact(0))

    def log_mass(self, totals: Totals) -> Wide:
        return super().log_mass(totals) - totals["x0"] - totals["x1"]  # the density is of the values, not their logs

    def quick_log_mass(self, sums: Sums) -> Floats:
        x, xx = sums["x0"] + sums["x1"], np.sum(np.broadcast_arrays(*(sums[name] for name in _SECOND)), axis=0)
        found: Floats = super().quick_log_mass({"n": sums["n"], "x": x, "xx": xx}) - x
        return found

    def predictive(self, totals: Totals, given: Row) -> Distribution:
        logs = super().predictive(totals, given)
        endless = np.where(logs.defined, np.inf, np.nan)  # the exponential of Student's t has no mean
        return Mapped(logs, EXP, endless, endless)

    def in_data_units(self, values: Floats) -> tuple[str, Floats]:
        return "the median", np.exp(values)

    def row_outcome_and_size(self, row: Row) -> tuple[Real, Real]:
        return np.log(row["value"]), 1.0

    @classmethod
    def check_words(cls, fields: Mapping[str, object]) -> None:
        if "mean" in fields or "between" in fields:
            raise ValueError(
                'its prior is on the median, in the units of the values, and takes no "mean" or "between". '
                "Give it as in median=200 worth=5"
            )
        super().check_words(fields)

    @classmethod
    def prior_worth(cls, mean: object, worth: float, fields: Mapping[str, object]) -> Mapping[str, object]:
        if (median := number(mean)) <= 0:
            raise ValueError(f"the median is more than 0, unlike {median:g}")
        return super().prior_worth(float(log(median).hi), worth, fields)
