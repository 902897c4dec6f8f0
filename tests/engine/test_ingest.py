"""Nothing is counted twice, or dropped, on a guess."""

import gzip
import os
import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

import posterity as po
from posterity.core.rows import Rows
from posterity.engine.ingest.digests import row_hashes
from posterity.engine.ingest.feed import Feed
from posterity.engine.write.writer import Writer
from posterity.readers.source import Source
from posterity.storage.tables import Tables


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
    assert feed("b.csv", "time,key,value 2026-03-01,a,0 2026-03-02,a,0", overlap="replace", scope="keys") == (2, 3)
    assert feed.stream.posterior("b").observations == 1


def test_a_file_that_begins_with_an_earlier_one_is_a_question(feed):
    feed("a.csv", "value H T")
    with pytest.raises(po.ConflictError, match="begins with"):
        feed("b.csv", "value H T T")
    assert feed("b.csv", overlap="replace") == (3, 2)
    assert feed("c.csv", "value T H") == (2, 0)
    assert feed("d.csv", "value T T", overlap="replace", commit=3) == (2, 2)


def test_a_replacement_can_be_replaced_by_the_original(feed):
    feed("a.csv", day(1))
    assert feed("b.csv", "time,key,value 2026-03-01,a,0", overlap="replace", scope="keys") == (1, 1)
    assert feed("a.csv", overlap="replace") == (0, 0)
    assert feed("a.csv", overlap="replace", commit=[1, 2], again=True) == (2, 2)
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
    assert feed.last.notes[0].endswith("b.csv has no rows that pass the filter.")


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
    with pytest.raises(po.ConflictError, match=r"fed in commit 1.*overlap=.replace"):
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
        feed("c.csv", "time,value 2026-01-01T10:00,0 2026-01-02T10:05,1", overlap="replace")
    assert feed("c.csv", overlap="replace", commit=[1, 2]) == (2, 2)


def test_undoing_a_correction_names_it_too(feed):
    feed("a.csv", day(1))
    feed("b.csv", "time,key,value 2026-03-01,a,0", overlap="replace", scope="keys")
    with pytest.raises(po.ConflictError, match="commit 1 and commit 2"):
        feed("a.csv", overlap="replace", again=True)


def test_records_without_ids_among_others_are_known_by_key_and_time(feed):
    old, named = '{"time":"2026-03-01","value":1}', '{"id":"x","time":"2026-03-01","value":0}'
    assert feed("a.jsonl", f"{named} {old}", id="id") == (2, 0)
    with pytest.raises(po.ConflictError, match=r"line 3.*same key and time"):
        feed("b.jsonl", f"{named} {named.replace('x', 'y')} {old}")
    assert feed("b.jsonl", overlap="replace") == (2, 1)
    assert feed.stream.export()["id"].to_pylist() == ["x", "y", None]
    with pytest.raises(po.InputError, match='no column "id"'):
        feed("c.jsonl", '{"uid":"z","value":1}', id="id")


def test_a_label_that_was_forgotten_or_a_growing_file_under_new_labels_is_a_question(feed):
    feed("a.csv", "time,value 2026-03-01,1")
    with pytest.raises(po.ConflictError, match="other options"):
        feed("a.csv", as_key="A")
    assert feed("a.csv", as_key="A", overlap="replace") == (1, 1)
    feed("today.csv", "value 0 1 1", as_time="2026-03-08")
    assert feed("today.csv", "value 0 1", as_time="2026-03-09") == (2, 0)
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


def test_a_label_alone_on_a_file_with_no_rows_leaves_the_options(feed):
    feed("a.csv", "arm,value a,1", key="arm")
    feed("empty.csv", "value", as_time="2026-01-02")
    feed("b.csv", "arm,value b,1")
    assert feed.stream.export()["key"].to_pylist() == ["a", "b"]


def write(tmp_path, name, text):
    (tmp_path / name).write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
    return tmp_path / name


def values(stream):
    return sorted(stream.export()["value"].to_pylist())


@pytest.fixture
def numbers(store):
    return store.stream("n", po.Normal())


