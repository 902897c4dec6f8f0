"""Nothing is counted twice, or dropped, on a guess."""

import os
from itertools import permutations

import pytest

import posterity as po
from posterity.engine.write.commit import CommitBuilder
from posterity.storage.tables import Tables


@pytest.fixture
def feed(store, tmp_path):
    """Write a file if lines are given, feed it, and give what was added and retracted."""
    stream = store.stream("s", po.Bernoulli())

    def feed(name, lines=None, **options):
        if lines is not None:
            (tmp_path / name).write_text(lines.replace(" ", "\n") + "\n")
        feed.last = stream.feed(tmp_path / name, **options)
        return feed.last.added, feed.last.retracted

    feed.stream = stream
    return feed


def day(number, a=1, b=0):
    return f"time,key,value 2026-03-0{number},a,{a} 2026-03-0{number},b,{b}"


def test_an_untouched_file_adds_nothing_but_a_rewritten_one_is_a_question(feed, tmp_path):
    assert feed("a.csv", "value H T") == (2, 0)
    assert feed("a.csv") == feed("a.csv", overlap="replace") == (0, 0)
    assert feed.last.commit is None
    os.utime(tmp_path / "a.csv", (1, 1))
    with pytest.raises(po.ConflictError, match=r"commit 1.*overlap=.add.*overlap=.replace"):
        feed("a.csv")
    assert feed("a.csv", overlap="add") == (2, 0)
    assert feed("a.csv", overlap="add") == (0, 0)


def test_the_same_bytes_with_times_add_nothing_under_any_name(feed):
    assert feed("a.csv", day(1)) == (2, 0)
    assert feed("a.csv", day(1)) == feed("b.csv", day(1)) == (0, 0)
    assert feed("a.csv", day(2)) == (2, 0)
    assert feed("b.csv", overlap="add") == (2, 0)


def test_overlap_add_does_not_double_old_files_among_new_ones(feed, tmp_path):
    feed("north.csv", day(1))
    (tmp_path / "south.csv").write_text("time,key,value\n2026-03-01,a,0\n")
    assert feed.stream.feed(tmp_path / "north.csv", tmp_path / "south.csv", overlap="add").added == 1


def test_a_grown_file_adds_its_new_rows_and_is_replaced_as_one(feed):
    assert feed("a.csv", day(1) + " 2026-03-01,a,NA") == (2, 0)
    assert feed("a.csv", day(1) + " 2026-03-01,a,NA 2026-03-01,a,0 2026-03-02,a,1") == (2, 0)
    assert feed.last.missing == 0
    assert feed("b.csv", "time,key,value 2026-03-01,a,0 2026-03-02,a,0", overlap="replace") == (2, 3)
    assert feed.stream.posterior("b").observations == 1


def test_a_last_line_that_grew_is_no_new_line(store, tmp_path):
    stream, path = store.stream("s", po.Normal()), tmp_path / "a.csv"
    path.write_text("value\n1\n2")
    stream.feed(path)
    path.write_text("value\n1\n25\n")
    with pytest.raises(po.ConflictError):
        stream.feed(path)
    path.write_text("value\n1\n2\n5\n")
    assert stream.feed(path).added == 1


def test_a_file_that_begins_with_an_earlier_one_is_a_question(feed):
    feed("a.csv", "value H T")
    with pytest.raises(po.ConflictError, match="begins with"):
        feed("b.csv", "value H T T")
    assert feed("b.csv", overlap="replace") == (3, 2)
    assert feed("c.csv", "value T H") == (2, 0)
    assert feed("d.csv", "value T T", overlap="replace", commit=3) == (2, 2)


def test_a_wholly_retracted_feed_was_never_made(feed):
    feed("a.csv", day(1))
    feed.stream.retract(key="a")
    assert feed("a.csv") == (0, 0)
    feed.stream.retract(key="b")
    assert feed("a.csv") == (2, 0)


def test_a_replacement_can_be_replaced_by_the_original(feed):
    feed("a.csv", day(1))
    assert feed("b.csv", "time,key,value 2026-03-01,a,0", overlap="replace") == (1, 1)
    assert feed("a.csv", overlap="replace", commit=[1, 2]) == (2, 2)
    assert feed.stream.posterior("a").parameters == {"alpha": 2, "beta": 1}


