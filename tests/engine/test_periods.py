"""Totals by period, and the view's latest time, against plain sums."""

from collections import Counter
from datetime import UTC, datetime

import numpy as np
import pytest

import posterity as po
from posterity.engine.read import views
from posterity.engine.read.periods import Span, by_period, time_range

HOUR = 3_600_000_000
START = np.datetime64("2026-01-30T00:00", "us")


@pytest.fixture
def fed(store, miniature):
    rng = np.random.default_rng(0)
    hours = np.concatenate([np.sort(rng.integers(0, 100, 150)), rng.integers(0, 100, 30)])
    keys, values = rng.choice(list("aab"), 180), rng.integers(0, 9, 180)
    stream = store.stream("s", "poisson")
    for part in (slice(0, 90), slice(90, 178), slice(178, 180)):
        stream.feed({"key": keys[part], "value": values[part], "time": START + hours[part].astype("m8[h]")})
    stream.retract(number=[5, 100])
    kept = np.delete(np.arange(180), [4, 99])
    return stream, keys[kept], hours[kept], values[kept], kept + 1


@pytest.mark.parametrize(
    ("every", "label"),
    [
        ("day", lambda hour: hour // 24),
        ("month", lambda hour: hour >= 48),
        (Span(7 * HOUR, int(START.astype(int))), lambda hour: hour // 7),
    ],
)
def test_each_period_has_the_totals_and_the_ends_of_its_rows(fed, every, label):
    stream, keys, hours, values, numbers = fed
    with stream._ledger.reading() as log:
        window = views.resolve(log, {})
        found, names, (earliest, latest) = by_period(log, window, every), log.names(), time_range(log, window)
    groups = sorted(Counter(zip(map(names.index, keys), label(hours), strict=True)))
    assert found.codes.tolist() == [code for code, _ in groups]
    assert earliest <= found.first_times.min() < found.last_times.max() <= latest
    for at, (code, period) in enumerate(groups):
        mine = (keys == names[code]) & (label(hours) == period)
        assert po.Posterior(stream.model, found.totals.take(at)) == stream.model.update(values[mine])
        assert (found.first_numbers[at], found.last_numbers[at]) == (numbers[mine].min(), numbers[mine].max())
        assert found.last_times[at] - found.first_times[at] == np.ptp(hours[mine]) * HOUR


def test_a_history_goes_by_month(fed):
    stream, keys, hours, *_ = fed
    steps = stream.trajectory("a", every="month")
    assert steps.observations.tolist() == [((keys == "a") & (hours < 48)).sum(), (keys == "a").sum()]


@pytest.mark.parametrize("place", [0, 3, 30])
def test_a_mistyped_year_weighs_as_the_latest_row_does(store, miniature, place):
    times = [datetime(2026, 3, 1 + day, tzinfo=UTC) for day in range(30)]
    times.insert(place, datetime(2962, 3, 1, tzinfo=UTC))
    stream = store.stream("s", "bernoulli")
    stream.feed({"value": [1] * 31, "time": times})
    assert stream.posterior(half_life="1d").parameters["alpha"] == pytest.approx(1 + 1 + 2 - 2**-29, rel=1e-12)
    each = [stream.posterior(at=number, half_life="1d").parameters["alpha"] for number in range(1, 32)]
    assert stream.trajectory(half_life="1d").parameters["alpha"] == pytest.approx(each, rel=1e-12)


def test_times_that_are_all_ahead_are_measured_from_the_latest(store):
    stream = store.stream("s", "bernoulli")
    stream.feed({"value": [1, 1], "time": ["2962-03-01", "2962-03-02"]})
    assert stream.posterior(half_life="1d").parameters["alpha"] == 2.5


def test_a_comparisons_steps_keep_a_mistyped_year_under_a_half_life(store):
    times = [f"{2962 if day % 8 == 3 else 2026}-03-{day:02}" for day in range(1, 25)]
    store.feed("s", {"key": list("ab") * 12, "value": [0, 1, 1] * 8, "time": times}, model="bernoulli")
    stream = store["s"]
    assert stream.compare(every=3, half_life="2d")[-1]["a"].mean == stream.compare(half_life="2d")["a"].mean
