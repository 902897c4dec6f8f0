"""Specs in every form, priors as people state them, and what is refused."""

import json
from pathlib import Path

import pytest
from examples import DRAWER, EXAMPLES
from hypothesis import given, settings
from hypothesis import strategies as st

from posterity.errors import ModelError
from posterity.models import (
    REGISTRY,
    Bernoulli,
    Categorical,
    Exponential,
    Grid,
    NormalMean,
    Poisson,
    Urn,
    from_spec,
    register,
)
from posterity.readers.specs import load_model
from posterity.render.text.priors import prior_meaning


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_spec_survives_json(name):
    model = EXAMPLES[name].model
    again = from_spec(json.dumps(model.spec()))
    assert (again, hash(again), again.columns) == (model, hash(model), model.columns)


def test_every_form_names_the_same_model(tmp_path):
    toml = """\ufeffkind = "hypotheses"\r
prior = { fair = 2, bent = 2, two-headed = 1 }\r
[likelihood]\r
fair = { H = "1/2", T = 0.5 }\r
bent = { H = 0.6, T = 0.4 }\r
two-headed = { H = 1 }\r
"""
    (tmp_path / "a=b.toml").write_bytes(toml.encode())
    (tmp_path / "drawer.json").write_text(json.dumps(DRAWER))
    line = (
        "hypotheses prior=fair:2, bent:2, two-headed:1 "
        "likelihood.fair=H:1/2,T:1/2 likelihood.bent=H:.6,T:.4 likelihood.two-headed.H = 1"
    )
    for spec in (str(tmp_path / "a=b.toml"), tmp_path / "drawer.json", line):
        assert load_model(spec) == from_spec(DRAWER)


def test_the_order_of_labels_is_part_of_a_model():
    assert Categorical(categories="a,b") != Categorical(categories="b,a")


def test_from_spec_opens_no_file(tmp_path):
    (tmp_path / "m.toml").write_text('kind = "bernoulli"')
    with pytest.raises(ModelError, match="no model of the kind"):
        from_spec(str(tmp_path / "m.toml"))


@pytest.mark.parametrize(
    "spec, model",
    [
        ("bernoulli prior=Jeffreys", Bernoulli(alpha=0.5, beta=0.5)),
        ("bernoulli prior=improper", Bernoulli(alpha=0, beta=0)),
        ("bernoulli mean=0.3 worth=20", Bernoulli(alpha=6, beta=14)),
        ("grid likelihood='normal-mean sigma=2' points=1", Grid(likelihood="normal-mean", sigma=2, points=[1])),
        ("poisson prior=flat", Poisson(shape=1, rate=0)),
        ("poisson mean=3 worth=2", Poisson(shape=6, rate=2)),
        ("exponential life=4 worth=2", Exponential(shape=2, rate=8)),
        ("normal-mean sigma=6 mean=1 worth=4", NormalMean(sigma=6, mu=1, sd=3)),
        ("categorical categories=a,b mean=b:3,a:1 worth=8", Categorical(categories="a,b", alpha=[2, 6])),
    ],
)
def test_priors_as_people_state_them(spec, model):
    assert from_spec(spec) == model


@pytest.mark.parametrize("kind", ["bernoulli", "poisson", "normal-mean"])
def test_a_prior_from_an_interval(kind):
    assert from_spec(f"{kind} between=0.1,0.4 sure=0.9").update().interval(0.9) == pytest.approx((0.1, 0.4), rel=1e-10)


@pytest.mark.parametrize(
    "spec, named",
    [
        ("", "no kind"),
        ("bernouli", "bernouli"),
        ("absent.toml", "absent.toml"),
        ("bernoulli alpha=-1", '"alpha" is "-1"'),
        ("bernoulli alpha=nan", "nan"),
        ("bernoulli alpha=1/0", "1/0"),
        ("bernoulli alfa=1", "alfa"),
        ("bernoulli alpha", "FIELD=VALUE"),
        ("bernoulli alpha=1 alpha=2", "twice"),
        ("bernoulli prior=flat alpha=2", "alpha"),
        ("bernoulli mean=0.3", "worth"),
        ("bernoulli between=0.1,1.4", "1.4"),
        ('{"kind": "bernoulli", "alpha": true}', "True"),
        ('{"kind": "bernoulli", "inherited": {"trials": "x"}}', '"x"'),
        ('{"kind": "mixture", "components": ' + "[" * 50 + "]" * 50 + "}", "nested"),
        ("categorical categories=a,a", "twice"),
        ("categorical categories=a,b alpha=1,2,3", "1,2,3"),
        ("hypotheses likelihood.A=H:0.5,T:0.4", "0.9"),
        ("hypotheses prior=A:1,B:1 likelihood.A=H:1", '"B"'),
        ("urn size=1000 colors=a,b,c,d", "limit"),
        ("urn size=2 colors=B,W prior=BBB:1", "BBB"),
        ("diagnostic prevalence=0.5 sensitivity=0.9 overall=0.1", "0.45"),
        ("normal-mean sigma=1 mu=3", "sd"),
        ("regression features=x,intercept", "intercept"),
        ("regression features=x precision=-1", "precision"),
        ("mixture components='poisson weight=1'", "improper"),
        ("mixture components='bernoulli weight=1','poisson shape=1 rate=1 weight=1'", "poisson"),
        ("grid likelihood=normal points=1", '"normal"'),
        ("grid likelihood=bernoulli points=0.5,1.5", "1.5"),
        ("grid likelihood=bernoulli start=0 stop=1 count=1000000000", "1000000000"),
        ("grid likelihood=bernoulli points=0.5 weights=1,2", "weights"),
    ],
)
def test_a_bad_spec_is_refused_by_name(spec, named):
    with pytest.raises(ModelError) as refusal:
        load_model(spec)
    assert named in str(refusal.value)


