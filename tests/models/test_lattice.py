"""A user's own likelihood, against posteriors that are known in closed form or by plain sums."""

from typing import ClassVar

import numpy as np
import pytest
from lattices import OnGrid, assert_close, one_by_one
from scipy import special, stats

import posterity as po
from posterity.models.columns import Column
from posterity.models.distributions import transformed


def model(priors, function, **more):
    members = {"kind": "mine", "priors": priors, "log_likelihood": function, "__module__": __name__, **more}
    return type("Mine", (po.Likelihood,), members)()


def normal(self, row, mu):
    return -0.5 * (row["value"] - mu) ** 2 - 0.5 * np.log(2 * np.pi)


def tanks(self, row, n):
    return np.where(row["value"] <= n, -np.log(n), -np.inf)


@pytest.mark.parametrize(
    "prior",
    [
        stats.cauchy(),
        stats.t(2),
        stats.t(3),
        stats.pareto(1.5),
        stats.gamma(0.3),
        stats.beta(0.5, 0.5),
        stats.uniform(2, 3),
        stats.laplace(),
        stats.triang(0.3),
        stats.lognorm(3),
        stats.weibull_max(2),
        stats.expon(scale=1e-50),
        stats.norm(1e9, 0.01),
    ],
    ids=lambda prior: prior.dist.name,
)
def test_a_prior_comes_back_with_its_tails_ends_and_kinks(prior):
    assert_close(model({"mu": prior}, normal).update().marginal(), prior)


@pytest.mark.parametrize("size", [1, 30, 1_000_000])
def test_a_conjugate_posterior_and_its_evidence(size):
    values = np.random.default_rng(size).normal(3, 1, size)
    found = model({"mu": stats.norm(0, 2)}, normal).update(values)
    exact = po.NormalMean(sigma=1, sd=2).update(values)
    assert_close(found.marginal(), exact.distribution)
    assert found.log_evidence == pytest.approx(exact.log_evidence, abs=1e-4)


@pytest.mark.parametrize("value", [10, 1e3, 1e6])
def test_data_far_outside_the_prior(value):
    found = model({"mu": stats.norm()}, normal).update(value, count=9)
    assert_close(found.marginal(), stats.norm(0.9 * value, 0.1**0.5))


@pytest.mark.parametrize("size", [1, 10, 2000])
def test_a_hard_edge_that_the_data_set(size):
    values = np.random.default_rng(size).uniform(0, 7, size)
    found = model({"n": stats.pareto(1, scale=0.1)}, tanks).update(values)
    assert_close(found.marginal(), stats.pareto(size + 1, scale=values.max()))


@pytest.mark.parametrize("count", [1, 1000, 100_000])
def test_two_modes(count):
    family = model({"mu": stats.norm(0.5, 2)}, lambda self, row, mu: normal(self, row, mu**2))
    mu = np.linspace(-4, 4, 400_001)
    reference = OnGrid(mu, -count / 2 * (4 - mu**2) ** 2 - (mu - 0.5) ** 2 / 8)
    assert_close(family.update(4, count=count).marginal(), reference)


def test_dozens_of_modes():
    mu = np.linspace(0, 60, 200_001)
    family = model({"mu": stats.norm(30, 4)}, lambda self, row, mu: np.cos(4 * mu) * row["value"])
    assert_close(family.update(50).marginal(), OnGrid(mu, np.cos(4 * mu) * 50 - (mu - 30) ** 2 / 32))


def test_a_distant_mode_that_grows_as_rows_arrive():
    family = model({"mu": stats.norm(0, 1000)}, lambda self, row, mu: -np.log1p((row["value"] - mu) ** 2))
    rng, mu = np.random.default_rng(0), np.concatenate([np.linspace(-5, 5, 5001), np.linspace(495, 505, 5001)])
    values = np.concatenate([rng.normal(0, 1, 25), rng.normal(500, 1, 30)])
    logs = np.cumsum(-np.log1p((values[:, None] - mu) ** 2), axis=0) - mu**2 / 2e6
    expected = special.softmax(logs, axis=1)[:, 5001:].sum(axis=1)
    found = [family.beliefs(state).marginals()["mu"].sf(250)[0] for state in one_by_one(family, values)[0]]
    assert found[10:] == pytest.approx(expected[10:], abs=1e-4) and found[-1] > 0.999