def test_the_same_rows_are_known_in_other_bytes_and_any_order(numbers, tmp_path):
    numbers.feed(write(tmp_path, "a.csv", "time,key,value\n2026-03-01,a,1.5\n2026-03-02,b,0\n"))
    other = write(tmp_path, "b.csv.gz", "value;time;key\r\n-0,0;2026-03-02 00:00;b\r\n1,50;2026-03-01 00:00;a\r\n")
    assert numbers.feed(other).notes == [f"{other} was fed before, in commit 1, so nothing was added."]
    with pytest.raises(po.ConflictError, match="same key and time"):  # the same cells, paired otherwise
        numbers.feed(write(tmp_path, "c.csv", "time,key,value\n2026-03-01,a,0\n2026-03-02,b,1.5\n"))


def test_an_untouched_file_is_not_parsed(feed, monkeypatch):
    feed("a.csv", day(1))
    feed("copy.csv", day(1))
    feed("plain.csv", "value 1 0")
    monkeypatch.setattr(Source, "chunks", lambda _: pytest.fail("parsed"))
    assert feed("a.csv") == feed("copy.csv") == feed("plain.csv") == feed("a.csv", day(1)) == (0, 0)


def test_a_new_file_and_a_grown_one_are_parsed_once(feed, monkeypatch):
    passes, chunks = [], Source.chunks
    monkeypatch.setattr(Source, "chunks", lambda self: passes.append(self) or chunks(self))
    assert [feed("a.csv", day(1)), feed("a.csv", day(1) + " 2026-03-02,a,1"), feed("b.csv", day(3))][1] == (1, 0)
    assert len(passes) == 3


def test_rows_that_were_not_held_are_read_again(numbers, tmp_path, monkeypatch):
    monkeypatch.setattr("posterity.engine.ingest.feed._HELD_CHUNKS", 1)
    lines = [f"{n}.{'0' * 20}\n" for n in range(30_000)]
    numbers.feed(write(tmp_path, "a.csv", "value\n" + "".join(lines[:10])))
    assert numbers.feed(write(tmp_path, "a.csv", "value\n" + "".join(lines))).added == 29_990
    assert values(numbers) == list(range(30_000))


@pytest.mark.parametrize("every", [None, 1])
@pytest.mark.parametrize(
    ("header", "lines", "options"),
    [
        ("value", ["1", "25", "3", "4"], {}),
        ("id,value", ["a,1", "b,25", "c,3", "d,4"], {"id": "id"}),
        ("value,id", ["1,a", "25,bb", "3,c", "4,d"], {"id": "id"}),
        ("time,value,key", [f"2026-03-01,{n},control" for n in (1, 25, 3, 4)], {}),
    ],
)
def test_a_half_written_line_is_corrected(numbers, tmp_path, header, lines, options, every):
    numbers.feed(write(tmp_path, "a.csv", "\n".join([header, *lines[:2]])[:-1]), **options)
    done = numbers.feed(write(tmp_path, "a.csv", "\n".join([header, *lines])), commit_every=every, **options)
    assert (done.added, done.retracted, values(numbers)) == (3, 1, [1, 3, 4, 25])
    assert numbers.feed(tmp_path / "a.csv", **options).commit is None


def test_a_whole_last_line_with_no_line_end_stays(numbers, tmp_path):
    numbers.feed(write(tmp_path, "a.csv", "value\n1\n2"))
    assert numbers.feed(write(tmp_path, "a.csv", "value\n1\n2\n5\n")).retracted == 0
    with pytest.raises(po.ConflictError, match="has changed"):
        numbers.feed(write(tmp_path, "a.csv", "value\n1\n2\n55\n"))


def test_a_retracted_file_stays_out_until_it_is_fed_again(feed):
    feed("a.csv", day(1))
    feed.stream.retract(commit=1)
    assert feed("a.csv") == feed("b.csv", day(1)) == feed("a.csv", overlap="replace") == (0, 0)
    assert "2 have since been retracted or replaced" in feed.last.notes[0]
    assert feed("a.csv", again=True) == (2, 0)
    assert feed("a.csv") == feed("b.csv") == (0, 0)


