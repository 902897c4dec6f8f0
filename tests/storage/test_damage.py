"""Damage, full disks and files that aren't stores: a clear error, and never a wrong answer."""

import os
import random
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest

import posterity as po
from posterity.storage.commits import hashed


def sql(path, statement, *values):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        return connection.execute(statement, values).fetchall()


def answers(store):
    yield lambda: store["s"].posteriors().to_json()
    for view in ({}, {"as_of": "t"}, {"at": 3000}, {"until": "2026-01-02"}, {"half_life": "1d"}):
        yield lambda view=view: store["s"].posterior("a", **view).parameters
    yield lambda: store["s"].export().to_pydict()
    yield lambda: store["s"].log()


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    path, rng = tmp_path_factory.mktemp("sound") / "store.db", np.random.default_rng(0)
    with po.Store(path) as store:
        stream = store.stream("s", po.Normal())
        stream.observe(1, key="a", id="x")
        times = np.datetime64("2026-01-01") + np.arange(5000).astype("m8[m]")
        stream.feed({"key": rng.choice(list("aaabc"), 5000), "value": rng.normal(size=5000), "time": times})
        stream.tag("t")
        stream.retract(number=[5, 9])
        stream.observe(2, key="a")
        return path, [ask() for ask in answers(store)]


@pytest.fixture
def path(sound, tmp_path):
    return shutil.copy(sound[0], tmp_path / "copy.db")


def errors_or_right_answers(path, right):
    """Gives how many questions were refused."""
    refused = 0
    with po.Store(path) as store:
        for ask, wanted in zip(answers(store), right, strict=True):
            try:
                assert ask() == wanted
            except po.PosterityError:
                refused += 1
        try:
            store.verify()
        except po.PosterityError:
            return refused + 1
    assert not refused, "verify passed a store that can't be read"
    return 0


def test_a_flipped_byte_is_an_error_or_harmless(sound, path):
    data, rng, noticed = sound[0].read_bytes(), random.Random(0), 0
    places = [at for at, byte in enumerate(data) if byte]
    small = [at for at in places if data[at // 4096 * 4096] == 0x0A]  # pages of commits, keys and posteriors
    for at in rng.sample(places, 20) + rng.sample(small, int(os.environ.get("FLIPS", 60))):
        path.write_bytes(data[:at] + bytes([data[at] ^ 1 << rng.randrange(8)]) + data[at + 1 :])
        noticed += bool(errors_or_right_answers(path, sound[1]))
    assert noticed > 50


def test_a_posterior_that_damage_hides_is_not_replaced_by_an_older_one(sound, path):
    data = sound[0].read_bytes()
    page = 4096 * (sql(path, "SELECT rootpage FROM sqlite_master WHERE name = 'snapshots'")[0][0] - 1)
    for at in [page + 4, *range(page + 8, page + 16)]:  # the page's count of rows, and where four of them are
        for bit in range(8):
            path.write_bytes(data[:at] + bytes([data[at] ^ 1 << bit]) + data[at + 1 :])
            assert errors_or_right_answers(path, sound[1])


@pytest.mark.parametrize("kept", [0.001, 0.3, 0.9])
def test_a_truncated_file_is_an_error(sound, path, kept):
    os.truncate(path, int(path.stat().st_size * kept))
    assert errors_or_right_answers(path, sound[1])


@pytest.mark.parametrize(
    ("tampering", "commit"),
    [
        ("UPDATE commits SET note = 'forged' WHERE number = 3", 3),
        ("DELETE FROM commits WHERE number = 2", 2),
        ("DELETE FROM commits WHERE number = 4", 4),
        ("UPDATE blocks SET data = zeroblob(length(data)) WHERE run = 2 AND field = 5", 2),
        ("DELETE FROM blocks WHERE run = 2 AND field = 2 AND position = 0", 2),
        ("UPDATE keys SET name = 'z' WHERE name = 'b'", 2),
        ("UPDATE snapshots SET parameters = '{}' WHERE commit_number >= 3", 3),
        ("UPDATE snapshots SET observations = 9 WHERE commit_number = 4", 4),
        ("DELETE FROM snapshots WHERE commit_number = 1", 1),
    ],
)
def test_verify_names_the_first_damaged_commit(path, tampering, commit):
    sql(path, tampering)
    with po.Store(path) as store, pytest.raises(po.DamageError, match=f"first damaged at commit {commit};"):
        store.verify()


def test_a_commit_that_is_hashed_again_breaks_the_chain(path):
    row = list(sql(path, "SELECT * FROM commits WHERE number = 3")[0])
    row[13] = "forged"
    sql(path, "UPDATE commits SET note = 'forged', hash = ? WHERE number = 3", hashed(row))
    with po.Store(path) as store, pytest.raises(po.DamageError, match="link"):
        store.verify()


def test_a_damaged_block_leaves_earlier_commits_readable(path):
    sql(path, "UPDATE blocks SET data = zeroblob(length(data)) WHERE run = 2")
    with po.Store(path) as store:
        assert store["s"].posterior("a", as_of=1).observations == 1
        with pytest.raises(po.DamageError, match="commit 2"):
            store["s"].posterior("a", at=100)


def test_other_files_are_refused_and_left_alone(tmp_path):
    (tmp_path / "text").write_text("time,value\n" * 50)
    (tmp_path / "byte").write_text("x")
    sql(tmp_path / "other", "CREATE TABLE streams (name)")
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    for file in before:
        with po.Store(file) as store, pytest.raises(po.StoreError, match="not a Posterity store"):
            store.stream("s", "normal")
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before
    for place in (tmp_path, tmp_path / "no" / "folder.db"):
        with pytest.raises(po.StoreError):
            po.Store(place).stream("s", "normal")


def test_a_store_from_a_newer_release_is_refused(path):
    sql(path, "UPDATE alembic_version SET version_num = '9999'")
    with po.Store(path) as store, pytest.raises(po.StoreError, match="newer release"):
        store["s"]


def run_script(script, path):
    done = subprocess.run([sys.executable, "-c", script, str(path)], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX resource limits")
def test_a_full_disk_loses_nothing_that_was_there(sound, path):
    script = """if True:
        import resource, sys, numpy, posterity
        stream = posterity.Store(sys.argv[1])["s"]
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, resource.RLIM_INFINITY))
        try:
            stream.feed(numpy.random.default_rng(0).normal(size=500_000))
        except posterity.StoreError as error:
            print(error)
    """
    assert "disk full" in run_script(script, path)
    assert errors_or_right_answers(path, sound[1]) == 0


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_a_read_only_folder_refuses_writes_and_serves_a_backup(path):
    script = """if True:
        import os, sys, tempfile, posterity
        with tempfile.TemporaryDirectory() as folder, posterity.Store(sys.argv[1]) as store:
            store["s"].posterior("a").parameters
            store["s"].observe(1)  # loads its code, which the other user may not be able to read
            copy = posterity.Store(store.backup(folder + "/copy.db"))
            store.close()
            os.chmod(folder, 0o555)
            user = os.geteuid()
            os.seteuid(user or 65534)  # permissions don't bind root
            try:
                print(copy["s"].posterior("a", as_of=1).observations)
                copy["s"].observe(1)
            except posterity.StoreError as error:
                print(error)
            os.seteuid(user)
    """
    count, message = run_script(script, path).splitlines()
    assert count == "1"
    assert "Can't write" in message and "Permission denied" in message
