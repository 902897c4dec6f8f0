"""The laws of updating, through a real store, for every registered model.

For a model of sums, the same means `==`. For one with a state, it means within the tolerance that it states.
"""

from datetime import datetime, timedelta
from itertools import count

import numpy as np
import pytest
from examples import EXAMPLES, UPDATERS, columns
from fastapi.testclient import TestClient
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import posterity as po
from posterity.models import REGISTRY, from_spec
from posterity.web import application

ALL = EXAMPLES | UPDATERS
UNORDERED = {name: each for name, each in ALL.items() if not getattr(each.model, "ordered", False)}
_names = (f"s{n}" for n in count())


def law(examples=ALL):
    """Hypothesis begins with the simplest example, so each kind gets several; a lattice, which is slow, fewer."""

    def decorate(test):
        def run(name, store):
            @settings(max_examples=3 if name in UPDATERS else 6, phases=[Phase.generate])
            @given(data=st.data())
            def check(data):
                model, rows = ALL[name].model, data.draw(ALL[name].rows)
                hours = data.draw(st.lists(st.integers(0, 999), min_size=len(rows), max_size=len(rows), unique=True))
                times = [(datetime(2026, 3, 1) + timedelta(hours=hour)).isoformat() for hour in hours]
                rows = [row | {"time": time} for row, time in zip(rows, times, strict=True)]
                test(store, model, rows, data.draw(st.integers(1, len(rows) - 1)), data)

            check()

        return pytest.mark.parametrize("name", examples)(run)

    return decorate


def observe(target, row):
    return target.observe(**row)


def fed(store, model, *batches):
    stream = store.stream(next(_names), model)
    for batch in batches:
        stream.feed(columns(batch))
    return stream


def updated(start, rows):
    """With no store, from a model or a posterior."""
    model = getattr(start, "full_model", start)
    left_out = ("key",) if getattr(model, "ordered", False) else ("key", "time")
    return start.update({name: cells for name, cells in columns(rows).items() if name not in left_out})


def figures(posterior):
    return posterior.parameters, posterior.summary, posterior.log_evidence, posterior.observations


def assert_alike(one, other):
    """In what they believe, however many observations that took."""
    if not isinstance(model := one.full_model, po.Updater):
        assert (one.parameters, one.summary) == (other.parameters, other.summary)
    elif not one.summary:
        assert one.parameters == pytest.approx(other.parameters, abs=1e-12)
    else:
        for mine, theirs in zip(one.summary.values(), other.summary.values(), strict=True):
            allowed = 0 if mine.upper is None else model.tolerance * (mine.upper - mine.lower)
            for name in ("median", "lower", "upper"):
                assert mine[name] == (theirs[name] and pytest.approx(theirs[name], abs=allowed, rel=1e-12))


def assert_same(one, *others):
    for other in others:
        assert one.observations == other.observations
        assert_alike(one, other)
        assert isinstance(one.full_model, po.Updater) or (one == other and figures(one) == figures(other))


def test_every_kind_has_an_example():
    builtin = {kind for kind, family in REGISTRY.items() if family.__module__.startswith("posterity.")}
    assert {example.model.kind for example in ALL.values()} == builtin


@law()
def test_one_at_a_time_is_any_batches_in_any_order(store, model, rows, cut, data):
    shuffled = data.draw(st.permutations(rows))
    single, together = store.stream(next(_names), model), store.stream(next(_names), model)
    for row in rows:
        observe(single, row)
    with together.batch() as batch:
        for row in shuffled:
            observe(batch, row)
    assert_same(
        single.posterior(),
        fed(store, model, shuffled[:cut], shuffled[cut:]).posterior(),
        together.posterior(),
        single.replay()[0],
        updated(updated(model, rows[:cut]), rows[cut:]),
    )
    assert len(store.verify(single.name, together.name)) == 2


@law()
def test_keys_are_apart_and_survive_a_merge_and_a_reopening(store, model, rows, cut, data):
    rows = [row | {"key": data.draw(st.sampled_from(["a", "b", "é"]))} for row in rows]
    with po.Store(":memory:") as other:
        name = fed(other, model, rows[:cut]).name
        with po.Store(store.location) as before:
            before.feed(name, columns(rows[cut:-1] or rows[cut:]), model=model, commit_every=1)
            before.merge(other)
        if rows[cut:-1]:
            observe(store[name], rows[-1])
        other.merge(store)
        for key in {row["key"] for row in rows}:
            alone = updated(model, [row for row in rows if row["key"] == key])
            assert_same(alone, store[name].posterior(key), other[name].posterior(key))


@law()
def test_posting_is_observing(store, model, rows, cut, data):
    stream = store.stream(next(_names), model)
    with TestClient(application(store), "http://localhost") as client:
        for part in (rows[:cut], *rows[cut:]):
            assert client.post(f"/streams/{stream.name}/observations", json=part).status_code == 200
        assert client.get(f"/streams/{stream.name}/posteriors").json() == stream.posteriors().to_json()
    assert_same(stream.posterior(), updated(model, rows))


@law()
def test_a_row_of_the_history_is_the_view_at_its_number(store, model, rows, cut, data):
    stream = fed(store, model, rows[:cut], rows[cut:])
    history, table = stream.trajectory(), stream.history().to_pylist()
    assert [row["number"] for row in table] == list(range(1, len(rows) + 1))
    for number in {1, cut, len(rows)}:
        assert_same(history[number - 1], stream.posterior(at=number))
        shown = history[number - 1].to_json()
        assert {name: table[number - 1][name] for name in shown if name != "time"} | {"time": shown["time"]} == shown


@law()
def test_retracting_undoes(store, model, rows, cut, data):
    stream = fed(store, model, rows[:cut], rows[cut:])
    stream.retract(commit=1)
    assert_same(stream.posterior(), updated(model, rows[cut:]))


@law(UNORDERED)
def test_todays_posterior_is_tomorrows_prior(store, model, rows, cut, data):
    first = fed(store, model, rows[:cut])
    heir = store.new(next(_names), from_=first.name)
    heir.feed(columns(rows[cut:]))
    then, now, whole = first.posterior(), heir.posterior(), updated(model, rows)
    assert_alike(now, whole)
    assert_alike(store.new(next(_names), from_=heir.name).posterior(), whole)
    if whole.log_evidence is not None:
        error = getattr(model, "tolerance", 1e-12)
        assert then.log_evidence + now.log_evidence == pytest.approx(whole.log_evidence, rel=1e-12, abs=error)


@law(UNORDERED)
def test_a_half_life_is_a_discount(store, model, rows, cut, data):
    rows = [row | {"time": "2026-01-01" if at < cut else "2026-01-08"} for at, row in enumerate(rows)]
    stream = fed(store, model, rows)
    if model == EXAMPLES["urn without replacement"].model:
        with pytest.raises(po.ModelError, match="half-life"):
            stream.posterior(half_life="7d")
    else:
        assert_alike(stream.posterior(half_life="7d"), updated(updated(model, rows[:cut]).as_prior(0.5), rows[cut:]))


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
