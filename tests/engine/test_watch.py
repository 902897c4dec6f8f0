"""A watcher's events are those of a plain loop over the commits, wherever it begins and whatever befalls the log."""

import asyncio
import threading

import numpy as np
import pytest
from examples import EXAMPLES

import posterity as po
from posterity.verbs.watching import stored, verdicts, watch


def brief(events):
    return [(each.commit, each.key, each.event) for each in events]


def seen(stream, key=None, **options):
    return list(stream.watch(key, once=True, **{"after": 0} | options))


def head(stream):
    return stream.log()[-1].commit


@pytest.fixture
def short_spans(monkeypatch):
    monkeypatch.setattr(stored, "MOST_ENTRIES", 5)
    monkeypatch.setattr(stored, "MOST_AFRESH", 2)
    monkeypatch.setattr(verdicts, "_MOST_COMMITS", 7)


def assert_same_from_anywhere(stream, starts, **options):
    whole = [each.to_json() for each in seen(stream, **options)]
    for after in starts:
        later = [each.to_json() for each in seen(stream, after=after, **options)]
        assert [each["id"] for each in later] == [each["id"] for each in whole if each["commit"] > after], after
    assert len({each["id"] for each in whole}) == len(whole)


def test_thresholds_agree_with_a_plain_loop(store, miniature, short_spans):
    stream, rng = store.new("s", "normal-mean sigma=1"), np.random.default_rng(1)
    for turn in range(40):
        keys = rng.choice(list("abcdef"), rng.integers(1, 8))
        stream.feed({"key": keys, "value": rng.normal(np.sin(turn / 3) * (1 + turn / 8), 1, len(keys))})
        if turn % 9 == 8:
            stream.retract(key=str(keys[0]))
    expected, raised = [], set()
    for commit in range(1, head(stream) + 1):
        for key in "abcdef":
            posterior = stream.posterior(key, as_of=commit)
            for side, chance in (("above", posterior.above(0.2)), ("below", posterior.below(-0.2))):
                if (key, side) not in raised and (chance or 0) >= 0.95:
                    raised.add((key, side))
                    expected.append((commit, key, side, "raised"))
                elif (key, side) in raised and (chance or 0) < 0.5:
                    raised.remove((key, side))
                    expected.append((commit, key, side, "cleared"))
    found = [(each.commit, each.key, each.condition, each.event) for each in seen(stream, above=0.2, below=-0.2)]
    assert sorted(found) == sorted(expected)
    assert len(found) > 20
    assert brief(seen(stream, "c", above=0.2, below=-0.2)) == [(c, k, e) for c, k, _, e in found if k == "c"]
    assert_same_from_anywhere(stream, range(1, 44, 4), above=0.2, below=-0.2)


def test_with_no_condition_each_stored_posterior_is_an_event(store):
    stream = store.new("s", "bernoulli")
    stream.feed({"key": ["a", "b", "a"], "value": [1, 0, 1]})
    stream.configure(label="sales")
    stream.retract(key="b")
    events = seen(stream)
    assert brief(events) == [(1, "a", "updated"), (1, "b", "updated"), (3, "b", "updated")]
    assert [each.to_json()["posterior"] for each in events] == stream.trajectory(as_believed=True).to_json()
    assert (events[0].posterior.parameters, events[0].time) == ({"alpha": 3, "beta": 1}, stream.log()[0].time)
    assert list(stream.watch(once=True)) == []


def test_no_key_is_raised_or_kept_raised_on_its_prior_alone(store):
    stream = store.new("s", "bernoulli")
    assert stream.observe(0, key="new").above(0.01) > 0.95
    stream.observe(30, trials=100, key="bad")
    stream.retract(key="bad")
    assert brief(seen(stream, above=0.01)) == [(2, "bad", "raised"), (3, "bad", "cleared")]


@pytest.mark.parametrize(
    ("model", "high"),
    [("weibull shape=1", 500.0), ("local-level sigma=1 drift=1", 500.0), ("poisson", 500), ("student-t", 500.0)],
)
def test_any_kind_of_stream_is_watched(store, model, high):
    stream = store.new("s", model)
    stream.feed({"key": ["a", "b"] * 4, "value": [2, 1, 3, 2, 1, 4, 2, 2]})
    stream.observe(*[high + n for n in range(12)], key="b")
    stream.retract(commit=2)
    assert brief(seen(stream, above=20)) == [(2, "b", "raised"), (3, "b", "cleared")]
    assert brief(seen(stream, above=20, after=2)) == [(3, "b", "cleared")]


