"""What ordinary operation does to a store: copies, restores, drops, signals and outages."""

import gc
import gzip
import os
import pickle
import shutil
import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from threading import Event

import numpy as np
import pytest
from servers import wait_until

import posterity as po
from posterity.cli.signals import stopping
from posterity.core import files
from posterity.storage import sqlite

FROZEN = Path(__file__).parents[1] / "formats" / "0.1.0.db.gz"

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX's files and signals")
linux = pytest.mark.skipif(sys.platform != "linux", reason="needs open file description locks")


@pytest.fixture
def coin(store):
    stream = store.stream("coin", "bernoulli")
    stream.observe(1)
    return stream


@pytest.fixture(params=["location", "postgres_url"])
def anywhere(request):
    return request.getfixturevalue(request.param)


def count(location):
    with po.Store(location) as store:
        return store["coin"].posterior().observations


def count_elsewhere(location):
    """By another process, which then closes the file."""
    script = "import sqlite3, sys; c = sqlite3.connect(sys.argv[1]); print(*next(c.execute(sys.argv[2]))); c.close()"
    command = [sys.executable, "-c", script, location, "SELECT observations FROM current_posteriors"]
    return int(subprocess.run(command, capture_output=True, check=True).stdout)


def open_files(location):
    """Those in the store's folder that this process holds, deleted or not. Other threads open others at any time."""
    held = set()
    for descriptor in Path("/proc/self/fd").iterdir():
        with suppress(FileNotFoundError):  # closed since the listing
            held.add(descriptor.readlink())
    return {path.name for path in held if path.parent == Path(location).resolve().parent}


@linux
def test_copying_an_open_stores_files_loses_no_commit(store, coin, location, tmp_path_factory):
    shutil.copytree(Path(location).parent, tmp_path_factory.mktemp("copy"), dirs_exist_ok=True)
    held = count_elsewhere(location)
    coin.observe(1)
    assert count_elsewhere(location) == held + 1


@linux
def test_closing_a_store_leaves_the_programs_own_connection_its_locks(store, coin, location):
    with closing(sqlite3.connect(location)) as own:
        own.execute("SELECT * FROM current_posteriors").fetchall()
        store.close()
        count_elsewhere(location)
        coin.observe(1)
        assert count_elsewhere(location) == 2


@linux
@pytest.mark.parametrize("end", ["closed", "forgotten"])
def test_a_store_that_is_closed_or_forgotten_leaves_no_wal_and_no_descriptor(location, end):
    (store := po.Store(location)).stream("coin", "bernoulli").observe(1)
    assert open_files(location) == {"store.db", "store.db-wal", "store.db-shm", "store.db-lock"}
    if end == "closed":
        store.close()
    else:
        del store
        gc.collect()
    assert not os.path.exists(f"{location}-wal")
    assert open_files(location) == set()


@posix
@pytest.mark.parametrize("how", ["move", "delete", "copy a backup", "copy the file"])
def test_a_store_whose_file_is_replaced_refuses_to_write(store, coin, location, tmp_path, how):
    backup = store.backup(tmp_path / "backup.db")
    store.close()
    earlier = shutil.copy(location, tmp_path / "earlier.db")
    coin.observe(1)
    store.close()
    coin.observe(1)
    if how == "move":
        os.replace(backup, location)
    elif how == "delete":
        os.remove(location)
    else:
        shutil.copy(backup if how == "copy a backup" else earlier, location)
        os.utime(location, (0, 0))  # the clock may not have ticked since the last checkpoint
    for _ in range(2):
        with pytest.raises(po.StoreError, match="replaced while it was open"):
            coin.observe(1)


@posix
def test_a_file_that_is_moved_while_open_gets_its_commits_and_its_successor_none(store, coin, location, tmp_path):
    store.close()
    earlier = shutil.copy(location, tmp_path / "earlier.db")
    coin.observe(1)
    os.rename(location, tmp_path / "moved.db")
    os.rename(earlier, location)
    store.close()
    assert (count(tmp_path / "moved.db"), count(location)) == (2, 1)


@linux
def test_a_backup_copied_over_an_open_store_is_not_mixed_with_it_on_closing(store, coin, location, tmp_path):
    backup = store.backup(tmp_path / "backup.db")
    coin.observe(1)
    shutil.copy(backup, location)
    store.close()
    assert Path(location).read_bytes() == backup.read_bytes()
    with pytest.raises(po.StoreError, match="posterity restore"):
        store.list()
    store.restore(backup)
    assert count(location) == 1