@pytest.mark.parametrize("count", [1, 1e4, 1e9])
def test_a_straight_ridge(count):
    family = model(dict.fromkeys("ab", stats.norm()), lambda self, row, a, b: normal(self, row, a + b))
    found, share = family.update(1, count=count), 1 / (2 + 1 / count)
    for name in "ab":
        assert_close(found.marginal(name), stats.norm(share, (1 - share) ** 0.5))
    draws = found.sample(20_000)
    assert np.std(draws.a + draws.b) == pytest.approx((count + 0.5) ** -0.5, rel=0.02)


def test_a_curved_ridge_is_resolved_or_undefined():
    family = model(dict.fromkeys("ab", stats.norm()), lambda self, row, a, b: normal(self, row, a * b))
    a = np.linspace(-8, 8, 100_001)
    variance = 1 + 30 * a**2
    assert_close(family.update(1, count=30).marginal(), OnGrid(a, -(a**2 + np.log(variance) + 30 / variance) / 2))
    too_thin = family.update(1, count=1e6)
    assert too_thin.median is None and "no lattice" in too_thin.undefined


def test_three_unknowns():
    class Parabola(po.Likelihood):
        kind = "parabola"
        priors: ClassVar = dict.fromkeys("abc", stats.norm(0, 10))

        def inputs(self):
            return Column("value"), Column("x")

        def log_likelihood(self, row, a, b, c):
            return normal(self, row, a + b * row["x"] + c * row["x"] ** 2)

    x = np.linspace(3, 9, 12)
    y, design = np.random.default_rng(0).normal(x**2), np.vander(x, 3, increasing=True)
    covariance = np.linalg.inv(design.T @ design + np.eye(3) / 100)
    found = Parabola().update(y, x=x)
    for name, mean, variance in zip("abc", covariance @ design.T @ y, np.diag(covariance), strict=True):
        assert_close(found.marginal(name), stats.norm(mean, variance**0.5))


def test_a_flat_prior_with_no_rule_for_it_is_found_to_be_improper():
    family = model({"mu": po.Flat()}, lambda self, row, mu: special.log_expit(row["value"] * mu))
    assert family.update([1, 2]).median is None and "improper" in family.update([1, 2]).undefined
    assert_close(family.update([1, 1]).update(-1).marginal(), stats.genlogistic(2))


@pytest.mark.parametrize(("top", "serials"), [(1000, [60]), (200_000, [60, 30, 90]), (10**9, range(10, 700, 10))])
def test_tanks(top, serials):
    n = np.arange(max(serials), min(top, 200_000) + 1)
    masses = special.softmax(-len(serials) * np.log(n))
    found = model({"n": stats.randint(1, top + 1)}, tanks).update(serials)
    assert found.mean == pytest.approx(masses @ n, rel=1e-6)
    assert found.interval() == tuple(n[masses.cumsum().searchsorted([0.025, 0.975])])


def test_a_discrete_unknown_beside_a_continuous_one():
    counts, n = np.array([16, 18, 22, 25, 27]), np.arange(27, 301)
    priors = {"n": stats.randint(1, 301), "p": stats.uniform()}
    found = model(priors, lambda self, row, n, p: stats.binom.logpmf(row["value"], n, p)).update(counts)
    ways = np.log(special.comb(n[:, None], counts)).sum(axis=1)
    masses = special.softmax(ways + special.betaln(counts.sum() + 1, 5 * n - counts.sum() + 1))
    assert found.marginal("n").pdf(n) == pytest.approx(masses, abs=1e-6)
    chance = masses @ stats.beta.cdf(0.2, counts.sum() + 1, 5 * n - counts.sum() + 1)
    assert found.marginal("p").cdf(0.2) == pytest.approx(chance, abs=1e-4)


def test_a_prior_that_lists_its_points():
    prior = stats.rv_discrete(values=([-1.5, 0.25, 4], [0.2, 0.3, 0.5]))
    found = model({"mu": prior}, normal).update(1).marginal()
    assert found.pdf(prior.xk) == pytest.approx(special.softmax(np.log(prior.pk) - (prior.xk - 1) ** 2 / 2))


