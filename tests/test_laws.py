"""The laws of updating, through a real store, for every registered model. Equal means `==`."""

from itertools import count

import numpy as np
import pytest
from examples import EXAMPLES, UPDATERS, columns
from hypothesis import given, settings
from hypothesis import strategies as st

import posterity as po
from posterity.models import REGISTRY, from_spec

_names = (f"s{n}" for n in count())


def law(test):
    return pytest.mark.parametrize("name", EXAMPLES)(settings(max_examples=5)(given(data=st.data())(test)))


def observe(target, row):
    return target.observe(row["value"], **{name: cell for name, cell in row.items() if name != "value"})


def fed(store, model, *batches):
    stream = store.stream(next(_names), model)
    for batch in batches:
        stream.feed(columns(batch))
    return stream


def drawn(name, data):
    """The model, some observations, and a place to cut them."""
    rows = data.draw(EXAMPLES[name].rows)
    return EXAMPLES[name].model, rows, data.draw(st.integers(1, len(rows) - 1))


def figures(posterior):
    return posterior.parameters, posterior.summary, posterior.log_evidence, posterior.observations


def test_every_kind_has_an_example():
    builtin = {kind for kind, family in REGISTRY.items() if family.__module__.startswith("posterity.")}
    assert {example.model.kind for example in (EXAMPLES | UPDATERS).values()} == builtin


@law
def test_one_at_a_time_is_any_batches_in_any_order(store, name, data):
    model, rows, cut = drawn(name, data)
    shuffled = data.draw(st.permutations(rows))
    single, together = store.stream(next(_names), model), store.stream(next(_names), model)
    for row in rows:
        observe(single, row)
    with together.batch() as batch:
        for row in shuffled:
            observe(batch, row)
    others = [
        fed(store, model, rows).posterior(),
        fed(store, model, shuffled[:cut], shuffled[cut:]).posterior(),
        together.posterior(),
        single.replay()[0],
        model.update(columns(rows[:cut])).update(columns(rows[cut:])),
    ]
    assert others == [single.posterior()] * len(others)
    assert figures(others[1]) == figures(others[4]) == figures(single.posterior())
    assert len(store.verify(single.name, together.name)) == 2


@law
def test_reopening_continues(location, name, data):
    model, rows, _ = drawn(name, data)
    stream = next(_names)
    for row in rows[:4]:
        with po.Store(location) as store:
            last = observe(store.stream(stream, model), row)
    assert last == model.update(columns(rows[:4]))


@law
def test_a_row_of_the_history_is_the_view_at_its_number(store, name, data):
    model, rows, cut = drawn(name, data)
    stream = fed(store, model, rows[:cut], rows[cut:])
    history = stream.history().to_pylist()
    assert [row["number"] for row in history] == list(range(1, len(rows) + 1))
    for number in {1, cut, len(rows)}:
        shown = stream.posterior(at=number).to_json()
        assert {field: history[number - 1][field] for field in shown} == shown


@law
def test_retracting_undoes(store, name, data):
    model, rows, cut = drawn(name, data)
    stream = fed(store, model, rows[:cut], rows[cut:])
    stream.retract(commit=1)
    assert figures(stream.posterior()) == figures(model.update(columns(rows[cut:])))


@law
def test_todays_posterior_is_tomorrows_prior(store, name, data):
    model, rows, cut = drawn(name, data)
    first = fed(store, model, rows[:cut])
    heir = store.new(next(_names), from_=first.name)
    heir.feed(columns(rows[cut:]))
    then, now, whole = first.posterior(), heir.posterior(), model.update(columns(rows))
    assert (now.parameters, now.summary) == (whole.parameters, whole.summary)
    assert store.new(next(_names), from_=heir.name).posterior().parameters == whole.parameters
    if whole.log_evidence is not None:
        assert then.log_evidence + now.log_evidence == pytest.approx(whole.log_evidence, rel=1e-12, abs=1e-12)


@pytest.mark.parametrize("name", EXAMPLES)
@settings(max_examples=2)
@given(data=st.data())
def test_a_half_life_is_a_discount(store, name, data):
    model, rows, cut = drawn(name, data)
    stream = store.stream(next(_names), model)
    stream.feed(columns(rows[:cut]), as_time="2026-01-01")
    stream.feed(columns(rows[cut:]), as_time="2026-01-08")
    if name == "urn without replacement":
        with pytest.raises(po.ModelError, match="half-life"):
            stream.posterior(half_life="7d")
    else:
        halved = model.update(columns(rows[:cut])).as_prior(0.5).update(columns(rows[cut:]))
        assert stream.posterior(half_life="7d").parameters == halved.parameters


def retyped(model, parameters):
    """The spec that a person would write from a posterior's printed parameters."""
    spec = model.spec()
    if model.kind in ("hypotheses", "urn"):
        return spec | {"prior": parameters}
    if model.kind == "mixture":
        parts = zip(spec["components"], parameters["weights"], parameters["components"], strict=True)
        return spec | {"components": [old | new | {"weight": weight} for old, weight, new in parts]}
    changes = {
        "diagnostic": {"prevalence": parameters.get("present")},
        "categorical": {"alpha": parameters},
        "grid": {"weights": parameters.get("probabilities")},
    }
    return spec | changes.get(model.kind, parameters)


def flat(tree):
    if isinstance(tree, dict | list):
        return [leaf for branch in (tree.values() if isinstance(tree, dict) else tree) for leaf in flat(branch)]
    return [tree]


@pytest.mark.parametrize("kind", sorted({example.model.kind for example in EXAMPLES.values()}))
def test_parameters_typed_in_as_a_prior_lose_only_their_rounding(kind):
    model, rng = EXAMPLES[kind].model, np.random.default_rng(3)
    value = model.columns[0]
    if value.kind == "label":
        data = {"value": rng.choice(value.labels[:2], 12)}
    else:
        data = {"value": rng.integers(0, 2, 12) if model.discrete else rng.lognormal(size=12)}
    data |= {feature: rng.normal(size=12) for feature in getattr(model, "features", ())}
    first = model.update({name: cells[:5] for name, cells in data.items()})
    rest = from_spec(retyped(model, first.parameters)).update({name: cells[5:] for name, cells in data.items()})
    assert flat(rest.parameters) == pytest.approx(flat(model.update(data).parameters), rel=1e-12, abs=0)
