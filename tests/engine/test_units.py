"""Streams that count units, against a plain group-by."""

import json
import random
import sqlite3
from collections import Counter, defaultdict
from contextlib import closing
from datetime import UTC, date, datetime, timedelta
from fractions import Fraction
from typing import NamedTuple

import pytest

import posterity as po
from posterity.engine.write import units

START = datetime(2026, 3, 1, tzinfo=UTC)
COUNTS = "pending", "crossed", "too_early"


class Event(NamedTuple):
    unit: str
    key: str | None
    time: datetime
    value: float
    dated: bool = False

    def given(self):
        time = (self.time.date() if self.dated else self.time).isoformat()
        return {"unit": self.unit, "key": self.key, "time": time, "value": self.value}


def drawn(rng, count):
    def one():
        unit, dated = rng.randrange(count // 3), rng.random() < 0.15
        key = rng.choice([None, None, *["ba"[unit % 2]] * 7, "c"])
        hours = 4 * unit + rng.choice([0, 0, 2, 6, 30, 48, 70])
        time = START + timedelta(hours=hours - dated * (hours % 24))
        return Event(f"u{unit}", key, time, rng.choice([0, 1, 0.1, -2.5, 1e17]), dated)

    return [one() for _ in range(count)]


def group_by(events, per_unit, within, since=START):
    """Each key's values, and its counts of what was left out."""
    units, values, counts = defaultdict(list), defaultdict(list), Counter()
    for event in events:
        units[event.unit].append(event)
    any_key, latest = any(event.key for event in events), max((event.time for event in events), default=START)
    for own in units.values():
        own.sort(key=lambda event: (event.time, event.key or "", event.value))
        if not (keyed := [event for event in own if event.key or not any_key]) or keyed[0].time < since:
            continue
        key, start = keyed[0].key, keyed[0].time
        timely = [e for e in own if e.time >= start or (e.dated and e.time.date() == start.date())]
        counted = [Fraction(e.value) for e in timely if not within or e.time <= start + within]
        counts[key, "too_early"] += len(own) - len(timely)
        values.setdefault(key, [])
        if len({event.key for event in keyed}) > 1:
            counts[key, "crossed"] += 1
        elif within and latest < start + within:
            counts[key, "pending"] += 1
        else:
            ways = {"max": max(counted), "sum": sum(counted), "first": counted[0], "last": counted[-1]}
            values[key].append(float(ways.get(per_unit, sum(counted) / len(counted))))
    return {key: (po.Normal().update(each), *(counts[key, name] for name in COUNTS)) for key, each in values.items()}


def held(posteriors):
    return {each.key: (each, *(getattr(each, name) for name in COUNTS)) for each in posteriors}


def send(stream, events, rng):
    if len(events) == 1:
        stream.observe(**events[0].given())
    elif rng.random() < 0.5:
        stream.feed([event.given() for event in events])
    else:
        stream.append(stream.prepare(event.given() for event in events))


RULES = [("max", 48), ("sum", None), ("mean", 48), ("first", None), ("last", 30)]


@pytest.mark.parametrize(("per_unit", "hours"), RULES)
def test_every_view_is_the_group_by_of_its_live_events(store, miniature, per_unit, hours):
    rng, within = random.Random(per_unit), hours and timedelta(hours=hours)
    stream, waiting = store.new("s", "normal", per_unit=per_unit, within=within), drawn(rng, 75)
    waiting.sort(key=lambda event: (event.key is not None, event.time + timedelta(hours=rng.uniform(0, 90))))
    waiting[3:] = sorted(waiting[3:], key=lambda event: event.time + timedelta(hours=rng.uniform(0, 90)))
    live, believed, number = {}, {}, 0

    def wanted(events, **view):
        return group_by(list(events), per_unit, within, **view)

    while waiting:
        if len(live) > 5 and rng.random() < 0.25:
            stream.retract(number=(gone := rng.sample(list(live), 2)))
            live = {at: event for at, event in live.items() if at not in gone}
        else:
            size = rng.choice([1, 1, 1, 3, 12])
            some, waiting = waiting[:size], waiting[size:]
            send(stream, some, rng)
            live |= {(number := number + 1): event for event in some}
        believed[len(believed) + 1] = wanted(live.values())
        assert held(stream.posteriors()) == believed[len(believed)]
    assert held(stream.replay()) == wanted(live.values())
    for step in stream.trajectory(as_believed=True):
        assert held([step])[step.key] == believed[step.commit].get(step.key, (po.Normal().update(), 0, 0, 0))
    for commit in list(believed)[::5]:
        assert held(stream.posteriors(as_of=commit)) == believed[commit]
    for moment in (START + timedelta(hours=hours) for hours in (20, 70, 130)):
        assert held(stream.posteriors(until=moment)) == wanted(e for e in live.values() if e.time <= moment)
        assert held(stream.posteriors(since=moment)) == wanted(live.values(), since=moment)
    assert held(stream.posteriors(at=40)) == wanted(event for at, event in live.items() if at <= 40)
    nothing = po.Normal().update(), 0, 0, 0
    for step in stream.trajectory():
        then = wanted(event for at, event in live.items() if at <= step.number)
        assert held([step])[step.key] == then.get(step.key, nothing)
    for step in (days := stream.trajectory(every="day")):
        assert held([step])[step.key] == wanted(e for e in live.values() if e.time <= step.time).get(step.key, nothing)
    assert held(days) == wanted(live.values())
    assert store.verify()[0].commits == len(believed)


@pytest.mark.parametrize(("per_unit", "hours"), RULES)
def test_events_one_at_a_time_need_no_arrays_and_give_the_group_by(store, monkeypatch, per_unit, hours):
    rng, within = random.Random(per_unit), hours and timedelta(hours=hours)
    events = sorted(drawn(rng, 120), key=lambda event: event.time + timedelta(hours=rng.uniform(0, 60)))
    stream, general, to_store = store.new("s", "normal", per_unit=per_unit, within=within), [], units.to_store
    monkeypatch.setattr(units, "to_store", lambda *given: general.append(1) or to_store(*given))
    for count, event in enumerate(events, 1):
        after, wanted = stream.observe(**event.given()), group_by(events[:count], per_unit, within)
        assert held([after])[after.key] == wanted.get(after.key, (po.Normal().update(), 0, 0, 0))
        assert held(stream.posteriors()) == wanted
    assert len(general) < 10
    assert store.verify()


def test_merged_stores_agree_with_one_that_had_every_event(store, tmp_path):
    rng = random.Random(1)
    events = drawn(rng, 60)
    with po.Store(tmp_path / "other.db") as other:
        for each, share in ((store, events[::2]), (other, events[1::2])):
            send(each.new("s", "normal", per_unit="sum", within="2d"), share, rng)
        other["s"].retract(unit=events[1].unit)
        store.merge(other)
        other.merge(store)
        kept = group_by([event for event in events if event.unit != events[1].unit], "sum", timedelta(days=2))
        assert held(store["s"].posteriors()) == held(other["s"].posteriors()) == kept


def test_an_event_without_a_time_always_counts_and_finds_its_units_key(store):
    stream = store.new("s", "bernoulli", per_unit="max", within="1h")
    assert stream.observe(0, unit="r1", key="a", time=START).pending == 1
    after = stream.observe(1, unit="r1")
    assert (after.key, after.parameters, after.pending) == ("a", {"alpha": 2, "beta": 1}, 0)
    assert stream.posterior() == after


def test_a_retracted_unit_stays_out_until_that_is_retracted(store):
    stream = store.new("s", "poisson", per_unit="sum")
    stream.feed({"unit": ["bot", "bot", "ann"], "key": ["a"] * 3, "value": [50, 60, 2]})
    change = stream.retract(unit="bot")
    assert (change.added, change.retracted) == (0, 2)
    assert stream.observe(70, unit="bot", key="a") == po.Poisson().update(2)
    stream.retract(commit=change.commit)
    assert stream.posterior() == po.Poisson().update([2, 70])
    with pytest.raises(po.NotFoundError, match='unit "nobody"'):
        stream.retract(unit="nobody")


def test_an_export_rebuilds_the_stream(store, tmp_path):
    events = drawn(rng := random.Random(2), 45)
    send(stream := store.new("s", "normal", per_unit="last", within="2d"), events, rng)
    stream.retract(unit=events[0].unit)
    stream.observe(5, unit=events[0].unit, key="a", time=date(2026, 3, 2))
    store.feed("copy", stream.export(tmp_path / "events.jsonl"), model=stream.model)
    stream.replay(into="kept")
    assert held(store["copy"].posteriors()) == held(store["kept"].posteriors()) == held(stream.posteriors())


def test_a_half_life_weighs_a_unit_by_its_start(store):
    stream = store.new("s", "bernoulli", per_unit="max")
    stream.feed({"unit": list("xyx"), "value": [0, 1, 1], "time": [START + timedelta(days=day) for day in (0, 1, 2)]})
    assert stream.posterior(half_life="1d").parameters == {"alpha": 1.75, "beta": 1}
    assert stream.trajectory(half_life="1d").parameters["alpha"].tolist() == [1, 2, 1.75]


def test_a_model_with_a_state_counts_units_too(store):
    model = po.from_spec("student-t mu=-10,10 sigma=0.5,10")
    stream = store.new("s", model, per_unit="sum")
    stream.feed({"unit": list("xyz"), "value": [1, 2, 3]}, as_key="a")
    stream.observe(4, unit="x")
    wanted = pytest.approx(model.update([5, 2, 3]).median, abs=0.01)
    assert (stream.posterior().median, stream.trajectory()[-1].median) == (wanted, wanted)
    assert store.verify()


def test_sql_shows_units_and_windows_that_close_as_time_passes(tmp_path):
    with po.Store(tmp_path / "s.db") as store:
        stream = store.new("s", "bernoulli", per_unit="max", within="1d")
        stream.feed({"unit": ["x", "x"], "value": [0, 1]}, as_key="a", as_time=START)
        stream.observe(0, unit="y", key="b", time=START + timedelta(days=2))
    with closing(sqlite3.connect(tmp_path / "s.db")) as connection:
        rows = connection.execute("SELECT key, observations, parameters FROM current_posteriors ORDER BY key")
        assert [(*row[:2], json.loads(row[2])["alpha"]) for row in rows] == [("a", 1, 2), ("b", 0, 1)]


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("new t --model bernoulli --per-unit sum", "--per-unit max"),
        ("new t --model poisson --per-unit mean", "--per-unit sum"),
        ("new t --model 'regression features=x' --per-unit max", "one value"),
        ("new t --model bernoulli --within 7d", "--per-unit"),
        ("new s --model bernoulli --per-unit first", "per_unit=max"),
        ("observe s 1", "--unit"),
        ("observe s 1 --unit u --trials 2", "one value"),
        ("observe plain 1 --unit u", "unit"),
        ("retract plain --unit u", "--per-unit"),
    ],
)
def test_what_has_no_meaning_is_refused(cli, line, named):
    cli("new s --model bernoulli --per-unit max")
    cli("new plain --model bernoulli")
    assert named in cli.refused(line)


