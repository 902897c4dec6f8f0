"""Draw a parameter from the prior, then data: the 90% interval must cover it nine times in ten."""

import numpy as np
import pytest

from posterity.core.rows import Rows
from posterity.models import REGISTRY, Posteriors, Updater, from_spec

KEYS, EACH = 3000, 4
SHAPE = (KEYS, EACH)


def bernoulli(rng, p):
    return {"p": p}, {"value": rng.binomial(5, p[:, None], SHAPE), "trials": 5.0}


def categorical(rng):
    shares = rng.dirichlet([1, 2, 3], KEYS)
    labels = (rng.random((*SHAPE, 1)) > np.cumsum(shares, axis=1)[:, None, :2]).sum(axis=2)
    return dict(zip("abc", shares.T, strict=True)), {"value": labels}


def poisson(rng, rate):
    exposure = rng.uniform(0.5, 2, SHAPE)
    return {"rate": rate}, {"value": rng.poisson(rate[:, None] * exposure), "exposure": exposure}


def exponential(rng):
    rate = rng.gamma(3, 1 / 2, KEYS)
    lives = rng.exponential(1 / rate[:, None], SHAPE)
    return {"rate": rate}, {"value": np.minimum(lives, 1), "event": lives < 1}


def normal_mean(rng):
    mu, sigma = rng.normal(1, 2, KEYS), rng.uniform(1, 9, SHAPE)
    return {"mu": mu}, {"value": rng.normal(mu[:, None], sigma), "sigma": sigma}


def normal(rng, change=np.asarray):
    variance = 2 / rng.gamma(3, 1, KEYS)
    mu = rng.normal(1, np.sqrt(variance / 0.5))
    return {"mu": mu, "variance": variance}, {"value": change(rng.normal(mu[:, None], variance[:, None] ** 0.5, SHAPE))}


def regression(rng):
    variance, x = 2 / rng.gamma(3, 1, KEYS), rng.normal(size=SHAPE)
    slope, intercept = rng.normal([[1], [0]], np.sqrt(variance / 0.5))
    value = rng.normal(slope[:, None] * x + intercept[:, None], variance[:, None] ** 0.5)
    return {"x": slope, "intercept": intercept, "variance": variance}, {"value": value, "x": x}


def outcomes(rng, prior, chances):
    truth = rng.choice(len(prior), KEYS, p=prior)
    return truth, {"value": rng.random(SHAPE) > np.array(chances)[truth, None]}


NUMERIC = {
    "bernoulli alpha=2 beta=5": lambda rng: bernoulli(rng, rng.beta(2, 5, KEYS)),
    "categorical categories=a,b,c alpha=1,2,3": categorical,
    "poisson shape=3 rate=2": lambda rng: poisson(rng, rng.gamma(3, 1 / 2, KEYS)),
    "exponential shape=3 rate=2": exponential,
    "normal-mean mu=1 sd=2": normal_mean,
    "normal mu=1 kappa=0.5 alpha=3 beta=2": normal,
    "lognormal mu=1 kappa=0.5 alpha=3 beta=2": lambda rng: normal(rng, np.exp),
    "regression features=x coefficients=x:1 precision=0.5 alpha=3 beta=2": regression,
    "mixture components='bernoulli alpha=20 beta=5 weight=7','bernoulli weight=3'": lambda rng: bernoulli(
        rng, np.where(rng.random(KEYS) < 0.7, rng.beta(20, 5, KEYS), rng.random(KEYS))
    ),
    "grid likelihood=poisson start=0.01 stop=5 count=500": lambda rng: poisson(rng, rng.integers(1, 501, KEYS) / 100),
}
TABLES = {
    "hypotheses prior=A:3,B:1 likelihood.A=H:0.5,T:0.5 likelihood.B=H:0.9,T:0.1": ([0.75, 0.25], [0.5, 0.9]),
    "urn size=3 colors=B,W": ([0.25] * 4, [0, 1 / 3, 2 / 3, 1]),
    "diagnostic prevalence=0.3 sensitivity=0.7 specificity=0.6": ([0.3, 0.7], [0.7, 0.4]),
}


def posteriors_of(spec, data):
    model = from_spec(spec)
    cells = {name: each.ravel().astype(float) if np.ndim(each) else each for name, each in data.items()}
    rows = Rows(KEYS * EACH, {column.name: column.default for column in model.columns} | cells)
    return Posteriors(model, model.total(rows, np.arange(KEYS) * EACH), [str(key) for key in range(KEYS)])


def test_every_kind_of_sums_is_calibrated():
    """Updaters are calibrated beside their other tests."""
    families = {kind: family for kind, family in REGISTRY.items() if not issubclass(family, Updater)}
    builtin = {kind for kind, family in families.items() if family.__module__.startswith("posterity.")}
    assert {spec.split()[0] for spec in [*NUMERIC, *TABLES]} == builtin


@pytest.mark.parametrize("spec", NUMERIC)
def test_intervals_cover(spec):
    truths, data = NUMERIC[spec](np.random.default_rng(7))
    posteriors = posteriors_of(spec, data)
    for name, truth in truths.items():
        lower, upper = posteriors.marginal(name).interval(0.9)
        assert np.mean((lower <= truth) & (truth <= upper)) == pytest.approx(0.9, abs=0.02)  # 3.6 standard errors


@pytest.mark.parametrize("spec", TABLES)
def test_hypotheses_are_true_as_often_as_they_are_believed(spec):
    truth, data = outcomes(np.random.default_rng(7), *TABLES[spec])
    beliefs = np.stack(list(posteriors_of(spec, data).parameters.values()), axis=1)
    assert np.mean(beliefs.argmax(axis=1) == truth) == pytest.approx(beliefs.max(axis=1).mean(), abs=0.03)
