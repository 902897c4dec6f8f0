"""The tests in this folder run on each back end."""

import pytest

import posterity as po
from posterity.engine.write import chain, commit
from posterity.storage import runs, snapshots


@pytest.fixture(params=["sqlite", "postgres"])
def location(request, tmp_path):
    return str(tmp_path / "store.db") if request.param == "sqlite" else request.getfixturevalue("postgres_url")


@pytest.fixture
def miniature(monkeypatch):
    """Runs, blocks and tails of a few rows, so that small tests cross every boundary that large stores do."""
    for name, size in {"RUN_ROWS": 20, "SMALL_ROWS": 4}.items():
        monkeypatch.setattr(commit, name, size)
    for name, size in {"TAIL_COMMITS": 3, "_TAIL_ROWS": 6}.items():
        monkeypatch.setattr(chain, name, size)
    for name, size in {"_SHARED_ROWS": 4, "_OWN_ROWS": 4, "_OWN_FROM": 3}.items():
        monkeypatch.setattr(runs, name, size)
    monkeypatch.setattr(snapshots, "_FEW_KEYS", 1)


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