def test_a_unit_raises_its_key_when_another_keys_event_closes_its_window(store):
    stream = store.new("s", "bernoulli", per_unit="max", within="1d")
    users = [f"u{n}" for n in range(20)]
    stream.feed({"unit": users, "key": ["a"] * 20, "value": [0] * 20, "time": ["2026-01-01 10:00"] * 20}, unit="unit")
    stream.feed({"unit": users, "value": [1] * 20, "time": ["2026-01-01 11:00"] * 20}, unit="unit")
    stream.observe(0, unit="late", key="b", time="2026-01-03")
    (event,) = seen(stream, above=0.5)
    assert (event.commit, event.key, event.posterior.observations, event.posterior.pending) == (3, "a", 20, 0)


def test_an_updater_of_units_is_watched(store, short_spans):
    stream = store.new("s", "student-t", per_unit="mean")
    for shift in (0, 100, -300):
        stream.feed({"unit": np.arange(8), "key": ["a"] * 8, "value": np.arange(8.0) + shift}, unit="unit")
    assert brief(seen(stream, above=20, after=1)) == [(2, "a", "raised"), (3, "a", "cleared")]


def test_a_watch_opens_on_every_model_but_a_threshold_needs_a_number(store):
    for name, example in EXAMPLES.items():
        assert seen(store.new(name, example.model)) == []
    with pytest.raises(po.ModelError, match="numeric parameter"):
        store["urn"].watch(above=0.5)


def test_a_new_regime_is_raised_once_and_a_retracted_one_hides_no_other(store, short_spans):
    stream = store.new("s", {"kind": "changepoint", "likelihood": "poisson shape=1 rate=0.1", "expected": "50d"})
    for day in range(1, 7):
        stream.feed({"key": ["a", "b"], "value": [5, 5], "time": [f"2026-01-0{day}"] * 2})
    regimes = [stream.observe(count, key="a", time="2026-01-07").change["regime"] for count in (22, 0, 0, 0, 45)]
    assert regimes == [2, 1, 1, 1, 2]
    stream.retract(since="2026-01-07")
    stream.observe(60, key="a", time="2026-01-08")
    assert brief(seen(stream, changed=True)) == [(7, "a", "raised"), (13, "a", "raised")]
    assert_same_from_anywhere(stream, range(6, 14), changed=True)


def test_a_verdict_is_raised_when_compare_first_gives_it_and_stands_until_a_correction(store, short_spans):
    stream = store.new("s", "bernoulli", higher_is_better=True)
    for successes in [20, 22, 25, 25, 27, 2, 2, 28, 30, 30]:
        stream.feed(
            {"key": np.repeat(["control", "b"], 100), "value": np.r_[np.arange(100) < 12, np.arange(100) < successes]}
        )
    decisions = [stream.compare(as_of=commit).verdict.decision for commit in range(2, head(stream) + 1)]
    first = decisions.index("ship")
    assert "continue" in decisions[first:]
    (event,) = seen(stream, verdict=True)
    assert (event.commit, event.key, event.verdict) == (first + 2, "b", stream.compare(as_of=first + 2).verdict)
    assert event.posterior == stream.posterior("b", as_of=event.commit)

    stream.configure(lower_is_better=True)
    stream.retract(key="b")
    assert brief(seen(stream, verdict=True))[1:] == [(12, "control", "raised"), (13, "control", "cleared")]
    assert_same_from_anywhere(stream, range(1, 14), verdict=True)


def test_a_verdict_on_units(store):
    stream = store.new("s", "bernoulli", per_unit="max")
    users = np.arange(400)
    for part in (users[:4], users[4:]):
        stream.feed({"unit": part, "key": np.where(part % 2, "b", "a"), "value": part % 4 == 1}, unit="unit")
    assert brief(seen(stream, verdict=True)) == [(2, "b", "raised")]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"verdict": True, "above": 1}, "two watchers"),
        ({"margin": 0.1}, "goes with verdict"),
        ({"confidence": 0.9}, "goes with above"),
        ({"above": 0.1, "confidence": 0.3}, "under a half"),
        ({"changed": True}, "changepoint"),
        ({"after": 5}, "no commit"),
        ({"after": "never"}, 'after="never"'),
        ({"reset": True}, "goes with name"),
    ],
)
def test_what_makes_no_sense_is_refused_at_once(store, options, words):
    with pytest.raises(po.PosterityError, match=words):
        store.new("s", "bernoulli").watch(**options)


# Named watchers


@pytest.fixture
def fleet(store):
    """Commit 1 raises three keys."""
    stream = store.new("s", "bernoulli")
    stream.feed({"key": list("abc"), "value": [50] * 3, "trials": [100] * 3})
    return stream


