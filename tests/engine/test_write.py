"""Observing, batching, retracting, tagging and dropping."""

import json
import threading
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from examples import EXAMPLES, columns
from hypothesis import Phase, find, settings

import posterity as po
from posterity.core import progress

SURE = po.Hypotheses(likelihood={"heads": {"obverse": 1, "reverse": 0}, "tails": {"obverse": 0, "reverse": 1}})


@pytest.fixture
def coin(store):
    return store.stream("coin", po.Bernoulli())


def test_each_call_is_one_commit(coin):
    assert coin.observe(1).commit == 1
    assert coin.observe("H", "T", "yes").commit == 2
    assert coin.feed(np.array([1, 0])).commit == 3
    with coin.batch(note="by hand") as batch:
        batch.observe(3, trials=10)
        batch.observe(0, count=2)
    with coin.batch():
        pass
    assert coin.posterior().parameters == {"alpha": 8, "beta": 12}
    assert [(e.commit, e.added, e.note) for e in coin.log()] == [
        (1, 1, None),
        (2, 3, None),
        (3, 2, None),
        (4, 2, "by hand"),
    ]
    assert [coin.posterior(at=n).commit for n in (0, 1, 2, 4, 5)] == [0, 1, 2, 2, 3]


def test_a_batch_that_fails_stores_nothing(coin):
    with pytest.raises(po.InputError, match="maybe"), coin.batch() as batch:
        batch.observe(1)
        batch.observe("maybe")
    with pytest.raises(po.PosterityError, match="ended"):
        batch.observe(1)
    assert coin.log() == []


@pytest.mark.parametrize(
    ("value", "options", "named"),
    [
        (float("nan"), {}, "nan"),
        (2, {}, "2"),
        (None, {}, "value"),
        (1, {"count": 0.5}, "0.5"),
        (1, {"exposure": 2}, "exposure"),
        (1, {"key": " "}, "blank"),
        (1, {"key": "a\0b"}, "NUL"),
        (1, {"key": "k" * 2000}, "longer"),
        (1, {"note": "\udc80"}, "not text"),
        (1, {"time": "soon"}, "soon"),
    ],
)
def test_bad_input_changes_nothing(coin, value, options, named):
    with pytest.raises(po.InputError, match=named):
        coin.observe(value, **options)
    assert coin.log() == []


def test_impossible_evidence_is_named_and_leaves_no_key_behind(store, tmp_path):
    die = store.stream("die", SURE)
    die.observe("obverse")
    with pytest.raises(po.InputError, match='"reverse" rules out'):
        die.observe("reverse")
    (path := tmp_path / "d.csv").write_text("key,value\na,reverse\nb,obverse\na,reverse\nb,reverse\nb,obverse\n")
    with pytest.raises(po.InputError, match=r"line 5.*reverse"):
        die.feed(path)
    assert die.observe("reverse", key="b").commit == 2
    assert [p.key for p in die.posteriors()] == [None, "b"]
    assert store.verify()[0].commits == 2


def test_an_id_counts_once_until_it_is_retracted(coin):
    coin.observe(1, id="007", time="2026-01-01")
    assert coin.observe(1, id="007").commit == 1
    assert coin.observe(0, id=7).commit == 2
    for changed in ({"key": "other"}, {"time": "2026-01-02"}, {"trials": 2}):
        with pytest.raises(po.ConflictError, match="007"):
            coin.observe(1, id="007", **changed)
    assert [coin.retract(id="007").retracted for _ in range(2)] == [1, 0]
    assert coin.observe(0, id="007").parameters == {"alpha": 1, "beta": 3}
    with pytest.raises(po.NotFoundError, match="008"):
        coin.retract(id="008")


def test_ids_whose_hashes_collide_stay_apart(coin, store, monkeypatch):
    monkeypatch.setattr("posterity.storage.ids.hashes_of", lambda ids: np.full(len(ids), 12345, np.uint64))
    monkeypatch.setattr("posterity.storage.ids._MOST_PIECES", 2)
    for name in "abcde":
        coin.observe(1, id=name)
    change = coin.feed({"value": [0, 1, 0, 0], "id": ["x", "c", "y", "x"]}, id="id")
    assert (change.added, change.duplicates) == (2, 2)
    assert coin.retract(id="d").retracted == 1
    assert coin.export()["id"].to_pylist() == list("abcexy")
    assert store.verify()


def test_callers_share_a_commit_and_a_bad_one_fails_alone(coin):
    one = {"value": 1, "id": "a"}
    shared = coin.append(
        coin.prepare([one, {"value": 0, "key": "k"}]), coin.prepare([one]), coin.prepare([{"value": 1}])
    )
    assert [(c.commit, c.added, c.duplicates) for c in shared] == [(1, 2, 0), (None, 0, 1), (1, 1, 0)]
    good, bad = coin.append(coin.prepare([{"value": 1}]), coin.prepare([{"value": 1}, {"value": 0, "id": "a"}]))
    assert (good.added, type(bad)) == (1, po.ConflictError)
    assert coin.posterior().parameters == {"alpha": 4, "beta": 1}