def test_units_that_never_get_a_key_are_counted_in_every_view(store):
    stream = store.new("spelt", "bernoulli", per_unit="max")
    for unit in "007", "008":
        stream.observe(0, unit=unit, key="a", time="2026-03-01")
    for unit, day in ("7", "2026-03-02"), ("8", "2026-03-04"), ("007", "2026-03-04"):
        stream.observe(1, unit=unit, time=day)
    assert stream.posterior(key="a").keyless == 2
    assert stream.posterior(key="a", until="2026-03-03").keyless == 1
    assert "keyless" not in stream.posterior(key="a", as_of=2).to_json()
    with pytest.raises(po.InputError, match=r"^The unit is missing"):
        stream.observe(1)


@pytest.mark.parametrize("split", [None, "50/50", "a=1,b=1,c=1"])
@pytest.mark.parametrize("model", ["bernoulli", "poisson shape=1 rate=1"])
def test_a_test_whose_units_are_all_pending_can_be_read(store, model, split):
    stream = store.new("s", model, per_unit="max", within="3d", split=split)
    stream.feed({"unit": range(8), "key": ["a", "b"] * 4}, unit="unit", as_value=0, as_time="2026-03-01")
    assert stream.compare().verdict.decision == "continue"
    assert "8 units" in str(stream.compare()) and "8 units" in stream.report()
    stream.observe(0, unit="later", key="a", time="2026-03-09")
    assert [each.to_json()["verdict"]["decision"] for each in stream.compare(every="day")] == ["continue"] * 2


def test_an_outlier_is_named_by_its_unit(store):
    stream, rng = store.new("s", "normal", per_unit="sum"), random.Random(1)
    stream.feed({"unit": [f"u{n}" for n in range(200)], "value": [rng.gauss() for _ in range(200)]}, unit="unit")
    stream.observe(90, unit="u17")
    (found,) = stream.check(test="outliers")
    assert found.finding.startswith('Unit "u17" is ')
