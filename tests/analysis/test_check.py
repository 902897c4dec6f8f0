"""`check`: each test finds its fault, sound data pass, and the advice runs and cures what was found."""

import json

import numpy as np
import pytest

import posterity as po

DAYS = np.datetime64("2026-01-01T00:00:00") + np.arange(400).astype("m8[D]")


def fed(store, model, name="s", **columns):
    stream = store.stream(name, model)
    stream.feed(columns)
    return stream


def found(stream, **options):
    return [(each.key, each.test) for each in stream.check(**options)]


def faulty():
    rng = np.random.default_rng(0)
    lives, step = 100 * rng.weibull(2, 150), np.arange(150) >= 90
    wild = np.append(rng.normal(5, 1, 40), 17)
    return [
        ("poisson", "dispersion", {"value": rng.poisson(rng.gamma(2, 4, 150))}),
        ("poisson", "dispersion", {"value": rng.poisson(rng.gamma(0.1, 2, 600)), "exposure": np.full(600, 0.25)}),
        ("bernoulli", "dispersion", {"value": rng.binomial(40, rng.beta(3, 12, 60)), "trials": [40] * 60}),
        ("normal-mean", "dispersion", {"value": rng.normal(0, 1, 12), "sigma": rng.uniform(0.2, 0.4, 12)}),
        ("normal-mean sigma=1", "dispersion", {"value": rng.normal(0, 3, 40)}),
        ("normal", "outliers", {"value": wild}),
        ("exponential", "wear", {"value": np.minimum(lives, 120), "event": 1 * (lives < 120)}),
        ("poisson", "change", {"value": rng.poisson(4 + 4 * step), "time": DAYS[:150]}),
        ("bernoulli alpha=2 beta=5", "change", {"value": rng.binomial(1, 0.1 + 0.6 * step)}),
        ("normal-mean sigma=1", "change", {"value": rng.normal(3 * step)}),
        ("bernoulli mean=0.5 worth=400", "prior", {"value": [5], "trials": [200]}),
        ("normal-mean sigma=2 mu=0 sd=1", "prior", {"value": [9, 10, 11]}),
        ("grid likelihood=poisson start=0 stop=10 count=101", "prior", {"value": [25, 30, 28]}),
    ]


@pytest.mark.parametrize(("model", "test", "columns"), faulty())
def test_following_the_advice_cures_the_finding(store, cli, model, test, columns):
    fed(store, model, "my data", **columns)
    done = cli.raw(f"check 'my data' --test {test} --format json")
    (finding,) = json.loads(done.out)
    assert done.status == 3
    assert list(finding) == ["key", "test", "p_value", "finding", "advice"]
    assert finding["advice"] in cli.raw(f"check 'my data' --test {test}").out
    cli.text(finding["advice"].removeprefix("posterity ") + " --into better")
    assert cli(f"check better --test {test}") == []


@pytest.mark.parametrize(("keys", "rows"), [(1, 3000), (60, 100), (3000, 8)])
@pytest.mark.parametrize("model", ["poisson", "bernoulli", "normal", "exponential", "normal-mean"])
def test_sound_fleets_pass_at_any_size(store, model, keys, rows):
    rng = np.random.default_rng(rows)
    key = np.tile(np.arange(keys), rows)
    level, size = rng.lognormal(-3, 1.5, keys)[key], np.ceil(rng.lognormal(2, 1.2, len(key)))
    lives = rng.exponential(1 / level)
    columns = {
        "poisson": {"value": rng.poisson(level * size), "exposure": size},
        "bernoulli": {"value": rng.binomial(size.astype(int), level / (1 + level)), "trials": size},
        "normal": {"value": rng.normal(1e6, level)},
        "exponential": {"value": np.minimum(lives, size), "event": 1 * (lives < size)},
        "normal-mean": {"value": rng.normal(level, size), "sigma": size},
    }[model]
    assert found(fed(store, model, key=key.astype(str), **columns)) == []


def test_no_model_is_advised_that_would_have_no_answer(store):
    (studies,) = fed(store, "normal-mean", "two", value=[1, 9], sigma=[1, 1]).check(test="dispersion")
    (revenue,) = fed(store, "normal", value=[0] * 90 + [20, 35, 12, 400]).check(test="outliers")
    assert studies.advice == "posterity replay two --model normal"
    assert revenue.advice is None


def test_a_change_in_overdispersed_counts_is_not_left_to_a_change_point_model(store, cli):
    rates = np.where(np.arange(300) < 200, 4, 16)
    counts = np.random.default_rng(8).negative_binomial(2, 2 / (2 + rates))
    (finding,) = fed(store, "poisson", key=["-a b"] * 300, time=DAYS[:300], value=counts).check(test="change")
    (now,) = cli(finding.advice.removeprefix("posterity "))
    assert now["model"] == "negative-binomial"
    assert 12 < now["summary"]["rate"]["lower"] < 16 < now["summary"]["rate"]["upper"]


