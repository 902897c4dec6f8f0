"""Tails, shortest intervals, transforms, draws, predictions and explanations."""

import math

import numpy as np
import pytest
from examples import EXAMPLES, columns
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats

import posterity as po

COIN = po.Bernoulli().update(7, trials=10)


def test_a_far_tail(cli):
    """Polack et al. 2020, NEJM 383:2603: 8 of 170 cases were among the vaccinated."""
    cli("new v --model 'bernoulli alpha=0.700102 beta=1'")
    cli("observe v 8 --trials 170")
    summary = cli("show v --above 7/17 --below 7/17")[0]["summary"]["p"]
    assert (summary["p_above"], summary["p_below"]) == (pytest.approx(1.960014372234012e-28, rel=1e-10, abs=0), 1)


@pytest.mark.parametrize("posterior", [COIN, po.Poisson().update([3, 1]), po.Bernoulli().update(3e11, trials=1e12)])
@pytest.mark.parametrize("transform", [None, "log", "reciprocal"])
def test_the_shortest_interval_has_equally_dense_ends(posterior, transform):
    distribution = posterior.transform(transform) if transform else posterior.marginal()
    lower, upper = distribution.hdi(0.9)
    assert distribution.cdf(upper) - distribution.cdf(lower) == pytest.approx(0.9, rel=1e-8)
    assert distribution.pdf(lower) == pytest.approx(distribution.pdf(upper), rel=1e-7)
    assert distribution.pdf(distribution.mode) > max(
        distribution.pdf(distribution.mode + step * distribution.sd) for step in (-0.01, 0.01)
    )


def test_the_shortest_interval_may_touch_an_end():
    assert po.Bernoulli().update(0, trials=10).hdi() == (0, pytest.approx(1 - 0.05 ** (1 / 11), rel=1e-13))
    assert po.Bernoulli().update(10, trials=10).hdi() == (pytest.approx(0.05 ** (1 / 11), rel=1e-13), 1)
    assert po.Bernoulli(alpha=0.3, beta=0.5).update().hdi(0.5) == (0, pytest.approx(stats.beta(0.3, 0.5).median()))


def test_the_shortest_interval_of_a_flat_or_nearly_j_shaped_density():
    assert po.Bernoulli().update().hdi(0.9) == pytest.approx((0.05, 0.95))
    lower, upper = stats.beta(1.05, 50).pdf(po.Bernoulli(alpha=1.05, beta=50).update().hdi())
    assert lower == pytest.approx(upper, rel=1e-10)


def test_a_grid_counts_only_what_is_strictly_beyond():
    posterior = po.Grid(likelihood="bernoulli", start=0.1, stop=0.5, count=5, weights=[1, 1, 5, 2, 1]).update()
    assert (posterior.above(0.3), posterior.below(0.3)) == pytest.approx((0.3, 0.2))
    assert (posterior.mode, posterior.hdi(0.7), posterior.interval(0.7)) == (0.3, (0.3, 0.4), (0.2, 0.4))
    assert posterior.transform("reciprocal").mean == pytest.approx(1 + 0.5 + 5 / 3 + 0.5 + 0.2)


@pytest.mark.parametrize(
    "name, function",
    [("logit", lambda p: math.log(p / (1 - p))), ("odds", lambda p: p / (1 - p)), ("reciprocal", lambda p: 1 / p)],
)
def test_any_monotone_function_agrees_with_the_closed_form(name, function):
    def figures(each):
        return [each.mean, each.sd, *each.interval(), each.cdf(1.3), each.sf(1.3), each.pdf(1.3)]

    posterior = po.Bernoulli().update(14, trials=20)
    assert figures(posterior.transform(function)) == pytest.approx(figures(posterior.transform(name)), rel=1e-9)
    assert posterior.transform(function).mode == pytest.approx(posterior.transform(name).mode, rel=1e-6)


def test_a_flat_prior_is_not_flat_in_the_log_odds():
    psi = np.linspace(-4, 4, 9)
    assert po.Bernoulli().update().transform("logit").pdf(psi) == pytest.approx(np.exp(psi) / (1 + np.exp(psi)) ** 2)


def test_a_moment_that_does_not_exist_is_undefined():
    flat = po.Bernoulli().update()
    assert flat.summarise(transform="odds")["p"]["mean"] is None
    assert flat.summarise(transform=lambda p: 1 / p)["p"]["mean"] is None
    assert po.Normal().update([1, 2, 4]).summarise(transform=lambda mu: 2 * mu)["mu"]["sd"] is None