def test_marginals_answer_as_distributions_do():
    family = model({"p": stats.beta(2, 2)}, lambda self, row, p: np.log(np.where(row["value"], p, 1 - p)))
    ours = [family.update([1, 0], count=counts) for counts in ([7, 3], [1, 900])]
    exact = [po.Bernoulli(alpha=2, beta=2).update([1, 0], count=counts) for counts in ([7, 3], [1, 900])]
    for found, reference, transforms in zip(ours, exact, [(None, "odds", "reciprocal"), ("logit",)], strict=True):
        for transform in transforms:
            wanted = reference.summarise(transform=transform, hdi=True, mode=True, above=0.5).p
            got = found.summarise(transform=transform, hdi=True, mode=True, above=0.5).p
            assert got.pop("p_above") == pytest.approx(wanted.pop("p_above"), abs=1e-4)
            assert got == pytest.approx(wanted, abs=1e-3 * wanted.sd), transform
    stacked = type(ours[0].marginal()).stack([each.many.marginal() for each in ours])
    assert stacked.ppf(0.3)[0].tolist() == [each.marginal().ppf(0.3) for each in ours]
    with pytest.raises(po.ModelError, match="always positive"):
        transformed(model({"mu": stats.norm()}, normal).update().marginal(), "log")


def test_a_lattice_is_seldom_laid_anew_and_equal_rows_are_evaluated_once():
    family, values = model({"mu": stats.norm(0, 10)}, normal), np.random.default_rng(0).normal(3, 1, 500)
    states, refitted = one_by_one(family, values)
    assert len(refitted) <= 2.5 * np.log(500)
    assert len(states[-1].to_blobs()[0]) < 2000
    assert_close(family.beliefs(states[-1]).marginals()["mu"][0], stats.norm(values.sum() / 500.01, 500.01**-0.5))
    seen = []
    model({"mu": stats.norm()}, lambda self, row, mu: seen.append(row["value"].size) or normal(self, row, mu)).update(
        np.tile([1.0, 2.0], 5000)
    )
    assert max(seen) == 2


def test_a_fit_is_the_same_to_the_bit_in_any_order():
    values = np.random.default_rng(0).standard_t(3, 300)
    family = po.from_spec("student-t")
    assert family.update(values).to_json() == family.update(values[::-1]).to_json()


def test_a_function_may_work_in_place():
    def shifted(self, row, mu):
        row["value"] -= 1
        mu += 1
        return normal(self, row, mu)

    assert_close(model({"mu": stats.norm()}, shifted).update([4, 6]).update(5).marginal(), stats.norm(2.25, 0.5))


def raising(self, row, mu):
    if (row["value"] == 13).any():
        raise KeyError("unlucky")
    return normal(self, row, mu)


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (raising, '"13".* raised KeyError'),
        (lambda self, row, mu: np.where(row["value"] == 13, np.nan, normal(self, row, mu)), '"13".* is NaN at mu='),
        (lambda self, row, mu: np.where(row["value"] == 13, -np.inf, normal(self, row, mu)), '"13" rules out all'),
    ],
)
def test_a_function_that_fails_refuses_the_write_and_names_the_row(function, words, tmp_path, monkeypatch):
    family = model({"mu": stats.norm(0, 10)}, function)
    monkeypatch.setitem(po.REGISTRY, "mine", type(family))
    with po.Store(tmp_path / "s.db") as store:
        stream = store.new("s", family)
        for before in [], range(12):
            if before:
                stream.observe(list(before))
            with pytest.raises(po.InputError, match=words):
                stream.observe([4, 13, 20])
            assert stream.posterior().observations == len(before)
        store.verify()


def test_a_function_with_no_value_where_the_data_lead_is_refused():
    family = model({"mu": stats.norm()}, lambda self, row, mu: normal(self, row, mu) + 0 * np.sqrt(20 - mu))
    assert family.update(5).mean == pytest.approx(2.5)
    with pytest.raises(po.InputError, match="is NaN"):
        family.update(60)


@pytest.mark.parametrize(
    ("priors", "words"),
    [
        (dict.fromkeys("abcd", stats.norm()), "the limit is 3"),
        ({"mu": stats.gamma}, "one number for each of its parameters"),
        ({"mu": stats.norm(0, -1)}, "out of range"),
        ({"mu": "normal"}, "not a scipy distribution"),
        ({}, "needs `priors`"),
    ],
)
def test_bad_priors_are_refused(priors, words):
    with pytest.raises(po.ModelError, match=words):
        model(priors, normal)
