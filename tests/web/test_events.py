"""Server-sent events, from a real server on loopback."""

import json
import re
import subprocess
import sys
from contextlib import closing, contextmanager
from http.client import HTTPConnection

import pytest
from servers import wait_until

SERVE = """
from posterity.cli import main
from posterity.web import events
events.LISTENERS, events.KEEP_ALIVE = 2, 0.2
main()
"""


@pytest.fixture
def server(location, store):
    store.new("s", "bernoulli").feed({"key": ["a", "b"], "value": [50, 50], "trials": [100, 100]})
    command = [sys.executable, "-c", SERVE, "serve", "--port", "0", "--db", location]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            process.address = re.search(r"127\.0\.0\.1:\d+", process.stderr.readline())[0]
            yield process
        finally:
            process.kill()
        assert process.stderr.read() in ("", "Stopped.\n")


@contextmanager
def listening(server, query, last=None, stream="s"):
    with closing(HTTPConnection(server.address, timeout=60)) as connection:
        connection.request("GET", f"/streams/{stream}/watch?{query}", headers={"Last-Event-ID": last} if last else {})
        with connection.getresponse() as answer:
            yield answer


def message(answer):
    lines = iter(lambda: answer.readline().decode().rstrip("\n"), "")
    return dict(line.split(": ", 1) for line in lines)


def next_event(answer):
    while "data" not in (found := message(answer)):
        assert found
    return found


def status(server, query, **options):
    with listening(server, query, **options) as answer:
        answer.read()
        return answer.status


def test_a_listener_goes_on_from_its_last_id(server, store):
    expected = [each.to_json() for each in store["s"].watch(above=0.1, after=0, once=True)]
    with listening(server, "above=0.1&after=0&once") as answer:
        assert answer.headers["Content-Type"].startswith("text/event-stream")
        start, *events = iter(lambda: message(answer), {})
    assert [(each["id"], each["event"], json.loads(each["data"])) for each in events] == [
        (each["id"], "raised", each) for each in expected
    ]
    for last, following in ((start, events), (events[0], events[1:]), (events[1], [])):
        with listening(server, "above=0.1&once", last["id"]) as answer:
            assert list(iter(lambda: message(answer), {}))[1:] == following

    assert [status(server, query) for query in ("post=http://127.0.0.1/", "name=n", "above=x")] == [400] * 3
    assert (status(server, "", last="nonsense"), status(server, "", stream="none")) == (400, 404)


def test_listeners_are_bounded_kept_alive_and_let_go(server, store):
    with listening(server, "") as first:
        with listening(server, "key=b") as second:
            assert status(server, "once") == 503
            assert (list(message(first)), message(first)) == (["id"], {"": "keep-alive"})
            store["s"].observe(1, key="b")
            assert [json.loads(next_event(each)["data"])["commit"] for each in (first, second)] == [2, 2]
        wait_until(lambda: status(server, "once") == 200)

        store.new("t", "bernoulli")
        with listening(server, "", stream="t") as third:
            store.drop("t")
            assert next_event(third)["event"] == "error"
        server.terminate()
        first.read()  # which would raise had the answer been cut short
    server.wait(60)
