"""Each family against answers worked out another way: in fractions, or by mpmath at 50 digits."""

import math
from fractions import Fraction
from itertools import pairwise

import mpmath as mp
import numpy as np
import pytest
from examples import DRAWER

from posterity.models import (
    Bernoulli,
    Categorical,
    Diagnostic,
    Exponential,
    Grid,
    LogNormal,
    Mixture,
    Normal,
    NormalMean,
    Poisson,
    Regression,
    Urn,
    from_spec,
    wide,
)
from posterity.models.distributions import Beta, Gamma, LogOdds, Student

mp.mp.dps = 50
M = mp.mpf
PRIORS = [(1e-3, 1e-3), (0.7, 3), (1e9, 2e9), (1e-3, 1e9)]


def close(wanted, within=1e-10):
    return pytest.approx(float(wanted), rel=within, abs=1e-300)


def log_beta(a, b):
    return mp.loggamma(a) + mp.loggamma(b) - mp.loggamma(a + b)


def tails(log_density, y, centre, step):
    """Below and above y, for a log-concave density: by quadrature away from its centre."""
    side, top = (1 if y > centre else -1), log_density(y)
    while log_density(y + side * step) < top - 2:
        step /= 4
    cuts = [0, step]
    while log_density(y + side * cuts[-1]) > top - 35:
        cuts.append(2 * cuts[-1])
    nodes, weights = np.polynomial.legendre.leggauss(12)
    far = mp.exp(top) * sum(
        weight * (b - a) / 2 * mp.exp(log_density(y + side * (a + (b - a) * (node + 1) / 2)) - top)
        for a, b in pairwise(cuts)
        for node, weight in zip(nodes.tolist(), weights.tolist(), strict=True)
    )
    return (1 - far, far) if side > 0 else (far, 1 - far)


def test_wide_functions_have_their_digits_and_the_same_bits_for_floats_and_arrays():
    xs = np.exp(np.random.default_rng(0).uniform(-30, 30, 200))
    logs, gammas = wide.log(xs), wide.log_gamma(xs)
    for i, x in enumerate(xs.tolist()):
        assert abs(M(logs.hi[i]) + logs.lo[i] - mp.log(x)) < 1e-24
        assert abs(M(gammas.hi[i]) + gammas.lo[i] - mp.loggamma(x)) < 2e-13
        assert (wide.log(x).hi, wide.log(x).lo, wide.log_gamma(x).lo) == (logs.hi[i], logs.lo[i], gammas.lo[i])
    assert wide.exp(wide.Wide(-xs % 700 - 700)) == pytest.approx(np.exp(-xs % 700 - 700), rel=1e-15, abs=0)


@pytest.mark.parametrize("q", [1e-30, 0.025, 0.5])
@pytest.mark.parametrize(
    "a, b",
    [(0.5, 0.5), (3, 8), (30, 400), (300, 200), (4001, 1e6), (2e5, 1e12), (3.5, 1e12), (1.1e7, 1e12), (1e12, 3e12)],
)
def test_beta_tails_and_quantiles(a, b, q):
    constant, beta = log_beta(M(a), M(b)), Beta(a, b)

    def density(y):  # of the log-odds
        return a * y - (M(a) + b) * mp.log1p(mp.exp(y)) - constant

    for upper, x in enumerate([beta.ppf(q), beta.isf(q)]):
        if x < 1:
            y = mp.log(M(x) / (1 - M(x)))
            tail = tails(density, y, mp.log(M(a) / b), mp.sqrt(1 / a + 1 / b))[upper]
            assert (beta.sf(x) if upper else beta.cdf(x)) == close(tail)
            assert abs(tail - q) * (1 - x) / mp.exp(density(y)) < 1e-11  # the quantile's relative error


@pytest.mark.parametrize("q", [1e-100, 1e-7, 0.025])
@pytest.mark.parametrize("shape", [0.5, 7, 9.9e4, 1.1e5, 1e9, 1e12])
def test_gamma_tails_and_quantiles(shape, q):
    gamma, constant = Gamma(shape, 0.3), mp.loggamma(shape)

    def density(y):  # of the logarithm
        return shape * y - mp.exp(y) - constant

    for upper, x in enumerate([gamma.ppf(q), gamma.isf(q)]):
        y = mp.log(M(x) * 0.3)
        tail = tails(density, y, mp.log(shape), 1 / mp.sqrt(shape))[upper]
        assert (gamma.sf(x) if upper else gamma.cdf(x)) == close(tail)
        assert abs(tail - q) / mp.exp(density(y)) < 1e-12


