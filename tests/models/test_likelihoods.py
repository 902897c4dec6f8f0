"""The six families on a lattice, against scipy's densities summed over a plain grid, and by calibration."""

import numpy as np
import pytest
from lattices import OnGrid, assert_close, one_by_one
from scipy import integrate, interpolate, special, stats

import posterity as po

SCHOOLS = {"value": [28, 8, -3, 7, -1, 1, 18, 12], "sigma": [15, 10, 16, 11, 9, 11, 10, 18]}  # Rubin, 1981


def between(low, high):
    return stats.norm((low + high) / 2, (high - low) / 2 / stats.norm.ppf(0.95))


def log_between(low, high):
    return between(np.log(low), np.log(high))


def weibull(row, scale, shape):
    life = stats.weibull_min(shape, scale=scale)
    return life.logpdf(row["value"]) if row["event"] else life.logsf(row["value"])


def negative_binomial(row, rate, size):
    return stats.nbinom.logpmf(row["value"], size, size / (size + rate * row["exposure"]))


def beta_binomial(row, p, concentration):
    return stats.betabinom.logpmf(row["value"], row["trials"], p * concentration, (1 - p) * concentration)


def same(x):
    return x


# A spec, its rows, the log likelihood by scipy, and each unknown's prior on its coordinate, with the way back.
CASES = {
    "weibull scale=100,5000 shape=0.7,4": (
        {"value": [300, 850, 900, 1200, 1200], "event": [1, 1, 0, 1, 0]},
        weibull,
        [(log_between(100, 5000), np.exp), (log_between(0.7, 4), np.exp)],
    ),
    "negative-binomial rate=1,20 size=0.5,10": (
        {"value": [0, 3, 25, 7], "exposure": [1, 0.5, 2, 1]},
        negative_binomial,
        [(log_between(1, 20), np.exp), (log_between(0.5, 10), np.exp)],
    ),
    "beta-binomial p=0.1,0.8 concentration=2,50": (
        {"value": [0, 9, 4], "trials": [10, 12, 30]},
        beta_binomial,
        [(between(*special.logit([0.1, 0.8])), special.expit), (log_between(2, 50), np.exp)],
    ),
    "student-t mu=-5,5 sigma=0.5,3 nu=3": (
        {"value": [1.2, 0.4, 2.0, -30, 1.1]},
        lambda row, mu, sigma: stats.t.logpdf(row["value"], 3, mu, sigma),
        [(between(-5, 5), same), (log_between(0.5, 3), np.exp)],
    ),
    "random-effects mu=-10,20 tau=1,10": (
        SCHOOLS,
        lambda row, mu, tau: stats.norm.logpdf(row["value"], mu, np.hypot(tau, row["sigma"])),
        [(between(-10, 20), same), (log_between(1, 10), np.exp)],
    ),
    "logistic features=x x=-2,2 intercept=-8,8": (
        {"value": [0, 2, 3, 5], "trials": [5] * 4, "x": [3, 4, 5, 6]},
        lambda row, x, intercept: stats.binom.logpmf(row["value"], 5, special.expit(intercept + x * row["x"])),
        [(between(-2, 2), same), (between(-8, 8), same)],
    ),
}


class Carried(OnGrid):
    """The marginal of a function of the grid's coordinate."""

    def __init__(self, u, logs, back):
        super().__init__(back(u), logs)
        fine = np.linspace(u[0], u[-1], 50 * len(u))
        cubic = interpolate.CubicSpline(u, np.maximum(logs, logs.max() - 200))
        self.ppf = lambda q: back(OnGrid(fine, cubic(fine)).ppf(q))


