"""Feeding, observing and looking back, beside DuckDB, bare SQLite, eventsourcing and an ORM."""

import os
import sqlite3
import subprocess
import sys
import threading
from functools import partial

import numpy as np
import sqlalchemy as sa
from data import duck, duck_feed, feed, fresh, write_csv
from eventsourcing.application import Application
from eventsourcing.domain import Aggregate, event
from harness import bound, report, run, side_by_side, sized
from sqlalchemy import orm

import posterity as po


def bulk(folder):
    rows, store, peer = sized(10_000_000), folder / "s.db", folder / "d.duckdb"
    for keys, floats, target, look_up_target in [(3, False, 2, 1), (100_000, False, 1.5, 4), (3, True, 2, None)]:
        file, model = (
            write_csv(folder / "rows.csv", rows, keys=keys, floats=floats),
            "normal" if floats else "bernoulli",
        )
        ours, theirs = side_by_side(partial(feed, store, file, model), partial(duck_feed, peer, file, floats))
        size = store.stat().st_size / rows
        report(f"feed {rows:,} CSV rows, {keys:,} keys, {model} ({size:.1f} B a row)", ours, "DuckDB", theirs, target)
        if look_up_target:
            look_ups(store, peer, rows, keys, look_up_target)


def look_ups(store, peer, rows, keys, target):
    rng = np.random.default_rng(1)
    with po.Store(store) as opened, duck(peer) as connection:
        stream = opened["s"]

        def theirs_at(key, at):
            """A lower bound lets DuckDB skip most of the table, and literals are quicker than parameters."""
            rows = f"key = '{key}' AND number BETWEEN {at - 30 * keys} AND {at}"
            return connection.execute(f"SELECT n, total FROM log WHERE {rows} ORDER BY number DESC LIMIT 1").fetchone()

        names = stream.posteriors().keys
        asks = [(str(rng.choice(names)), int(rng.integers(1, rows))) for _ in range(200)]
        ours, theirs = side_by_side(
            lambda: [stream.posterior(key, at=at).parameters for key, at in asks],
            lambda: [theirs_at(*ask) for ask in asks],
        )
        for key, at in asks[:20]:
            count, total = theirs_at(key, at) or (0, 0)
            assert stream.posterior(key, at=at).parameters == {"alpha": 1 + total, "beta": 1 + count - total}
    report(f"`posterior(at=N, key=K)` there, {keys:,} keys", ours / len(asks), "DuckDB", theirs / len(asks), target)


class Coin(Aggregate):
    def __init__(self):
        self.alpha = self.beta = 1

    @event
    def flipped(self, value):
        self.alpha, self.beta = self.alpha + value, self.beta + 1 - value


class Base(orm.DeclarativeBase):
    pass


class Flip(Base):
    __tablename__ = "flips"
    number: orm.Mapped[int] = orm.mapped_column(primary_key=True)
    value: orm.Mapped[int]


def synced(path):
    connection = sqlite3.connect(path, isolation_level=None)
    connection.execute("PRAGMA journal_mode=WAL")
    connection.execute("PRAGMA synchronous=FULL")
    return connection


def single(folder):
    few, many = [n % 3 // 2 for n in range(sized(3000))], [n % 3 // 2 for n in range(sized(300_000))]
    floats = np.random.default_rng(0).normal(size=len(many)).tolist()
    bare = synced(folder / "bare.db")
    bare.execute("CREATE TABLE flips (number INTEGER PRIMARY KEY, value)")
    events = Application(env={"PERSISTENCE_MODULE": "eventsourcing.sqlite", "SQLITE_DBNAME": str(folder / "events.db")})
    events.save(coin := Coin())
    engine = sa.create_engine("sqlite://", creator=partial(synced, folder / "orm.db"))
    Base.metadata.create_all(engine)
    store = po.Store(fresh(folder / "s.db"))
    stream, normal = store.stream("s", "bernoulli"), store.stream("n", "normal")

    def save_each():
        for value in few:
            coin.flipped(value)
            events.save(coin)

    def orm_each():
        with orm.Session(engine, expire_on_commit=False) as session:
            for value in few:
                session.add(Flip(value=value))
                session.commit()

    def batched(target, values):
        with target.batch() as batch:
            for value in values:
                batch.observe(value)

    def piped():
        reader, writer = os.pipe()

        def send():
            with open(writer, "w") as pipe:
                pipe.writelines(f"{value}\n" for value in many)

        threading.Thread(target=send).start()
        with open(reader, "rb") as pipe:
            assert stream.feed(pipe).added == len(many)

    timings = side_by_side(
        lambda: [stream.observe(value) for value in few],
        lambda: [bare.execute("INSERT INTO flips (value) VALUES (?)", (value,)) for value in few],
        save_each,
        orm_each,
        partial(batched, stream, many),
        partial(batched, normal, floats),
        piped,
        rounds=7,
    )
    ours, limit, saved, mapped = (each / len(few) for each in timings[:4])
    report("`observe`, one synced commit", ours, "bare `sqlite3` (the limit)", limit, 0.6)
    report("the same", ours, "eventsourcing", saved, 1)
    report("the same", ours, "SQLAlchemy's ORM", mapped)
    for work, span in zip(
        ["`batch.observe`, 0/1", "`batch.observe`, floats", "a line through a pipe"], timings[4:], strict=True
    ):
        report(work, span / len(many), "eventsourcing", saved, 100)


def memory(folder):
    script = (
        "import sys, posterity; posterity.Store(sys.argv[1]).feed('s', sys.argv[2], model='bernoulli');"
        "print(next(line for line in open('/proc/self/status') if 'VmHWM' in line).split()[1])"
    )
    for rows in (sized(10_000_000), sized(100_000_000)):
        for keys in (3, 100_000):
            arguments = fresh(folder / "s.db"), write_csv(folder / "rows.csv", rows, keys=keys)
            peak = int(subprocess.check_output([sys.executable, "-c", script, *arguments])) / 1024
            bound(f"peak memory, {rows:,} rows, {keys:,} keys", f"{peak:.0f} MiB", "1 GB", peak < 953)


if __name__ == "__main__":
    run(bulk, single, memory)
