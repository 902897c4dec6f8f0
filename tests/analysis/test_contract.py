"""What verdicts and forecasts ask of a family, held for every example that has a kernel."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from posterity.analysis import predictive_totals
from tests.examples import EXAMPLES, columns

SUMMED = [name for name, each in EXAMPLES.items() if each.model.kernel and each.model.sums()]


@pytest.mark.parametrize("name", SUMMED)
@settings(max_examples=5)
@given(data=st.data())
def test_rows_and_totals_agree_on_outcomes_and_sizes(name, data):
    family, rows = EXAMPLES[name].model, columns(data.draw(EXAMPLES[name].rows))
    row, totals = family.rows_of(rows, {}).columns, family.summed(rows, {}).lifted()
    for each, total in zip(family.row_outcome_and_size(row), family.outcome_and_size(totals), strict=True):
        terms = each * row["count"]
        assert total.rounded()[0] == pytest.approx(terms.sum(), rel=0, abs=1e-12 * np.abs(terms).sum() + 1e-12)


@pytest.mark.parametrize("name", SUMMED)
def test_simulated_totals_centre_on_the_truth_and_vary_as_the_kernel_says(name):
    family = EXAMPLES[name].model
    main = next(iter(family.update().many.marginals))
    truth = {main: np.full(2000, 0.3), "variance": np.ones(2000)}
    totals = predictive_totals.drawn(family, truth, 500, np.random.default_rng(0))
    outcome, size = (each.rounded() for each in family.outcome_and_size(totals))
    scores = (outcome - 0.3 * size) / np.sqrt(size * family.kernel.variance(truth[main]))
    assert (scores.mean(), scores.std()) == pytest.approx((0, 1), abs=0.1)