def test_checkpoints_and_a_touch_are_not_taken_for_a_replacement(store, coin, location):
    with closing(sqlite3.connect(location)) as other:
        for mode in ("PASSIVE", "TRUNCATE", "RESTART"):
            coin.feed(np.ones(5000))
            other.execute(f"PRAGMA wal_checkpoint({mode})").fetchall()
            coin.observe(1)
            os.utime(location, (0, 0))
            coin.observe(1)
    assert coin.posterior().observations == 15_007


@posix
def test_a_deleted_store_can_be_made_anew_while_the_old_one_is_open(coin, location):
    os.remove(location)
    with po.Store(location) as anew:
        assert anew.stream("calls", "poisson").observe(4).commit == 1
        assert [each.stream for each in anew.verify()] == ["calls"]


def test_a_backup_copied_over_a_crashed_store_is_refused_until_it_is_restored(store, coin, location, tmp_path):
    backup, crashed = store.backup(tmp_path / "backup.db"), tmp_path / "crashed.db"
    coin.observe(1)
    shutil.copy(f"{location}-wal", f"{crashed}-wal")
    shutil.copy(backup, crashed)
    with po.Store(crashed) as spoilt:
        with pytest.raises(po.StoreError, match="posterity restore"):
            spoilt.list()
        spoilt.restore(backup)
        assert spoilt["coin"].observe(1).observations == 2


def test_a_restore_is_seen_by_programs_that_have_the_store_open(anywhere, tmp_path):
    with po.Store(anywhere) as store, po.Store(anywhere) as running:
        store.stream("coin", "bernoulli").observe(1, key="a")
        backup, then = store.backup(tmp_path / "backup.db"), store.verify()
        coin, later = running["coin"], running.stream("later", "poisson")
        coin.observe(0, key="b")
        later.observe(3)
        before = backup.read_bytes()
        store.restore(backup)
        assert (store.verify(), backup.read_bytes()) == (then, before)
        store["coin"].observe(1, key="c")
        store.stream("other", "normal").observe(0.5)
        assert coin.observe(0, key="b").observations == 1
        assert [each.key for each in coin.posteriors()] == ["a", "c", "b"]
        with pytest.raises(po.NotFoundError):
            later.observe(3)
        assert [each.commits for each in store.verify()] == [3, 1]


def test_a_restore_makes_a_store_where_there_is_none(anywhere, tmp_path):
    with po.Store(tmp_path / "first.db") as first, po.Store(anywhere) as store:
        first.stream("coin", "bernoulli").observe(1)
        store.restore(first.backup(tmp_path / "backup.db"))
        assert store.verify() == first.verify()
        assert store.stream("next", "poisson").observe(2).commit == 1


@pytest.mark.parametrize("spoil", [lambda data: b"x" * 100 + data[100:], lambda data: data[:5000]])
def test_a_restore_mends_an_unreadable_store_and_keeps_what_was_there(store, coin, location, tmp_path, cli, spoil):
    store.backup(tmp_path / "backup.db")
    store.close()
    Path(location).write_bytes(spoilt := spoil(Path(location).read_bytes()))
    cli("restore backup.db --yes")
    assert count(location) == 1
    assert [file.read_bytes() for file in tmp_path.glob("store.db.damaged-??????")] == [spoilt]


def test_a_restore_that_is_refused_changes_nothing(store, coin, location, tmp_path, cli):
    for name in ("good.db", "bad.db"):
        store.backup(tmp_path / name)
    with closing(sqlite3.connect(tmp_path / "bad.db", isolation_level=None)) as bad:
        bad.execute("UPDATE commits SET note = 'forged'")
    with closing(sqlite3.connect(tmp_path / "app.db")) as app:
        app.execute("CREATE TABLE customers (name)")
    (tmp_path / "rows.csv").write_text("value\n1\n" * 50)
    coin.observe(1)
    assert "pass --yes" in cli.raw("restore good.db").err
    for words, complaint in {
        "missing.db --yes": "no backup",
        "rows.csv --yes": "not a Posterity store",
        "bad.db --yes": "damaged",
        "good.db --yes --db app.db": "not a Posterity store",
    }.items():
        assert complaint in cli.refused(f"restore {words}")
    assert count(location) == 2


def test_a_backup_of_the_first_release_is_restored_and_left_as_it_is(store, tmp_path):
    (backup := tmp_path / "old.db").write_bytes(data := gzip.decompress(FROZEN.read_bytes()))
    store.restore(backup)
    assert store.verify()
    assert backup.read_bytes() == data


