"""A ratio's mean and spread, for the parameters that are not a rate or a mean."""

import numpy as np
import pytest
from scipy import stats

import posterity as po
from posterity.analysis.arms import Ratio, lined_up
from posterity.models.distributions import Gaussian, InverseGamma, Mapped, Mixed, Student, transformed
from posterity.models.distributions.mapped import EXP


def ratio(*each):
    return Ratio(lined_up(each), 1, 0, [each[1][0], each[0][0]])


def variance(alpha, beta):
    return InverseGamma(np.array([alpha]), np.array([beta]))


def test_a_ratio_of_variances_is_beta_prime():
    found, exact = ratio(variance(9.0, 4.0), variance(7.0, 10.0)), stats.betaprime(9, 7, scale=10 / 4)
    assert [found.mean, found.sd] == pytest.approx([exact.mean(), exact.std()], rel=1e-12)
    assert found.median == pytest.approx(exact.median(), rel=1e-3)


def test_a_ratio_of_mapped_variables():
    def lognormal(mu, sigma):
        exact = stats.lognorm(sigma, scale=np.exp(mu))
        return Mapped(Gaussian(np.array([mu]), sigma), EXP, np.array([exact.mean()]), np.array([exact.std()]))

    found, exact = ratio(lognormal(1.0, 0.3), lognormal(2.0, 0.4)), stats.lognorm(0.5, scale=np.e)
    assert [found.mean, found.sd] == pytest.approx([exact.mean(), exact.std()], rel=1e-8)


def test_a_divisor_of_either_sign_leaves_no_moments():
    mixed = Mixed(np.array([[0.5, 0.5]]), Student(np.array([[3.0, 4.0]]), 1.0, 5.0))
    for control in mixed, Student(np.array([3.0]), 1.0, 5.0):
        assert np.isnan(ratio(control, Gaussian(np.array([5.0]), 1.0)).moments()).all()


def test_the_logarithm_of_a_variance():
    found, exact = transformed(InverseGamma(3.0, 2.0), "log"), stats.loggamma(3, loc=-np.log(2))
    assert [found.mean, found.sd, found.mode] == pytest.approx([-exact.mean(), exact.std(), np.log(2 / 3)])
    assert [found.cdf(0.4), found.pdf(0.4)] == pytest.approx([exact.sf(-0.4), exact.pdf(-0.4)])


@pytest.mark.parametrize("model", ["normal", "lognormal"])
def test_arms_are_compared_on_their_variances(tmp_path, model):
    rng = np.random.default_rng(0)
    with po.Store(tmp_path / "store.db") as store:
        stream = store.stream("s", model)
        for key in "AB":
            for value in rng.lognormal(size=12):
                stream.observe(value, key=key)
        a, b = (stream.posterior(key).parameters for key in "AB")
        expected = b["beta"] / (b["alpha"] - 1) * a["alpha"] / a["beta"]
        assert stream.compare(parameter="variance")["B"].to_json()["ratio"]["mean"] == pytest.approx(expected)
