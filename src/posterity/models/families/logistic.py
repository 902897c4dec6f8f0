"""Successes whose log-odds are linear in one or two features: dose and response."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any

import numpy as np
from pydantic import Field
lazy from scipy import optimize, spatial, special

from posterity.core.names import folded
from posterity.core.types import Floats, Ints, Real
from posterity.errors import listed
from posterity.models.base import Row
from posterity.models.columns import Column, Rule
from posterity.models.families.bernoulli import Bernoulli
from posterity.models.fields import Names
from posterity.models.lattice import Flat, Likelihood, WeightedRows

_TAKEN = ("value", "trials", "count", "key", "time", "id", "intercept", "features", "kind", "inherited")
_FLAT = 1e-11  # rows that are this near to a line lie on it, but for their rounding


class Logistic(Likelihood):
    """0/1, or successes out of trials. Each feature's coefficient has the feature's name."""

    kind = "logistic"
    needs = "successes and failures that the features don't separate"
    patience = 1
    has_main_parameter = False

    features: Annotated[Names, Field(min_length=1, max_length=2)]

    def declared(self) -> Mapping[str, object]:
        return dict.fromkeys((*self.features, "intercept"), Flat())

    def check(self) -> None:
        if taken := [name for name in self.features if folded(name) in _TAKEN]:
            raise ValueError(
                f"a feature can't be called {listed(taken)}. Rename it, and feed with --column NAME=COLUMN"
            )
        super().check()

    def inputs(self) -> tuple[Column, ...]:
        return Column("value", "binary"), Column("trials", default=1.0), *map(Column, self.features)

    def rules(self, row: Row) -> Iterator[Rule]:
        yield from Bernoulli().rules(row)
        for name in self.features:
            yield name, abs(row[name]) <= 1e100, "is not a number from -1e100 to 1e100"

    def log_likelihood(self, row: Row, /, **coefficients: Real) -> Floats:
        successes, trials = row["value"], row["trials"]
        log_odds: Any = sum((row[name] * coefficients[name] for name in self.features), coefficients["intercept"])
        ways = -special.betaln(successes + 1, trials - successes + 1) - np.log1p(trials)
        surprise = np.maximum(log_odds * (trials - successes), log_odds * -successes)
        found: Floats = ways - surprise - trials * np.log1p(np.exp(-np.abs(log_odds)))
        return found

    def improper(self, rows: WeightedRows) -> str | None:
        """It is, if the flat coefficients can move for ever without making any outcome less likely.

        They can't exactly when the rows' features, negated for failures, reach every direction by positive sums.
        """
        flat = [name for name in self.unknowns if self.is_flat(name)]
        x = np.column_stack([rows.columns.get(name, np.ones(len(rows))) for name in flat])
        signed = np.vstack([x[rows["value"] > 0], -x[rows["value"] < rows["trials"]]])
        whitened, sizes, _ = np.linalg.svd(signed / np.abs(signed).max(axis=0, initial=1e-300), full_matrices=False)
        if len(sizes) < len(flat) or sizes[-1] <= _FLAT * sizes[0]:
            return "features that vary, and that don't follow from each other"
        missed = optimize.nnls(whitened.T, -whitened.mean(axis=0))[1]
        return self.needs if missed > _FLAT / len(signed) else None

    def deciding(self, rows: WeightedRows) -> WeightedRows:
        """The corners of the successes' convex hull, and of the failures'."""
        x = np.column_stack([rows[name] for name in self.features])
        sides = np.flatnonzero(rows["value"] > 0), np.flatnonzero(rows["value"] < rows["trials"])
        return rows.take(np.unique(np.concatenate([side[_corners(x[side])] for side in sides])))


def _corners(points: Floats) -> Ints:
    if len(points) < 4:
        return np.arange(len(points))
    ends = np.lexsort(points.T)[[0, -1]]
    if points.shape[1] == 1:
        return ends
    try:
        return np.asarray(spatial.ConvexHull(points, qhull_options="QbB").vertices)
    except spatial.QhullError:  # they lie on a line
        return ends