def pager(stream, **options):
    return stream.watch(**{"above": 0.1, "name": "pager", "once": True} | options)


def test_a_place_never_passes_an_event_that_was_not_handled(fleet):
    with pytest.raises(ZeroDivisionError), pager(fleet, after=0) as events:
        [1 / (each.key != "b") for each in events]
    with pager(fleet) as events:
        assert next(events).key == "b"
    assert brief(pager(fleet, after=0)) == [(1, "c", "raised")]  # the same command again is a restart
    assert brief(pager(fleet)) == []
    assert len(brief(pager(fleet, after=0, reset=True))) == 3


def test_a_name_is_kept_from_its_first_moment_and_for_its_own_conditions(fleet):
    pager(fleet)
    fleet.retract(key="a")
    for other in ({"above": 0.2}, {"confidence": 0.99}, {"key": "a"}):
        with pytest.raises(po.ConflictError, match="reset="):
            pager(fleet, **other)
    assert brief(pager(fleet, above="1/10", confidence=0.95)) == [(2, "a", "cleared")]
    assert brief(pager(fleet, after=1)) == [(2, "a", "cleared")]
    assert brief(pager(fleet, above=0.2, reset=True)) == []


def test_a_merge_brings_events_and_no_places(fleet, store, tmp_path):
    pager(fleet)
    with po.Store(tmp_path / "shard.db") as shard:
        shard.new("s", "bernoulli").observe(50, trials=100, key="d")
        pager(shard["s"], name="theirs")
    store.merge(tmp_path / "shard.db")
    assert brief(pager(fleet)) == [(2, "d", "raised")]
    assert brief(pager(fleet, name="theirs", above=0.3)) == []


def test_a_purge_loses_no_alert(fleet, store):
    fleet.observe(0, trials=10_000, key="d")
    fleet.observe(50, trials=100, key="d")
    fleet.retract(key="a")
    pager(fleet, name="behind")
    fleet.retract(commit=2)  # which raises d; once purged, it is as though commit 3 had
    assert brief(pager(fleet, after=4)) == [(5, "d", "raised")]
    store.purge("s")
    assert brief(pager(fleet)) == []
    assert brief(pager(fleet, name="behind")) == [(1, "b", "raised"), (1, "c", "raised"), (3, "d", "raised")]
    assert brief(pager(fleet, name="behind")) == []
    store.verify()


def test_a_running_watcher_goes_on_after_a_restore(fleet, store, tmp_path):
    store.backup(tmp_path / "backup.db")
    events = fleet.watch()
    lost = [(fleet.observe(1, key="a"), next(events))[1] for _ in range(2)]
    store.restore(tmp_path / "backup.db")
    for key in "xyz":
        store["s"].observe(1, key=key)
    assert brief(later := [next(events) for _ in range(3)]) == [(n, k, "updated") for n, k in enumerate("xyz", 2)]
    assert later[0].id != lost[0].id


# Waiting


def test_it_waits_for_a_key_and_ends_when_stopped_or_dropped(fleet, store, caplog):
    stop = threading.Event()
    events, other = fleet.watch("later", stop=stop), fleet.watch()
    assert 'no key "later" yet' in caplog.text
    assert events.step() == watch.POLL
    fleet.observe(1, key="later")
    assert next(events).key == "later"
    stop.set()
    assert list(events) == []
    store.drop("s")
    with pytest.raises(po.NotFoundError):
        next(other)


def test_an_await_that_is_cancelled_loses_nothing(fleet):
    async def follow():
        async with fleet.watch(after=0, once=True) as events:
            waiting = asyncio.ensure_future(anext(events))
            await asyncio.sleep(0)
            waiting.cancel()
            return [each.key async for each in events]

    assert asyncio.run(follow()) == list("abc")


def test_late_events_clear_a_verdict_that_they_undo(store, short_spans):
    stream, users = store.new("s", "bernoulli per_unit=max within=3d"), np.arange(600)
    stream.feed({"unit": users, "key": np.where(users % 2, "b", "a")}, unit="unit", as_value=0, as_time="2026-03-01")
    stream.observe(0, unit="later", key="a", time="2026-03-09")
    for first, day in (1, "2026-03-02"), (0, "2026-03-03"):  # as many of each arm, but b's come sooner
        stream.feed({"unit": users[first::4]}, unit="unit", as_value=1, as_time=day)
    assert brief(seen(stream, verdict=True)) == [(3, "b", "raised"), (4, "b", "cleared")]
    assert_same_from_anywhere(stream, range(1, 5), verdict=True)
