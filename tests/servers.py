"""Real servers for tests and benchmarks: on 127.0.0.1, on free ports, in temporary folders.

Each pytest process starts its own when a test first needs it. Where one isn't installed its tests skip, except in CI.
"""

import importlib.util
import itertools
import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from posterity.connectors.dask.scheduler import local_cluster


class Absent(Exception):
    """A server, or its driver, is not installed."""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def dead_port():
    """A port that is ours, and on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
    return found


def _need(module):
    if not importlib.util.find_spec(module):
        raise Absent(f"the Python package {module} is not installed")
    return importlib.import_module(module)


class Server:
    """Runs within `with`. In between, `stop` and `start` restart it on the same port with the same data."""

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="posterity-server-"))  # pytest's own are closed to other users
        try:
            self.prepare()
            for attempts_left in (2, 1, 0):  # another process may take the port first
                self.port = free_port()
                try:
                    self.start()
                    return self
                except RuntimeError:
                    if not attempts_left:
                        raise
        except BaseException:
            shutil.rmtree(self.folder)
            raise

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def prepare(self):
        pass


class Postgres(Server):
    """`durable=False` spares the disk; what is committed still survives a kill of any process."""

    def __init__(self, durable=True):
        self.driver, self.durable, self.numbers = _need("psycopg"), durable, itertools.count()
        found = shutil.which("pg_ctl") or max(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"), default=None)
        if not found:
            raise Absent("PostgreSQL's server is not installed (apt-get install postgresql)")
        self.programs = Path(found).parent
        self.user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root

    def run(self, program, *arguments):
        command = [self.programs / program, "-D", self.folder / "data", *arguments]
        done = subprocess.run(command, user=self.user, cwd=self.folder, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(done.stderr + "".join(log.read_text() for log in self.folder.glob("log")))

    def prepare(self):
        if self.user:
            shutil.chown(self.folder, self.user)
        self.run("initdb", "-A", "trust", "-U", "postgres", "-E", "UTF8", "--no-locale", "--no-sync")
        rules = self.folder / "data" / "pg_hba.conf"
        rules.write_text("host all guarded 127.0.0.1/32 scram-sha-256\n" + rules.read_text())  # a role with a password

    def start(self):
        options = f"-c listen_addresses=127.0.0.1 -p {self.port} -k {self.folder} -c fsync={self.durable}"
        self.run("pg_ctl", "-o", options, "-l", self.folder / "log", "start")

    def stop(self):
        self.run("pg_ctl", "-m", "immediate", "stop")

    def url(self, database="postgres"):
        return f"postgresql://postgres@127.0.0.1:{self.port}/{database}"

    def sql(self, statement, url=None):
        with self.driver.connect(url or self.url(), autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    @contextmanager
    def database(self):
        """The URL of a new, empty database."""
        name = f"store{next(self.numbers)}"
        self.sql(f"CREATE DATABASE {name}")
        try:
            yield self.url(name)
        finally:
            self.sql(f"DROP DATABASE {name} WITH (FORCE)")


class Redis(Server):
    def __init__(self, **settings):
        self.driver, self.settings = _need("redis"), settings
        self.program = shutil.which("redis-server") or shutil.which("valkey-server")
        if not self.program:
            raise Absent("Redis is not installed (apt-get install redis-server)")

    def start(self):
        self.url, log = f"redis://127.0.0.1:{self.port}", self.folder / "log"
        log.write_text("")
        options = {"bind": "127.0.0.1", "port": self.port, "dir": self.folder, "logfile": log, "save": ""}
        options |= {"appendonly": "yes", "appendfsync": "always"} | self.settings
        self.process = subprocess.Popen([self.program, *(w for k, v in options.items() for w in (f"--{k}", str(v)))])
        wait_until(lambda: self.process.poll() is not None or "Ready to accept" in log.read_text())
        if self.process.poll() is not None:
            raise RuntimeError(log.read_text())
        self.client = self.driver.Redis.from_url(self.url, decode_responses=True)

    def stop(self):
        self.client.close()
        self.process.kill()
        self.process.wait()


def dask_cluster(workers=2):
    _need("distributed")
    return local_cluster(workers)


def _served(make, **options):
    try:
        server = make(**options)
    except Absent as reason:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(str(reason))
    with server as running:
        yield running


@pytest.fixture(scope="session")
def postgres_server():
    yield from _served(Postgres, durable=False)


@pytest.fixture
def postgres_url(postgres_server):
    with postgres_server.database() as url:
        yield url


@pytest.fixture(scope="session")
def redis_server():
    yield from _served(Redis)


@pytest.fixture(scope="module")
def cluster():
    """Stopped after each module: its scheduler runs threads in this process, which other tests fork and inspect."""
    yield from _served(dask_cluster)
