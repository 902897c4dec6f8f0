"""An example of every kind of model, with observations that suit it. The law tests run on all of them."""

from typing import NamedTuple

from hypothesis import strategies as st

from posterity.models import Model, from_spec


class Example(NamedTuple):
    model: Model
    rows: st.SearchStrategy
    """Lists of observations, each a mapping of the model's inputs."""


def example(spec, most=10, counts=(1, 1, 1, 3, 1000), **inputs):
    row = inputs.pop("row", st.just({}))
    others = st.fixed_dictionaries({**inputs, "count": st.sampled_from(counts)})
    return Example(from_spec(spec), st.lists(st.builds(dict.__or__, row, others), min_size=2, max_size=most))


reals = st.floats(-1e6, 1e6) | st.sampled_from([0.1, 1e9 + 0.1, -1e-30, 1e40])
positives = st.floats(1e-6, 1e6) | st.sampled_from([0.1, 1.0, 1e9 + 0.1])
counts = st.integers(0, 60) | st.sampled_from([300_000, 10**12])
binomials = st.builds(lambda won, lost: {"value": won, "trials": won + lost}, counts, counts)
flips = st.fixed_dictionaries({"value": st.integers(0, 1), "trials": st.just(1)})

DRAWER = {
    "kind": "hypotheses",
    "prior": {"fair": 2, "bent": 2, "two-headed": 1},
    "likelihood": {"fair": {"H": 0.5, "T": 0.5}, "bent": {"H": 0.6, "T": 0.4}, "two-headed": {"H": 1}},
}

EXAMPLES = {
    "hypotheses": example(DRAWER, value=st.sampled_from("HT")),
    "urn": example("urn size=4 colors=B,W", value=st.sampled_from("BW")),
    "urn without replacement": example(
        "urn size=8 colors=R,G,B replace=false", most=8, counts=[1], value=st.sampled_from("RGB")
    ),
    "diagnostic": example(
        "diagnostic prevalence=0.01 sensitivity=0.9 specificity=0.95", value=st.sampled_from(["positive", "negative"])
    ),
    "bernoulli": example("bernoulli alpha=0.7 beta=2", row=flips | binomials),
    "categorical": example("categorical categories=a,b,c alpha=0.1,1,3", value=st.sampled_from("abc")),
    "poisson": example("poisson shape=0.3 rate=0.1", value=counts, exposure=positives),
    "exponential": example("exponential shape=2 rate=0.3", value=positives, event=st.integers(0, 1)),
    "normal-mean": example("normal-mean sigma=2 mu=0.1 sd=3", value=reals, sigma=positives),
    "normal": example("normal mu=0.1 kappa=0.3 alpha=2 beta=0.7", value=reals),
    "normal, improper": example("normal", value=reals),
    "lognormal": example("lognormal mu=0.1 kappa=0.3 alpha=2 beta=0.7", value=positives),
    "regression": example(
        "regression features=x,z coefficients=x:0.1 precision=0.3 alpha=2 beta=0.7",
        value=reals,
        x=st.floats(-10, 10),
        z=st.integers(-3, 3),
    ),
    "mixture": example(
        "mixture components='bernoulli alpha=4 beta=10 weight=4','bernoulli weight=1'", row=flips | binomials
    ),
    "grid": example("grid likelihood=bernoulli start=0 stop=1 count=11", row=flips | binomials),
    "wide grid": example("grid likelihood=normal-mean sigma=2 start=-5 stop=5 count=201", value=reals),
}

levels = st.floats(-1e6, 1e6)
few = [1, 1, 3]

UPDATERS = {
    "weibull": example("weibull scale=1,1000 shape=0.5,4", 6, few, value=st.floats(0.5, 500), event=st.integers(0, 1)),
    "negative-binomial": example(
        "negative-binomial rate=1,100", 6, few, value=st.integers(0, 60), exposure=st.floats(0.5, 2)
    ),
    "beta-binomial": example("beta-binomial", 6, few, value=st.integers(0, 20), trials=st.integers(20, 40)),
    "student-t": example("student-t mu=-10,10 sigma=0.5,10", 6, few, value=st.floats(-10, 10)),
    "random-effects": example(
        "random-effects mu=-10,10 tau=0.5,10", 6, few, value=st.floats(-10, 10), sigma=st.floats(0.5, 5)
    ),
    "logistic": example("logistic features=x x=-3,3 intercept=-3,3", 6, few, row=flips, x=st.floats(-2, 2)),
    "changepoint": example("changepoint likelihood=bernoulli expected=30d", row=flips | binomials),
    "changepoint, counted": example(
        "changepoint likelihood='urn size=4 colors=B,W' expected=10", counts=few, value=st.sampled_from("BW")
    ),
    "changepoint, improper": example("changepoint likelihood=normal expected=30d", value=reals),
    "local-level": example("local-level sigma=1 drift=0.5 per=1h", counts=few, value=levels),
    "local-level, learned": example("local-level", counts=few, value=levels),
}
"""The kinds that keep a state. Their laws hold within each one's tolerance."""


def columns(rows):
    return {name: [row[name] for row in rows] for name in rows[0]}
