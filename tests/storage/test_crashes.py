"""SIGKILL at random moments, and many processes at once. CRASH_ROUNDS sets how many kills of each kind."""

import os
import random
import signal
import subprocess
import sys
import time

import pytest

import posterity as po

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and SIGKILL")
ROUNDS = int(os.environ.get("CRASH_ROUNDS", 12))
ROWS, EVERY = 30_000, 700

# One process loads the package, then forks a victim for each line of its input, and reports what that one acknowledged.
FORKER = """
import os, signal, sys, time
import alembic.command, alembic.ddl, pyarrow.csv, pyarrow.compute, posterity as po, posterity.engine.ingest.feed
po.Store, po.Bernoulli()

def work(kind, path, file, say):
    store = po.Store(path)
    if kind == "migrate":
        store.stream("s", "bernoulli").observe(1)
        say(1)
    elif kind == "observe":
        stream = store["s"]
        while True:
            say(stream.observe(1).observations)
            say(stream.observe(1, 1).observations)
    else:
        say(store["s"].feed(file, commit_every=int(kind) or None).added)

for line in sys.stdin:
    kind, path, file, delay = line.rstrip("\\n").split("\\t")
    reader, writer = os.pipe()
    if not (victim := os.fork()):
        try:
            work(kind, path, file, lambda count: os.write(writer, b"%d " % count))
        finally:
            os._exit(sys.exc_info()[0] is not None)
    os.close(writer)
    began = time.monotonic()
    if float(delay):
        time.sleep(float(delay))
        os.kill(victim, signal.SIGKILL)
    with open(reader) as said:
        acknowledged = [0, *said.read().split()][-1]
    print(acknowledged, os.waitstatus_to_exitcode(os.waitpid(victim, 0)[1]), time.monotonic() - began, flush=True)
"""


@pytest.mark.parametrize(
    "kind", ["observe", "migrate", "0", str(EVERY)], ids=["observe", "migrate", "feed", "cut-feed"]
)
def test_a_kill_loses_no_acknowledged_commit_and_leaves_no_partial_one(tmp_path, kind):
    file, rng = tmp_path / "rows.csv", random.Random(kind)
    file.write_text("value\n" + "1\n0\n0\n" * (ROWS // 3))
    with subprocess.Popen([sys.executable, "-c", FORKER], stdin=-1, stdout=-1, text=True, bufsize=1) as forker:

        def victim(path, delay):
            if kind != "migrate":
                with po.Store(path) as store:
                    store.stream("s", "bernoulli")
            print(kind, path, file, delay, sep="\t", file=forker.stdin)
            acknowledged, status, seconds = forker.stdout.readline().split()
            assert int(status) in (0, -signal.SIGKILL)
            return int(acknowledged), float(seconds)

        lifetime = 0.2 if kind == "observe" else victim(tmp_path / "undisturbed.db", 0)[1] * 1.1
        for round in range(ROUNDS):
            path = tmp_path / f"{round}.db"
            acknowledged, _ = victim(path, rng.uniform(1e-4, lifetime))
            with po.Store(path) as store:
                stream = store.stream("s", "bernoulli")
                held = stream.posterior().observations
                assert store.verify()[0].observations == held >= acknowledged
                if kind in ("observe", "migrate"):
                    assert held <= acknowledged + 2 and held % 3 != 2
                else:
                    assert held == ROWS or held % (int(kind) or ROWS) == 0
                    assert stream.feed(file).added == ROWS - held
                    assert stream.posterior().parameters == {"alpha": 1 + ROWS // 3, "beta": 1 + ROWS // 3 * 2}


def test_eight_processes_lose_nothing(location):
    script = """if True:
        import multiprocessing, sys, posterity as po
        def work():
            stream = store.stream("s", "bernoulli")
            for _ in range(500):
                stream.observe(1)
        store = po.Store(sys.argv[1])
        workers = [multiprocessing.get_context("fork").Process(target=work) for _ in range(8)]
        for worker in workers: worker.start()
        for worker in workers: worker.join()
        sys.exit(any(worker.exitcode for worker in workers))
    """
    subprocess.run([sys.executable, "-c", script, location], check=True, timeout=300)
    with po.Store(location) as store:
        assert store["s"].posterior().parameters == {"alpha": 4001, "beta": 1}
        assert store.verify()[0].commits == 4000


@pytest.mark.parametrize("end", [signal.SIGINT, signal.SIGTERM, "maybe\n1\n", ""])
def test_a_live_pipe_commits_as_lines_come_and_keeps_them(store, location, end):
    stream = store.stream("s", "bernoulli")
    command = [sys.executable, "-m", "posterity", "feed", "s", "-", "--db", location]
    with subprocess.Popen(command, stdin=-1, stdout=-1, stderr=-1, text=True, bufsize=1) as feed:
        for count in (1, 2):
            feed.stdin.write("H\n")
            deadline = time.monotonic() + 60
            while stream.posterior().observations < count and time.monotonic() < deadline:
                time.sleep(0.01)
            assert stream.posterior().observations == count
        if isinstance(end, str):
            out, err = feed.communicate("T\n" + end, timeout=60)
        else:
            feed.send_signal(end)
            feed.wait(60)
            out, err = feed.communicate()
    kept = 3 if isinstance(end, str) else 2
    assert stream.posterior().observations == kept
    assert f"{kept} observations" in (err if end else out)
    assert feed.returncode == (bool(end) if isinstance(end, str) else 128 + end)
