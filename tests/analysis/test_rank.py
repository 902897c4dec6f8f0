"""`rank`: its screens against ranking everything, the pooled prior, and the alert."""

import mpmath as mp
import numpy as np
import pytest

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
                (shown,) = stream.rank(by=by, top=15, lowest=sign < 0, **asking).summary.values()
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
    assert truth(flat.rank(pooled=True), rates).mean() > 0.95 * best > 2 * truth(flat.rank(), rates).mean()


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
        ("rank fleet --pooled --at 1", "at least two"),
        ("rank sizes --pooled", "bernoulli or poisson"),
    ],
)
def test_refusals_say_what_is_needed(store, cli, line, words):
    fleet(store, 5)
    store.stream("sizes", po.Normal()).observe(1)
    assert words in cli.refused(line)
