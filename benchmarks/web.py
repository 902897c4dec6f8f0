"""Posting over loopback beside a plain FastAPI handler; and plotting a long history beside a short one.

Both servers run under uvicorn in a process of their own, and sync SQLite's write-ahead log before they answer.
The load comes from this process. Posterity's server is killed at the end, and what it acknowledged is counted.
"""

import asyncio
import json
import socket
import sqlite3
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import numpy as np
from harness import report, run, side_by_side, sized

import posterity as po

CLIENTS = 64


def plain_server(file: str, port: str) -> None:
    """A row and its key's new posterior in one commit. It blocks the loop, which spares it a thread and a lock."""
    import uvicorn
    from fastapi import FastAPI
    from pydantic import BaseModel

    class Observation(BaseModel):
        key: str
        value: int
        id: str | None = None

    app, database = FastAPI(), sqlite3.connect(file)
    database.executescript("""
        PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA fullfsync=ON;
        CREATE TABLE observations (time REAL, key TEXT, value INTEGER, id TEXT);
        CREATE UNIQUE INDEX ids ON observations (id) WHERE id IS NOT NULL;
        CREATE TABLE posteriors (key TEXT PRIMARY KEY, alpha REAL, beta REAL) WITHOUT ROWID;""")
    update = "INSERT INTO posteriors VALUES (:key, 1 + :value, 2 - :value) ON CONFLICT DO UPDATE SET "
    update += "alpha = alpha + :value, beta = beta + 1 - :value"

    @app.post("/streams/s/observations")
    async def observe(one: Observation) -> dict[str, int]:
        with database:
            database.execute("INSERT INTO observations VALUES (?, ?, ?, ?)", (time.time(), one.key, one.value, one.id))
            database.execute(update, {"key": one.key, "value": one.value})
        return {"added": 1}

    uvicorn.run(app, host="127.0.0.1", port=int(port), log_level="warning", proxy_headers=False, server_header=False)


@contextmanager
def serving(*arguments: object) -> Iterator[int]:
    """A server whose last argument is a free port. It ends by being killed."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with subprocess.Popen([sys.executable, *map(str, arguments), str(port)], stderr=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None:
                with socket.socket() as attempt:
                    if attempt.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.05)
            yield port
        finally:
            process.kill()


class Client(asyncio.Protocol):
    """Sends a request whenever the last is answered, doing as little as a client can: it shares the cores."""

    def __init__(self, requests: Iterator[bytes]) -> None:
        self.requests, self.received, self.done = requests, b"", asyncio.get_running_loop().create_future()

    def connection_made(self, transport: asyncio.Transport) -> None:
        self.transport = transport
        self.send()

    def send(self) -> None:
        if request := next(self.requests, None):
            self.transport.write(request)
        else:
            self.end(None)

    def data_received(self, data: bytes) -> None:
        self.received += data
        if self.received.endswith(b"}"):
            answer, self.received = self.received, b""
            self.send() if answer.startswith(b"HTTP/1.1 200") else self.end(answer.decode())

    def connection_lost(self, _: Exception | None) -> None:
        self.end("The server hung up.")

    def end(self, fault: str | None) -> None:
        if not self.done.done():
            self.done.set_result(fault)
            self.transport.close()


async def post(port: int, requests: Iterator[bytes]) -> None:
    connect = asyncio.get_running_loop().create_connection
    clients = await asyncio.gather(*(connect(lambda: Client(requests), "127.0.0.1", port) for _ in range(CLIENTS)))
    if faults := [fault for _, client in clients if (fault := await client.done)]:
        raise RuntimeError(faults[0])


def request(content: object) -> bytes:
    body = json.dumps(content).encode()
    head = b"POST /streams/s/observations HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\n"
    return b"%sContent-Length: %d\r\n\r\n%s" % (head, len(body), body)


def posting(folder: Path) -> None:
    singles, batches, rounds, ids = sized(10_000), sized(300), 3, count()
    rows = [{"key": f"arm{n % 3}", "value": int(n % 10 == 0)} for n in range(max(singles, 1000))]
    plain, whole = [request(row) for row in rows[:singles]], [request(rows[:1000])] * batches
    named = [[request(row | {"id": f"event-{next(ids)}"}) for row in rows[:singles]] for _ in range(2 * rounds)]
    with po.Store(folder / "ours.db") as store:
        stream = store.stream("s", po.Bernoulli())
        with (
            serving("-m", "posterity", "serve", "--db", store.location, "--port") as ours,
            serving(__file__, "--plain-server", folder / "theirs.db") as theirs,
        ):
            for port in ours, theirs:  # the first request loads what it needs
                asyncio.run(post(port, iter([request(rows[0] | {"id": "first"})])))
            single, peer, with_id, peer_with_id, batch = side_by_side(
                lambda: asyncio.run(post(ours, iter(plain))),
                lambda: asyncio.run(post(theirs, iter(plain))),
                lambda: asyncio.run(post(ours, iter(named.pop()))),
                lambda: asyncio.run(post(theirs, iter(named.pop()))),
                lambda: asyncio.run(post(ours, iter(whole))),
                rounds=rounds,
            )
        if (kept := store.verify()[0].observations) != (sent := 1 + rounds * (2 * singles + 1000 * batches)):
            raise RuntimeError(f"{stream.name} has {kept:,} of the {sent:,} observations that were acknowledged.")
    beside = "FastAPI, a commit for each"
    report(f"{CLIENTS} clients post single observations, each", single / singles, beside, peer / singles, 2)
    report("the same with ids, each", with_id / singles, beside, peer_with_id / singles, 2)
    report("batches of 1,000, each observation", batch / batches / 1000, beside, peer / singles, 50)


def plotting(folder: Path) -> None:
    rng, long, short = np.random.default_rng(0), sized(10**7), sized(10**5)
    for keys in 1, 3, 10:
        with po.Store(folder / f"{keys}.db") as store:
            for size in long, short:
                columns = {"key": rng.integers(keys, size=size), "value": rng.normal(size=size)}
                store.stream(str(size), po.Normal()).feed(columns)

        def plot(size: int, file: Path = folder / f"{keys}.db") -> None:
            with po.Store(file) as store:
                store[str(size)].plot(folder / "history.png", kind="history")

        ours, theirs = side_by_side(lambda: plot(long), lambda: plot(short))
        report(f"plot a history of {long:,} (keys: {keys})", ours, f"one of {short:,}", theirs, 0.5)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--plain-server"]:
        plain_server(*sys.argv[2:])
    else:
        run(posting, plotting)
