"""The default verdict on rows that break the model, its sentences, and the stream's settings."""

import pickle

import numpy as np
import pytest
from scipy import stats

import posterity as po
from posterity.models.columns import whole
from posterity.models.distributions import Beta
from posterity.models.kernels import BINOMIAL
from tests.analysis.test_compare import DAY, START, arms, decision, fed


def skewed(rng, size, lift=1.0):
    keys = rng.choice(["control", "b"], size)
    return {"key": keys, "value": rng.poisson(rng.lognormal(2, 1.5, size) * np.where(keys == "b", lift, 1))}


def visits(rng, size):
    trials = 1 + rng.negative_binomial(0.3, 0.01, size)
    value = rng.binomial(trials, rng.beta(0.5, 4, size))
    return {"key": rng.choice(["control", "b"], size), "value": value, "trials": trials}


@pytest.mark.parametrize(("model", "rows"), [("poisson", skewed), ("bernoulli", visits)])
def test_rows_that_vary_too_much_give_no_false_winner_nor_a_figure_that_claims_one(store, model, rows):
    rng, times = np.random.default_rng(0), START + np.arange(1400) // 100 * DAY
    tests = [fed(store, [{**rows(rng, 1400), "time": times}], f"t{run}", model) for run in range(20)]
    found = [test.compare(split="50/50") for test in tests]
    assert {each.verdict.decision for each in found} == {"continue"}
    assert sum(each["b"].difference.lower < 0 < each["b"].difference.upper for each in found) >= 17
    assert all(each.dispersion > 5 and "times as much as" in each.notes[0] for each in found)


def test_a_real_difference_is_still_found_in_such_rows(store):
    found = fed(store, [skewed(np.random.default_rng(0), 4000, 2)], model="poisson").compare()
    assert (found.verdict.winner, found["b"].ratio.lower < 2 < found["b"].ratio.upper) == ("b", True)
    assert pickle.loads(pickle.dumps(found)).to_json() == found.to_json()


def test_one_count_for_each_arm_is_not_enough_unless_it_is_a_total(store):
    counts = {"key": ["control", "b"], "value": [5, 90]}
    assert "exposure=" in fed(store, [counts], "users", "poisson").compare().verdict.reason
    assert decision(fed(store, [{**counts, "exposure": [50, 50]}], "totals", "poisson")) == "ship"


