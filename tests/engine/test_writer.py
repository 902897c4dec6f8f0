"""Commits that share a transaction, eras, and caches that outlive what they were read from."""

import json
import sqlite3
import threading
from contextlib import closing

import numpy as np
import pytest

import posterity as po
from posterity.engine.write import group_commit, many_commits
from posterity.engine.write.commit import CommitInfo
from posterity.engine.write.writer import Writer, by_halves
from posterity.storage import snapshots, streams


def commit_each(stream, records, every):
    with Writer(stream._ledger) as writer:
        return writer.commit_each(CommitInfo("test"), [stream.prepare(records).close()], every)


def stored(stream):
    with stream._ledger.reading() as log:
        rows = snapshots.rows(log.tables, 0, 10**6, log.head.number)
        return [(key, commit, count, text) for key, commit, era, count, _, text in rows if commit >= era]


@pytest.mark.parametrize("every", [1, 3, 17])
@pytest.mark.parametrize("labelled", [False, True])
def test_chained_commits_are_the_same_as_separate_ones(store, every, labelled, monkeypatch):
    monkeypatch.setattr(snapshots, "_FEW_KEYS", 1)
    rng, used, commit_all = np.random.default_rng(every), [], many_commits.commit_all
    monkeypatch.setattr(many_commits, "commit_all", lambda *given: used.append(commit_all(*given)) or used[-1])
    records = [{"value": rng.normal(), "key": f"k{rng.integers(1 + at // 4)}"} for at in range(20 * every + 2)]
    if labelled:
        records = [{**each, "id": at, "time": "2026-01-02"} if at % 3 else each for at, each in enumerate(records)]
        records[-2] = records[1]
    chained, separate = store.stream("chained", "normal"), store.stream("separate", "normal")
    for stream in (chained, separate):
        stream.observe(1, 2, key="k1")
        stream.observe(3, key="old")
    change = commit_each(chained, records, every)
    for start in range(0, len(records), every):
        separate.append(separate.prepare(records[start : start + every]))
    assert any(used)
    assert (change.commit, change.duplicates) == (len(separate.log()), labelled)
    assert stored(chained) == stored(separate)
    assert chained.export().drop(["time"]) == separate.export().drop(["time"])
    assert chained.observe(5, key="k1").parameters == separate.observe(5, key="k1").parameters
    assert len({entry.id for entry in chained.log()}) == len(chained.log())
    assert store.verify()


def test_a_long_chain_is_packed_into_a_run(store):
    stream = store.stream("s", "bernoulli")
    commit_each(stream, [{"value": at % 2} for at in range(1100)], 1)
    with stream._ledger.reading() as log:
        assert log.tail().size == 1
    assert stream.posterior(as_of=701).parameters == {"alpha": 351, "beta": 352}
    assert store.verify()[0].posteriors == 1100


def test_a_chain_that_rules_out_every_hypothesis_stores_nothing(store):
    stream = store.stream("s", {"kind": "hypotheses", "likelihood": {"a": {"H": 1, "T": 0}, "b": {"H": 0, "T": 1}}})
    with pytest.raises(po.InputError, match='"T" rules out'):
        commit_each(stream, [{"value": value} for value in "H" * 20 + "T" + "H" * 20], 1)
    assert stream.log() == []
    assert commit_each(stream, [{"value": "T"}] * 20, 1).commit == 20


def test_a_refusal_is_narrowed_down_by_halves():
    def attempt(items):
        if 5 in items:
            raise po.InputError("five")
        return sum(items)

    found = [(list(items), str(outcome)) for items, outcome in by_halves(range(8), attempt)]
    assert found == [([0, 1, 2, 3], "6"), ([4], "4"), ([5], "five"), ([6, 7], "13")]


def test_threads_share_a_transaction_and_a_refused_one_fails_alone(store, monkeypatch):
    stream, sizes, write, results = store.stream("s", "bernoulli"), [], group_commit._write, {}
    stream.observe(1, id="taken")

    def counted(ledger, observations):
        while not sizes and len(group_commit._QUEUES[ledger]._requests) < 6:  # the first waits for the rest to queue
            threading.Event().wait(0.001)
        sizes.append(len(observations))
        return write(ledger, observations)

    def observe(at):
        try:
            results[at] = stream.observe(0, id="taken" if at == 3 else None).commit
        except po.ConflictError:
            results[at] = 0

    monkeypatch.setattr(group_commit, "_write", counted)
    threads = [threading.Thread(target=observe, args=(at,)) for at in range(6)]
    for step in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            step(thread)
    assert max(sizes) >= 3
    assert results[3] == 0 and sorted(results.values()) == [0, 2, 3, 4, 5, 6]
    assert store.verify()[0].commits == 6


