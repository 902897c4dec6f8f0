"""Files that release 0.1.0 fed are still known. The store beside this file was made by it, from `FILES`."""

import gzip
import os
from pathlib import Path

import pytest

import posterity as po
from posterity.engine.write.writer import Writer
from posterity.readers.source import Source

FILES = {
    "timed.csv": ("time,key,value\n2026-03-01,a,1\n2026-03-02,b,2\n2026-03-03,a,3\n", {}),  # fed as it grew
    "plain.csv": ("value\n4\n5\n", {}),
    "label.csv": ("value\n6\n7\n", {"as_key": "k", "as_time": "2026-04-01"}),
    "half.csv": ("time,value\n2026-05-01,8\n2026-05-02,9", {}),
    "gone.csv": ("time,value\n2026-06-01,10\n", {}),  # and retracted
    "ids.csv": ("id,value\nx,11\ny,12\n", {"id": "id"}),
}


@pytest.fixture
def location(tmp_path, monkeypatch):
    """The old store, with its records' paths moved to this test's folder."""
    monkeypatch.chdir(tmp_path)
    Path("old.db").write_bytes(gzip.decompress(Path(__file__).with_name("fed-by-0.1.0.db.gz").read_bytes()))
    with po.Store("old.db") as store, Writer(store["s"]._ledger) as writer:
        for name, fields in writer.log.tables.metadata_of("feed").items():
            writer.log.tables.remember("feed", name, fields | {"path": os.path.realpath(Path(fields["path"]).name)})
    for name, (text, _) in FILES.items():
        Path(name).write_text(text)
        os.utime(name, (1, 1))
    return "old.db"


def feed(store, name, text=None, **options):
    if text:
        Path(name).write_text(text)
    done = store.feed("s", name, model="normal", value="value", **FILES.get(name, ("", {}))[1], **options)
    return done.added, done.retracted


def test_untouched_files_are_known_without_being_parsed(store, monkeypatch):
    monkeypatch.setattr(Source, "chunks", lambda _: pytest.fail("parsed"))
    assert {feed(store, name) for name in [*FILES, *FILES]} == {(0, 0)}
    assert store.verify()


def test_their_rows_are_known_in_other_bytes(store):
    assert feed(store, "other.csv", "value;key;time\n3;a;2026-03-03\n1;a;2026-03-01\n2;b;2026-03-02\n") == (0, 0)
    assert feed(store, "back.csv", FILES["gone.csv"][0]) == (0, 0)
    with pytest.raises(po.ConflictError, match="begins with the rows of the file fed in commit 4"):
        feed(store, "longer.csv", "value\n4\n5\n6\n")


def test_they_may_grow_and_be_corrected(store):
    more = {"timed.csv": "2026-03-04,a,0\n", "plain.csv": "0\n", "label.csv": "0\n", "ids.csv": "z,0\n"}
    assert {feed(store, name, FILES[name][0] + line) for name, line in more.items()} == {(1, 0)}
    assert feed(store, "half.csv", FILES["half.csv"][0] + "9\n") == (1, 1)
    assert feed(store, "timed.csv", "time,key,value\n2026-03-01,a,5\n", overlap="replace") == (1, 4)


def test_they_count_once_in_a_merge_either_way(store):
    with po.Store("new.db") as new:
        for name in FILES:
            feed(new, name)
        assert (new.merge(store).added, store.merge(new).added) == (1, 0)  # the one that was observed
        assert len(new["s"].export()) == len(store["s"].export()) == 12