def test_a_correction_may_move_the_times(feed):
    feed("a.csv", "time,value 2026-03-01T10:00,1 2026-03-01T12:00,1 2026-03-02T12:00,1")
    feed.stream.observe(1, time="2026-03-01T11:00")
    assert feed("b.csv", "time,value 2026-03-01T09:00,0 2026-03-01T13:00,0", overlap="replace") == (2, 2)


def test_misread_dates_are_corrected_by_reading_again(feed):
    feed("a.csv", "time,value 01/02/2026,1 03/02/2026,0", date_format="%m/%d/%Y")
    assert feed("a.csv", date_format="%d/%m/%Y", overlap="replace") == (2, 2)
    assert feed.stream.posterior(since="2026-02-01", until="2026-02-28").observations == 2


def test_a_label_for_the_whole_file_tells_days_apart(feed):
    assert feed("today.csv", "value 1 0", as_time="2026-03-01") == (2, 0)
    assert feed("today.csv", "value 1 0", as_time="2026-03-02") == (2, 0)
    with pytest.raises(po.ConflictError, match="commit 2"):
        feed("today.csv", "value 1 1", as_time="2026-03-02")


def test_naming_the_ids_later_does_not_count_a_file_again(feed):
    feed("a.csv", "user,value 1,1 2,0")
    with pytest.raises(po.ConflictError):
        feed("a.csv", id="user")
    assert feed("a.csv", id="user", overlap="replace") == (2, 2)
    assert feed("a.csv", id="user") == (0, 0)
    assert feed.last.duplicates == 2


def test_a_file_may_not_disagree_with_itself(feed):
    with pytest.raises(po.ConflictError, match=r'line 4, column "user": "1"'):
        feed("a.csv", "user,value 1,1 2,0 1,0", id="user", overlap="replace")


def test_a_frame_can_replace_a_frame(feed):
    frame = {"time": ["2026-03-01", "2026-03-02"], "value": [1, 1]}
    feed.stream.feed(frame)
    assert feed.stream.feed({**frame, "value": [0, 0]}, overlap="replace").retracted == 2


def test_a_feed_cut_short_resumes(feed, store, monkeypatch):
    finish = CommitBuilder.finish

    def interrupted(draft):
        if draft.base.number == 2:
            raise KeyboardInterrupt
        return finish(draft)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(CommitBuilder, "finish", interrupted)
        feed("a.csv", "value 1 0 NA 1 1 0 0 1", commit_every=2)
    assert feed.stream.posterior().observations == 4
    assert feed("a.csv", commit_every=2) == (3, 0)
    assert feed.last.missing == 1
    assert feed("a.csv", commit_every=2) == feed("a.csv") == (0, 0)
    assert [entry.added for entry in feed.stream.log()] == [2, 2, 2, 1]
    assert feed.stream.export()["value"].to_pylist() == [1, 0, 1, 1, 0, 0, 1]


def test_a_bad_row_refuses_the_whole_file_however_it_is_cut(feed):
    with pytest.raises(po.InputError, match=r"line 4.*Nothing was stored"):
        feed("a.csv", "value 1 0 maybe", commit_every=1)
    assert feed.stream.log() == []


def test_a_later_file_that_is_refused_leaves_the_earlier_and_says_so(feed, tmp_path):
    (tmp_path / "a.csv").write_text("value\n1\n0\n")
    (tmp_path / "b.csv").write_text("value\n7\n")
    with pytest.raises(po.InputError, match="kept: 2 observations, up to commit 1"):
        feed.stream.feed(tmp_path / "a.csv", tmp_path / "b.csv")


def test_a_dry_run_and_a_refused_feed_make_no_stream(store, tmp_path):
    assert store.feed("new", {"value": [1, 0]}, model="bernoulli", dry_run=True).added == 2
    assert not store.exists()
    with pytest.raises(po.InputError):
        store.feed("new", {"value": [1, 2]}, model="bernoulli")
    assert store.feed("new", {"value": [1]}, model="bernoulli", dry_run=True).commit is None
    assert list(store) == []