@pytest.mark.parametrize(
    "posterior, asking, named",
    [
        (COIN, {"transform": lambda p: (p - 0.5) ** 2}, "only rise or only fall"),
        (COIN, {"transform": "probit"}, "probit"),
        (COIN, {"level": 95}, "95"),
        (COIN, {"above": "half"}, "half"),
        (po.Poisson().update(1), {"transform": "logit"}, "between 0 and 1"),
        (po.Normal().update([1, 2]), {"transform": "log"}, "positive"),
        (po.Urn(size=2, colors="B,W").update(), {"above": 0}, "above="),
    ],
)
def test_a_question_with_no_meaning_is_refused(posterior, asking, named):
    with pytest.raises(po.PosterityError, match=named):
        posterior.summarise(**asking)


@pytest.mark.parametrize(
    "posterior, inputs, peer",
    [
        (COIN, {"trials": 30}, stats.betabinom(30, 8, 4)),
        (po.Poisson().update([3, 4]), {"exposure": 3}, stats.nbinom(7.5, 0.4)),
        (po.Exponential().update([1, 2, 3]), {}, stats.lomax(3, scale=6)),
        (po.NormalMean(sigma=2).update([1, 3]), {"sigma": 1}, stats.norm(2, math.sqrt(3))),
        (po.Normal().update([1, 2, 3, 6]), {}, stats.t(3, 3, math.sqrt(14 / 3 * 1.25))),
        (po.Grid(likelihood="bernoulli", points=0.3).update(), {"trials": 9}, stats.binom(9, 0.3)),
        (po.Grid(likelihood="poisson", points=[0, 2]).update(1), {"exposure": 2}, stats.poisson(4)),
        (po.Grid(likelihood="exponential", points=[0, 2]).update(1), {}, stats.expon(scale=0.5)),
        (po.Mixture(components=[(1, "poisson shape=2 rate=1")] * 2).update(), {}, stats.nbinom(2, 0.5)),
    ],
)
def test_predictions(posterior, inputs, peer):
    found = posterior.predict(**inputs, level=0.9, above=3, below=3)
    wanted = [peer.mean(), peer.std(), peer.median(), *peer.interval(0.9), peer.sf(3), peer.cdf(3 - 1e-12)]
    assert list(found.values())[1:8] == pytest.approx(wanted, rel=1e-10)
    assert ("probabilities" in found) == hasattr(peer.dist, "pmf")
    for outcome, chance in found.get("probabilities", {}).items():
        assert chance == pytest.approx(peer.pmf(int(outcome)), rel=1e-10)


@pytest.mark.parametrize("name", [name for name, example in EXAMPLES.items() if example.model.discrete])
def test_a_prediction_is_the_evidence_that_its_outcome_would_add(name):
    model = EXAMPLES[name].model
    first = model.update(model.columns[0].show(0))
    for outcome, chance in list(first.predict().probabilities.items())[:3]:
        assert math.exp(first.update(outcome).log_evidence - first.log_evidence) == pytest.approx(chance, rel=1e-12)


@pytest.mark.parametrize(
    "posterior",
    [
        COIN,
        po.Categorical(categories="a,b,c").update(list("abb")),
        po.Normal().update(np.arange(20)),
        po.Regression(features="x").update(np.arange(20) % 7, x=1e9 + np.arange(20)),
        po.Mixture(components=[(1, "bernoulli alpha=30"), (3, "bernoulli beta=30")]).update(),
        po.Grid(likelihood="poisson", points=[3, 1, 2]).update(2),
    ],
)
def test_draws_agree_with_the_exact_answer_within_their_error(posterior):
    draws = posterior.sample(20_000, seed=1)
    assert list(draws) == list(posterior.summary)
    for name, exact in posterior.summary.items():
        simulated = draws.summary(name)
        for figure, error in simulated.error.items():
            assert abs(simulated[figure] - exact[figure]) <= 4 * error < exact["sd"]


def test_draws_are_joint():
    fit = po.Regression(features="x").update(np.arange(20) % 7, x=1e9 + np.arange(20))
    line = fit.sample(20_000).summary(lambda draws: draws.x * (1e9 + 9) + draws.intercept)
    exact = math.sqrt(fit.predict(x=1e9 + 9).sd ** 2 - fit.summary["variance"]["mean"])
    assert abs(line.sd - exact) < 4 * line.error.sd


