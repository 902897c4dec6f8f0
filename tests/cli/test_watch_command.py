"""`watch` as a command, and posting to a receiver on loopback."""

import json
import os
import random
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from servers import Postgres, _served, free_port, wait_until

import posterity as po
from posterity.connectors import webhook


@contextmanager
def receiver(answer, port=0):
    """`answer` is given each request, and returns its status; or None, to hang up."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self):
            if not (body := self.rfile.read(int(self.headers["Content-Length"]))):
                return  # the watcher was killed
            self.event = json.loads(body)
            if (status := answer(self)) is None:
                self.close_connection = True
                return
            self.send_response(status, "hunter2")
            self.send_header("Location", "/elsewhere")
            self.send_header("Content-Length", "0")
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
        server.handle_error = lambda *_: None
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.fixture
def fleet(store):
    stream = store.new("s", "bernoulli")
    stream.feed({"key": ["a", "b\u202e"], "value": [50, 50], "trials": [100, 100]})
    return stream


def test_once_prints_lines_or_an_array_and_exits_with_3_if_it_raised(cli, fleet):
    lines, array = (cli.raw(f"watch s --above 0.1 --after 0 --once {form}") for form in ("", "--format json"))
    assert (lines.status, array.status, lines.out.isascii()) == (3, 3, True)
    assert list(map(json.loads, lines.out.splitlines())) == json.loads(array.out)
    assert json.loads(array.out)[0].keys() >= {"id", "event", "stream", "key", "commit", "time", "posterior"}
    assert (cli("watch s --once"), cli.text("watch s --once")) == ([], "")
    assert len(cli("watch s --after 0 --once")) == 2


def test_a_receiver_that_fails_gets_every_event_in_order_and_no_secret_is_told(fleet, location, caplog, monkeypatch):
    monkeypatch.setattr(webhook, "TIMEOUT", 1)
    port, got, answers, released = free_port(), [], iter([None, 500, 307, "slow", 200, 429, 204]), threading.Event()

    def answer(request):
        got.append((request.event["key"][0], request.path, request.headers["Authorization"]))
        assert request.headers["Idempotency-Key"] == request.event["id"]
        if (status := next(answers)) == "slow":
            fleet.observe(1, key="writers-go-on")
            released.wait(60)
            return None
        return status

    events = fleet.watch(after=0, once=True, name="n", post=f"http://me:hunter2@127.0.0.1:{port}/hunter2?t=hunter2")
    waits = [events.step() for _ in range(3)]
    assert waits == [0, 0.1, 0.2]
    with receiver(answer, port):
        while (step := events.step()) is not None:
            if not isinstance(step, float):
                events.hand_over(step)
        released.set()
    assert got == [(key, "/hunter2?t=hunter2", "Basic bWU6aHVudGVyMg==") for key in "aaaaabb"]
    for words in ("refused", "answered 500", "redirects aren't followed", "silent"):
        assert words in caplog.text
    assert "hunter2" not in caplog.text
    assert not any(b"hunter2" in path.read_bytes() for path in Path(location).parent.glob("*-wal"))


@pytest.mark.parametrize(
    "url", ["hunter2", "ftp://127.0.0.1/hunter2", "http://me:hunter2/@127.0.0.1", "http:///hunter2"]
)
def test_a_bad_url_is_refused_unseen(cli, fleet, url):
    message = cli.refused(f"watch s --once --post {url}")
    assert "needs a URL" in message
    assert "hunter2" not in message


KILLED = """
import os, sys, posterity as po
from posterity.verbs.watching import watch
watch.SAVE_EVERY = 0
with po.Store(sys.argv[1]) as store:
    store["s"].watch(above=0.5)
while sys.stdin.readline():  # a fork for each life spares the imports
    if not (child := os.fork()):
        print(os.getpid(), flush=True)
        for _ in po.Store(sys.argv[1])["s"].watch(above=0.5, name="pager", after=0, post=sys.argv[2]):
            pass
    os.waitpid(child, 0)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="It forks.")
def test_killing_a_named_watcher_at_random_moments_loses_no_event(store, location):
    stream, rng, got, life = store.new("s", "normal-mean sigma=1"), random.Random(0), [], {}

    def answer(request):
        if len(got) >= life["until"] and life["before"]:
            return None
        got.append(request.event["id"])
        return 200

    def swing():
        size = len(stream.log())
        stream.feed({"key": list("abcde"), "value": [(-2.0) ** size * 10] * 5})

    with receiver(answer) as address:
        command = [sys.executable, "-c", KILLED, location, f"http://{address}/"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as p:
            for last in [False] * 20 + [True]:
                swing()
                expected = [each.id for each in stream.watch(above=0.5, after=0, once=True)]
                life.update(until=len(got) + rng.randrange(5), before=rng.random() < 0.5 and not last)
                p.stdin.write(b"\n")
                p.stdin.flush()
                child = int(p.stdout.readline())
                try:
                    wait_until(lambda: expected[-1] in got or (not last and len(got) >= life["until"]))  # noqa: B023
                    threading.Event().wait(rng.random() / 100)
                finally:
                    os.kill(child, signal.SIGKILL)
    assert list(dict.fromkeys(got)) == expected
    assert len(expected) == 105
    assert len(got) <= 105 + 21  # at most the event in hand is sent again


def test_another_process_s_commit_is_printed_and_sigterm_keeps_the_place(fleet, location):
    command = [sys.executable, "-m", "posterity", "watch", "s", "--name", "n", "--after", "0", "--db", location]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            assert [json.loads(process.stdout.readline())["commit"] for _ in range(2)] == [1, 1]
            fleet.observe(1, key="c")
            assert json.loads(process.stdout.readline())["key"] == "c"
        finally:
            process.terminate()
        assert (process.wait(), process.stderr.read()) == (143, b"")
    assert list(fleet.watch(name="n", once=True)) == []


@pytest.fixture
def own_postgres():
    yield from _served(Postgres, durable=False)


def test_an_outage_of_the_store_is_waited_out(own_postgres, caplog):
    with po.Store(own_postgres.url()) as store:
        stream = store.new("s", "bernoulli")
        events = stream.watch(above=0.1, name="n")
        stream.observe(50, trials=100)
        own_postgres.stop()
        assert [events.step(), events.step()] == [0.05, 0.1]
        own_postgres.start()
        assert next(events).event == "raised"
    assert "keeps trying" in caplog.text
