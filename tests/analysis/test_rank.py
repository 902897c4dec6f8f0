"""`rank`: its screens against ranking everything, the pooled prior, and the alert."""

import mpmath as mp
import numpy as np
import pytest
from scipy import stats

import posterity as po


def fleet(store, keys=400, seed=0, model=None, prior=(2, 198), name="fleet"):
    rng = np.random.default_rng(seed)
    rates, trials = rng.beta(*prior, keys), np.ceil(rng.lognormal(4.5, 2, keys))
    stream = store.stream(name, model or po.Bernoulli())
    size = "exposure" if isinstance(model, po.Poisson) else "trials"
    stream.feed({"key": list(map(str, range(keys))), "value": rng.binomial(trials.astype(int), rates), size: trials})
    return stream, rates


def truth(found, rates):
    return rates[np.array(found.keys, int)]


@pytest.mark.parametrize(
    "model",
    [
        po.Bernoulli(),
        po.Poisson(shape=0),
        po.Mixture(components=[(0.9, po.Bernoulli(alpha=2, beta=200)), (0.1, po.Bernoulli())]),
        po.Grid(likelihood="bernoulli", start=0.001, stop=0.1, count=34),
    ],
)
def test_screening_loses_no_key(store, model):
    stream, _ = fleet(store, 200, model=model)
    for asking in {"above": 0.02, "below": 0.01}, {"above": -4, "below": -5, "transform": "log", "level": 0.5}:
        (everything,) = stream.posteriors(**asking).summary.values()
        for by in "mean", "lower", "upper", "p_above", "p_below":
            for sign in 1, -1:
                (shown,) = stream.rank(by=by, top=15, lowest=sign < 0, pooled=False, **asking).summary.values()
                assert -sign * shown[by] == pytest.approx(np.sort(-sign * everything[by])[:15], rel=1e-12)


def test_ties_undefined_keys_and_sure_tails(store, cli):
    stream = store.stream("t", po.Bernoulli(alpha=0, beta=0))
    stream.feed({"key": list("uabc"), "value": [0, 500, 500, 600], "trials": [5, 1000, 1000, 1000]})
    for options in "", "--by lower", "--by p_above --above 0.3":
        assert [each["key"] for each in cli(f"rank t {options}")] == list("cabu")
    assert [each["key"] for each in cli("rank t --lowest --top 3")] == list("abc")
    assert "undefined" in cli.refused("rank t --at 1")
    assert cli("rank t --at 0") == []


@pytest.mark.parametrize("prior", [(2, 198), (0.05, 0.2), (30, 70)])
@pytest.mark.parametrize("model", [po.Bernoulli(), po.Poisson()])
def test_the_pooled_prior_is_where_the_marginal_likelihood_peaks(store, model, prior):
    stream, _ = fleet(store, 60, seed=5, model=model, prior=prior)
    _, *fitted = stream.rank(pooled=True)[0].prior.values()
    table = stream.export().to_pydict()
    rows = list(zip(table["value"], table.get("trials") or table["exposure"], strict=True))

    def slopes(a, b):
        if model.kind == "poisson":
            each = [(mp.psi(0, a + k) - mp.psi(0, a) - mp.log1p(n / b), a / b - (a + k) / (b + n)) for k, n in rows]
        else:
            both = [mp.psi(0, a + b + n) - mp.psi(0, a + b) for _, n in rows]
            each = [
                (mp.psi(0, a + k) - mp.psi(0, a) - c, mp.psi(0, b + n - k) - mp.psi(0, b) - c)
                for (k, n), c in zip(rows, both, strict=True)
            ]
        return [mp.fsum(column) for column in zip(*each, strict=True)]

    with mp.workdps(30):
        assert fitted == pytest.approx([float(x) for x in mp.findroot(slopes, fitted)], rel=1e-7)


