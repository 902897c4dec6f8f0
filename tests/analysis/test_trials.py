"""`forecast`, `efficacy` and `simulate`, against plain enumeration."""

import numpy as np
import pytest
from scipy import integrate, special, stats

import posterity as po

ROBUST = po.Mixture(components=[(0.8, po.Bernoulli(alpha=6, beta=14)), (0.2, po.Bernoulli())])
GRID = po.Grid(likelihood="bernoulli", start=0, stop=1, count=11)


@pytest.fixture
def trial(store):
    stream = store.stream("t", po.Bernoulli())
    stream.feed({"key": ["control", "drug"], "value": [2, 5], "trials": [8, 9]})
    return stream


def ends(model, won, done, total):
    """Each final posterior and its chance."""
    now, left = model.update(won, trials=done), total - done
    chances = np.diff([0, *(now.predict(trials=left, below=k + 0.5).p_below for k in range(left + 1))])
    return [(now.update(k, trials=left), chance) for k, chance in enumerate(chances)]


def test_lee_and_liu(store, cli):
    """Clinical Trials 5:93-106 (2008), p. 97."""
    store.stream("t", po.Bernoulli(alpha=0.6, beta=0.4)).observe(16, trials=23)
    (found,) = cli("forecast t --trials 40 --above 0.6 --confidence 0.9")
    assert found == {"key": None, "p_success": pytest.approx(0.5656, abs=5e-5)}
    assert cli("forecast t --trials 23 --above 0.6 --confidence 0.8")[0]["p_success"] == 1
    assert cli("forecast t --trials 23 --above 0.6 --confidence 0.9")[0]["p_success"] == 0


@pytest.mark.parametrize("model", [po.Bernoulli(), ROBUST, GRID])
@pytest.mark.parametrize("side", ["above", "below"])
def test_one_arm(trial, model, side):
    expected = sum(p for end, p in ends(model, 5, 9, 25) if getattr(end, side)(0.5) > 0.7)
    (found,) = trial.forecast("drug", trials=25, confidence=0.7, prior={"drug": model}, **{side: 0.5})
    assert 0 < found.p_success == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize(("prior", "goal"), [(po.Bernoulli(), {}), (ROBUST, {"above": 0.1}), (ROBUST, {"below": 0.35})])
def test_two_arms(trial, prior, goal):
    x, shift = np.linspace(0, 1, 2001), sum(goal.values())
    controls = [(end.marginal().pdf(x), p) for end, p in ends(prior, 2, 8, 15)]
    expected = 0
    for end, p in ends(po.Bernoulli(), 5, 9, 20):
        tail = end.marginal().tail(x + shift, "below" not in goal)
        expected += p * sum(q for density, q in controls if integrate.simpson(tail * density, x=x) > 0.85)
    options = {"trials": "control=15,drug=20", "confidence": 0.85, "prior": {"control": prior}, **goal}
    assert 0 < expected < 0.99
    assert trial.forecast(control="control", **options) == [{"key": "drug", "p_success": pytest.approx(expected)}]


def test_two_arms_on_a_grid(trial):
    def passes(drug, control):
        return np.tril(np.outer(drug.parameters["probabilities"], control.parameters["probabilities"]), -1).sum() > 0.8

    expected = sum(p * q for a, p in ends(GRID, 5, 9, 14) for b, q in ends(GRID, 2, 8, 14) if passes(a, b))
    (found,) = trial.forecast(trials=14, control="control", confidence=0.8, prior={"drug": GRID, "control": GRID})
    assert 0 < found.p_success == pytest.approx(expected)


def test_counts_of_events(store):
    stream = store.stream("t", po.Poisson())
    stream.feed({"key": ["control", "v"], "value": [12, 5], "exposure": [10, 10]})
    k = np.arange(300)
    more, fewer = stats.nbinom.pmf(k, 12.5, 10 / 25), stats.nbinom.pmf(k, 5.5, 10 / 25)
    alone = fewer @ (stats.gamma.cdf(0.8 * 25, 5.5 + k) > 0.95)
    assert stream.forecast("v", exposure=25, below=0.8)[0].p_success == pytest.approx(alone)
    against = fewer @ (special.betainc(5.5 + k[:, None], 12.5 + k, 0.5) > 0.95) @ more
    assert stream.forecast(exposure=25, control="control", lower_is_better=True)[0].p_success == pytest.approx(against)


