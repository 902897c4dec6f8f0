"""The local level, against the joint normal of all the readings, and on data drawn from the model."""

import numpy as np
import pytest
from filtering import DAY, HOUR, START, believed, in_pieces, series
from scipy import special, stats

from posterity.errors import InputError, ModelError
from posterity.models.families.local_level import LocalLevel

RNG = np.random.default_rng(0)
HOURS = np.cumsum(RNG.choice([0, 0.5, 1, 7], 40))
TIMES = START + (HOURS * HOUR).astype(np.int64)
VALUES = 20 + np.cumsum(RNG.normal(0, 0.6 * np.sqrt(np.diff(HOURS, prepend=0)))) + RNG.normal(size=40)
SPECS = [{"sigma": 1, "drift": 0.5}, {"sigma": 1}, {"drift": 0.5}, {}, {"drift": 0}]


def joint(sigma, drift):
    """Under a flat prior on the last level: its mean and variance, the log determinants and the squared residuals."""
    ages = HOURS[-1] - HOURS
    covariance = drift**2 * np.minimum.outer(ages, ages) + sigma**2 * np.eye(len(ages))
    weights = np.linalg.solve(covariance, np.ones(len(ages)))
    mean = weights @ VALUES / weights.sum()
    squares = (VALUES - mean) @ np.linalg.solve(covariance, VALUES - mean)
    return mean, 1 / weights.sum(), np.linalg.slogdet(covariance)[1] + np.log(weights.sum()), squares


def test_known_scales_give_the_joint_normal_and_look_ahead():
    beliefs = believed(LocalLevel(sigma=2, drift=0.5, per="1h"), VALUES, TIMES)
    mean, variance, _, _ = joint(2, 0.5)
    assert np.ravel(beliefs.marginals()["level"].moments()) == pytest.approx([mean, variance**0.5], rel=1e-12)
    for ahead, hours in (None, 1), (0, 0), ("2d", 48):
        assert beliefs.predictive({"ahead": ahead}).sd[0] ** 2 == pytest.approx(variance + 4 + hours / 4)
    with pytest.raises(InputError, match="needs a unit"):
        beliefs.predictive({"ahead": 3})


def test_a_proper_first_level_gives_the_evidence():
    ages = HOURS - HOURS[0]
    covariance = 9 + np.minimum.outer(ages, ages) / 4 + 4 * np.eye(40)
    beliefs = believed(LocalLevel(sigma=2, drift=0.5, per="1h", mu=18, sd=3), VALUES, TIMES)
    assert beliefs.log_evidence()[0] == pytest.approx(stats.multivariate_normal.logpdf(VALUES, [18] * 40, covariance))


@pytest.mark.parametrize("fields", SPECS[1:4])
def test_learned_scales_match_a_fine_integral_of_the_joint_normal(fields):
    gap, ratios = np.ptp(HOURS) / np.count_nonzero(np.diff(HOURS)), np.exp(np.linspace(-14, 7, 600))
    mean, variance, log_det, squares = np.transpose([joint(1, ratio) for ratio in ratios])
    sigma = 1 + 0 * ratios if "sigma" in fields else 0.5 / ratios
    logs = -log_det / 2 + stats.halfcauchy.logpdf(ratios * gap**0.5) + np.log(ratios)
    if fields:
        logs, variance = logs - 39 * np.log(sigma) - squares / sigma**2 / 2, variance * sigma**2
    else:
        logs, variance = logs - 39 / 2 * np.log(squares), variance * squares / 37
        sigma = np.sqrt(squares / 2) * special.poch(39 / 2, -0.5)
    weights = special.softmax(logs)
    level, sd = weights @ mean, np.sqrt(weights @ (variance + (mean - weights @ mean) ** 2))
    found = believed(LocalLevel(per="1h", **fields), VALUES, TIMES).marginals()
    assert np.ravel(found.pop("level").moments()) == pytest.approx([level, sd], abs=1e-3 * sd)
    wanted = {"sigma": weights @ sigma, "drift": weights @ (sigma * ratios)}
    assert {name: each.mean[0] for name, each in found.items()} == pytest.approx(
        {name: each for name, each in wanted.items() if name not in fields}, rel=0.01
    )


@pytest.mark.parametrize("fields", SPECS)
@pytest.mark.parametrize("per", [None, "1h"])
def test_any_cutting_into_steps_gives_the_same_bits_and_draws_agree(fields, per):
    model, rng = LocalLevel(per=per, **fields), np.random.default_rng(1)
    whole = series(model, VALUES, TIMES, starts=[0, 1, 12, 14], count=np.random.default_rng(5).integers(0, 3, 40))
    states = model.fit(whole)
    np.testing.assert_equal(dict(in_pieces(model, whole, rng)), dict(states))
    last = model.beliefs(states.take([3]))
    draws = last.draw(rng, 4000)
    for name, marginal in last.marginals().items():
        assert np.mean(draws[name] < marginal.ppf(0.2)) == pytest.approx(0.2, abs=0.025)


def test_the_defaults_have_no_units_of_value_or_of_time():
    plain = believed(LocalLevel(per="1h"), VALUES, TIMES).marginals()
    other = believed(LocalLevel(per="1s"), 1e9 + 1e3 * VALUES, TIMES).marginals()
    assert (other["level"].mean - 1e9) / 1e3 == pytest.approx(plain["level"].mean, abs=1e-4)
    assert other["drift"].median * 60 / 1e3 == pytest.approx(plain["drift"].median, rel=1e-3)


def test_learned_scales_are_calibrated():
    rng, keys, size = np.random.default_rng(2), 600, 30
    drift = np.abs(rng.standard_cauchy((keys, 1)))
    levels = np.cumsum(rng.normal(0, drift, (keys, size)), axis=1)
    found = believed(LocalLevel(), rng.normal(levels).ravel(), starts=np.arange(keys) * size).marginals()
    for name, truth in {"level": levels[:, -1], "sigma": np.ones(keys), "drift": drift[:, 0]}.items():
        assert stats.kstest(found[name].cdf(truth), "uniform").pvalue > 0.01


def test_a_long_series_pins_the_scales_down_between_the_filters_ratios():
    rng = np.random.default_rng(3)
    values = rng.normal(np.cumsum(rng.normal(0, 1.3, 20_000)))
    drift = believed(LocalLevel(), values, START + np.arange(20_000) * DAY // 9).marginals()["drift"]
    assert abs(drift.mean[0] - 1.3) < 3 * drift.sd[0] < 0.05


def test_too_few_values_leave_it_undefined():
    for values in [5], [5, 5, 5]:
        assert not believed(LocalLevel(), values).marginals()["level"].defined[0]
        assert believed(LocalLevel(sigma=2), values).parameters()["mean"][0] == pytest.approx(5)
    assert believed(LocalLevel(sigma=2), [5]).parameters()["sd"][0] == pytest.approx(2)


@pytest.mark.parametrize(
    ("fields", "message"),
    [({"per": 5}, "needs its unit"), ({"sigma": 0}, "at least"), ({"mu": 1}, "both"), ({"mu": 1, "sd": 1}, "too")],
)
def test_bad_specs_are_refused(fields, message):
    with pytest.raises(ModelError, match=message):
        LocalLevel(**fields)