@pytest.mark.parametrize("other", [{"id": "user"}, {"key": "user"}, {"time": "paid"}])
def test_the_same_cells_under_other_labels_are_a_question(feed, other):
    lines = "user,time,paid,value,other 1,2026-03-01,2026-04-01,1,0 2,2026-03-02,2026-04-02,0,0"
    feed("a.csv", lines)
    with pytest.raises(po.ConflictError, match="commit 1 with other options"):
        feed("a.csv", lines + " 3,2026-03-03,2026-04-03,1,0", **other)
    assert feed("a.csv", overlap="replace", **other) == (3, 2)
    assert feed("a.csv", value="other", as_key="other") == (3, 0)


def test_feeding_again_keeps_the_rejects(feed, tmp_path):
    assert feed("a.csv", "value 1 maybe", rejects=tmp_path / "bad.csv") == (1, 0)
    first = (tmp_path / "bad.csv").read_text()
    assert feed("a.csv", rejects=tmp_path / "bad.csv") == (0, 0)
    assert (tmp_path / "bad.csv").read_text() == first and "maybe" in first


def test_in_a_dry_run_each_file_meets_those_before_it(feed, tmp_path):
    a, b = tmp_path / "a.csv", tmp_path / "b.csv"
    a.write_text("time,value\n13/03/2026,1\n01/04/2026,1\n")
    b.write_text("time,value\n02/04/2026,0\n")
    assert feed.stream.feed(a, a, b, dry_run=True).added == 3
    b.write_text("time,value\n01/04/2026,0\n")
    with pytest.raises(po.ConflictError, match="same key and time"):
        feed.stream.feed(a, b, dry_run=True)
    assert feed.stream.log() == []
    assert feed("a.csv") == (2, 0)


def test_a_file_that_gives_no_rows_says_why(feed):
    feed("a.csv", "HTTH")
    assert feed.last.notes[0].endswith("a.csv has no rows of data.")
    feed("b.csv", "arm,value a,1", where="arm=b")
    assert feed.last.notes[0].endswith("b.csv has no rows that match --where.")


@pytest.mark.parametrize(
    ("old", "new", "options"),
    [
        ("value T T", "F", {}),
        ("time,value 01/02/2026,1", "01/13/2026,1", {"date_format": "%d/%m/%Y"}),
        ("value won void lost lost won", "void void", {"success": "won", "rejects": "bad.csv"}),
    ],
)
def test_new_rows_may_not_change_how_the_old_ones_read(feed, tmp_path, monkeypatch, old, new, options):
    monkeypatch.chdir(tmp_path)
    feed("a.csv", old, **options)
    again = {name: value for name, value in options.items() if name != "date_format"}
    with pytest.raises(po.ConflictError, match="read differently from what commit 1 stored"):
        feed("a.csv", f"{old} {new}", **again, value="value")


def test_a_label_for_one_file_leaves_the_remembered_column(feed):
    feed("a.csv", "arm,out a,1", value="out", key="arm")
    feed("b.csv", "arm,out b,1", as_key="z")
    feed("c.csv", "arm,out c,1")
    assert feed.stream.export()["key"].to_pylist() == ["a", "z", "c"]


def test_a_grown_file_is_known_across_runs_keys_and_other_commits(feed, miniature):
    lines = "time,key,value"
    for count in (3, 70, 1, 2, 45, 1):
        lines += "".join(f" {2000 + n * 7 % 50}-01-01,k{n % 3},{n % 5 % 2}" for n in range(count))
        assert feed("a.csv", lines) == (count, 0)
        feed.stream.observe(1)
        feed.stream.retract(number=count)


def test_an_open_store_reads_the_records_of_its_files_once(feed, monkeypatch):
    feed("1.csv", day(1))
    kinds, metadata_of = [], Tables.metadata_of
    monkeypatch.setattr(
        Tables, "metadata_of", lambda self, kind, *more: kinds.append(kind) or metadata_of(self, kind, *more)
    )
    assert [feed(f"{number}.csv", day(number)) for number in (2, 3, 1, 2)] == [(2, 0), (2, 0), (0, 0), (0, 0)]
    assert "feed" not in kinds