def test_as_of_takes_a_commit_a_tag_or_a_time(coin):
    coin.observe(1)
    assert coin.tag("first") == coin.tag("first") == 1
    coin.observe(1)
    coin.retract(number=1)
    first, second, _ = (entry.time for entry in coin.log())
    views = [0, first - timedelta(seconds=1), 1, "first", first, "2", second, datetime.now(UTC).date()]
    assert [coin.posterior(as_of=view).observations for view in views] == [0, 0, 1, 1, 1, 2, 2, 1]
    assert [entry.tags for entry in coin.log(as_of=2)] == [["first"], []]
    for refused in (lambda: coin.tag("first"), lambda: coin.tag("12"), lambda: coin.posterior(as_of="second")):
        with pytest.raises(po.PosterityError):
            refused()
    for view in ({"as_of": 4}, {"at": 3}, {"at": 2, "as_of": 1}, {"at": -1}, {"half_life": "0d"}, {"upto": 1}):
        with pytest.raises(po.PosterityError):
            coin.posterior(**view)


def test_keys_come_in_the_order_first_seen(coin):
    names = [f"é{n}" for n in np.random.default_rng(0).permutation(3000)]
    coin.observe(1, key="e\u0301" + names[7][1:])
    coin.feed({"key": names * 2, "value": [0] * 6000})
    coin.feed({"key": ["new", *names], "value": [1] * 3001})
    assert list(coin.posteriors().keys) == [names[7], *names[:7], *names[8:], "new"]
    assert coin.posterior(names[7], at=3001).parameters == {"alpha": 2, "beta": 2}
    assert len(coin.posteriors(at=0)) == 0
    assert coin.posterior("new", at=0).observations == 0
    with pytest.raises(po.InputError, match="key="):
        coin.posterior()
    with pytest.raises(po.NotFoundError, match="nobody"):
        coin.posterior("nobody")


def test_an_outline_has_true_rows_of_the_history(coin, monkeypatch):
    monkeypatch.setattr("posterity.storage.runs._OWN_ROWS", 1000)
    rng = np.random.default_rng(0)
    coin.feed({"key": rng.choice(["a", "b"], 300_000), "value": rng.integers(0, 2, 300_000)})
    coin.retract(number=[5, 100_000])
    outline = coin.outline(points=30)
    assert len(outline) == 60
    assert all(row == coin.posterior(row.key, at=row.number) for row in outline)
    assert outline["a"] == coin.posterior("a")


def test_a_stream_keeps_its_model_and_zone(store, coin):
    assert store.stream("coin", "bernoulli alpha=1") == coin
    for other in ({"model": po.Bernoulli(alpha=2)}, {"timezone": "Asia/Tokyo"}):
        with pytest.raises(po.ConflictError):
            store.stream("coin", **other)


def test_a_dropped_stream_is_gone_for_everyone(store, coin, location):
    coin.observe(1)
    store.stream("other", po.Bernoulli()).observe(0)
    with po.Store(location) as elsewhere:
        elsewhere.drop("coin")
        elsewhere.stream("coin", po.Normal())
    for use in (lambda: coin.observe(1), coin.posterior):
        with pytest.raises(po.NotFoundError, match="dropped"):
            use()
    assert [(each.stream, each.model, each.rows) for each in store.list()] == [
        ("other", "bernoulli", 1),
        ("coin", "normal", 0),
    ]


@pytest.mark.usefixtures("miniature")
def test_plain_sql_reads_the_posteriors(store, coin):
    coin.feed({"value": [1, 0, 1]}, commit_every=1)
    coin.observe(1, key="k")

    def select(view):
        with store._database.read() as session:
            rows = session.cursor.execute(f"SELECT * FROM {view} ORDER BY commit_number").fetchall()
        return [(*row[:4], json.loads(row[4]) if isinstance(row[4], str) else row[4]) for row in rows]

    wanted = [(None, 1, 1, 2, 1), (None, 2, 2, 2, 2), (None, 3, 3, 3, 2), ("k", 4, 1, 2, 1)]
    wanted = [("coin", key, commit, n, {"alpha": a, "beta": b}) for key, commit, n, a, b in wanted]
    assert select("posteriors") == wanted
    assert select("current_posteriors") == wanted[2:]