def test_add_counts_once_for_each_path_and_set_of_rows(feed, tmp_path):
    assert feed("north.csv", day(1), overlap="add") == feed("south.csv", day(1), overlap="add") == (2, 0)
    assert feed("north.csv", day(1), overlap="add") == feed("south.csv", day(1), overlap="add") == (0, 0)
    assert feed("today.csv", "value 1 0", overlap="add") == (2, 0)
    os.utime(tmp_path / "today.csv", (1, 1))
    with pytest.raises(po.ConflictError, match="Pass again="):
        feed("today.csv")
    assert (feed("today.csv", overlap="add"), feed("today.csv", again=True)) == ((0, 0), (2, 0))


def test_a_path_that_is_back_to_earlier_rows_is_a_question(feed):
    feed("a.csv", day(1))
    feed("a.csv", day(1, a=0), overlap="replace")
    with pytest.raises(po.ConflictError, match="has changed"):
        feed("a.csv", day(1))
    assert (feed("a.csv", overlap="replace"), feed("a.csv")) == ((2, 2), (0, 0))


@pytest.mark.parametrize(("scope", "left"), [("keys", [1, 4, 8, 16]), ("span", [1, 8, 16]), ("all", [8, 16])])
def test_scope_says_what_is_replaced(numbers, tmp_path, scope, left):
    numbers.feed(write(tmp_path, "a.csv", "time,key,value\n2026-03-01,a,1\n2026-03-02,a,2\n2026-03-02,b,4\n"))
    fix = write(tmp_path, "b.csv", "time,key,value\n2026-03-02,a,8\n2026-03-03,a,16\n")
    with pytest.raises(po.ConflictError, match=r"scope=.keys.*\(1\).*scope=.span.*\(2\).*scope=.all.*\(3\)"):
        numbers.feed(fix, overlap="replace")
    with pytest.raises(po.InputError, match="give both"):
        numbers.feed(fix, scope=scope)
    numbers.feed(fix, overlap="replace", scope=scope)
    assert values(numbers) == left


def test_a_window_at_one_path_replaces_its_span_and_keeps_what_came_before(numbers, tmp_path):
    for last in range(3, 8):
        days = [n for n in range(last - 2, last + 1) if (n, last) != (6, 7)]
        text = "time,key,value\n" + "".join(f"2026-03-0{n},k{n},{n}\n" for n in days)
        numbers.feed(write(tmp_path, "window.csv", text), overlap="replace")
    assert values(numbers) == [1, 2, 3, 4, 5, 7]


@pytest.mark.parametrize("names", ["aaa", "abc"])
def test_with_a_scope_a_snapshot_drops_the_ids_that_it_lacks(numbers, tmp_path, names):
    numbers.feed(write(tmp_path, "other.csv", "id,value\nz,100\n"), id="id")
    for name, rows in zip(names, ["a,1 b,2 c,4", "a,1 b,2 c,4 d,8", "d,8 b,16 e,32"], strict=True):
        file = write(tmp_path, f"{name}.csv", "id,value\n" + rows.replace(" ", "\n") + "\n")
        done = numbers.feed(file, id="id", overlap="replace", scope="all")
    assert (done.added, done.retracted, done.duplicates, values(numbers)) == (2, 3, 1, [8, 16, 32, 100])


def test_skipping_replaced_rows_may_leave_no_gap(numbers, tmp_path):
    lines = [f"2026-03-0{n},{n}\n" for n in (1, 2, 3, 4)]
    numbers.feed(write(tmp_path, "a.csv", "time,value\n" + "".join(lines[:2])))
    numbers.feed(write(tmp_path, "b.csv", "time,value\n2026-03-01,9\n" + "".join(lines[1:3])), overlap="replace")
    whole = write(tmp_path, "c.csv", "time,value\n" + "".join(lines))
    with pytest.raises(po.ConflictError, match="again="):
        numbers.feed(whole, overlap="replace", scope="all")
    numbers.feed(whole, overlap="replace", scope="all", again=True)
    assert values(numbers) == [1, 2, 3, 4]