@pytest.mark.parametrize("df, q", [(0.1, 1e-10), (1, 1e-100), (5, 0.025), (100, 1e-10)])
def test_student_quantiles(df, q):
    x = Student(0.0, 1.0, df).ppf(q)
    assert mp.betainc(M(df) / 2, 0.5, 0, df / (df + M(x) ** 2), regularized=True) / 2 == close(q)


def test_log_odds_where_the_rate_rounds_to_one():
    a, b = M(10.001), M(0.001)
    odds = LogOdds(10.001, 0.001)
    for q in (0.025, 0.5, 0.975):
        assert mp.betainc(b, a, 0, 1 / (1 + mp.exp(odds.ppf(q))), regularized=True) == close(1 - q)
        assert odds.cdf(odds.ppf(q)) == close(q)


@pytest.mark.parametrize("a, b", [(8, 4), (1e12, 3.5), (3.5, 1e12), (1e12 + 7, 1e12)])
def test_moments_of_a_transformed_rate(a, b):
    A, B = M(a), M(b)

    def power(i, j):  # the mean of p**i (1 - p)**j
        return mp.exp(log_beta(A + i, B + j) - log_beta(A, B))

    wanted = {
        "logit": (mp.psi(0, A) - mp.psi(0, B), mp.psi(1, A) + mp.psi(1, B)),
        "log": (mp.psi(0, A) - mp.psi(0, A + B), mp.psi(1, A) - mp.psi(1, A + B)),
        "odds": (power(1, -1), power(2, -2) - power(1, -1) ** 2),
        "reciprocal": (power(-1, 0), power(-2, 0) - power(-1, 0) ** 2),
    }
    for name, (mean, variance) in wanted.items():
        found = Bernoulli(alpha=a, beta=b).update().transform(name)
        assert (found.mean, found.sd) == (close(mean), close(mp.sqrt(variance)))


@pytest.mark.parametrize("a, b", PRIORS)
@pytest.mark.parametrize("won, trials", [(1, 1), (7, 10), (437, 980), (3, 10**12), (333_333_400_000, 10**12)])
def test_bernoulli_evidence(a, b, won, trials):
    wanted = mp.log(mp.binomial(trials, won)) + log_beta(M(a) + won, M(b) + trials - won) - log_beta(M(a), M(b))
    assert Bernoulli(alpha=a, beta=b).update(won, trials=trials).log_evidence == close(wanted)


@pytest.mark.parametrize("a, b", PRIORS)
@pytest.mark.parametrize("events, exposure", [(0, 1e6), (3, 0.7), (10**12, 2e12 + 0.5)])
def test_evidence_for_rates(a, b, events, exposure):
    def mass(events):
        return a * mp.log(b) - mp.loggamma(a) + mp.loggamma(M(a) + events) - (M(a) + events) * mp.log(M(b) + exposure)

    wanted = mass(events) + events * mp.log(exposure) - mp.loggamma(events + 1)
    assert Poisson(shape=a, rate=b).update(events, exposure=exposure).log_evidence == close(wanted)
    timed = Exponential(shape=a, rate=b).update([exposure / 2] * 2, event=[1, 0])
    assert timed.log_evidence == close(mass(1))


def test_one_observation_after_a_huge_inheritance_keeps_its_evidence():
    prior = Bernoulli().update(3 * 10**11, trials=10**12).as_prior()
    assert prior.update(1).log_evidence == close(mp.log(M(3 * 10**11 + 1) / (10**12 + 2)))


def test_categorical_is_polyas_urn():
    alpha, chance = {"a": Fraction(1, 2), "b": Fraction(2), "c": Fraction(3)}, Fraction(1)
    posterior = Categorical(categories="a,b,c", alpha=[0.5, 2, 3]).update(list("abbcab"))
    for label in "abbcab":
        chance *= alpha[label] / sum(alpha.values())
        alpha[label] += 1
    assert posterior.parameters == alpha
    assert posterior.log_evidence == close(math.log(chance))
    assert posterior.summary["b"]["mean"] == close(alpha["b"] / sum(alpha.values()))