def test_an_open_store_knows_what_others_fed_and_forgets_what_was_rolled_back(feed, location, tmp_path):
    feed("a.csv", day(1))
    (tmp_path / "b.csv").write_text("time,key,value\n2026-03-02,a,1\n")
    with po.Store(location) as other:
        other["s"].feed(tmp_path / "b.csv")
    assert feed("b.csv") == (0, 0)
    assert feed("a.csv", day(1) + " 2026-03-05,a,1", dry_run=True) == feed("a.csv") == (1, 0)
    assert feed("c.csv", day(3), dry_run=True) == feed("c.csv") == (2, 0)
    with open(tmp_path / "b.csv", "a") as file:  # this changes the file's record, and makes no commit
        file.write("2026-03-02,a,NA\n")
    with po.Store(location) as other:
        assert other["s"].feed(tmp_path / "b.csv").missing == 1
    assert feed("b.csv") == (0, 0)
    assert feed.last.missing == 0


def test_replace_asks_about_every_feed_in_its_span(feed):
    feed("a.csv", "time,value 2026-01-01T10:00,1")
    feed("b.csv", "time,value 2026-01-02T10:00,1")
    with pytest.raises(po.ConflictError, match="commit 1 and commit 2"):
        feed("c.csv", "time,value 2026-01-01T10:00,1 2026-01-02T10:05,1", overlap="replace")
    assert feed("c.csv", overlap="replace", commit=[1, 2]) == (2, 2)


def test_undoing_a_correction_names_it_too(feed):
    feed("a.csv", day(1))
    feed("b.csv", "time,key,value 2026-03-01,a,0", overlap="replace")
    with pytest.raises(po.ConflictError, match="commit 1 and commit 2"):
        feed("a.csv", overlap="replace")


def test_records_without_ids_among_others_are_known_by_key_and_time(feed):
    old, named = '{"time":"2026-03-01","value":1}', '{"id":"x","time":"2026-03-01","value":0}'
    assert feed("a.jsonl", f"{named} {old}", id="id") == (2, 0)
    with pytest.raises(po.ConflictError, match=r"line 3.*same key and time"):
        feed("b.jsonl", f"{named} {named.replace('x', 'y')} {old}")
    assert feed("b.jsonl", overlap="replace") == (2, 1)
    assert feed.stream.export()["id"].to_pylist() == ["x", "y", None]
    with pytest.raises(po.InputError, match='no column "id"'):
        feed("c.jsonl", '{"uid":"z","value":1}', id="id")


def test_a_file_with_ids_corrects_one_without_only_by_its_commit(feed):
    feed("a.csv", "user,time,value 1,2026-03-01,1 2,2026-03-02,1")
    assert feed("b.csv", "user,time,value 3,2026-03-02,0", id="user", overlap="replace") == (1, 0)
    assert feed("c.csv", "user,time,value 1,2026-03-01,1 2,2026-03-02,0", overlap="replace", commit=1) == (2, 2)


def test_a_label_that_was_forgotten_or_a_growing_file_under_new_labels_is_a_question(feed):
    feed("a.csv", "time,value 2026-03-01,1")
    with pytest.raises(po.ConflictError, match="other options"):
        feed("a.csv", as_key="A")
    assert feed("a.csv", as_key="A", overlap="replace") == (1, 1)
    feed("today.csv", "value 1", as_time="2026-03-08")
    assert feed("today.csv", "value 1 0", as_time="2026-03-09") == (2, 0)
    feed("log.csv", "value" + " 1 0" * 10, as_time="2026-04-01")
    with pytest.raises(po.ConflictError, match="other options"):
        feed("log.csv", "value" + " 1 0" * 11, as_time="2026-04-02")


def test_a_feed_that_adds_nothing_still_sets_the_options(feed):
    assert feed("a.csv", "site,value y,1", where="site=x") == (0, 0)
    assert feed("b.csv", "site,value x,0 y,0") == (1, 0)


