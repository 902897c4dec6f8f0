"""What the engine and the user ask of a model, with no store."""

import json
import math

import numpy as np
import pytest
from examples import DRAWER, EXAMPLES, columns
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from posterity.core.rows import Rows
from posterity.errors import InputError, ModelError, NotFoundError
from posterity.models import (
    Bernoulli,
    Categorical,
    Diagnostic,
    Exponential,
    Grid,
    Hypotheses,
    LogNormal,
    Normal,
    NormalMean,
    Poisson,
    Posteriors,
    Regression,
    Urn,
    from_spec,
    serialize,
)

ONE = np.zeros(1, np.int64)


def rows_of(model, values, **inputs):
    return Rows(len(values), model.read({"value": values, **inputs}, many=True))


@pytest.mark.parametrize("name", EXAMPLES)
@settings(derandomize=True, max_examples=4, deadline=None)
@given(data=st.data())
def test_a_key_among_many_has_the_figures_that_it_has_alone(name, data):
    model, rows = EXAMPLES[name].model, data.draw(EXAMPLES[name].rows)
    totals = model.total(Rows(len(rows), model.read(columns(rows), many=True)), np.arange(len(rows))).running(ONE)
    many = Posteriors(model, totals, [None] * len(rows))
    alone = [model.update(columns(rows[:end])) for end in range(1, len(rows) + 1)]
    assert many.to_json() == many.to_arrow().to_pylist() == [each.to_json() for each in alone]
    crowd = totals.take(np.arange(1000) % len(rows))
    assert model.stored(crowd)[: len(rows)] == [model.stored(each.totals)[0] for each in alone]
    assert many[:0].to_json() == many[:0].to_arrow().to_pylist() == []


def test_stored_text_is_the_same_in_bulk():
    values = np.resize([0, 3, 0.1, -2.5, 1e-4, 9e-5, 1e10, 1e10 - 1, 1e16, 5e-324, np.nan, np.inf], 1200)
    texts = serialize.texts({'a "%s"': values}, 1200)
    assert texts == [serialize.text({'a "%s"': value}) for value in values.tolist()]
    assert (json.loads(texts[1]), texts[1][-4:], texts[10][-5:]) == ({'a "%s"': 3}, "3.0}", "null}")


@pytest.mark.parametrize("model", [Poisson(), LogNormal(), Bernoulli()])
def test_long_input_is_summed_in_slices_to_the_same_totals(model):
    values = np.random.default_rng(0).integers(1, 400, 70_000)
    inputs = {"trials": 400} if model.kind == "bernoulli" else {}
    totals = model.total(rows_of(model, values, **inputs), np.array([0, 5, 32_768, 40_000]))
    each, count = np.unique(values[40_000:], return_counts=True)
    assert Posteriors(model, totals, list("abcd"))["d"] == model.update(each, count=count, **inputs)


def test_a_wide_table_stores_its_totals_and_costs_nothing_for_each_hypothesis(monkeypatch):
    model = Urn(size=9999, colors="B,W")
    monkeypatch.setattr(Urn, "log_likelihoods", None)
    totals = model.update(list("BWB")).totals
    assert json.loads(model.stored(totals)[0]) == {"hypotheses": 10_000, "totals": {"B": 2, "W": 1}}
    assert totals.terms.keys() == {"rows", "observations", "counts"}


def test_evidence_that_rules_everything_out():
    sure = Hypotheses(likelihood={"heads": {"H": 1}, "tails": {"T": 1}})
    totals = sure.total(rows_of(sure, list("HHTT")), np.array([0, 1, 3]))
    assert sure.impossible(totals).tolist() == [False, True, False]
    for model, values in [
        (sure.update("H").as_prior(), ["T"]),
        (Urn(size=2, colors="B,W", replace=False), list("BWB")),
        (Grid(likelihood="bernoulli", points=[0, 1]), [0, 1]),
    ]:
        with pytest.raises(InputError, match="rules out every hypothesis"):
            model.update(values)


def test_weighing():
    bag = Urn(size=4, colors="B,W").update(list("BWBB"))
    weighed = bag.weigh({"WWWW": 0, "BWWW": 3, "BBWW": 2, "BBBW": "1/1", "BBBB": 0})
    assert list(weighed.parameters.values()) == pytest.approx([0, 9 / 68, 32 / 68, 27 / 68, 0])
    row = bag.full_model.weighing({"WWWW": 0, "BWWW": 3, "BBWW": 2, "BBBW": 1, "BBBB": 0})
    assert bag.full_model.update([*"BWBB", "(weights)"], weights=[None] * 4 + [row["weights"]]) == weighed
    with pytest.raises(InputError, match="BBBB"):
        bag.weigh({"WWWW": 0, "BWWW": 3, "BBWW": 2, "BBBW": 1})
    with pytest.raises(InputError, match="JSON"):
        bag.update(["B"], weights=[row["weights"]])


def test_several_kinds_of_evidence():
    model = Hypotheses(
        prior={"ill": 1, "well": 9},
        evidence={
            "swab": {"ill": {"pos": 0.8, "neg": 0.2}, "well": {"pos": 0.1, "neg": 0.9}},
            "scan": {"ill": {"pos": 0.6, "clear": 0.4}, "well": {"pos": 0.2, "clear": 0.8}},
        },
    )
    assert model.update(["swab:pos", "clear"]).parameters["ill"] == pytest.approx(0.32 / (0.32 + 9 * 0.08))
    with pytest.raises(InputError, match="scan:pos"):
        model.update("pos")