def sequentially(values, mu, kappa, alpha, beta):
    """The textbook's update, one value at a time, with the evidence as a product of Student densities."""
    mu, kappa, alpha, beta, evidence = M(mu), M(kappa), M(alpha), M(beta), 0
    for x in values:
        spread = 2 * beta * (kappa + 1) / kappa
        evidence += -log_beta(alpha, M(0.5)) - mp.log(spread) / 2 - (alpha + 0.5) * mp.log1p((x - mu) ** 2 / spread)
        beta += kappa * (x - mu) ** 2 / (2 * kappa + 2)
        mu, kappa, alpha = (kappa * mu + x) / (kappa + 1), kappa + 1, alpha + 0.5
    return {"mu": close(mu), "kappa": close(kappa), "alpha": close(alpha), "beta": close(beta)}, evidence


@pytest.mark.parametrize("offset", [10, 1e9])
@pytest.mark.parametrize("strength", [1e-3, 2, 1e9])
def test_normal_and_lognormal(offset, strength):
    values = (offset + np.random.default_rng(1).normal(size=12)).tolist()
    prior = {"mu": offset, "kappa": strength, "alpha": strength, "beta": strength}
    parameters, evidence = sequentially(map(M, values), **prior)
    posterior = Normal(**prior).update(values)
    assert (posterior.parameters, posterior.log_evidence) == (parameters, close(evidence))

    prior |= {"mu": math.log(offset), "beta": strength / offset**2}
    parameters, evidence = sequentially(map(mp.log, values), **prior)
    posterior = LogNormal(**prior).update(values)
    assert (posterior.parameters, posterior.log_evidence) == (parameters, close(evidence - sum(map(mp.log, values))))


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_a_mean_whose_squares_are_beyond_floats(unit):
    wanted = Normal().update([1, 2, 4, 8]).interval()
    assert Normal().update(np.array([1, 2, 4, 8]) * unit).interval() == tuple(close(end * unit) for end in wanted)


def test_equal_values_have_no_spread_at_all():
    for model in (Normal(), LogNormal()):
        posterior = model.update([0.1] * 7)
        assert (posterior.parameters["beta"], posterior.interval()) == (0, (None, None))


@pytest.mark.parametrize("offset", [0, 1e9])
def test_normal_mean_is_a_kalman_filter(offset):
    values, sigmas = [offset + x for x in (2.8, 0.8, -0.3, 0.7)], [1.5, 1, 1.6, 1.1]
    mu, variance, evidence = M(offset), M(9), 0
    for x, sigma in zip(values, sigmas, strict=True):
        evidence += mp.log(mp.npdf(x, mu, mp.sqrt(variance + M(sigma) ** 2)))
        gain = variance / (variance + M(sigma) ** 2)
        mu, variance = mu + gain * (x - mu), variance * (1 - gain)
    posterior = NormalMean(mu=offset, sd=3).update(values, sigma=sigmas)
    assert posterior.parameters == {"mu": close(mu, 1e-14), "sd": close(mp.sqrt(variance))}
    assert posterior.log_evidence == close(evidence)


@pytest.mark.parametrize("offset", [0, 1e9])
def test_regression_by_matrices(offset):
    x, z, y = np.random.default_rng(2).normal(size=(3, 9)) + offset
    precision = [[2, 0.5, 0], [0.5, 1, 0], [0, 0, 1e-3]]
    model = Regression(features="x,z", coefficients={"x": 0.3}, precision=precision, alpha=2, beta=3)
    posterior = model.update(y, x=x, z=z)
    with mp.workdps(90):
        design, values = mp.matrix(np.c_[x, z, np.ones(9)].tolist()), mp.matrix(y.tolist())
        before, start = mp.matrix(precision), mp.matrix([0.3, 0, 0])
        inverse = (before + design.T * design) ** -1
        mean = inverse * (before * start + design.T * values)
        # The evidence, as the density of a multivariate t, shares no formula with the model's.
        covariance, residual = mp.eye(9) + design * before**-1 * design.T, values - design * start
        beta = 3 + (residual.T * covariance**-1 * residual)[0] / 2
        evidence = mp.loggamma(6.5) + 2 * mp.log(3) - 6.5 * mp.log(beta) - mp.log(mp.det(covariance * 2 * mp.pi)) / 2
        new = mp.matrix([offset + 1, offset - 2, 1])
        spread = mp.sqrt(beta / 5.5 * (1 + (new.T * inverse * new)[0]))
    assert posterior.log_evidence == close(evidence)
    for i, name in enumerate(["x", "z", "intercept"]):
        assert posterior.summary[name]["mean"] == close(mean[i])
        assert posterior.summary[name]["sd"] == close(mp.sqrt(beta / 5.5 * inverse[i, i]))
    prediction = posterior.predict(x=offset + 1, z=offset - 2)
    assert (prediction.mean, prediction.sd) == (close((new.T * mean)[0]), close(spread))


