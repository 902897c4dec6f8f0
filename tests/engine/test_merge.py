"""Merging, backing up, exporting and replaying into a new stream."""

import csv
import threading

import pytest

import posterity as po


@pytest.fixture
def site(tmp_path):
    with po.Store(tmp_path / "site.db") as opened:
        yield opened


def held(store):
    return sorted((row["value"], row["id"] or "") for row in store["s"].export().to_pylist())


def exchange(store, site):
    """Merge both ways; the stores then agree, and another round changes nothing."""
    store.merge(site)
    site.merge(store)
    assert (store.merge(site).commit, site.merge(store).commit) == (None, None)
    assert held(store) == held(site)
    assert store.verify() and site.verify()
    return held(store)


def test_retractions_find_their_rows_under_other_numbers(store, site):
    ours, theirs = store.stream("s", "normal"), site.stream("s", "normal")
    ours.observe(1, 2)
    theirs.observe(3, 4, 5)
    exchange(store, site)
    ours.retract(number=4)
    theirs.retract(number=[2, 4])
    assert [value for value, _ in exchange(store, site)] == [2, 3, 5]


def test_an_id_in_both_stores_counts_once_and_is_retracted_in_both(store, site):
    store.stream("s", "normal").observe(1, id="x")
    with site.stream("s", "normal").batch() as batch:
        batch.observe(1, id="x")
        batch.observe(2)
        batch.observe(3)
    assert store.merge(site).duplicates == 1
    site["s"].retract(number=[1, 3])
    assert exchange(store, site) == [(2, "")]


def test_a_correction_by_id_is_merged(store, site):
    site.stream("s", "normal").observe(1, id="x")
    store.merge(site)
    site["s"].feed([{"value": 5, "id": "x"}], id="id", overlap="replace")
    assert exchange(store, site) == [(5, "x")]


@pytest.mark.parametrize("model", ["normal", "normal kappa=1"])
def test_a_conflict_refuses_the_whole_merge(store, site, model):
    store.stream("s", "normal").observe(1, id="x")
    site.stream("a", "normal").observe(1)
    site.stream("s", model).observe(2, id="x")
    with pytest.raises(po.ConflictError, match="Nothing was merged"):
        store.merge(site)
    assert (list(store), held(store)) == (["s"], [(1, "x")])


def test_a_move_keeps_commits_tags_and_what_was_fed(store, site, tmp_path):
    theirs = site.stream("s", "normal", timezone="Asia/Tokyo")
    (path := tmp_path / "a.csv").write_text("value\n1\n2\n")
    theirs.feed(path, note="first")
    theirs.tag("one")
    theirs.retract(number=1)
    store.merge(site.location)
    assert [e._replace(hash="") for e in store["s"].log()] == [e._replace(hash="") for e in theirs.log()]
    assert store["s"].timezone == "Asia/Tokyo"
    assert store["s"].posterior(as_of="one").observations == 2
    assert store["s"].feed(path).added == 0


def test_a_file_fed_to_both_stores_counts_once(store, site, tmp_path):
    (path := tmp_path / "a.csv").write_text("time,value\n2026-01-01,1\n2026-01-02,2\n")
    for each in (store, site):
        each.feed("s", path, model="normal")
    assert exchange(store, site) == [(1, ""), (2, "")]
    site["s"].retract(number=2)
    assert exchange(store, site) == [(1, "")]


def test_a_backup_taken_during_writes_is_whole_and_merges_back(store, tmp_path):
    stream = store.stream("s", "normal")
    stream.observe(1, 2)
    writer = threading.Thread(target=lambda: [stream.observe(1, 2) for _ in range(60)])
    writer.start()
    store.backup(tmp_path / "copy.db")
    writer.join()
    with po.Store(tmp_path / "copy.db") as copy:
        assert copy.verify()[0].observations % 2 == 0
        assert len(exchange(store, copy)) == 122
    with pytest.raises(po.InputError, match="already exists"):
        store.backup(tmp_path / "copy.db")


@pytest.mark.parametrize("name", ["out.jsonl", "out.parquet", "out.json"])
def test_an_export_feeds_back(store, tmp_path, name):
    for model, values in {"urn size=3 colors=B,NA": ["B", "NA"], "normal": [0.1 + 0.2, -5e-324]}.items():
        first, second = store.stream(model, model), store.stream(f"{model} again", model)
        first.observe(*values, key='é "quoted"\\\n\x1b', count=3)
        first.observe(values[0], id="007", time="1969-12-31T23:59:59.000001")
        first.observe(values[1], key="NA")
        first.retract(number=1)
        if model != "normal":
            first.weigh(dict.fromkeys(first.posterior().parameters, 1 / 3))
        second.feed(first.export(tmp_path / name), id="id")
        assert second.export().drop(["number", "commit"]) == first.export().drop(["number", "commit"])
        assert [(p.key, p.parameters) for p in second.posteriors()] == [
            (p.key, p.parameters) for p in first.posteriors()
        ]