@pytest.mark.parametrize("spec", CASES)
def test_each_family_against_a_plain_grid(spec):
    rows, log_likelihood, priors = CASES[spec]
    u, v = (prior.mean() + prior.std() * np.linspace(-8, 8, 401) for prior, _ in priors)
    logs = priors[0][0].logpdf(u)[:, None] + priors[1][0].logpdf(v)
    with np.errstate(all="ignore"):
        for row in zip(*rows.values(), strict=True):
            logs = logs + log_likelihood(dict(zip(rows, row, strict=True)), priors[0][1](u)[:, None], priors[1][1](v))
    found = po.from_spec(spec).update(rows)
    for name, grid, (_, back), other in zip(found.summary, (u, v), priors, (1, 0), strict=True):
        assert_close(found.marginal(name), Carried(grid, special.logsumexp(logs, axis=other), back))
    assert found.log_evidence == pytest.approx(
        special.logsumexp(logs) + np.log((u[1] - u[0]) * (v[1] - v[0])), abs=1e-4
    )


@pytest.mark.parametrize("spec", CASES)
def test_rows_one_by_one_weighted_or_inherited_give_the_same_posterior(spec):
    family, rows = po.from_spec(spec), CASES[spec][0]
    assert po.from_spec(family.spec()) == family
    thrice = {name: np.tile(cells, 3) for name, cells in rows.items()}
    whole = family.update(rows, count=3)
    stepped = family.beliefs(one_by_one(family, thrice)[0][-1])
    heir = po.from_spec(family.update(rows, count=4).as_prior(discount=0.5).spec()).update(rows)
    for name, figures in whole.summary.items():
        assert stepped.marginals()[name].ppf(0.975)[0] == pytest.approx(figures.upper, abs=1e-3 * figures.sd)
        assert heir.summary[name] == pytest.approx(figures, abs=1e-3 * figures.sd)
    twice = family.update(rows, count=2)
    assert heir.log_evidence == pytest.approx(whole.log_evidence - twice.log_evidence, abs=1e-4)


def simulated(spec, first, second, rng):
    size = rng.integers(1, 30)
    if spec.startswith("weibull"):
        life = first * rng.weibull(second, size)
        return {"value": np.minimum(life, 1000), "event": life < 1000}
    if spec.startswith("student-t"):
        return {"value": first + second * rng.standard_t(3, size)}
    return {"value": rng.negative_binomial(second, second / (second + first), size)}


@pytest.mark.parametrize("spec", [spec for spec in CASES if spec.startswith(("weibull", "student", "negative"))])
def test_truths_from_the_prior_fall_evenly_through_their_posteriors(spec):
    rng, family, ranks = np.random.default_rng(1), po.from_spec(spec), []
    for _ in range(40):
        truths = [back(prior.rvs(random_state=rng)) for prior, back in CASES[spec][2]]
        found = family.update(simulated(spec, *truths, rng))
        ranks.append([found.marginal(name).cdf(truth) for name, truth in zip(family.unknowns, truths, strict=True)])
    assert min(stats.kstest(each, "uniform").pvalue for each in np.transpose(ranks)) > 0.005


@pytest.mark.parametrize("unit", [1e-30, 1e30])
@pytest.mark.parametrize("kind", ["weibull", "student-t", "random-effects"])
def test_a_default_does_not_depend_on_the_units(kind, unit):
    rows = {"value": np.random.default_rng(0).weibull(2, 60)} | ({"sigma": 0.3} if kind == "random-effects" else {})
    plain = po.from_spec(kind).update(rows)
    scaled = po.from_spec(kind).update({name: cells * unit for name, cells in rows.items()})
    assert np.divide([scaled.mean, *scaled.interval()], unit) == pytest.approx(
        [plain.mean, *plain.interval()], abs=1e-3 * plain.sd
    )