@pytest.mark.parametrize(
    ("values", "sizes", "mean"),
    [([10] * 9, [100] * 9, 0.1), ([0] * 9, [100] * 9, 0), ([1, 0, 0, 0], [1] * 4, 0.25), ([1e8] * 3, [1e9] * 3, 0.1)],
)
@pytest.mark.parametrize("model", [po.Bernoulli(), po.Poisson()])
def test_keys_that_do_not_differ(store, model, values, sizes, mean):
    stream = store.stream("t", model)
    stream.feed({"key": list("abcdefghi")[: len(sizes)], "value": values, model.columns[1].name: sizes})
    found = stream.rank(pooled=True)
    _, *prior = found[0].prior.values()
    assert po.from_spec(found[0].prior).update().mean == pytest.approx(mean, abs=1e-3)
    assert max(prior) <= sum(sizes) + 1


def test_pooling_finds_keys_as_bad_as_the_true_prior_does(store):
    flat, rates = fleet(store, 5000)
    known, _ = fleet(store, 5000, model=po.Bernoulli(alpha=2, beta=198), name="known")
    best = truth(known.rank(), rates).mean()
    assert truth(flat.rank(), rates).mean() > 0.95 * best > 2 * truth(flat.rank(pooled=False), rates).mean()


DAYS = np.datetime64("2026-01-01T00:00:00") + np.arange(120).astype("m8[D]")


def daily(store, rates, trials, rng):
    """`rates` has a row for each day, and a column for each key."""
    (days, keys), stream = rates.shape, store.stream("daily", po.Bernoulli())
    when = {"key": np.tile(np.arange(keys), days).astype(str), "time": np.repeat(DAYS[:days], keys)}
    stream.feed(when | {"value": rng.binomial(trials, rates).ravel(), "trials": np.full(rates.size, trials)})
    return stream


def covered(found, rates):
    lower, upper = found.interval()
    return np.mean((lower < truth(found, rates)) & (truth(found, rates) < upper))


@pytest.mark.parametrize("model", [po.Bernoulli(), po.Poisson()])
def test_pooling_agrees_with_brute_force(store, model):
    """The same hierarchical model on a fine grid, with the vague component's share as it was learned."""
    won, size = np.array([0, 2, 3, 9, 14, 40]), np.array([30, 200, 150, 400, 500, 600])
    stream = store.stream("t", model)
    stream.feed({"key": list("012345"), "value": won, model.columns[1].name: size})
    found = stream.rank()
    prior, odds = found.basis.prior, model.kind == "bernoulli"
    overall = np.log((won.sum() + 0.5) / ((size - won).sum() + 0.5 if odds else size.sum()))
    centre, spread = np.meshgrid(overall + np.linspace(-6, 6, 161), np.geomspace(0.7 / np.sqrt(won.sum()), 8, 60))
    mean, shape = np.exp(centre)[..., None], (spread**-2 + 1 / (spread + 2))[..., None]

    def evidence_and_mean(a, b):
        if odds:
            return stats.betabinom.pmf(won, size, a, b), (a + won) / (a + b + size)
        return stats.nbinom.pmf(won, a, b / (b + size)), (a + won) / (b + size)

    like, like_mean = evidence_and_mean(shape * (1 + odds * mean), shape * (odds + 1 / mean))
    unlike, unlike_mean = evidence_and_mean(prior.alpha[-1], prior.beta[-1])
    like, unlike = like * (1 - prior.weights[-1]), unlike * prior.weights[-1]
    weights = (like + unlike).prod(axis=-1) * spread / (1 + spread**2) * stats.norm.pdf(centre, overall, 3)
    weights *= np.exp(centre / 2) / (1 + odds * np.exp(centre))
    means = np.tensordot(weights / weights.sum(), (like * like_mean + unlike * unlike_mean) / (like + unlike))
    assert np.all(np.abs(found.mean - truth(found, means)) < 0.05 * found.sd)


