"""A mixture of many components has its tails interpolated, which must cost no digits that matter."""

import numpy as np
import pytest

from posterity.analysis import continuous
from posterity.analysis.arms import Difference, Ratio, lined_up
from posterity.models.distributions import Beta, Gamma, Gaussian, Mixed, Student

PARTS = {
    "beta": lambda rng, shape: Beta(10 ** rng.uniform(-1, 4, shape), 10 ** rng.uniform(0, 4, shape)),
    "gamma": lambda rng, shape: Gamma(10 ** rng.uniform(-1, 4, shape), 10 ** rng.uniform(0, 4, shape)),
    "gaussian": lambda rng, shape: Gaussian(rng.normal(50, 3, shape), 10 ** rng.uniform(-3, 1, shape)),
    "student": lambda rng, shape: Student(rng.normal(50, 1, shape), 10 ** rng.uniform(-1, 0, shape), 3.0),
}


@pytest.mark.parametrize("kind", [Difference, Ratio])
@pytest.mark.parametrize("parts", PARTS)
def test_interpolated_tails_match_the_sum_over_components(monkeypatch, parts, kind):
    rng = np.random.default_rng(1)
    both = Mixed(rng.dirichlet(np.full(10, 0.3), 2), PARTS[parts](rng, (2, 10)))
    points = [-0.5, 0.0, 0.01, 0.9, 1.0, 4.0]

    def tails():
        with np.errstate(all="ignore"):
            contrast = kind(lined_up([both]), 1, 0, [both[1], both[0]])
            return [*contrast.cdf(points), *contrast.sf(points)]

    found = tails()
    monkeypatch.setattr(continuous, "_FEW_HUMPS", 10)
    np.testing.assert_allclose(found, tails(), rtol=1e-9, atol=1e-14)
