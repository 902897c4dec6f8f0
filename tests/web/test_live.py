"""A real server on loopback: killed under load, and told to stop."""

import itertools
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from urllib.parse import urlsplit

import posterity as po
from tests.web.conftest import TOKEN


def test_nothing_acknowledged_is_lost_when_the_server_is_killed(server, store):
    stream, ids, acknowledged = store.stream("s", "bernoulli"), itertools.count(), []

    def client(_):
        connection = HTTPConnection(urlsplit(server.address).netloc, timeout=60)
        try:
            while len(acknowledged) < 500:
                body = f'{{"value": 1, "id": "{(id := next(ids))}"}}'
                connection.request("POST", "/streams/s/observations", body, {"Authorization": f"Bearer {TOKEN}"})
                assert b'"added":1' in connection.getresponse().read()
                acknowledged.append(str(id))
            server.kill()
        except OSError, HTTPException:
            pass
        finally:
            connection.close()

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(client, range(16)))
    stored = stream.export()["id"].to_pylist()
    assert len(stored) == len(set(stored)) >= len(acknowledged) >= 500
    assert set(acknowledged) <= set(stored)
    assert store.verify()[0].commits < len(stored)


def test_sigterm_leaves_every_commit_in_the_file_although_a_client_has_stalled(server, location):
    place, headers = urlsplit(server.address), {"Authorization": f"Bearer {TOKEN}"}
    with socket.create_connection((place.hostname, place.port)) as stalled:
        stalled.sendall(
            b"POST /streams/s/observations HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n"
            b"Authorization: Bearer %s\r\n\r\n1" % TOKEN.encode()
        )
        connection = HTTPConnection(place.netloc, timeout=60)
        for request in [("PUT", "/streams/s", "bernoulli"), *[("POST", "/streams/s/observations", "1")] * 20]:
            connection.request(*request, headers)
            connection.getresponse().read()
        server.terminate()
        assert server.wait(60) == 128 + signal.SIGTERM
    assert (server.stderr.read(), Path(f"{location}-wal").exists()) == ("Stopped.\n", False)
    with po.Store(location) as store:
        assert store["s"].posterior().observations == 20
