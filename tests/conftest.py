import io
import json
import shlex
import sys
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

import posterity as po
from posterity.cli import run

pytest_plugins = ["servers"]

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=25, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture
def location(tmp_path):
    """Where the test's store is. The store's own tests override this to run on each back end."""
    return str(tmp_path / "store.db")


@pytest.fixture
def store(location):
    with po.Store(location) as opened:
        yield opened


class Done(NamedTuple):
    status: int
    out: str
    err: str


class Cli:
    """The command line, in this process."""

    def raw(self, line):
        out, err = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True), io.StringIO()
        with redirect_stdout(out), redirect_stderr(err):
            status = run(shlex.split(line))
        return Done(status, out.buffer.getvalue().decode(), err.getvalue())

    def text(self, line):
        done = self.raw(line)
        assert done.status == 0, done.err
        return done.out

    def __call__(self, line):
        return json.loads(self.text(f"{line} --format json"))

    def refused(self, line):
        done = self.raw(line)
        assert (done.status, done.out) == (1, ""), done
        return done.err


@pytest.fixture
def cli(location, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("POSTERITY_DB", location)
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO()))
    return Cli()