def test_the_key_at_fault_is_named(store):
    rng = np.random.default_rng(1)
    rates = np.full((80, 300), 6.0)
    rates[:, 7] = rng.gamma(1, 6, 80)
    stream = fed(store, "poisson", key=np.tile(np.arange(300), 80).astype(str), value=rng.poisson(rates).ravel())
    assert found(stream, test="dispersion") == found(stream, key="7", test=["dispersion"]) == [("7", "dispersion")]
    assert found(stream, key="8") == []


def test_what_no_key_shows_alone_is_found_in_all_together(store):
    rng = np.random.default_rng(2)
    key = np.repeat(np.arange(400), 5).astype(str)
    counts = fed(store, "poisson", "counts", key=key, value=rng.poisson(rng.gamma(40, 0.5, 2000)))
    lives = fed(store, "exponential", "lives", key=key, value=rng.weibull(1.5, 2000))
    assert found(counts, test="dispersion") == [(None, "dispersion")]
    assert found(lives, test="wear") == [(None, "wear")]


def test_cochrans_q_is_exact(store):
    from scipy import stats

    values, sigmas = np.array([0.1, 0.9, -0.4, 0.5]), np.array([0.2, 0.1, 0.3, 0.2])
    q = np.sum(((values - np.average(values, weights=sigmas**-2)) / sigmas) ** 2)
    (finding,) = fed(store, "normal-mean", value=values, sigma=sigmas).check(test="dispersion")
    assert finding.p_value == pytest.approx(stats.chi2.sf(q, 3))


@pytest.mark.parametrize(
    ("model", "draw", "wild"),
    [
        ("normal", lambda rng: rng.normal(size=500), -9),
        ("lognormal", lambda rng: rng.lognormal(size=500), 1e5),
        ("poisson", lambda rng: rng.poisson(3, 500), 25),
        ("exponential", lambda rng: rng.exponential(size=500), 30),
    ],
)
def test_an_outlier_is_named_and_retracting_it_clears_it(store, model, draw, wild):
    values = draw(np.random.default_rng(3))
    values[41] = wild
    stream = fed(store, model, value=values)
    (finding,) = stream.check(test="outliers")
    assert "Observation 42 " in finding.finding
    stream.retract(number=42)
    assert found(stream) == []


def test_outliers_do_not_hide_each_other(store):
    values = np.random.default_rng(4).normal(size=100)
    values[::12] = 12
    assert found(fed(store, "normal", value=values), test="outliers") == [(None, "outliers")]


def test_a_regression_is_judged_by_its_residuals(store):
    rng = np.random.default_rng(5)
    x = np.arange(200.0)
    stream = fed(store, "regression features=x", value=3 * x + rng.normal(size=200), x=x)
    assert found(stream) == []
    stream.observe(330, x=100)
    assert found(stream) == [(None, "outliers")]


def test_a_table_of_frequencies_counts_each_observation_and_has_no_order(store):
    # Horse kicks in the Prussian army (Bortkiewicz 1898), which are the classic Poisson counts.
    assert found(fed(store, "poisson", value=range(5), count=[109, 65, 22, 3, 1])) == []
    assert (None, "dispersion") in found(fed(store, "poisson", "wide", value=[0, 5], count=[100, 30]))


@pytest.mark.parametrize("model", ["bernoulli", "bernoulli prior=jeffreys", "beta-binomial"])
def test_a_vague_prior_has_no_quarrel_with_a_rare_rate(store, model):
    assert found(fed(store, model, value=[1, 0, 2], trials=[10**6] * 3)) == []


def test_a_table_sorted_by_value_has_not_changed(store):
    assert found(fed(store, "normal", value=np.sort(np.random.default_rng(6).normal(size=90)))) == []


def test_short_keys_of_small_counts_are_not_overdispersed_together(store):
    won = np.random.default_rng(7).binomial(2, 0.5, 15_000)
    assert (
        found(fed(store, "bernoulli", key=(np.arange(15_000) // 3).astype(str), value=won, trials=[2] * 15_000)) == []
    )


def test_nothing_to_check_and_refusals(store, cli):
    store.stream("empty", po.Poisson())
    assert cli("check empty") == []
    assert "Nothing was found" in cli.text("check empty")
    assert '"wear"' in cli.refused("check empty --test weer")
    assert "--since" in cli.refused("check empty --half-life 7d")
    assert found(fed(store, "poisson", value=[0, 0, 0], exposure=[0, 0, 0])) == []
    assert found(fed(store, "normal", "same", value=[0.1] * 30)) == []