def test_draws_repeat_with_their_seed_and_differ_between_keys(store, cli):
    store.stream("ab", "bernoulli").feed({"key": ["a", "b"], "value": [1, 1]})
    a, b = cli("sample ab --draws 4000 --seed 5")
    assert cli("sample ab --draws 4000 --seed 5 --key b") == [b] != cli("sample ab --draws 4000 --key b")
    assert abs(np.corrcoef(a["draws"]["p"], b["draws"]["p"])[0, 1]) < 0.05
    assert len(cli.text("sample ab -n 3 --format csv").splitlines()) == 7
    assert "0" in cli.refused("sample ab --draws 0")


def test_explain_a_table(cli):
    cli("new bag --model 'urn size=4 colors=B,W replace=false'")
    cli("observe bag B W B")
    step = cli("explain bag")
    assert (step["number"], step["observation"], step["evidence"]) == (3, {"value": "B"}, pytest.approx(0.5))
    assert [row["likelihood"] for row in step["hypotheses"]][1:4] == pytest.approx([0, 0.5, 1])
    assert [row["product"] / 0.5 for row in step["hypotheses"]] == pytest.approx(list(step["posterior"].values()))
    assert "no observation" in cli.refused("explain bag --at 0")


def test_explain_finds_the_last_live_step_of_a_key(store):
    ab = store.stream("ab", "bernoulli alpha=2 beta=6")
    ab.feed({"key": ["a"] * 3 + ["b"] * 200, "value": [3, 1, 9] + [0] * 200, "trials": [10] * 203})
    ab.retract(number=3)
    step = ab.explain("a", level=0.9)
    assert (step.number, step.prior, step.posterior) == (2, {"alpha": 5, "beta": 13}, {"alpha": 6, "beta": 22})
    assert list(step.step.values()) == pytest.approx([5 / 18, 18 / 28, 0.1, 10 / 28, 6 / 28])
    assert list(step.overall.values()) == pytest.approx([0.25, 8 / 28, 0.2, 20 / 28, 6 / 28])
    assert (step.classical.lower, step.classical.upper) == pytest.approx(stats.binomtest(4, 20).proportion_ci(0.9))
    assert (ab.explain().key, ab.explain(at=3).number) == ("b", 2)


def test_replay_gives_bayes_factors_where_priors_are_proper(cli):
    cli("new c --model bernoulli")
    cli("observe c 1 1 0 1")
    specs = [
        "bernoulli",
        "grid likelihood=bernoulli points=0.5",
        "bernoulli prior=improper",
        "normal-mean sigma=1 sd=1",
    ]
    found = cli("replay c " + " ".join(f"--model '{spec}'" for spec in specs))
    flat = integrate.quad(lambda p: p**3 * (1 - p), 0, 1)[0]
    assert [each["bayes_factor"] for each in found] == [1, pytest.approx(1 / 16 / flat), None, None]
    assert [po.from_spec(each["spec"]) for each in found] == list(map(po.from_spec, specs))


