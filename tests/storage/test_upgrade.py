"""Format 0001 becomes the latest whole, or not at all."""

import gzip
import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

import posterity as po
from posterity.storage import checksums, open_database
from posterity.storage.database import Session

FROZEN = Path(__file__).parents[1] / "formats" / "0.1.0.db.gz"
KEPT = ["commits", "keys", "runs", "blocks", "id_pieces"]
VIEWS = [
    f"SELECT stream, key, commit_number, observations, CAST(parameters AS text) FROM {view}"
    for view in ("posteriors", "current_posteriors")
]


def ask(location, *queries):
    """Without upgrading the store."""
    with closing(open_database(location)) as database, Session(database, writes=False) as session:
        return [sorted(session.cursor.execute(query).fetchall(), key=repr) for query in queries]


@pytest.fixture(params=["sqlite", "postgres"])
def old(request, tmp_path, monkeypatch):
    """The frozen store, with a consumer's position, and a view of the user's own."""
    (path := tmp_path / "old.db").write_bytes(gzip.decompress(FROZEN.read_bytes()))
    position = 1, "position", "events", '{"id": [5, 0]}'
    own_view = "CREATE VIEW mine AS SELECT stream, observations FROM current_posteriors"
    with closing(sqlite3.connect(path, isolation_level=None)) as file:
        file.execute("INSERT INTO memos VALUES (?, ?, ?, ?, ?)", (*position, checksums.text_crc(*position)))
        file.execute(own_view)
        if request.param == "sqlite":
            return str(path)
        from alembic import command

        url, upgrade = request.getfixturevalue("postgres_url"), command.upgrade
        with monkeypatch.context() as patch, closing(open_database(url)) as database:
            patch.setattr(command, "upgrade", lambda config, _: upgrade(config, "0001"))
            with database.write() as session:
                for table in ["streams", "snapshots", "memos", *KEPT]:
                    for row in file.execute(f"SELECT * FROM {table}"):
                        session.cursor.execute(f"INSERT INTO {table} VALUES ({', '.join(['%s'] * len(row))})", row)
                session.cursor.execute(own_view)
    return url


def test_an_upgrade_keeps_every_row_and_both_views(old):
    queries = [*VIEWS, "SELECT * FROM mine", *(f"SELECT * FROM {table}" for table in KEPT)]
    before = ask(old, "SELECT * FROM memos", *queries)
    with po.Store(old) as store:
        assert len(store.verify()) == 14
        assert ask(old, "SELECT * FROM metadata", *queries) == before
        assert store["bernoulli"].observe(1, key="a").commit == 5
        assert store.verify("bernoulli")


KILLED = """
import os, signal, sys, posterity
from alembic import op
op.drop_table = lambda *_: os.kill(os.getpid(), signal.SIGKILL)  # the migration's last step
posterity.Store(sys.argv[1]).list()
"""


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_an_upgrade_that_is_killed_leaves_the_old_format(old):
    queries = "SELECT * FROM alembic_version", "SELECT * FROM memos", "SELECT * FROM snapshots", *VIEWS
    before = ask(old, *queries)
    assert subprocess.run([sys.executable, "-c", KILLED, old], timeout=60).returncode == -signal.SIGKILL
    assert ask(old, *queries) == before
    with po.Store(old) as store:
        assert len(store.verify()) == 14
