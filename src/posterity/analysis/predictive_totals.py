"""The totals of observations that have not been made yet."""

import numpy as np

from posterity.core.exact import Exact
from posterity.core.totals import Totals
from posterity.core.types import Floats
from posterity.errors import InputError, quoted
from posterity.models import Model, Posteriors
from posterity.models.family import Simulated, Truth, exactly


def check_size(family: Model, option: str, size: float) -> None:
    if size > 1e15 or (size % 1 and family.size_input != "exposure"):
        raise InputError(f"{option} {quoted(f'{size:.15g}')} is not a whole number up to 1e15.")


def is_counted(family: Model) -> bool:
    """Whether a future is one count, so that all futures can be listed."""
    return family.sums_of_count(np.zeros(0), 0.0) is not None


def as_totals(family: Model, sums: Simulated, runs: int) -> Totals:
    zeros = Exact(np.zeros(runs, np.int64))
    return Totals(family.layout, runs, {name: zeros + exactly(each) for name, each in sums.items()})


def counted(family: Model, counts: Floats, size: float) -> Totals:
    """Of successes in so many trials, or events in so much exposure."""
    return as_totals(family, family.sums_of_count(counts, size) or {}, len(counts))


def drawn(family: Model, truth: Truth, size: float, rng: np.random.Generator) -> Totals:
    """Each run's totals of a further `size`."""
    sums = dict(family.simulate(truth, size, rng)) if size else {}
    if not family.size_input:
        sums["observations"] = size
    return as_totals(family, sums, len(next(iter(truth.values()))))


def under(model: Model, totals: Totals) -> Posteriors:
    return Posteriors(model, totals, np.full(totals.size or 0, None))


def as_rows(totals: Totals) -> Floats:
    """A column for each entry, by which equal ones can be found."""
    return np.vstack([np.zeros(totals.size or 0), *(term.rounded().T for term in totals.terms.values())])