def test_python_gets_the_same_refusals():
    with pytest.raises(ModelError, match="colors"):
        Urn(size=4)
    with pytest.raises(ModelError, match="already belongs"):
        register(type("Another", (Bernoulli,), {"__module__": __name__}))


anything = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-2, 9)
    | st.floats()
    | st.sampled_from(["", "x", "a,b", "1,2", "a:1", "1e400"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["a", "x", "kind"]), inner, max_size=2),
    max_leaves=4,
)


@settings(derandomize=True, max_examples=400, deadline=None)
@given(st.sampled_from(list(EXAMPLES)), st.data())
def test_a_damaged_spec_is_a_working_model_or_a_refusal(name, data):
    spec = EXAMPLES[name].model.spec()
    field = data.draw(st.sampled_from([*REGISTRY[spec["kind"]].model_fields, "kind", "prior"]))
    try:
        model = from_spec(spec | {field: data.draw(anything)})
    except ModelError:
        return
    assert model.update().to_json()["model"] == spec["kind"]


@pytest.mark.parametrize("kind", sorted({example.model.kind for example in EXAMPLES.values()}))
def test_the_docs_give_every_kind_and_field(kind):
    docs = Path(__file__).parents[2] / "docs"
    page = (docs / "models.md").read_text(encoding="utf-8")
    assert f"`{kind}`" in page
    if f"### `{kind}`\n" in page:
        section = page.split(f"### `{kind}`\n")[1].split("\n##")[0]
    else:
        section = "".join((docs / name).read_text(encoding="utf-8") for name in ("likelihoods.md", "changes.md"))
    own = REGISTRY[kind].model_fields.keys() - {"inherited", "per_unit", "within"}
    assert [name for name in own if f"`{name}`" not in section] == []


def test_a_package_can_add_a_family(tmp_path, monkeypatch):
    (tmp_path / "coins_plugin.py").write_text("import posterity\nclass Coin(posterity.Bernoulli):\n    kind = 'coin'\n")
    (info := tmp_path / "coins_plugin-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: coins_plugin\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[posterity.models]\ncoin = coins_plugin:Coin\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert from_spec("coin alpha=3").update(1).mean == 0.8
    del REGISTRY["coin"]


@pytest.mark.parametrize(
    ("spec", "meant"),
    [
        ("exponential between=500,2000", "life="),
        ("exponential mean=1000 worth=2", "life="),
        ("exponential rate=0.001", "life="),
        ("exponential life=1000", "worth"),
        ("lognormal mean=200 worth=5", "median="),
        ("lognormal mu=5", "median="),
        ("normal mu=100", "mean="),
        ("poisson rate=3", "mean="),
    ],
)
def test_a_prior_that_would_be_misread_is_refused(spec, meant):
    with pytest.raises(ModelError, match=meant):
        from_spec(spec)


def test_a_stored_spec_spells_its_fields_out_and_so_still_opens():
    assert from_spec({"kind": "normal", "mu": 100.0, "kappa": 0.0, "alpha": -0.5, "beta": 0.0}).mu == 100
    assert from_spec({"kind": "poisson", "shape": 0.5, "rate": 3.0}).rate == 3


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ("exponential life=500,2000", "the mean life is from 500 to 2000"),
        ("lognormal median=200 worth=5", "the median at 200, with a weight of 5"),
        ("bernoulli between=0.1,0.4", "p is from 0.1 to 0.4"),
        ("normal", "improper"),
    ],
)
def test_a_prior_is_told_in_the_units_of_the_data(spec, words):
    assert words in prior_meaning(from_spec(spec))


def test_with_no_event_the_reason_gives_a_bound_and_the_prior_that_has_it():
    assert "over 333.8 with 95%" in Exponential().update([400, 600], event=0).undefined
    flat = from_spec("exponential prior=flat").update([400, 600], event=0)
    assert flat.transform("reciprocal").ppf(0.05) == pytest.approx(333.8, abs=0.01)