def test_every_commit_is_answerable_across_eras(store, location, monkeypatch):
    monkeypatch.setattr(snapshots, "_FEW_KEYS", 4)
    stream, rng = store.stream("s", "bernoulli"), np.random.default_rng(0)
    counts, wanted, touched = {}, [], []
    for size in [50, 60, 1, 10, 12, 9, 1, 1, 40, 3, 60, 2]:
        keys = [f"k{key}" for key in rng.choice(60, size, replace=False)]
        stream.append(stream.prepare([{"value": 1, "key": key} for key in keys]))
        counts |= {key: counts.get(key, 0) + 1 for key in keys}
        wanted.append(counts.copy())
        touched += [(len(wanted), key, counts[key]) for key in keys]
    for commit, held in enumerate(wanted, 1):
        assert {each.key: each.observations for each in stream.posteriors(as_of=commit)} == held
        assert stream.posterior("k7", as_of=commit).observations == held.get("k7", 0)
    with stream._ledger.reading() as log:
        assert len(snapshots.eras_between(log.tables, 1, 99)) > 3
        for first, last in [(1, 12), (3, 3), (5, 9), (9, 9)]:
            commits, (codes, totals) = log.stored_between(first, last)
            found = zip(commits.tolist(), log.names_of(codes), totals["rows"].ints.tolist(), strict=True)
            assert sorted(found) == sorted(each for each in touched if first <= each[0] <= last)
        ask = log.tables.session.cursor.execute
        assert sorted(ask("SELECT commit_number, key, observations FROM posteriors")) == sorted(touched)
        current = ask("SELECT key, observations, CAST(parameters AS text) FROM current_posteriors").fetchall()
    assert sorted((key, count, json.loads(text)["alpha"] - 1) for key, count, text in current) == sorted(
        (key, count, count) for key, count in counts.items()
    )
    assert store.verify()[0].posteriors == len(touched)


@pytest.mark.parametrize("share", [1, 0.6])
def test_a_daily_feed_rewrites_no_earlier_days_pages(tmp_path, share):
    path, rng, changed = tmp_path / "s.db", np.random.default_rng(0), []
    for _ in range(12):
        before = path.read_bytes() if path.exists() else b""
        with po.Store(path) as store:
            keys = rng.choice(3000, int(3000 * share), replace=False)
            store.feed("s", {"key": keys, "value": keys % 2}, model="bernoulli")
        after = path.read_bytes()
        changed.append(sum(after[at : at + 4096] != before[at : at + 4096] for at in range(0, len(after), 4096)))
    assert changed[-1] <= 1.5 * changed[2]


def copy_over(source, target):
    with closing(sqlite3.connect(source)) as ours, closing(sqlite3.connect(target)) as theirs:
        ours.backup(theirs)


def test_an_open_store_forgets_what_a_return_to_an_earlier_copy_undid(tmp_path):
    path = tmp_path / "s.db"
    with po.Store(path) as server, po.Store(path) as other:
        stream = server.stream("s", "bernoulli")
        stream.observe(1, key="a")
        copy_over(path, tmp_path / "earlier.db")
        stream.observe(1, key="lost")
        later = server.stream("later", "bernoulli")
        later.observe(1)
        assert list(stream.posteriors().keys) == ["a", "lost"] and len(stream.export()) == 2 and later.posterior()
        copy_over(tmp_path / "earlier.db", path)
        for _ in range(2):
            other["s"].observe(0, key="b")
        other.stream("another", "normal").observe(5)
        assert stream.export()["key"].to_pylist() == ["a", "b", "b"]
        assert stream.observe(1, key="lost").observations == 1
        for use in (later.posterior, lambda: later.observe(1)):
            with pytest.raises(po.NotFoundError, match="dropped"):
                use()


def test_a_dropped_stream_leaves_no_row(store):
    store.stream("s", "bernoulli").feed({"value": [1] * 2000, "id": list(range(2000))}, id="id")
    store.drop("s")
    with store._database.read() as session:
        for table in streams.metadata.tables:
            assert session.cursor.execute(f"SELECT count(*) FROM {table}").fetchall() == [(0,)]


def test_callers_that_share_a_commit_each_get_their_own_counts(store):
    stream = store.stream("s", "normal")

    def append(*batches, **options):
        prepared = [stream.prepare([{"value": value, "id": id} for id, value in each.items()]) for each in batches]
        return [(each.added, each.retracted, each.duplicates) for each in stream.append(*prepared, **options)]

    assert append({"a": 1, "b": 2}, {}, {"b": 2, "c": 3}, {"a": 1}) == [(2, 0, 0), (0, 0, 0), (1, 0, 1), (0, 0, 1)]
    assert append({"a": 5, "b": 2}, {"a": 6, "d": 1}, overlap="replace") == [(1, 1, 1), (2, 1, 0)]


def test_an_observation_is_corrected_by_its_id_alone(store):
    stream = store.stream("s", "normal")
    stream.observe(1, key="a", time="2026-01-02", id="x")
    corrected = stream.observe(7, id="x", overlap="replace")
    assert (corrected.key, corrected.observations) == ("a", 1)
    assert stream.export(until="2026-01-02")["value"].to_pylist() == [7]
    with pytest.raises(po.InputError, match="needs id"):
        stream.observe(7, overlap="replace")
