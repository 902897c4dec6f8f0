"""What the tests of likelihoods share."""

import numpy as np
import pytest
from scipy import special

from posterity.models.updater import Series

CHANCES = np.array([0.001, 0.025, 0.25, 0.6, 0.975, 0.999])
START = np.zeros(1, np.int64)


class OnGrid:
    """A density on very many evenly spaced points."""

    def __init__(self, points, logs):
        self.points, self.masses = points, special.softmax(logs)

    def mean(self):
        return self.masses @ self.points

    def std(self):
        return np.sqrt(self.masses @ (self.points - self.mean()) ** 2)

    def ppf(self, q):
        return np.interp(q, self.masses.cumsum() - self.masses / 2, self.points)


def assert_close(found, reference):
    """To a thousandth of the sd. A moment that the reference lacks must be undefined."""
    mean, sd = reference.mean(), reference.std()
    unit = sd if np.isfinite(sd) else reference.ppf(0.84) - reference.ppf(0.5)
    assert found.ppf(CHANCES) == pytest.approx(reference.ppf(CHANCES), abs=1e-3 * unit)
    assert found.cdf(reference.ppf(CHANCES)) == pytest.approx(CHANCES, abs=2e-4)
    for ours, theirs in (found.mean, mean), (found.sd, sd):
        assert ours == pytest.approx(theirs, abs=1e-3 * unit) if np.isfinite(theirs) else np.isnan(ours)


def one_by_one(family, values, **inputs):
    """The states after each row, and the numbers of the rows at which it was fitted anew."""
    rows, states, refitted = family.rows_of(values, inputs), [family.init(1)], []
    for count in range(1, rows.size + 1):
        state = family.step(states[-1], Series(rows.take(slice(count - 1, count)), START))
        if family.stale(state)[0]:
            state = family.fit(Series(rows.take(slice(count)), START))
            refitted.append(count)
        states.append(state)
    return states[1:], refitted