def test_a_read_only_backup_of_the_first_release_opens(tmp_path, monkeypatch):
    for name in ("old.db", "upgraded.db"):
        (tmp_path / name).write_bytes(data := gzip.decompress(FROZEN.read_bytes()))
    with po.Store(tmp_path / "upgraded.db") as upgraded:
        wanted = upgraded.verify()
    monkeypatch.setattr(os, "access", lambda path, *_, **__: Path(path).name != "old.db")  # modes don't bind root
    with po.Store(tmp_path / "old.db") as old:
        assert old.verify() == wanted
        with pytest.raises(po.StoreError, match="read-only"):
            old.stream("new", "poisson")
    assert (tmp_path / "old.db").read_bytes() == data


def test_a_backups_folder_is_synced_after_its_rename(store, coin, tmp_path, monkeypatch):
    synced, sync = [], files.sync_folder
    monkeypatch.setattr(files, "sync_folder", lambda folder: (synced.extend(folder.glob("copy.db")), sync(folder)))
    assert [store.backup(tmp_path / "copy.db")] == synced


def test_an_unknown_error_is_not_called_damage(store, coin):
    with pytest.raises(po.StoreError, match="no such function") as caught, store._database.read() as session:
        session.cursor.execute("SELECT unheard_of()")
    assert not isinstance(caught.value, po.DamageError)


def test_a_drop_gives_back_its_space_and_leaves_none_of_its_bytes(store, coin, location, tmp_path):
    def held():
        return b"".join(file.read_bytes() for file in tmp_path.iterdir())

    store.feed("big", np.random.default_rng(0).normal(size=200_000), model="normal", as_key="a-persons-name")
    assert len(before := held()) > 1_500_000 and b"a-persons-name" in before
    store.drop("big")
    assert len(after := held()) < 200_000 and b"a-persons-name" not in after
    assert coin.observe(1).observations == 2


def test_a_drop_during_a_long_read_says_that_the_space_is_still_taken(store, coin, monkeypatch, caplog):
    monkeypatch.setattr(sqlite, "_READERS_PATIENCE", 0)
    store.stream("other", "poisson")
    next(reading := coin.observations())
    store.drop("other")
    reading.close()
    assert "not yet given back" in caplog.text
    assert list(store) == ["coin"]


def test_a_store_in_memory_is_private_shared_by_threads_and_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    store = po.Store(":memory:")
    coin, folder = store.stream("coin", "bernoulli"), store._database.path.parent
    coin.observe(0)
    next(reading := coin.observations())
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(coin.observe, [1] * 40))
    reading.close()
    store.close()
    assert (store["coin"].posterior().observations, po.Store(":memory:").list()) == (41, [])
    assert (repr(store), list(tmp_path.iterdir())) == ("Store(':memory:')", [])
    assert count(store.backup("kept.db")) == 41
    with pytest.raises(po.StoreError, match="one process"):
        pickle.dumps(coin)
    del store, coin, reading
    gc.collect()
    assert not folder.exists()


def test_a_store_and_a_stream_can_be_pickled_to_another_process(anywhere, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = "import pickle, sys; store, c = pickle.load(sys.stdin.buffer); c.observe(1); store['coin'].observe(1)"
    with po.Store(anywhere.removeprefix(f"{tmp_path}{os.sep}")) as store:
        sent = pickle.dumps((store, coin := store.stream("coin", "bernoulli")))
        subprocess.run([sys.executable, "-c", script], input=sent, cwd=tmp_path.parent, check=True)
        assert coin.posterior().observations == 2


@posix
def test_a_signal_is_handled_while_the_stops_own_lock_is_held():
    with stopping() as stop:
        with stop._cond:  # as inside `stop.wait`
            signal.raise_signal(signal.SIGINT)
        assert stop.wait(60) and isinstance(stop, Event)
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGTERM)


@linux
@pytest.mark.parametrize("command", ["observe coin 1", "feed coin -"])
def test_sigterm_ends_a_command_that_waits_for_another_writer(store, coin, location, command):
    script = "from posterity.cli import main, signals; signals._TO_FINISH = 0.2; main()"
    words = [sys.executable, "-c", script, *command.split(), "--db", location]
    with store._database.write(), subprocess.Popen(words, stdin=-1, stderr=-1, text=True, bufsize=1) as process:
        try:
            process.stdin.write("1\n")
            wait_until(lambda: f"WRITE {process.pid} " in Path("/proc/locks").read_text())
            process.terminate()
            assert process.wait(60) == 128 + signal.SIGTERM
            assert process.stderr.read().startswith("Stopped.")
        finally:
            process.kill()
    assert count(location) == 1