@pytest.mark.parametrize("model", [po.NormalMean(sigma=1), po.Normal(), po.LogNormal()])
def test_measurements_are_simulated_with_their_error(store, model):
    stream, noise = store.stream("t", model), np.tile([-1.0, 1.0], 200)
    values = np.append(noise, noise + 0.1)
    stream.feed({"key": ["a"] * 400 + ["b"] * 400, "value": np.exp(values) if model.kind == "lognormal" else values})
    (alone,), (against,) = stream.forecast("b", trials=800, above=0), stream.forecast(trials=800, control="a", runs=600)
    for found, z in (alone, 2), (against, 2**0.5):  # half way, the final z is normal about z √2, with variance 1
        assert abs(found.p_success - special.ndtr(z * 2**0.5 - special.ndtri(0.95))) < 4 * found.error < 0.1


def test_a_half_life_leaves_the_number_to_come_alone(store):
    stream = store.stream("t", po.Bernoulli())
    stream.feed({"time": ["2026-01-01", "2026-01-02"], "value": [4, 6], "trials": [10, 10]})
    final = stats.beta.sf(0.5, 9 + np.arange(11), 18 - np.arange(11)) > 0.8
    expected = stats.betabinom.pmf(np.arange(11), 10, 9, 8) @ final
    assert stream.forecast(trials=30, above=0.5, confidence=0.8, half_life="1d")[0].p_success == pytest.approx(expected)


def test_vaccine_efficacy(store, cli):
    """Polack et al. 2020, NEJM 383:2603: 95.0% (90.3 to 97.6), from a Beta(0.700102, 1) prior on the share of cases."""
    stream = store.stream("v", po.Poisson(shape=1))
    stream.feed({"key": ["placebo", "vaccine"], "value": [162, 8], "exposure": [2222, 2214]})
    (found,) = cli("efficacy v --prior 'vaccine=poisson shape=0.700102'")
    assert [found["efficacy"][end] for end in ("lower", "upper")] == pytest.approx([0.903, 0.976], abs=6e-4)


def test_thirty_cases_against_none(store):
    stream = store.stream("v", po.Poisson())
    stream.feed({"key": ["placebo", "vaccine"], "value": [30, 0], "exposure": [3270, 3270]})
    (found,) = stream.efficacy(above=0.3)
    assert 1 - found.efficacy.p_above == pytest.approx(stats.beta.sf(0.7 / 1.7, 0.5, 30.5), rel=1e-6)
    assert stream.compare(lower_is_better=True).verdict.winner == "vaccine"


def shares(found):
    return {each.winner or each.outcome: each for each in found.outcomes}


def test_simulate_one_arm_against_enumeration(cli):
    going, won, lost, size = np.ones(1), 0, 0, 0
    for n in 10, 20, 30:
        size += 10 * going.sum()
        going, k = np.convolve(going, stats.binom.pmf(np.arange(11), 10, 0.6)), np.arange(n + 1)
        chance = stats.beta.sf(0.5, 1 + k, 1 + n - k)
        won, lost = won + going @ (chance > 0.95), lost + going @ (chance < 0.2)
        going = going * (chance <= 0.95) * (chance >= 0.2)
    found = po.simulate(rates=0.6, looks=[10, 20, 30], above=0.5, futility=0.2)
    for name, expected in {"success": won, "futility": lost, "continue": going.sum()}.items():
        assert abs(shares(found)[name].probability - expected) < 4 * shares(found)[name].error < 0.03
    assert abs(found.expected_size - size) < 4 * found.expected_size_error < 0.5
    assert cli("simulate --rates 0.6 --looks 3x10 --above 0.5 --futility 0.2") == found
    assert cli("simulate --rates 0.6 --looks 3x10 --above 0.5 --futility 0.2 --seed 1") != found


def test_peeking_at_a_probability_names_false_winners():
    found = shares(po.simulate(rates=[0.1, 0.1], looks="12x100", rule="probability", runs=1000))
    assert found["continue"].probability < 0.75