def test_a_file_that_gains_ids_replaces_its_rows(feed):
    feed("a.csv", "user,time,value 1,2026-03-01,1 2,2026-03-02,1")
    with pytest.raises(po.ConflictError, match="same key and time"):
        feed("b.csv", "user,time,value 2,2026-03-02,1 3,2026-03-03,0", id="user")
    assert feed("b.csv", id="user", overlap="replace") == (2, 1)
    feed("plain.csv", "user,value 7,1 8,0", value="value")
    with pytest.raises(po.ConflictError, match="begins with the rows"):
        feed("named.csv", "user,value 7,1 8,0 9,0", id="user")


def test_a_retracted_id_stays_out_by_every_way_in(numbers):
    numbers.observe(5, id="bot", key="a")
    numbers.retract(id="bot")
    numbers.observe(5, id="bot", key="a")
    with numbers.batch() as batch:
        batch.observe(5, id="bot", key="a")
    records = [{"id": "bot", "key": "a", "value": 5}]
    assert (numbers.feed(records, id="id").duplicates, values(numbers)) == (1, [])
    assert [numbers.feed(records, id="id", again=True).added for _ in range(2)] == [1, 0]
    numbers.retract(id="bot")
    numbers.observe(6, id="bot", key="a")
    assert values(numbers) == [6]


def test_a_correction_keeps_the_key_and_time_that_it_leaves_out(numbers):
    numbers.feed([{"id": n, "key": f"k{n}", "time": f"2026-03-0{n}", "value": n} for n in (1, 2, 3)], id="id")
    assert numbers.feed([{"id": 1, "value": 10}, {"id": 3, "value": 3}], id="id", overlap="replace").duplicates == 1
    numbers.feed([{"id": 2, "value": 20, "key": "moved"}], id="id", overlap="replace")
    rows = [(row["key"], row["time"].day, row["value"]) for row in numbers.export().to_pylist()]
    assert rows == [("k3", 3, 3), ("k1", 1, 10), ("moved", 2, 20)]
    assert [each.key for each in numbers.posteriors()] == ["k1", "k3", "moved"]


def test_a_feed_cut_short_resumes(feed, monkeypatch):
    monkeypatch.setattr("posterity.engine.ingest.feed._CHAINED_ROWS", 4)
    commit_each = Writer.commit_each

    def interrupted(writer, *given, **named):
        if writer.log.head.number == 2:
            raise KeyboardInterrupt
        return commit_each(writer, *given, **named)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Writer, "commit_each", interrupted)
        feed("a.csv", "value 1 0 NA 1 1 0 0 1", commit_every=2)
    assert feed.stream.posterior().observations == 4
    assert feed("a.csv", commit_every=2) == (3, 0)
    assert feed.last.missing == 1
    assert feed("a.csv", commit_every=2) == feed("a.csv") == (0, 0)
    assert [entry.added for entry in feed.stream.log()] == [2, 2, 2, 1]
    assert feed.stream.export()["value"].to_pylist() == [1, 0, 1, 1, 0, 0, 1]


def test_two_writers_do_not_both_feed_one_file(feed, location, tmp_path, monkeypatch):
    parts = Feed._in_parts

    def after_a_rival(self, every):
        with po.Store(location) as other:
            other["s"].feed(tmp_path / "a.csv")
        return parts(self, every)

    monkeypatch.setattr(Feed, "_in_parts", after_a_rival)
    with pytest.raises(po.ConflictError, match="Another writer"):
        feed("a.csv", "value 1 0 1", commit_every=1)
    assert feed.stream.posterior().observations == 3


def test_the_hash_of_a_row_is_part_of_the_format():
    rows = Rows(2, {"value": np.array([1.5, 2.0]), "count": 1.0}, np.array([1, 0]), ["a", "b"], np.array([7, 8]))
    assert row_hashes(rows).tolist() == [2891832744438825057, 14350105440804760803]
    in_full = replace(rows, columns={**rows.columns, "count": np.ones(2), "unit": None}, ids=pa.nulls(2, pa.string()))
    assert row_hashes(in_full).tolist() == row_hashes(rows).tolist()
    assert row_hashes(replace(rows, columns={**rows.columns, "unit": pa.array(["u", None])}))[0] != row_hashes(rows)[0]