def test_a_csv_export_holds_no_formula(store, tmp_path):
    stream = store.stream("s", "normal")
    for text in ("=1+1", "+1", "-1", "@A1", "plain"):
        stream.observe(-1, key=text, id=text)
    with stream.export(tmp_path / "out.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [row["key"] for row in rows] == [row["id"] for row in rows] == ["'=1+1", "'+1", "'-1", "'@A1", "plain"]
    assert {row["value"] for row in rows} == {"-1"}


def test_a_replay_that_is_kept_has_the_same_past(store):
    stream = store.stream("s", "normal")
    stream.observe(1, 2, 4)
    stream.observe(8)
    stream.retract(number=2)
    (result,) = stream.replay("lognormal", into="logs")
    assert store["logs"].posterior() == result == po.LogNormal().update([1, 4, 8])
    assert store["logs"].posterior(as_of=1) == po.LogNormal().update([1, 2, 4])
    with pytest.raises(po.ConflictError, match="logs"):
        stream.replay("lognormal", into="logs")
    stream.observe(-1)
    with pytest.raises(po.PosterityError, match="-1"):
        stream.replay("lognormal", into="never")
    stream.retract(number=5)
    stream.replay("lognormal", into="mended")
    stream.replay(into="early", at=3)
    assert (store["mended"].posterior(), store["early"].posterior()) == (result, po.Normal().update([1, 4]))
    assert len(store.verify()) == 4


@pytest.mark.parametrize("copied", [False, True])
@pytest.mark.parametrize("both", [False, True])
def test_a_growing_file_that_both_stores_follow_counts_once(store, site, tmp_path, copied, both):
    path = tmp_path / "a.csv"
    path.write_text("time,value\n2026-03-01,1\n")
    store.feed("s", path, model="normal")
    site.merge(store) if copied else site.feed("s", path, model="normal")
    path.write_text("time,value\n2026-03-01,1\n2026-03-02,2\n")
    for each in (site, store)[: 1 + both]:
        each.feed("s", path)
    assert [value for value, _ in exchange(store, site)] == [1, 2]
    assert store.feed("s", path).added == site.feed("s", path).added == 0


def test_copies_of_a_file_that_grew_apart_share_only_their_start(store, site, tmp_path):
    for each, value in ((store, 2), (site, 3)):
        (path := tmp_path / f"{value}.csv").write_text("time,value\n2026-03-01,1\n")
        each.feed("s", path, model="normal")
        path.write_text(f"time,value\n2026-03-01,1\n2026-03-02,{value}\n")
        each.feed("s", path)
    assert [value for value, _ in exchange(store, site)] == [1, 2, 3]


@pytest.mark.parametrize(("more", "every"), [("", 1), ("2026-03-03,3\n", None)])
def test_a_file_that_the_stores_cut_differently_is_not_doubled(store, site, tmp_path, more, every):
    (path := tmp_path / "a.csv").write_text("time,value\n2026-03-01,1\n2026-03-02,2\n")
    store.feed("s", path, model="normal")
    path.write_text(path.read_text() + more)
    site.feed("s", path, model="normal", commit_every=every)
    with pytest.raises(po.ConflictError, match="retract commit=1"):
        store.merge(site)
    store["s"].retract(commit=1)
    assert [value for value, _ in exchange(store, site)] == [1, 2, 3][: 2 + bool(more)]


def test_other_rows_under_one_path_are_merged(store, site, tmp_path):
    for each, value in ((store, 2), (site, 3)):
        (path := tmp_path / "a.csv").write_text(f"time,value\n2026-03-01,1\n2026-03-02,{value}\n")
        each.feed("s", path, model="normal")
    assert [value for value, _ in exchange(store, site)] == [1, 1, 2, 3]


def test_replay_takes_a_list_of_models(store):
    store.stream("s", "bernoulli").observe(1)
    found = store["s"].replay(model=["bernoulli alpha=2", po.Bernoulli(alpha=3)])
    assert [each.parameters["alpha"] for each in found] == [3, 4]
