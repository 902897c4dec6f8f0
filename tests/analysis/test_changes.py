"""`changes`: where a change is placed, how seldom steady noise is taken for one, and every scale and kind of model."""

from datetime import UTC, datetime

import numpy as np
import pytest

import posterity as po
from posterity.analysis.changes import cells
from posterity.analysis.changes.search import find_cuts
from posterity.analysis.changes.series import PeriodSeries
from posterity.models.kernels import BINOMIAL, POISSON, STUDENT

DAYS = np.datetime64("2026-01-01T00:00:00") + np.arange(400).astype("m8[D]")
LATER = np.arange(200) >= 120


def fed(store, model, name="s", **columns):
    stream = store.stream(name, model)
    stream.feed(columns)
    return stream


def cuts_in(kernel, outcomes, size=1.0):
    count, length = outcomes.shape
    starts, modelled = np.arange(count) * length, np.full(count, kernel.known_variance)
    with np.errstate(all="ignore"):
        return find_cuts(PeriodSeries(kernel, 1.0 * outcomes.ravel(), np.full(outcomes.size, size), starts, modelled))


def test_a_change_is_dated_and_measured(store, cli):
    errors = np.random.default_rng(0).binomial(2000, np.where(LATER, 0.08, 0.02))
    (change,) = fed(store, "bernoulli", time=DAYS[:200], value=errors, trials=[2000] * 200).changes()
    assert (change.number, change.time) == (121, datetime(2026, 5, 1, tzinfo=UTC))
    assert change.earliest == change.time == change.latest
    assert (change.before, change.after) == pytest.approx((errors[:120].mean() / 2000, errors[120:].mean() / 2000))
    assert cli("changes s") == [change.to_json()]
    assert change.to_json()["time"] == "2026-05-01T00:00:00Z"
    assert "Fri 2026-05-01" in cli.text("changes s")
    assert cli("changes s --until 2026-04-30") == []


STEADY = {
    "normal": (STUDENT, lambda rng, shape: rng.normal(size=shape)),
    "skewed": (STUDENT, lambda rng, shape: rng.lognormal(0, 1.5, shape)),
    "heavy tails": (STUDENT, lambda rng, shape: rng.standard_t(2, shape)),
    "mostly zeros": (STUDENT, lambda rng, shape: rng.lognormal(size=shape) * (rng.random(shape) < 0.05)),
    "coins": (BINOMIAL, lambda rng, shape: rng.random(shape) < 0.2),
    "sparse counts": (POISSON, lambda rng, shape: rng.poisson(0.05, shape)),
    "overdispersed": (POISSON, lambda rng, shape: rng.poisson(rng.lognormal(2, 1, shape))),
}


@pytest.mark.parametrize("length", [12, 100])
@pytest.mark.parametrize("noise", STEADY)
def test_steady_noise_is_seldom_taken_for_a_change(noise, length):
    kernel, draw = STEADY[noise]
    assert len(set(cuts_in(kernel, draw(np.random.default_rng(1), (400, length))).series)) <= 0.05 * 400


def test_the_range_holds_the_change_as_often_as_it_says():
    cuts = cuts_in(STUDENT, np.random.default_rng(2).normal(LATER, size=(300, 200)))
    assert len(set(cuts.series)) > 295
    assert np.mean((cuts.earliest % 200 <= 120) & (cuts.latest % 200 >= 120)) > 0.93


