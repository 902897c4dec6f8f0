"""Merging, backing up, exporting and replaying into a new stream."""

import csv
import threading
from itertools import permutations

import pytest

import posterity as po


@pytest.fixture
def site(tmp_path):
    with po.Store(tmp_path / "site.db") as opened:
        yield opened


def day(number, a=1, b=0):
    return f"time,key,value 2026-03-0{number},a,{a} 2026-03-0{number},b,{b}"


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


@pytest.mark.parametrize("shared", ["by a backup", "fed to both", "only there"])
def test_a_correction_that_both_stores_made_counts_once(feed, store, tmp_path, shared):
    (first := tmp_path / "a.csv").write_text("time,key,value\n2026-01-01,a,1\n2026-01-02,a,1\n")
    if shared != "only there":
        feed("a.csv")
    if shared == "by a backup":
        store.backup(tmp_path / "other.db")
    feed("b.csv", "time,key,value 2026-01-02,a,0", overlap="replace")
    with po.Store(tmp_path / "other.db") as other:
        other.feed("s", first, model="bernoulli")
        other.feed("s", tmp_path / "b.csv", overlap="replace")
        for _ in range(2):
            store.merge(other.location)
            other.merge(store.location)
            assert feed.stream.posterior().parameters == other["s"].posterior().parameters == {"alpha": 2, "beta": 2}


def test_a_merge_brings_in_a_file_that_was_read_again_another_way(feed, store, tmp_path):
    feed("a.csv", "time,value 01/02/2026,1 03/02/2026,0", date_format="%m/%d/%Y")
    with po.Store(store.backup(tmp_path / "other.db")) as other:
        other.feed("s", tmp_path / "a.csv", date_format="%d/%m/%Y", overlap="replace")
    store.merge(tmp_path / "other.db")
    assert [time.month for time in feed.stream.export()["time"].to_pylist()] == [2, 2]


@pytest.mark.parametrize("here", ["f", "fr", "fra", "fc"])
@pytest.mark.parametrize("there", ["f", "fr", "fra", "fc"])
@pytest.mark.parametrize("backed_up", [False, True])
def test_stores_that_fed_retracted_or_corrected_one_file_end_alike(store, tmp_path, here, there, backed_up):
    first, fix = tmp_path / "a.csv", tmp_path / "fix.csv"
    first.write_text("time,value\n2026-03-01,1\n2026-03-02,1\n")
    fix.write_text("time,value\n2026-03-01,0\n2026-03-02,1\n")
    acts = {
        "f": lambda s: s.feed(first),
        "r": lambda s: s.retract(commit=1),
        "a": lambda s: s.feed(first, again=True),
        "c": lambda s: s.feed(fix, overlap="replace"),
    }
    store.feed("s", first, model="bernoulli")
    with po.Store(store.backup(tmp_path / "o.db") if backed_up else tmp_path / "o.db") as other:
        for each, steps in (store, here), (other, there):
            for step in steps:
                acts[step](each.stream("s", "bernoulli"))
        for _ in range(2):
            store.merge(other.location)
            other.merge(store.location)
        latest = {here, there} & {"fra", "fc"}
        assert store["s"].posterior() == other["s"].posterior()
        assert store["s"].posterior().observations == (2 * len(latest) or 2 * ("fr" not in (here, there)))


def test_different_corrections_of_the_same_rows_do_not_merge(feed, store, tmp_path):
    feed("a.csv", day(1))
    with po.Store(store.backup(tmp_path / "o.db")) as other:
        feed("mine.csv", day(1, a=0), overlap="replace")
        (tmp_path / "theirs.csv").write_text(day(1, b=1).replace(" ", "\n"))
        other.feed("s", tmp_path / "theirs.csv", overlap="replace")
    with pytest.raises(po.ConflictError, match="different ways: this one in commit 2"):
        store.merge(tmp_path / "o.db")
    feed("theirs.csv", overlap="replace")
    store.merge(tmp_path / "o.db")
    assert feed.stream.export()["value"].to_pylist() == [1, 1]


def test_a_retracted_feed_does_not_hide_its_live_successor_from_a_merge(feed, store, tmp_path):
    feed("a.csv", day(1))
    feed.stream.retract(commit=1)
    with po.Store(tmp_path / "o.db") as other:
        other.feed("s", tmp_path / "a.csv", model="bernoulli")
        feed("a.csv", day(1) + " 2026-03-02,a,1", again=True)
        other.feed("s", tmp_path / "a.csv")
        assert len(exchange(other, store)) == 3


def test_a_shared_file_s_retractions_reach_a_store_that_has_its_rows_and_a_third(feed, store, tmp_path):
    feed("a.csv", day(1))
    (fix := tmp_path / "fix.csv").write_text(day(1, a=0).replace(" ", "\n"))
    with po.Store(tmp_path / "b.db") as b, po.Store(tmp_path / "c.db") as c:
        b.feed("s", fix, model="bernoulli")
        b.merge(store.location)
        feed("fix.csv", overlap="replace")
        for into, source in (store, b), (b, store), (c, b), (c, store):
            into.merge(source.location)
        assert [each["s"].export()["value"].to_pylist() for each in (store, b, c)] == [[0, 0]] * 3
        feed.stream.retract(commit=2)
        assert (c.merge(store.location).retracted, c.verify()[0].stream) == (2, "s")


def test_a_merge_sees_shared_rows_after_a_first_commit_that_was_retracted(feed, store, tmp_path):
    feed("a.csv", day(1))
    feed("a.csv", day(1) + " 2026-03-02,a,1")
    feed.stream.retract(commit=1)
    with po.Store(tmp_path / "o.db") as other:
        (tmp_path / "a.csv").write_text((tmp_path / "a.csv").read_text() + "2026-03-03,a,1\n")
        other.feed("s", tmp_path / "a.csv", model="bernoulli")
        assert len(exchange(store, other)) == 2