def test_intervals_cover_in_small_fleets(store):
    fleets = [fleet(store, 8, seed, prior=(8, 792), name=str(seed)) for seed in range(15)]
    assert np.mean([covered(stream.rank(), rates) for stream, rates in fleets]) > 0.92


def test_intervals_cover_under_a_half_life(store):
    rng = np.random.default_rng(1)
    rates = rng.beta(8, 792, 400)
    assert 0.91 < covered(daily(store, np.tile(rates, (120, 1)), 20, rng).rank(top=400, half_life="20d"), rates) < 0.99


@pytest.mark.parametrize("bad", [0, 1, 16])
def test_an_alert_under_a_half_life_lists_the_bad_keys(store, bad):
    rates = np.full((120, 80), 0.005)
    rates[:, :bad] = 0.05
    found = daily(store, rates, 10, np.random.default_rng(2)).rank(above=0.015, fdr=0.01, half_life="30d")
    assert sorted(map(int, found.keys)) == list(range(bad))


def test_a_large_fleet_of_like_keys_raises_no_alert_but_on_the_unlike_one(store):
    rng = np.random.default_rng(3)
    hours, rates = rng.lognormal(6, 1, 20_000), np.full(20_000, 0.01)
    hours[0], rates[0] = 500, 0.1
    stream = store.stream("t", po.Poisson())
    stream.feed({"key": np.arange(20_000).astype(str), "value": rng.poisson(rates * hours), "exposure": hours})
    found = stream.rank(above=0.012, fdr=0.1)
    assert list(found.keys) == ["0"]
    assert found.mean[0] > 0.07


@pytest.mark.parametrize("model", ["poisson", "poisson mean=1 worth=1", "exponential"])
def test_no_key_is_first_or_alerted_on_its_prior_alone(store, model):
    stream = store.stream("t", model)
    size, outcome = ("value", "event") if model == "exponential" else ("exposure", "value")
    keys, times = ["retired", "new", "live", "live"], DAYS[[0, 119, 119, 119]]
    stream.feed({"key": keys, "time": times, outcome: [1, 0, 1, 1], size: [1, 0.01, 300, 300]})
    for options in {}, {"by": "upper"}, {"by": "p_above", "above": 0.1}, {"lowest": True, "transform": "reciprocal"}:
        by = {"by": "upper"} if "transform" in options else {}
        assert stream.rank(half_life="2d", **by, **options).keys[0] == "live"
    assert stream.rank(half_life="2d", pooled=False).keys[0] == "live"
    for pooled in None, False:
        assert not len(stream.rank(half_life="2d", above=0.02, fdr=0.4, pooled=pooled))


def test_an_unused_key_is_not_listed_with_a_fleet_that_is_all_bad(store):
    stream = store.stream("t", po.Bernoulli())
    stream.feed({"key": list("uabcd"), "value": [0, 50, 52, 48, 51], "trials": [1, 1000, 1000, 1000, 1000]})
    assert sorted(stream.rank(above=0.01, fdr=0.1).keys) == list("abcd")
    assert sorted(stream.rank(below=0.2, fdr=0.1).keys) == list("abcd")
    assert (stream.rank().keys[-1], stream.rank(pooled=False).keys[0]) == ("u", "u")


def test_a_fleet_without_failures_is_not_surely_perfect(store):
    stream = store.stream("t", "bernoulli")
    stream.feed({"key": ["a", "b", "c"], "value": [0, 0, 0], "trials": [10, 100, 1000]})
    together = stats.beta(0.5, 1110.5)  # Jeffreys's posterior, were all the keys alike
    assert stream.rank()["c"].interval()[1] > together.ppf(0.9)


@pytest.mark.parametrize(
    ("model", "size"),
    [
        ("beta-binomial", "trials"),
        ("changepoint likelihood=bernoulli expected=50", "trials"),
        ("changepoint likelihood=poisson expected=50", "exposure"),
    ],
)
def test_an_updaters_key_without_events_is_not_the_highest(store, model, size):
    stream = store.stream("t", model)
    stream.feed({"key": ["new", "bad", "bad", "good", "good"], "value": [0, 10, 12, 1, 2], size: [1, *[100] * 4]})
    assert list(stream.rank().keys) == ["bad", "good", "new"]
    assert stream.rank(pooled=False).keys[0] == "new"