def test_a_file_without_the_key_column_leaves_it_remembered(feed):
    feed("a.csv", "arm,won a,1", value="won", key="arm")
    feed("b.csv", "won 1 0", as_key="z")
    feed("c.csv", "arm,won c,1")
    assert feed.stream.export()["key"].to_pylist() == ["a", "z", "z", "c"]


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


@pytest.mark.parametrize("here", ["f", "fr", "frf", "fc"])
@pytest.mark.parametrize("there", ["f", "fr", "frf", "fc"])
@pytest.mark.parametrize("backed_up", [False, True])
def test_stores_that_fed_retracted_or_corrected_one_file_end_alike(store, tmp_path, here, there, backed_up):
    first, fix = tmp_path / "a.csv", tmp_path / "fix.csv"
    first.write_text("time,value\n2026-03-01,1\n2026-03-02,1\n")
    fix.write_text("time,value\n2026-03-01,0\n2026-03-02,1\n")
    acts = {
        "f": lambda s: s.feed(first),
        "r": lambda s: s.retract(commit=1),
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
        latest = {here, there} & {"frf", "fc"}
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
    feed.stream.retract(commit=2)
    store.merge(tmp_path / "o.db")
    assert feed.stream.export()["value"].to_pylist() == [1, 1]


def test_an_export_spares_a_file_that_was_fed_and_keeps_another_s_mode(feed, tmp_path):
    feed("a.csv", day(1))
    with pytest.raises(po.InputError, match="was fed"):
        feed.stream.export(tmp_path / "a.csv")
    (private := tmp_path / "private.csv").touch(0o600)
    (tmp_path / "link.csv").symlink_to(private)
    feed.stream.export(tmp_path / "link.csv")
    assert (private.stat().st_mode & 0o777, len(private.read_text().splitlines())) == (0o600, 3)
    private.chmod(0o400)
    os.mkfifo(tmp_path / "pipe.csv")
    for target in private, tmp_path / "pipe.csv":
        with pytest.raises(po.InputError, match="not overwritten"):
            feed.stream.export(target)


def test_a_retracted_feed_does_not_hide_its_live_successor_from_a_merge(feed, store, tmp_path):
    feed("a.csv", day(1))
    feed.stream.retract(commit=1)
    with po.Store(tmp_path / "o.db") as other:
        other.feed("s", tmp_path / "a.csv", model="bernoulli")
        feed("a.csv", day(1) + " 2026-03-02,a,1")
        other.feed("s", tmp_path / "a.csv")
        with pytest.raises(po.ConflictError, match="count twice"):
            other.merge(store.location)


def test_a_twin_s_retractions_reach_a_store_that_has_its_rows_and_a_third(feed, store, tmp_path):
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


def test_a_label_alone_on_a_file_with_no_rows_leaves_the_options(feed):
    feed("a.csv", "arm,value a,1", key="arm")
    feed("empty.csv", "value", as_time="2026-01-02")
    feed("b.csv", "arm,value b,1")
    assert feed.stream.export()["key"].to_pylist() == ["a", "b"]


def test_a_merge_sees_shared_rows_after_a_first_commit_that_was_retracted(feed, store, tmp_path):
    feed("a.csv", day(1))
    feed("a.csv", day(1) + " 2026-03-02,a,1")
    feed.stream.retract(commit=1)
    with po.Store(tmp_path / "o.db") as other:
        (tmp_path / "a.csv").write_text((tmp_path / "a.csv").read_text() + "2026-03-03,a,1\n")
        other.feed("s", tmp_path / "a.csv", model="bernoulli")
    with pytest.raises(po.ConflictError, match="retract commit=2"):
        store.merge(tmp_path / "o.db")


def test_three_stores_pair_a_file_that_one_fed_again_in_the_same_way(feed, store, tmp_path):
    feed("a.csv", day(1))
    feed.stream.retract(commit=1)
    with po.Store(tmp_path / "b.db") as b, po.Store(store.backup(tmp_path / "c.db")) as c:
        b.feed("s", tmp_path / "a.csv", model="bernoulli")
        c.merge(b.location)
        feed("a.csv")
        for into, source in [*permutations((b, store, c), 2)] * 2:
            into.merge(source.location)
        assert [len(each["s"].export()) for each in (store, b, c)] == [2, 2, 2]