def test_three_stores_pair_a_file_that_one_fed_again_in_the_same_way(feed, store, tmp_path):
    feed("a.csv", day(1))
    feed.stream.retract(commit=1)
    with po.Store(tmp_path / "b.db") as b, po.Store(store.backup(tmp_path / "c.db")) as c:
        b.feed("s", tmp_path / "a.csv", model="bernoulli")
        c.merge(b.location)
        feed("a.csv", again=True)
        for into, source in [*permutations((b, store, c), 2)] * 2:
            into.merge(source.location)
        assert [len(each["s"].export()) for each in (store, b, c)] == [2, 2, 2]


def feed_lines(store, path, *lines, end="\n", **options):
    path.write_text("\n".join(["time,value", *(f"2026-03-0{line}" for line in lines)]) + end)
    return store.feed("s", path, model="normal", **options)


def test_stores_that_corrected_in_opposite_directions_lose_nothing(store, site, tmp_path):
    for each, versions in (store, "12"), (site, "21"):
        for value in versions:
            feed_lines(each, tmp_path / f"{value}.csv", f"1,{value}", overlap="replace")
    with pytest.raises(po.ConflictError, match='overlap="replace" and again='):
        store.merge(site)
    store.feed("s", tmp_path / "1.csv", overlap="replace", again=True)
    assert exchange(store, site) == [(1, "")]


@pytest.mark.parametrize("half_here", [False, True])
def test_a_half_written_line_must_be_finished_before_a_merge(store, site, tmp_path, half_here):
    early, late = (store, site) if half_here else (site, store)
    feed_lines(early, tmp_path / "a.csv", "1,1", "2,2", end="")
    feed_lines(late, tmp_path / "a.csv", "1,1", "2,25", "3,3")
    with pytest.raises(po.ConflictError, match="feed the finished file"):
        store.merge(site)
    early.feed("s", tmp_path / "a.csv")
    assert [value for value, _ in exchange(store, site)] == [1, 3, 25]


def test_two_sites_with_equal_rows_count_twice_in_each_store_and_no_more(store, site, tmp_path):
    for each in (store, site):
        for name in "AB":
            feed_lines(each, tmp_path / f"{name}.csv", "1,5", overlap="add")
    assert exchange(store, site) == [(5, "")] * 2


def test_another_machines_file_at_the_same_path_leaves_ours_known(store, site, tmp_path):
    feed_lines(site, tmp_path / "a.csv", "1,7")
    feed_lines(store, tmp_path / "a.csv", "1,5")
    assert len(exchange(store, site)) == 2
    assert store.feed("s", tmp_path / "a.csv").commit is None


def test_an_id_that_was_retracted_and_fed_again_travels(store, site):
    for each in (store, site):
        each.stream("s", "normal").observe(1, id="x")
    site["s"].retract(id="x")
    assert exchange(store, site) == []
    site["s"].feed([{"id": "x", "value": 1}], id="id", again=True)
    assert exchange(store, site) == [(1, "x")]
    store["s"].retract(id="x")
    assert exchange(store, site) == []


def test_a_value_that_they_have_since_corrected_does_not_conflict(store, site):
    store.stream("s", "normal").observe(2, id="x")
    for value in (1, 2):
        site.stream("s", "normal").feed([{"id": "x", "value": value}], id="id", overlap="replace")
    assert exchange(store, site) == [(2, "x")]


@pytest.mark.parametrize("view", [{"model": "bernoulli"}, {"since": "2026-03-02"}, {"key": "a"}])
def test_a_replay_of_part_of_a_stream_knows_its_files_and_erased_ids(store, tmp_path, view):
    (path := tmp_path / "a.csv").write_text("time,key,value\n2026-03-01,a,1\n2026-03-02,b,0\n")
    stream = store.stream("s", "poisson shape=1 rate=1")
    stream.observe(1, key="a", id="erased")
    stream.retract(id="erased")
    store.purge("s")
    stream.feed(path)
    stream.observe(5, key="a")
    stream.retract(number=3)
    stream.tag("now")
    stream.replay(into="copy", **view)
    copy, rows = store["copy"], len(store["copy"].export())
    copy.observe(1, key="a", id="erased")
    assert (copy.feed(path).added, len(copy.export()), len(copy.export(as_of="now"))) == (0, rows, rows)
    assert store.verify()


def consumed(stream, redis, *values, db=0):
    client = type(redis.client).from_url(url := f"{redis.url}/{db}")
    for value in values:
        client.xadd("c", {"value": value})
    return stream.consume(url, source="c", once=True).added


def test_a_replay_has_a_consumers_place_only_with_all_its_entries(store, redis_server, caplog):
    redis_server.client.flushall()
    stream = store.stream("s", "bernoulli")
    assert [consumed(stream, redis_server, *values) for values in ([1, 0], [1, 1, 0])] == [2, 3]
    stream.replay(into="recent", since="2001-01-01")
    assert consumed(store["recent"], redis_server, 1) == 1
    stream.replay(into="old", as_of=1)
    assert "has no place there" in caplog.text
    with store["old"]._ledger.reading() as log:
        assert not log.tables.metadata_of("position")


def test_a_merge_keeps_our_place_at_another_broker(store, site, redis_server):
    redis_server.client.flushall()
    for db, each in enumerate((store, site)):
        consumed(each.stream("s", "bernoulli"), redis_server, 1, db=db)
    assert "keeps its own place" in store.merge(site).notes[0]
    assert (consumed(store["s"], redis_server, 0), len(held(store))) == (1, 3)