def test_an_episode_is_two_changes_a_drift_one_and_an_outlier_none(store):
    noise, steps = np.random.default_rng(3).normal(size=200), np.arange(200)

    def numbers(name, signal):
        return [change.number for change in fed(store, "normal", name, value=noise + signal).changes()]

    assert numbers("episode", 6 * ((steps >= 90) & (steps < 96))) == [91, 97]
    assert numbers("stairs", 6 * (steps // 50)) == [51, 101, 151]
    assert len(numbers("drift", steps / 4)) == 1
    assert numbers("outlier", 1e9 * (steps == 50) + 6 * LATER) == [121]


@pytest.mark.parametrize(("offset", "unit"), [(0, 1e-120), (1e9, 1e-4), (-3, 1e120)])
def test_units_do_not_matter(store, offset, unit):
    values = np.random.default_rng(4).normal(5 * LATER)
    (change,) = fed(store, "normal", value=offset + unit * values).changes()
    assert change.earliest == change.number == change.latest == 121


def test_rows_go_by_time_and_those_of_one_time_have_no_order(store):
    rng = np.random.default_rng(5)
    days = np.repeat(np.arange(6), 400)
    values = np.sort(rng.normal(np.arange(6)[:, None] >= 4, size=(6, 400))).ravel()
    stream = fed(store, "normal", time=DAYS[days][::-1], value=values[::-1])
    (change,) = stream.changes()
    assert (change.time.day, change.number) == (5, 401)


@pytest.mark.parametrize("model", ["poisson", "bernoulli", "normal"])
def test_cycles_are_no_changes_and_hide_none(store, model):
    rng, hours = np.random.default_rng(9), np.arange(1000)
    cycle = (1 + 0.6 * np.sin(hours * 2 * np.pi / 24)) * np.where(hours // 24 % 7 > 4, 0.5, 1)
    columns = {"time": DAYS[0] + hours.astype("m8[h]")} | ({"trials": [5000] * 1000} if model == "bernoulli" else {})
    assert fed(store, model, "steady", value=rng.poisson(200 * cycle), **columns).changes() == []
    (change,) = fed(store, model, value=rng.poisson(np.where(hours < 580, 200, 300) * cycle), **columns).changes()
    assert abs(change.number - 581) <= 3


def test_exact_steps_and_constants(store):
    assert [change.number for change in fed(store, "normal", "step", value=0.1 + LATER).changes()] == [121]
    assert fed(store, "normal", value=[0.1] * 90, time=DAYS[np.arange(90) ** 2 // 100]).changes() == []
    assert store.stream("empty", po.Normal()).changes() == fed(store, "normal", "one", value=[1]).changes() == []


@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize("most", [2_000_000, 9_000])
def test_the_few_keys_that_changed_are_found_in_a_fleet(store, monkeypatch, most, timed):
    monkeypatch.setattr(cells, "MOST_SUMS", most)
    rng = np.random.default_rng(6)
    rates = np.tile(rng.lognormal(2, 1, 600), (60, 1))
    rates[41:, [5, 77]], rates[:41, [5, 77]] = 40, 8
    columns = {"key": np.tile(np.arange(600), 60).astype(str), "value": rng.poisson(rates).ravel()}
    stream = fed(store, "poisson", **columns, **({"time": np.repeat(DAYS[:60], 600)} if timed else {}))
    assert [(each.key, each.number) for each in stream.changes()] == [("5", 41 * 600 + 6), ("77", 41 * 600 + 78)]


def kinds():
    rng = np.random.default_rng(7)
    x = rng.normal(size=200)
    labels = np.where(rng.random(200) < np.where(LATER, 0.9, 0.05), "c", rng.choice(["a", "b"], 200))
    return [
        ("exponential", {"value": rng.exponential(np.where(LATER, 0.1, 1))}, "rate", 1, 10),
        ("lognormal", {"value": rng.lognormal(1 + 3 * LATER)}, "mu", 1, 4),
        ("normal-mean", {"value": rng.normal(1 + 3 * LATER), "sigma": [1] * 200}, "mu", 1, 4),
        ("grid likelihood=poisson points=2,9", {"value": rng.poisson(2 + 7 * LATER)}, "rate", 2, 9),
        ("categorical categories=a,b,c", {"value": labels}, "c", 0.05, 0.9),
        ("regression features=x", {"value": rng.normal(x * np.where(LATER, 4, -2)), "x": x}, "x", -2, 4),
        ("negative-binomial", {"value": rng.poisson(2 + 7 * LATER)}, "rate", 2, 9),
    ]


@pytest.mark.parametrize(("model", "columns", "parameter", "before", "after"), kinds())
def test_every_kind_of_model(store, model, columns, parameter, before, after):
    (change,) = fed(store, model, **columns).changes()
    assert abs(change.number - 121) <= 4
    assert change.parameter == parameter
    assert (change.before, change.after) == pytest.approx((before, after), rel=0.25, abs=0.05)


def test_the_plot_draws_each_regime(store, tmp_path):
    values = np.random.default_rng(8).normal(5 * LATER)
    ax = fed(store, "normal", value=values).plot(tmp_path / "changes.png", kind="changes")
    levels, bounds, _ = ax.patches[0].get_data()
    assert list(bounds) == [1, 121, 200]
    assert levels == pytest.approx([values[:120].mean(), values[120:].mean()])
    assert ax.get_title("left") == "1 change"
    assert store.stream("empty", po.Normal()).plot(tmp_path / "empty.png", kind="changes").texts