def test_a_test_known_by_its_overall_rate():
    posterior = Diagnostic(prevalence=0.05, sensitivity=0.6, overall=0.3).update(True)
    assert posterior.parameters["present"] == pytest.approx(0.05 * 0.6 / 0.3)


def test_adopting_another_models_rows():
    def replayed(origin, model, values, **inputs):
        return model.stored(model.total(model.adopt(rows_of(origin, values, **inputs), origin), ONE).take(0))

    def direct(model, values, **inputs):
        return model.stored(model.update(values, **inputs).totals)

    for origin, model, values, inputs in [
        (Urn(size=4, colors="B,W"), Categorical(categories="W,R,B"), list("BWB"), {}),
        (from_spec(DRAWER), Bernoulli(), list("HHT"), {}),
        (Bernoulli(), from_spec(DRAWER), list("HHT"), {}),
        (Bernoulli(), Poisson(), [1, 0, 1], {}),
        (NormalMean(sigma=1), NormalMean(sigma=3), [1.5, 2], {}),
        (NormalMean(), NormalMean(sigma=3), [1.5, 2], {"sigma": [1, 2]}),
    ]:
        assert replayed(origin, model, values, **inputs) == direct(model, values, **inputs)
    with pytest.raises(ModelError, match='"-2" is not a positive'):
        replayed(Normal(), LogNormal(), [1, -2])
    with pytest.raises(ModelError, match="trials"):
        replayed(Bernoulli(), Poisson(), [1], trials=[5])


def test_a_discount_needs_a_meaning():
    assert Bernoulli(alpha=2, beta=3).update(8, trials=20).as_prior(0.5).update().parameters == {"alpha": 6, "beta": 9}
    with pytest.raises(ModelError, match="discount"):
        Urn(size=4, colors="B,W", replace=False).update("B").as_prior(0.5)
    with pytest.raises(InputError, match=r"1\.5"):
        Bernoulli().update(1).as_prior(1.5)


def test_evidence_is_defined_once_the_inherited_prior_is_proper():
    first = Normal().update([1, 2, 4])
    assert first.log_evidence is None
    typed = Normal(**first.parameters).update(3)
    assert first.as_prior().update(3).log_evidence == pytest.approx(typed.log_evidence, rel=1e-13)


@pytest.mark.parametrize(
    "model, values, inputs, named",
    [
        (Bernoulli(), [1, 15], {"trials": 10}, '"15" is more successes than its 10 trials'),
        (Bernoulli(), [1, "maybe"], {}, "maybe"),
        (Bernoulli(), [1, None], {}, "None"),
        (Bernoulli(), [1], {"exposure": 2}, "exposure"),
        (Bernoulli(), [1, 0], {"trials": [1]}, "as long as"),
        (Bernoulli(), [[1], [0, 1]], {}, "flat"),
        (Normal(), np.array([1, np.nan]), {}, "nan"),
        (Normal(), 1, {"count": 0.5}, "0.5"),
        (Poisson(), 2.5, {}, "2.5"),
        (Poisson(), 3, {"exposure": 0}, "3 events"),
        (Exponential(), -1, {}, "-1"),
        (NormalMean(), 1, {}, "sigma"),
    ],
)
def test_a_bad_observation_is_named(model, values, inputs, named):
    with pytest.raises(InputError) as refusal:
        model.update(values, **inputs)
    assert named in str(refusal.value)


@pytest.mark.parametrize("second", [[2, 4, 6, 8, 10], [7] * 5, [0.1, 0.2, 0.3, 0.4, 0.5]])
def test_collinear_features_are_undefined_with_the_reason(second):
    data = {"value": [1, 3, 2, 5, 4], "a": [1, 2, 3, 4, 5], "b": second}
    posterior = Regression(features="a,b").update(data)
    assert (posterior.mean, posterior.parameters["coefficients"]["a"]) == (None, None)
    assert "collinear" in posterior.undefined
    assert Regression(features="a,b", precision=1).update(data).undefined is None


def test_posteriors_by_position_and_by_key():
    model = Bernoulli()
    many = Posteriors(
        model, model.total(rows_of(model, [1, 0, 1]), np.array([0, 2])), ["a", "b"], "s", np.array([4, 5])
    )
    assert (many["b"].commit, many[-1].key, many.take(np.array([1, 0])).mean.tolist()) == (5, "b", [2 / 3, 0.5])
    with pytest.raises(NotFoundError, match='"c"'):
        many["c"]


@pytest.mark.parametrize(
    "posterior, peer",
    [
        (Bernoulli().update(7, trials=10), stats.beta(8, 4)),
        (Poisson().update([3, 4]), stats.gamma(7.5, scale=0.5)),
        (Normal().update([1, 2, 3, 6]), stats.t(3, 3, math.sqrt(14 / 12))),
        (from_spec("mixture components='bernoulli weight=1','bernoulli weight=2'").update(1), stats.beta(2, 1)),
    ],
)
def test_the_scipy_distribution(posterior, peer):
    ours = posterior.distribution
    assert [ours.mean(), ours.ppf(0.3), ours.pdf(0.6)] == pytest.approx([peer.mean(), peer.ppf(0.3), peer.pdf(0.6)])
    assert posterior.marginal().pdf(0.6) == pytest.approx(peer.pdf(0.6), rel=1e-12)