@pytest.mark.parametrize("studies", [3, 4, 5, 8])
def test_few_studies_against_quadrature_over_tau(studies):
    y, sigma = (np.array(cells[:studies], float) for cells in SCHOOLS.values())

    def over_tau(function):
        def integrand(tau):
            w = 1 / (sigma**2 + tau**2)
            mu = w @ y / w.sum()
            return np.sqrt(w.prod() / w.sum()) * np.exp(-w @ (y - mu) ** 2 / 2) * function(mu, w.sum() ** -0.5, tau)

        return integrate.quad(lambda t: np.exp(t) * integrand(np.exp(t)), -25, 30, epsabs=0, limit=200)[0]

    found, mass = po.from_spec("random-effects").update(y, sigma=sigma), over_tau(lambda *_: 1)
    upper, new = found.interval()[1], found.predict()
    assert over_tau(lambda mu, sd, _: special.ndtr((upper - mu) / sd)) / mass == pytest.approx(0.975, abs=2e-5)
    below = over_tau(lambda mu, sd, tau: special.ndtr((new.lower - mu) / np.hypot(sd, tau)))
    assert below / mass == pytest.approx(0.025, abs=5e-5)
    assert (found.mean is None, found.sd is None, new.sd is None) == (studies < 4, studies < 5, studies < 5)
    if found.sd:
        variance = over_tau(lambda mu, sd, _: (mu - found.mean) ** 2 + sd**2) / mass
        assert found.sd == pytest.approx(variance**0.5, rel=1e-3)
        assert found.predict(sigma=10).sd == pytest.approx(np.hypot(new.sd, 10), rel=1e-3)


@pytest.mark.parametrize(
    ("spec", "rows", "more", "words"),
    [
        ("weibull", {"value": [5, 9], "event": 0}, {"value": 7}, "an event"),
        ("negative-binomial", {"value": [0] * 9}, {"value": 2}, "a count of more than 0"),
        ("student-t", {"value": [3, 3]}, {"value": 4}, "observations that differ"),
        ("student-t", {"value": [3] * 9 + [4, 5]}, {"value": [6, 7]}, "fewer equal"),
        ("random-effects", {"value": [1, 2], "sigma": 1}, {"value": 3, "sigma": 1}, "three studies"),
        ("logistic features=x", {"value": [0, 0, 1, 1], "x": [1, 2, 3, 4]}, {"value": 0, "x": 3.001}, "separate"),
        ("logistic features=x", {"value": [0, 2, 5], "trials": 5, "x": [1, 2, 3]}, {"value": 0, "x": 3}, "separate"),
        ("logistic features=x", {"value": [0, 1], "x": 0.1}, {"value": [0, 1], "x": 3}, "features that vary"),
    ],
)
def test_an_improper_posterior_is_undefined_until_rows_settle_it(spec, rows, more, words):
    found = po.from_spec(spec).update(rows)
    assert found.median is None and found.log_evidence is None and words in found.undefined
    assert found.update(more).median is not None


def test_separated_rows_are_never_read_again_while_they_stay_so():
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, 150))
    y = np.append(x[:-1] + z[:-1] > 0.3, False)
    x[-1], z[-1] = 1, 1
    states, refitted = one_by_one(po.from_spec("logistic features=x,z"), y, x=x, z=z)
    assert refitted == [150] and len(states[-2].to_blobs()[0]) < 1500