@pytest.mark.parametrize("step", [DAY, np.timedelta64(1, "h")])
def test_a_swing_that_the_arms_share_costs_no_power(store, step):
    rates = np.outer(1 + 0.6 * np.sin(np.arange(28)), [0.1, 0.118]).ravel()
    rows = {
        "key": ["control", "b"] * 28,
        "value": np.random.default_rng(0).binomial(1000, rates),
        "trials": [1000] * 56,
    }
    found = fed(store, [{**rows, "time": START + np.arange(56) // 2 * step}]).compare()
    assert (found.verdict.winner, found.dispersion) == ("b", 1)
    assert decision(fed(store, [rows], "no times to match them by")) == "continue"


def test_measurements_that_swing_together_are_compared_within_their_days(store):
    values = np.random.default_rng(0).normal(np.add.outer(100 + 30 * np.sin(np.arange(28)), [0, 3]), 2)
    rows = {"key": ["control", "b"] * 28, "value": values.ravel(), "time": START + np.arange(56) // 2 * DAY}
    found = fed(store, [rows], model="normal").compare()
    paired = stats.ttest_rel(values[:, 1], values[:, 0]).confidence_interval()
    assert (found.verdict.winner, "within periods" in found.notes[0]) == ("b", True)
    assert (found["b"].difference.lower, found["b"].difference.upper) == pytest.approx(paired, abs=0.1)


def test_two_days_of_rounded_measurements_name_no_winner(store):
    rows = {"key": ["control", "b"] * 2, "value": [10, 11, 50, 51], "time": START + np.arange(4) // 2 * DAY}
    assert decision(fed(store, [rows], model="normal")) == "continue"


def test_a_days_totals_are_matched_though_they_come_hours_apart_or_one_is_still_empty(store):
    rates = np.outer(1 + 0.5 * np.sin(np.arange(14)), [0.1, 0.125]).ravel()
    times, trials = START + np.arange(28) // 2 * DAY + np.arange(28) % 2 * np.timedelta64(2, "h"), [2000] * 27 + [0]
    values = np.random.default_rng(0).binomial(trials, rates)
    rows = {"key": ["control", "b"] * 14, "value": values, "trials": trials, "time": times}
    assert decision(fed(store, [rows])) == "ship"


def test_totals_whose_sizes_wobble_keep_their_verdict(store):
    rng, days = np.random.default_rng(0), START + np.arange(20) // 2 * DAY
    for run in range(15):
        trials = np.rint(100_000 * rng.lognormal(0, 0.05, 20)).astype(int)
        rows = {"key": ["control", "b"] * 10, "value": rng.binomial(trials, 0.1), "trials": trials, "time": days}
        assert decision(fed(store, [rows], f"t{run}")) != "none"


def test_shares_without_names_catch_a_swap_whichever_arm_came_first(store):
    assert decision(arms(store, name="swapped", control=(100, 1000), b=(1400, 9000)), split="90/10") == "none"
    sound = arms(store, name="sound", b=(160, 1000), control=(900, 9000))
    assert decision(sound, split="90/10") == decision(sound, split="10/90") == "ship"


@pytest.mark.parametrize("split", ["1/1/1", "control=1,b=1,c=1"])
def test_an_arm_that_got_no_traffic_fails_the_split_unless_it_is_left_out(store, split):
    stream = arms(store, control=(1000, 10_000), b=(1500, 10_000))
    assert decision(stream, split=split) == stream.compare(split=split, every="commit")[0].verdict.decision == "none"
    assert decision(stream, split=split, arm=["control", "b"]) == "ship"


def test_a_lognormal_margin_is_in_the_units_of_the_data(store):
    values = np.random.default_rng(0).lognormal(np.log([200, 260] * 2000), 0.5)
    stream = fed(store, [{"key": ["control", "b"] * 2000, "value": values}], model="lognormal")
    assert (decision(stream, margin=10), decision(stream, margin=100)) == ("ship", "equivalent")
    assert "within 50% of" in stream.compare(margin="50%").verdict.reason


def test_weights_and_forecasts_allow_for_rows_that_vary_too_much(store):
    stream = fed(store, [skewed(np.random.default_rng(1), 4000)], model="poisson")
    found = stream.compare()
    assert 0.05 < found["b"].p_best < 0.95
    assert stream.weights() == pytest.approx(found.weights())
    assert (
        stream.forecast(trials=2200)[0].p_success + stream.forecast(trials=2200, lower_is_better=True)[0].p_success
        < 0.5
    )


def test_a_forecast_of_one_key_keeps_its_control(store):
    stream = arms(store, placebo=(3, 10), a=(6, 10), b=(4, 10))
    both = stream.forecast(control="placebo", trials=20)
    assert stream.forecast("a", control="placebo", trials=20) == stream.forecast("a", trials=20) == both[:1]


def test_a_lead_that_only_the_prior_gives_is_not_called_one(store):
    assert '"b" is lower' in arms(store, control=(100, 10**7), b=(0, 1000)).compare().verdict.reason


def test_a_drift_too_slight_to_be_flagged_still_cannot_name_a_winner(store):
    sizes = np.array([5_050_000, 4_950_000, 4_950_000, 5_050_000])
    rows = {"key": ["control", "b"] * 2, "time": START + np.arange(4) // 2 * DAY, "value": [1] * 4}
    won = sizes * np.repeat([1, 9], 2) // 10
    parts = [{**rows, "count": won}, {**rows, "value": [0] * 4, "count": sizes - won}]
    found = fed(store, parts).compare()
    assert (found["b"].p_best > 0.999999, found.verdict.decision) == (True, "continue")


def test_settings_stand_in_for_options(store, cli):
    stream = arms(store, new=(400, 20000), old=(200, 20000), other=(200, 20000))
    unstated = stream.compare(arm=["new", "old"]).verdict
    assert unstated.reason.startswith('"old" is lower than "new" (difference -0.009994, 95% interval -0.01')
    stream.configure(lower_is_better=True, control="old", label="crashes", margin="50%", split="1/1/1")
    assert stream.compare().verdict.reason.startswith('Keep "old": "new" is higher in crashes than "old"')
    assert stream.compare(higher_is_better=True).verdict.reason.startswith('Ship "new": it is higher')
    assert stream.compare(arm=["new", "other"], rule="probability").verdict.winner == "other"
    assert (stream.compare(as_of=1).control, stream.weights()["new"] < 1e-9) == ("new", True)
    stream.configure(control="olde")
    assert '"olde"' in cli.refused("compare ab")


def test_a_hazard_has_no_better_side_until_it_is_told(store, caplog):
    stream = fed(store, [{"key": ["control", "b"] * 40, "value": [1, 4, 2, 8] * 20}], model="exponential")
    assert (decision(stream), decision(stream, lower_is_better=True)) == ("none", "ship")
    assert (stream.choose(seed=0), stream.choose(seed=0, lower_is_better=True)) == ("control", "b")
    assert caplog.text.count("highest hazard counts as best") == 1


def test_keep_going_says_why_and_how_much_more_would_do(store):
    reason = arms(store, control=(1000, 20000), b=(1110, 20000)).compare().verdict.reason
    assert "P(best) is not enough" in reason
    assert "about 82% more data" in reason
    assert decision(arms(store, name="more", control=(1850, 37000), b=(2054, 37000))) == "ship"
    assert decision(arms(store, name="less", control=(1700, 34000), b=(1887, 34000))) == "continue"


def test_what_comes_from_a_prior_is_said_to(store):
    assert "prior alone" in arms(store, control=(100, 1e7), b=(0, 1000)).compare().notes[0]
    found = arms(store, name="own", a=(100, 1000), b=(200, 1000)).compare(prior={"a": "bernoulli alpha=9e3 beta=1e3"})
    assert "doesn't enter the verdict" in found.notes[0]
    assert found.verdict.reason.startswith('"b" is higher than "a" in the data alone (difference 0.1,')


def test_no_ratio_across_zero(store, cli):
    assert (
        fed(store, [{"key": list("ab") * 4, "value": [-1, 5, 1, 6] * 2}], model="normal").compare()["b"].ratio is None
    )
    assert "ratio" not in cli.text("compare ab")


def test_a_regression_is_compared_only_on_a_named_parameter(store, cli):
    x, noise = np.arange(40.0) // 2, np.random.default_rng(0).normal(size=40)
    rows = {"key": list("ab") * 20, "x": x, "value": x + np.tile([0, 10], 20) + noise * np.tile([1, 3], 20)}
    stream = fed(store, [rows], model="regression features=x")
    assert "--parameter" in cli.refused("compare ab")
    assert stream.compare(parameter="intercept", rule="probability").verdict.winner == "b"
    found, (a, b) = stream.compare(parameter="variance"), (stream.posterior(key).sample(200_000) for key in "ab")
    assert found["b"].difference.lower == pytest.approx(np.quantile(b.variance - a.variance, 0.025), rel=0.02)
    assert found.verdict.decision == "none"


def test_as_believed_shows_what_was_said_before_a_correction(store, cli):
    stream = arms(store, control=(100, 1000), b=(100, 1000))
    stream.observe(900, trials=1000, key="b")
    stream.retract(commit=2)
    believed = stream.compare(every="commit", as_believed=True)
    assert [step["b"].observations for step in believed] == [1, 2, 1]
    assert [step.verdict for step in believed] == [stream.compare(as_of=commit).verdict for commit in (1, 2, 3)]
    assert [step["as_believed"] for step in cli("compare ab --every commit")] == [False]
    assert cli.text("compare ab --every day").startswith("As corrected")
    assert len(stream.compare(every="year", as_believed=True)) == 1


def test_a_bandit_gives_an_undefined_arm_an_even_share(store):
    stream = store.stream("r", "normal")
    assert (stream.weights(), stream.weights(arm=["x", "y"])) == ({}, {"x": 0.5, "y": 0.5})
    stream.feed({"key": list("abc") * 4, "value": [0, 1, 101, 0, 2, 102] * 2})
    assert stream.weights(floor=0.1) == pytest.approx({"a": 1 / 3, "b": 0.1, "c": 17 / 30}, abs=1e-4)
    rng = np.random.default_rng(0)
    chosen = [stream.choose(rng, floor=0.1) for _ in range(1500)]
    assert [chosen.count(key) / 1500 for key in "abc"] == pytest.approx([1 / 3, 0.1, 17 / 30], abs=0.04)


def test_choices_drawn_ahead_are_dropped_at_a_commit(store):
    stream = arms(store, a=(900, 1000), b=(1, 1000))
    assert {stream.choose() for _ in range(20)} == {"a"}
    stream.observe(10**6, trials=10**6, key="b")
    assert ({stream.choose() for _ in range(20)}, stream.choose(lower_is_better=True)) == ({"b"}, "a")


@pytest.mark.parametrize(
    ("model", "expected"),
    [("negative-binomial", "ship"), ("student-t", "none"), ("changepoint likelihood=poisson expected=1000", "none")],
)
def test_updaters_are_compared_on_their_own_posteriors(store, model, expected):
    values = np.random.default_rng(0).poisson(np.tile([20, 30], 30))
    stream = fed(store, [{"key": ["control", "b"] * 30, "value": values}], model=model)
    found, means = stream.compare(arm=["b", "control"]), [stream.posterior(key).mean for key in ("b", "control")]
    assert (found.verdict.decision, found["b"].difference.mean) == (expected, pytest.approx(-np.diff(means)[0], 1e-3))
    assert (stream.weights()["b"] > 0.99, stream.choose(0)) == (True, "b")
    assert sum(stream.weights(arm=["b", "new"]).values()) == pytest.approx(1)


def test_a_family_of_ones_own_gets_a_verdict_and_a_forecast(store):
    class Tries(po.Model):
        kind = "tries"
        kernel = BINOMIAL

        def rules(self, row):
            yield "value", whole(row["value"]), "is not a count of failures"

        def sums(self):
            return {"successes": 0, "failures": 0}

        def terms(self, row):
            return {"successes": (), "failures": (row["value"],)}

        def parameters(self, totals):
            return {"alpha": (totals["successes"] + 1).rounded(), "beta": (totals["failures"] + 1).rounded()}

        def marginals(self, totals):
            return {"p": Beta(**self.parameters(totals))}

        def outcome_and_size(self, totals):
            return totals["successes"], totals["successes"] + totals["failures"]

        def simulate(self, truth, size, rng):
            return {"successes": size, "failures": rng.negative_binomial(size, truth["p"])}

    values = np.random.default_rng(0).geometric(np.tile([0.2, 0.4], 200)) - 1
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(po.models.REGISTRY, "tries", Tries)
        stream = fed(store, [{"key": ["control", "b"] * 200, "value": values}], model=Tries())
        assert (stream.compare().verdict.winner, stream.compare().dispersion) == ("b", 1)
        assert stream.forecast(trials=300, control="control", runs=200)[0].p_success == 1
        assert po.simulate(model=Tries(), rates=[0.2, 0.4], looks=300, runs=50).outcomes[1].probability == 1


def test_units_that_never_had_a_key_are_said_to_be_left_out(store):
    stream = store.new("t", "bernoulli", per_unit="max")
    stream.feed({"user": ["u1", "u2"], "key": ["control", "b"]}, unit="user", as_value=0)
    stream.feed({"user": ["u3"]}, unit="user", as_value=1)
    found = stream.compare()
    assert "Never seen with a key, and so left out: 1 unit." in found.notes
    assert found["b"].posterior.observations == 1


def test_an_open_store_that_reads_only_new_rows_says_what_a_fresh_one_does(store, location):
    rng, stream = np.random.default_rng(5), store.stream("s", "poisson")

    def more():
        times = START + rng.integers(0, 9, 300) * DAY
        stream.feed({"key": rng.choice(["a", "b"], 300), "time": times, "value": rng.poisson(rng.gamma(1, 5, 300))})

    middle = str(START + 4 * DAY)
    steps = [more, more, lambda: stream.retract(number=7), more, stream.purge, more, more, more, more]
    views = [{}, {}, {}, {"since": middle}, {}, {"until": middle}, {}, {"as_of": 2}, {}]
    for step, view in zip(steps, views, strict=True):
        step()
        with po.Store(location) as fresh:
            assert stream.compare(**view).to_json() == fresh["s"].compare(**view).to_json()