def test_a_median_is_not_ranked_against_a_mean(store):
    stream = store.stream("t", "exponential")
    stream.feed({"key": list("abc"), "value": [1000, 2000, 5000], "event": [1, 0, 1]})
    assert list(stream.rank(transform="reciprocal").keys) == ["b", "c", "a"]


@pytest.mark.parametrize("keys", [3, 50])
def test_a_pooled_posterior_answers_further_questions(store, keys):
    worst = fleet(store, keys)[0].rank()[0]
    alpha, beta = worst.parameters.values()
    assert worst.predict().mean == pytest.approx(worst.mean)
    assert worst.as_prior().update().interval() == pytest.approx(worst.interval())
    won, lost = (store["fleet"].posterior(worst.key).parameters[name] - 1 for name in ("alpha", "beta"))
    again = worst.as_prior(0).update(won, trials=won + lost)
    assert (again.mean, again.log_evidence) == pytest.approx((worst.mean, worst.log_evidence))
    assert worst.sample(4000)["p"].mean() == pytest.approx(alpha / (alpha + beta), rel=0.05)
    assert worst.update(0, trials=1000).mean < worst.mean


@pytest.mark.parametrize("model", ["beta-binomial p=0.05,0.6", "changepoint likelihood=bernoulli expected=50"])
def test_updaters_are_ranked_and_alerted(store, model):
    stream = store.stream("t", model)
    stream.feed({"key": list("aaabbbu"), "value": [1, 0, 1, 20, 22, 19, 0], "trials": [100] * 6 + [0]})
    assert list(stream.rank().keys) == list("bau")
    assert list(stream.rank(above=0.08, fdr=0.2).keys) == ["b"]


def test_keys_without_a_mean_go_by_their_medians(store):
    stream = store.stream("t", "weibull")
    lives = np.random.default_rng(4).weibull(2, (3, 12)) * [[10], [1000], [100]]
    stream.feed({"key": np.repeat(list("abc"), 12), "value": lives.ravel()})
    assert list(stream.rank().keys) == list("bca")


def test_the_table_uses_the_streams_settings(store, cli):
    fleet(store, 5)[0].configure(lower_is_better=True, label="failures")
    assert "the highest p (failures), by mean: the worst first" in cli.text("rank fleet")


def test_the_alert_keeps_its_rate_and_has_its_own_status(store, cli):
    stream, rates = fleet(store, 20_000)
    found = stream.rank(above=0.015, fdr=0.1)
    assert len(found) > 500
    assert 0.07 < (truth(found, rates) <= 0.015).mean() < 0.13
    assert found[-1].fdr == pytest.approx(1 - found.above(0.015).mean())
    fleet(store, 300, name="small")
    assert cli.raw("rank small --above 0.015 --fdr 0.1").status == 3
    assert cli.text("rank small --above 0.5 --fdr 0.1").strip() == ""
    assert cli("rank small --above 0.5 --fdr 0.1") == []
    assert len(cli.text("rank small --above 0.5 --fdr 0.1 --format csv").splitlines()) == 1


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("rank fleet --by p_above", "--above"),
        ("rank fleet --by size", '"size"'),
        ("rank fleet --top 0", '"0"'),
        ("rank fleet --fdr 0.05", "--above"),
        ("rank fleet --fdr 5 --above 0.1", '"5"'),
        ("rank sizes --pooled", "Beta or Gamma"),
    ],
)
def test_refusals_say_what_is_needed(store, cli, line, words):
    fleet(store, 5)
    store.stream("sizes", po.Normal()).observe(1)
    assert words in cli.refused(line)