def test_predictions_against_draws():
    rng = np.random.default_rng(0)
    life = po.from_spec("weibull").update(1000 * rng.weibull(2, 40))
    draws = life.sample(100_000)
    chance = np.mean(np.exp(-((1500 / draws.scale) ** draws.shape)))
    assert life.predict(above=1500).p_above == pytest.approx(chance, abs=5e-4)

    counts = po.from_spec("negative-binomial").update(rng.negative_binomial(2, 0.4, 40))
    draws, found = counts.sample(100_000), counts.predict(exposure=2)
    coming = rng.negative_binomial(draws.size, draws.size / (draws.size + 2 * draws.rate))
    assert found.probabilities["0"] == pytest.approx(np.mean(coming == 0), abs=3e-3)
    assert (found.median, found.mean) == (np.median(coming), pytest.approx(2 * counts.mean, rel=1e-4))

    doses = po.from_spec("logistic features=x").update([0, 1, 3, 5], trials=5, x=[-0.86, -0.3, -0.05, 0.73])
    draws = doses.sample(100_000)
    expected = 10 * special.expit(draws.intercept - 0.2 * draws.x).mean()
    assert doses.predict(x=-0.2, trials=10).mean == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ("weibull shape=4,2", "lower end"),
        ("weibull shape=0", "more than 0"),
        ("weibull scale=-1,5", "more than 0"),
        ("weibull shape=1,2,3", "neither one number"),
        ("weibull shape=1 scale=1", "every unknown is fixed"),
        ("weibull shpe=2", 'no field "shpe"'),
        ("beta-binomial p=0.5,1", "between 0 and 1"),
        ("logistic features=a,b,c", "features"),
        ("logistic features=trials", "can't be called"),
        ('{"kind": "weibull", "inherited": {"value": [-1], "event": [1], "count": [1]}}', "can't take"),
    ],
)
def test_a_bad_spec_is_refused(spec, words):
    with pytest.raises(po.ModelError, match=words):
        po.from_spec(spec)


def test_a_fixed_unknown_gives_the_family_of_sums_in_a_store(tmp_path):
    rng = np.random.default_rng(0)
    times = np.datetime64("2026-03-01") + np.arange(40).astype("timedelta64[D]")
    with po.Store(tmp_path / "s.db") as store:
        lives = {"value": rng.exponential(50, 40), "event": rng.random(40) < 0.7, "time": times}
        store.feed("s", lives, model="exponential")
        store["s"].replay("weibull shape=1", into="w")
        for view in {}, {"half_life": "10d"}, {"at": 12}:
            exact = store["s"].posterior(**view).transform("reciprocal").scipy()
            assert_close(store["w"].posterior(**view).marginal(), exact)
        assert store["w"].replay("exponential")[0].parameters == store["s"].posterior().parameters


@pytest.mark.parametrize("counts", [[3], [5, 0], [100, 0, 0]])
def test_a_few_counts_have_a_posterior_though_its_tail_passes_the_range_of_floats(counts):
    """With exposures of 1, the rate's share of rate plus size has a Beta posterior at each size."""
    size, events = np.exp(np.linspace(-12, 9, 4001)), sum(counts)
    logs = stats.norm.logpdf(np.log(size), np.log(3), np.log(10) / stats.norm.ppf(0.95))
    logs += sum(special.gammaln(size + count) - special.gammaln(size) for count in counts)
    weights = special.softmax(logs + special.betaln(events, len(counts) * size))
    found = po.NegativeBinomial().update(counts)
    ends = found.median, *found.interval()
    chances = [weights @ stats.beta.sf(size / (end + size), len(counts) * size, events) for end in ends]
    assert chances == pytest.approx([0.5, 0.025, 0.975], abs=2e-4)
    assert found.mean is None


@pytest.mark.parametrize("counts", [[3], [9], [0, 3], [4, 7, 1, 12, 5, 9]])
def test_a_prediction_from_few_counts_has_the_quantiles_of_its_own_tails(counts):
    posterior = po.NegativeBinomial().update(counts)
    found = posterior.predict(level=0.8)
    for end, share in (found.lower, 0.1), (found.median, 0.5), (found.upper, 0.9):
        assert posterior.predict(below=end).p_below < share <= 1 - posterior.predict(above=end).p_above


def test_a_predicted_count_may_be_negative():
    class Margin(po.Likelihood):
        kind = "margin"
        priors = {"goals": stats.uniform(1, 0.001)}  # noqa: RUF012

        def log_likelihood(self, row, goals):
            return stats.skellam.logpmf(row["value"], goals, 9)

        def sampling(self, given, goals):
            return stats.skellam(goals, 9)

    found = Margin().update([-7]).predict()
    assert [found.lower, found.median, found.upper] == stats.skellam(1, 9).ppf([0.025, 0.5, 0.975]).tolist()