@pytest.mark.parametrize(
    "options",
    [
        {"rates": [0.1, 0.3, 0.1], "rule": "probability"},
        {"rates": [0.3, 0.1], "loss": 0.001, "lower_is_better": True},
        {"rates": [1, 2], "model": "exponential"},
        {"rates": [1, 2], "model": "poisson"},
        {"rates": [1, 2], "model": "normal", "sd": 1},
        {"rates": [1, 2], "model": "normal-mean sigma=1"},
    ],
)
def test_every_rule_and_model_finds_a_plain_winner(options):
    assert shares(po.simulate(looks=[200, 400], runs=40, **options))["b"].probability > 0.9


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("forecast t --trials 8 --above 0.5", '"drug" already has 9'),
        ("forecast t --trials 20 --arm drug", "--above"),
        ("forecast t --above 0.5", "--trials"),
        ("forecast t --trials 20.5 --above 0.5", '"20.5"'),
        ("forecast t --trials 20 --above 0.5 --below 0.6", "not both"),
        ("forecast t --trials 20 --above 0.5 --key x", '"x"'),
        ("forecast t --trials 900000 --control control", "at most 20,000"),
        ("efficacy t --above 30", '"30"'),
        ("forecast t --trials 20 --above 0.5 --follow-up 3", "durations"),
        ("simulate --rates 0.1,0.2 --looks control=3,6,b=9", "same number"),
        ("simulate --rates 0.1,0.2 --looks control=3,c=9", '"b"'),
        ("simulate --looks 10", "--rates"),
        ("simulate --rates 0.1,1.5 --looks 10", "1.5"),
        ("simulate --rates 0.1 --looks 10", "--above"),
        ("simulate --rates 0.1,0.2 --looks 20,10", '"20,10"'),
        ("simulate --rates 0.1,0.2 --looks 1e9x10", "1,000"),
        ("simulate --rates 0.1,0.2 --looks 10 --runs 0", '"0"'),
        ("simulate --rates 1,2 --looks 10 --model normal", "--sd"),
        ("simulate --rates 1,2 --looks 10 --model normal --sd 0", '"0"'),
    ],
)
def test_refusals_say_what_is_needed(trial, cli, line, words):
    assert words in cli.refused(line)


def test_a_forecast_of_plain_counts_takes_their_number(store):
    stream = store.stream("counts", "poisson shape=1 rate=1")
    stream.feed({"value": [3, 1, 4]})
    more = np.arange(400)
    wins = stats.gamma.sf(2, 9 + more, scale=1 / 11) > 0.95
    assert stream.forecast(trials=10, above=2)[0].p_success == pytest.approx(stats.nbinom.pmf(more, 9, 4 / 11) @ wins)
    stream.observe(2, exposure=5)
    with pytest.raises(po.InputError, match="exposure="):
        stream.forecast(trials=10, above=2)


def test_efficacy_never_takes_the_first_arm_for_the_control(store, cli):
    store.stream("v", "poisson").feed({"key": ["A", "B"], "value": [8, 162], "exposure": [2.214, 2.222]})
    assert "--control" in cli.refused("efficacy v")
    store["v"].configure(control="B")
    assert store["v"].efficacy()[0].efficacy.median == pytest.approx(0.95, abs=0.005)


@pytest.mark.parametrize("copies", [1, 30])
def test_those_at_risk_are_followed(store, cli, copies):
    """Beside a simulation of each patient."""
    stream, at_risk, rng = store.stream("t", "exponential"), 80 * copies, np.random.default_rng(1)
    stream.feed({"value": [6, 12], "event": [1, 0], "count": [20 * copies, at_risk]})
    shape, rate, bound = 20 * copies, 1080 * copies, 20 / 1080 * (1 + 0.3 / copies**0.5)
    lives = rng.exponential(1 / rng.gamma(shape, 1 / rate, (2000, 1)), (2000, at_risk + 10))
    ends = shape + (lives < 24).sum(axis=1), rate + np.minimum(lives, 24).sum(axis=1)
    expected = np.mean(stats.gamma.cdf(bound * ends[1], ends[0]) > 0.95)
    assert "--follow-up" in cli.refused(f"forecast t --trials 9000 --below {bound}")
    (found,) = stream.forecast(trials=100 * copies + 10, below=bound, follow_up=24)
    assert 0.2 < expected == pytest.approx(found.p_success, abs=0.045)


def test_arms_of_different_sizes(cli):
    big, small = np.arange(25)[:, None], np.arange(7)
    x = np.linspace(0, 1, 2001)[:, None, None]
    beats = integrate.simpson(
        stats.beta.sf(x, 1 + big, 25 - big) * stats.beta.pdf(x, 1 + small, 7 - small), x=x, axis=0
    )
    expected = stats.binom.pmf(big, 24, 0.6).T @ (beats > 0.9) @ stats.binom.pmf(small, 6, 0.25)
    found = cli("simulate --rates placebo=0.25,drug=0.6 --looks placebo=6,drug=24 --above 0 --confidence 0.9")
    assert found["outcomes"][0]["probability"] == pytest.approx(expected[0], abs=0.02)
    assert (found["expected_size"], found["looks"][0]["size"]) == (30, {"placebo": 6, "drug": 24})
    options = {"rates": {"placebo": 0.25, "drug": 0.6}, "above": 0, "confidence": 0.9}
    assert po.simulate(trials={"drug": 24, "placebo": 6}, **options) == found