@pytest.mark.usefixtures("miniature")
def test_threads_lose_nothing_and_readers_see_whole_commits(store, coin):
    seen = []

    def work():
        for _ in range(25):
            coin.observe(1, 0)
            seen.append(coin.posterior(since="2020-01-01").parameters)

    threads = [threading.Thread(target=work) for _ in range(6)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(seen) == 150
    assert all(each["alpha"] == each["beta"] for each in seen)
    assert store.verify()[0].observations == 300


@pytest.mark.usefixtures("miniature")
def test_a_reader_does_not_wait_for_a_feed(coin, location):
    coin.observe(1)
    seen = []

    def meanwhile(work, done):
        with po.Store(location) as other:
            seen.append(other["coin"].posterior().observations)

    token = progress.watcher.set(meanwhile)
    coin.feed(np.ones(100))
    progress.watcher.reset(token)
    assert set(seen) == {1}
    assert coin.posterior().observations == 101


@pytest.mark.usefixtures("miniature")
@pytest.mark.parametrize("name", EXAMPLES)
def test_every_model_survives_packing_and_retraction(store, name):
    model, strategy = EXAMPLES[name]
    rows = find(strategy, lambda rows: len({str(row) for row in rows}) > 3, settings=settings(phases=[Phase.generate]))
    stream = store.stream("s", model)
    for row in rows:
        stream.observe(row["value"], **{name: each for name, each in row.items() if name != "value"})
    stream.retract(number=[1, len(rows)])
    kept = columns(rows[1:-1])
    wanted = model.update(kept.pop("value"), **kept)
    assert stream.posterior() == stream.posterior(since="2020") == stream.replay()[0] == wanted
    assert store.verify()


def test_values_may_be_named_or_come_in_any_collection(store):
    stream = store.stream("s", po.Normal())
    stream.observe(value=1)
    stream.observe(range(2, 4))
    stream.observe(np.array(4))
    stream.observe(pd.Series([5, 6], index=[7, 8]))
    with pytest.raises(po.InputError):
        stream.observe([[1], [2, 3]])
    assert stream.export()["value"].to_pylist() == [1, 2, 3, 4, 5, 6]


def test_retracting_an_empty_list_retracts_nothing(store):
    stream = store.stream("s", po.Normal())
    stream.observe(1, 2, 3, key="a")
    assert [stream.retract(key="a", **{name: []}).retracted for name in ("commit", "number", "id")] == [0, 0, 0]
    assert stream.retract(number={1}).retracted == stream.retract(number=pd.Series([3])).retracted == 1


def test_a_whole_float_names_the_same_key_and_id_as_in_a_frame(store):
    stream = store.stream("s", po.Normal())
    stream.feed({"value": [1], "key": [7.0], "id": [8.0]}, id="id")
    assert stream.observe(1, key=7.0, id=np.float64(8)).observations == 1
    assert stream.observe(2, key=7.0).observations == 2
    assert stream.observe(2, key=float("nan")).key is None


def test_zones_lengths_and_open_ends_as_people_give_them(store):
    stream = store.stream("s", po.Bernoulli(), timezone=ZoneInfo("America/New_York"))
    stream.observe(1, time="2026-03-01")
    stream.observe(1, time="2026-03-02")
    assert stream.timezone == "America/New_York"
    assert stream.posterior(since="0001-01-01", until="9999-12-31").observations == 2
    assert stream.posterior(half_life=np.timedelta64(1, "D")).parameters["alpha"] == 2.5


@pytest.mark.parametrize("model", ["bernoulli", "urn size=4 colors=0,1"])
def test_a_few_values_or_an_id_are_stored_as_a_batch_stores_them(store, model):
    calls = [((1,), None), ((1, 0, 1), None), ((0,), 'é"7'), ((0,), 'é"7'), ((1,) * 16, None), ((0,) * 17, None)]
    direct, batched = store.stream("direct", model), store.stream("batched", model)
    for values, id in calls:
        direct.observe(*values, key="a", time="2026-03-01", id=id)
        with batched.batch() as batch:
            for value in values:
                batch.observe(value, key="a", time="2026-03-01", id=id)
    assert direct.export().equals(batched.export())
    assert direct.posterior("a").parameters == batched.posterior("a").parameters
    assert [each.observations for each in store.verify()] == [38, 38]
    assert direct.retract(id='é"7').retracted == 1


def test_a_key_whose_rows_were_all_retracted_is_not_the_sole_one(store):
    stream = store.stream("pilot", "bernoulli")
    stream.observe(1)
    stream.observe(0, key="typo")
    stream.retract(number=[1, 2])
    stream.observe(1, 1, 1, 0, key="a")
    assert store.new("main", from_="pilot").posterior().parameters == {"alpha": 4, "beta": 2}
    assert stream.posterior(as_of=1).key is None


def test_true_is_not_the_label_one(store):
    stream = store.stream("s", "categorical categories=1,true")
    with stream.batch() as batch:
        for value in (1, True, True):
            batch.observe(value)
    assert stream.posterior() == stream.model.update([1, True, True]) == stream.model.update(["1", "true", "true"])


def test_a_batch_is_not_appended_in_another_time_zone(store):
    batch = store.stream("here", "bernoulli").prepare([{"value": 1, "time": "2026-03-01 10:00"}])
    (result,) = store.stream("there", "bernoulli", timezone="Asia/Tokyo").append(batch)
    assert "time zone UTC" in str(result)