@pytest.mark.parametrize("name", EXAMPLES)
@settings(max_examples=2)
@given(data=st.data())
def test_every_model_prints_every_answer(store, cli, name, data):
    model, rows = EXAMPLES[name].model, data.draw(EXAMPLES[name].rows)
    stream = store.stream(f"s{len(store.list())}", model)
    stream.feed(columns(rows) | {"key": ["a\x1b[31m", "b"] * (len(rows) // 2) + ["b"] * (len(rows) % 2)})
    features = " ".join(f"{feature}=1" for feature in getattr(model, "features", ()))
    for line in ["show", "show --key b", "show --at 0", "history", "replay", "explain", f"predict {features}"]:
        command, _, rest = line.partition(" ")
        text = cli.text(f"{command} {stream.name} {rest}")
        assert text.strip() and "\x1b" not in text and "nan" not in text.split()


def test_long_tables_are_cut_and_fit_the_terminal(store, cli):
    keys = [f"pump-{n:030}" for n in range(300)]
    store.stream("fleet", "poisson").feed({"key": keys, "value": np.arange(300)})
    for line, note in [("show fleet --above 3", "100 more keys"), ("history fleet", "260 more rows")]:
        text = cli.text(line)
        assert note in text and max(map(len, text.splitlines())) <= 80


def test_an_undefined_posterior_is_shown_with_its_reason(cli):
    cli("new fit --model 'regression features=a,b'")
    for n in range(5):
        shown = cli.text(f"observe fit {n * n} a={n} b={2 * n}")
    assert "undefined" in shown and "collinear" in shown
    assert "collinear" in cli.refused("sample fit")
    assert '"b"' in cli.refused("predict fit a=1")


def test_replay_keeps_a_sigma_that_a_row_gave_even_if_it_equals_the_models(cli, tmp_path):
    cli("new m --model 'normal-mean sigma=2'")
    cli("observe m 10 --sigma 2 --id own")
    cli("observe m 0 --id left")
    assert cli("replay m --model 'normal-mean sigma=1' --into n")[0]["parameters"]["mu"] == 2
    assert cli("replay n --model 'normal-mean sigma=4'")[0]["parameters"]["mu"] == 8
    assert cli("replay m --model normal-mean")[0]["parameters"]["mu"] == 5
    assert cli("replay m --model normal")[0]["parameters"]["mu"] == 5
    assert [row["sigma"] for row in cli("export n")] == [2, 1]
    cli("export m --output m.jsonl")
    assert cli("feed m m.jsonl --id id")["duplicates"] == 2
    (tmp_path / "bad.csv").write_text("value,sigma\n1,inf\n")
    assert "inf" in cli.refused("feed m bad.csv")
    assert "inf" in cli.refused("observe m 1 --sigma inf")


@pytest.mark.parametrize("precision", [None, [3, 0], [[3, 1], [1, 2]]])
def test_a_regression_moves_as_a_weighted_average(store, cli, precision):
    x, y = np.array([1, 2, 4, 7.5]), np.array([1.2, 1.9, 4.4, 6])
    prior = {"precision": precision, "coefficients": {"x": 2}} if precision else {}
    store.stream("r", po.Regression(features=["x"], **prior)).feed({"value": y, "x": x})
    start = np.array(precision or [0, 0], float)
    start, design = np.diag(start) if start.ndim == 1 else start, np.c_[x, np.ones(4)]

    def slope(n):
        inverse = np.linalg.inv(start + design[:n].T @ design[:n])
        return (inverse @ (start @ [2, 0] + design[:n].T @ y[:n]))[0], 1 / inverse[0, 0]

    (before, old), (after, new), found = slope(3), slope(4), cli("explain r")
    step, overall = found["step"], found["overall"]
    assert (step["prior_mean"], step["prior_weight"]) == pytest.approx((before, old / new))
    for each in step, overall:
        mixed = (each["prior_mean"] or 0) * each["prior_weight"] + each["estimate"] * each["data_weight"]
        assert (mixed, each["posterior_mean"]) == pytest.approx((after, after))
    if not start[1, 1]:
        assert overall["estimate"] == pytest.approx(np.polyfit(x, y, 1)[0])
    assert "this step" in cli.text("explain r --at 1")


def test_a_bayes_factor_keeps_its_digits_between_huge_evidences(store):
    """It is the ratio of the priors' densities at p, averaged over the posterior."""
    stream, (s, f) = store.stream("k", "bernoulli"), (3 * 10**11, 7 * 10**11)
    stream.feed({"value": [1, 0], "count": [s, f]})
    exact = 252 * math.perm(s + 2, 2) * math.perm(f + 6, 6) / math.perm(s + f + 9, 8)
    found = stream.replay(model=["bernoulli", "bernoulli alpha=3 beta=7"])
    assert found[1].bayes_factor == pytest.approx(exact, rel=1e-10)


def test_python_s_own_ways_of_asking(store):
    coin = store.stream("coin", po.Grid(likelihood=po.Bernoulli(), points=[0.1, 1]))
    posterior = coin.observe(1)
    assert {name: getattr(posterior, name) for name in posterior.to_json()} == posterior.to_json()
    assert store.new("heir", from_=coin).posterior().parameters == posterior.parameters
    with pytest.raises(po.InputError, match="masked"):
        po.Normal().update(np.ma.array([1, 2, 1e6], mask=[0, 0, 1]))
    with pytest.raises(po.InputError, match="by name"):
        store.stream("bag", "urn size=2 colors=B,W").weigh([1, 2, 3])
    with pytest.raises(po.ModelError, match=r"should be at least 1e-150\.$"):
        po.NormalMean(sigma=0)