def test_tables_by_counting():
    def shares(*ways):
        return [close(Fraction(each) / sum(ways), 1e-14) for each in ways]

    assert list(Urn(size=4, colors="B,W").update(list("BWB")).parameters.values()) == shares(0, 3, 8, 9, 0)
    drawn = Urn(size=4, colors="B,W", replace=False).update(list("BWB"))
    assert (list(drawn.parameters.values()), drawn.log_evidence) == (shares(0, 0, 4, 6, 0), close(math.log(10 / 120)))
    drawer = from_spec(DRAWER).update("H")
    assert (list(drawer.parameters.values()), drawer.log_evidence) == (shares(5, 6, 5), close(math.log(16 / 25)))
    test = Diagnostic(prevalence=0.001, sensitivity=0.95, specificity=0.95).update("positive")
    assert list(test.parameters.values()) == shares(95, 4995)


def test_grids_stay_exact_at_huge_counts():
    points, won, trials = [0.3, 0.3000005, 0.300001], 300_000_400_000, 10**12
    chances = [mp.binomial(trials, won) * M(p) ** won * (1 - M(p)) ** (trials - won) for p in points]
    posterior = Grid(likelihood="bernoulli", points=points).update(won, trials=trials)
    assert posterior.parameters["probabilities"] == [close(each / sum(chances)) for each in chances]
    assert posterior.log_evidence == close(mp.log(sum(chances) / 3))


@pytest.mark.parametrize(
    "fields, values, density",
    [
        ({"likelihood": "poisson"}, [0, 3], lambda x, rate: mp.exp(-rate) * M(rate) ** x / mp.factorial(x)),
        ({"likelihood": "exponential"}, [0.5, 3], lambda x, rate: rate * mp.exp(-rate * x)),
        ({"likelihood": "normal-mean", "sigma": 2}, [0.5, 3], lambda x, mu: mp.npdf(x, mu, 2)),
    ],
)
def test_grids_multiply_the_likelihood(fields, values, density):
    products = [weight / 6 * mp.fprod(density(x, p) for x in values) for p, weight in [(0, 1), (2, 2), (0.5, 3)]]
    posterior = Grid(**fields, points=[0, 2, 0.5], weights=[1, 2, 3]).update(values)
    assert posterior.parameters["probabilities"] == [close(each / sum(products)) for each in products]
    assert posterior.log_evidence == close(mp.log(sum(products)))


def test_mixture_by_quadrature():
    def joint(p):
        return (0.8 * p**3 * (1 - p) ** 9 / mp.beta(4, 10) + 0.2) * mp.binomial(20, 12) * p**12 * (1 - p) ** 8

    posterior = Mixture(components=[(4, Bernoulli(alpha=4, beta=10)), (1, Bernoulli())]).update(12, trials=20)
    with mp.workdps(20):
        evidence = mp.quad(joint, [0, 1])
        assert posterior.log_evidence == close(mp.log(evidence))
        assert posterior.mean == close(mp.quad(lambda p: p * joint(p), [0, 1]) / evidence)
        assert mp.quad(joint, [0, posterior.interval(0.9)[0]]) / evidence == close(0.05)
        assert mp.quad(joint, posterior.hdi(0.9)) / evidence == close(0.9)
        assert joint(M(posterior.hdi(0.9)[0])) == close(joint(M(posterior.hdi(0.9)[1])))
        assert posterior.mode == close(mp.findroot(lambda p: mp.diff(joint, p), posterior.mode), 1e-9)
        logit = mp.quad(lambda p: mp.log(p / (1 - p)) * joint(p), [0, 0.5, 1]) / evidence
        assert posterior.transform("logit").mean == close(logit)
