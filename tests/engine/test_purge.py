"""`purge` erases what was retracted, and changes no answer."""

from pathlib import Path

import pytest

import posterity as po
from posterity.engine import purge as purging

KEY, ID = "Zebulon-Quartermaine", "passport-X9931"


@pytest.fixture
def stream(store, tmp_path):
    """One person's rows among others', in a small commit, a run and a file's record; and then retracted."""
    stream = store.stream("s", "normal")
    stream.observe(1, key=KEY, id=ID)
    (tmp_path / "all.csv").write_text("key,value\n" + f"a,2\n{KEY},3\nb,4\n" * 400)
    stream.feed(tmp_path / "all.csv")
    stream.tag("fed")
    (tmp_path / "one.csv").write_text("value\n5\n6\n")
    stream.feed(tmp_path / "one.csv", as_key=KEY)
    stream.observe(7, key="a", id="kept")
    stream.feed([{"id": "kept", "value": 8}], id="id", overlap="replace")
    stream.retract(key=KEY)
    return stream


def answers(stream, **view):
    return [(each.key, each.parameters) for each in stream.posteriors(**view)]


def test_the_answers_and_the_commits_stay(store, stream):
    before, log = answers(stream), stream.log()
    done = store.purge("s")
    assert done[1:6] == (7, 404, 1, 1, log[-1].hash)
    assert answers(stream) == before
    assert [(key, found["kappa"]) for key, found in answers(stream, as_of="fed")] == [("a", 400), ("b", 400)]
    assert [(e.commit, e.time, e.source) for e in stream.log()[:6]] == [(e.commit, e.time, e.source) for e in log]
    assert log[-1].hash in stream.log()[-1].note
    assert (store.verify()[0].observations, list(store)) == (801, ["s"])
    assert store.purge("s").commit is None
    with pytest.raises(po.NotFoundError):
        stream.posterior(KEY)


def stored_bytes(store, location):
    if "://" not in location:
        return b"".join(path.read_bytes() for path in Path(location).parent.glob("store.db*"))
    with store._database.write() as session:
        session.cursor.execute("CHECKPOINT")
        files = "SELECT pg_read_binary_file(pg_relation_filepath(oid)) FROM pg_class WHERE relkind IN ('r', 'i', 't')"
        own = " AND relnamespace::regnamespace::text IN (current_schema(), 'pg_toast')"
        return b"".join(data for (data,) in session.cursor.execute(files + own).fetchall())


def test_the_text_is_gone_from_the_bytes(store, stream, location):
    assert all(text.encode() in stored_bytes(store, location) for text in (KEY, ID))
    store.purge("s")
    assert not any(text.encode() in stored_bytes(store, location) for text in (KEY, ID))


def test_what_was_erased_stays_out(store, stream, tmp_path):
    store.purge("s")
    assert stream.feed(tmp_path / "all.csv").added == stream.feed(tmp_path / "one.csv", as_key=KEY).added == 0
    stream.observe(1, key=KEY, id=ID)
    stream.observe(1, key="a", id=ID)
    records = [{"id": ID, "key": KEY, "value": 9}, {"id": "new", "key": "a", "value": 9}]
    done = stream.feed(records, id="id")
    assert (done.added, done.duplicates, [key for key, _ in answers(stream)]) == (1, 1, ["a", "b"])
    assert stream.feed(records, id="id", again=True).added == 1
    assert stream.feed([{"id": ID, "value": 10}], id="id", overlap="replace").retracted == 1
    assert store.verify()


def test_files_can_still_grow_and_be_replaced(store, stream, tmp_path):
    store.purge("s")
    with open(tmp_path / "all.csv", "a") as file:
        file.write("b,9\n")
    assert stream.feed(tmp_path / "all.csv", value="value").added == 1
    (tmp_path / "all.csv").write_text("key,value\na,1\n")
    assert stream.feed(tmp_path / "all.csv", overlap="replace").retracted == 801


def test_a_merge_brings_nothing_back(store, stream, tmp_path):
    store.backup(tmp_path / "backup.db")
    store.purge("s")
    with po.Store(tmp_path / "site.db") as site:
        site.feed("s", tmp_path / "all.csv", model="normal")
        site["s"].observe(1, key=KEY, id=ID)
    assert store.merge(tmp_path / "backup.db").added == store.merge(tmp_path / "site.db").added == 0


def test_an_open_store_elsewhere_sees_the_new_chain(store, stream, location):
    with po.Store(location) as other:
        theirs = other["s"]
        theirs.observe(1, key="b")
        assert len(theirs.export()) == 802
        store.purge("s")
        assert theirs.observe(1, key="b").observations == 402
        assert theirs.export() == stream.export()


def test_a_name_in_a_note_is_reported(store, stream):
    stream.observe(1, note=f"{KEY} asked to be forgotten")
    assert store.purge("s").notes == ["An erased name is still in the note, file name or settings of commit 7."]


def test_a_purge_that_fails_changes_nothing(store, stream, monkeypatch):
    log = stream.log()
    monkeypatch.setattr(purging, "_mentions", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        store.purge("s")
    assert (stream.log(), list(store), stream.observe(1, key="b").observations) == (log, ["s"], 401)
    assert store.verify()


def test_a_unit_that_was_retracted_is_erased_and_kept_out(store, location):
    stream = store.new("u", "bernoulli", per_unit="max")
    for unit in (KEY, "other"):
        stream.observe(0, key="a", unit=unit, id=f"{unit}/1")
    stream.retract(unit=KEY)
    stream.observe(1, unit=KEY, id=ID)
    assert store.purge("u").ids == 2
    stream.observe(1, key="a", unit=KEY)
    assert stream.feed([{"unit": KEY, "value": 1}, {"unit": "other", "value": 1}], unit="unit").duplicates == 1
    assert stream.posterior("a").parameters == {"alpha": 2, "beta": 1}
    assert KEY.encode() not in stored_bytes(store, location)
    assert store.verify()