def test_events_clash_only_with_their_own_units(store, tmp_path):
    stream, line = store.new("u", "bernoulli", per_unit="max"), "time,key,unit,value\n2026-03-01,a,{},{}\n"
    stream.feed(write(tmp_path, "a.csv", line.format("ann", 0)), unit="unit")
    assert stream.feed(write(tmp_path, "b.csv", line.format("bob", 0))).added == 1
    assert stream.feed(write(tmp_path, "c.csv", line.format("bob", 0))).added == 0
    with pytest.raises(po.ConflictError, match="same key and time"):
        stream.feed(write(tmp_path, "d.csv", line.format("ann", 1)))


def test_a_corrected_event_keeps_its_date(store):
    stream = store.new("u", "bernoulli", per_unit="max")
    stream.observe(0, key="a", unit="ann", id="e", time="2026-03-01")
    before = stream.export().drop(["number", "commit", "value"])
    stream.observe(0, key="a", unit="ann", id="e")
    stream.observe(1, unit="ann", id="e", overlap="replace")
    assert (stream.export().drop(["number", "commit", "value"]), len(stream.log())) == (before, 2)


def test_a_column_that_was_one_of_several_is_not_counted_again(feed):
    assert feed("a.csv", "left,right,other 1,0,1 0,0,1", value=["left", "right"]) == (4, 0)
    with pytest.raises(po.ConflictError, match="other options"):
        feed("a.csv", value="right")
    assert feed("a.csv", value="other") == (2, 0)


def test_correcting_ids_spares_other_rows_in_their_span(numbers, tmp_path):
    numbers.feed(write(tmp_path, "a.csv", "time,value\n2026-03-02,1\n"))
    numbers.observe(2, time="2026-03-03")
    for value in (4, 8):
        file = write(tmp_path, "b.csv", f"id,time,value\nx,2026-03-01,{value}\ny,2026-03-04,{value}\n")
        numbers.feed(file, id="id", overlap="replace")
    numbers.feed({"id": ["x", "y"], "time": ["2026-03-01", "2026-03-04"], "value": [8, 16]}, id="id", overlap="replace")
    assert values(numbers) == [1, 2, 8, 16]


def test_a_large_input_may_name_the_latest_commit(numbers, miniature):
    numbers.feed(list(range(10)))
    assert numbers.feed(list(range(10, 17)), overlap="replace", commit=1).retracted == 10
    assert values(numbers) == list(range(10, 17))


@pytest.mark.parametrize("name", ["a.csv", "copy.csv"])
def test_the_note_s_advice_restores_a_file_without_doubling_it(feed, name):
    feed("a.csv", day(1))
    feed.stream.retract(key="a")
    feed(name, day(1))
    assert re.search(r"pass again=\S* and overlap=.replace", feed.last.notes[0])
    assert feed(name, again=True, overlap="replace") == (2, 1)


@pytest.mark.parametrize(
    ("other", "noted"), [("EU", True), ("eu.", True), ("ｅｕ", True), ("-eu", False), ("us", False)]
)
def test_keys_that_look_alike_are_kept_apart_with_a_note(feed, other, noted):
    change = feed.stream.feed({"key": ["eu", other], "value": [1, 0]})
    assert list(feed.stream.posteriors().keys) == ["eu", other]
    assert change.notes == [f'The keys "eu" and "{other}" look alike, but are kept apart.'] * noted


def test_a_correction_under_another_name_says_what_it_left_and_how_to_take_that_back(feed):
    feed("a.csv", "time,value 2026-03-01T01:00,1 2026-03-01T02:00,0 2026-03-01T03:00,0")
    assert feed("b.csv", "time,value 2026-03-01T02:00,1 2026-03-01T03:00,0", overlap="replace") == (2, 2)
    assert "still counted: 1 row of commit 1" in feed.last.notes[0]
    feed.stream.retract(commit=1)
    assert feed.stream.posterior().parameters == {"alpha": 2, "beta": 2}
