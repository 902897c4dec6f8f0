"""Feeding, observing and looking back, beside DuckDB, bare SQLite, eventsourcing and an ORM."""

import os
import sqlite3
import statistics
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import sqlalchemy as sa
from data import START, duck, duck_feed, feed, fresh, key_names, write_csv
from eventsourcing.application import Application
from eventsourcing.domain import Aggregate, event
from harness import bound, duration, report, run, seconds, side_by_side, sized
from pyarrow import csv
from sqlalchemy import orm

import posterity as po


def bulk(folder):
    rows, store, peer = sized(10_000_000), folder / "s.db", folder / "d.duckdb"
    for keys, floats, target, look_up_target in [(4, False, 2, 1), (120_000, False, 1.5, 4), (4, True, 2, None)]:
        file = write_csv(folder / "rows.csv", rows, keys=keys, floats=floats, milliseconds=True)
        model = "normal" if floats else "bernoulli"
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
            since, until = START + np.array([at - 30 * keys, at], "m8[s]")
            rows = f"key = '{key}' AND time >= '{since}' AND time < '{until}'"
            return connection.execute(f"SELECT n, total FROM log WHERE {rows} ORDER BY time DESC LIMIT 1").fetchone()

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


def application(path):
    return Application(env={"PERSISTENCE_MODULE": "eventsourcing.sqlite", "SQLITE_DBNAME": str(fresh(path))})


def every_row(folder):
    """A stored posterior for every observation. The peer stores only the events, and is handed them in memory."""
    rows = sized(200_000)

    def theirs(values):
        events, coin = application(folder / "events.db"), Coin()
        for start in range(0, rows, 1000):
            for value in values[start : start + 1000]:
                coin.flipped(value)
            events.save(coin)
        events.close()

    for keys, floats, target in [(1, False, 2), (100, False, 2), (100, True, None)]:
        file = write_csv(folder / "rows.csv", rows, keys=keys, floats=floats, milliseconds=True)
        model, values = "normal" if floats else "bernoulli", csv.read_csv(file)["value"].to_pylist()
        spans = side_by_side(partial(feed, folder / "s.db", file, model, commit_every=1), partial(theirs, values))
        with closing(sqlite3.connect(folder / "s.db")) as connection:
            assert connection.execute("SELECT count(*) FROM posteriors").fetchone() == (rows,)
        work = f"`--commit-every 1`, {keys:,} {'key' if keys == 1 else 'keys'}, {model}, a row"
        report(work, spans[0] / rows, "eventsourcing, 1,000 events a save", spans[1] / rows, target)


def bytes_written():
    return int(dict(line.split(": ") for line in Path("/proc/self/io").read_text().splitlines())["wchar"])


def days(folder, keys, count):
    """The seconds and bytes that each day's job takes: open the store, feed a row for every key, and close it."""
    store, rng, names = fresh(folder / "s.db"), np.random.default_rng(0), key_names(keys)

    def job(file):
        with po.Store(store) as opened:
            opened.feed("s", file, model="bernoulli")

    for day in range(count):
        times, values = np.full(keys, START.astype("M8[D]") + np.timedelta64(day, "D")), rng.integers(0, 2, keys)
        csv.write_csv(pa.table({"time": times, "key": names, "value": values}), file := folder / f"day-{day}.csv")
        before = bytes_written()
        yield seconds(partial(job, file)), bytes_written() - before


def daily(folder):
    keys = sized(100_000)
    spans, sizes = zip(*days(folder, keys, 31), strict=True)
    early, late = statistics.median(spans[1:4]), statistics.median(spans[28:31])
    report(f"the 30th daily feed of {keys:,} keys", late, "the 3rd", early, 1 / 1.5)
    figure, most = f"{sizes[29] / 1e6:.1f} MB", 1.5 * sizes[2]
    bound("the bytes that it writes", figure, f"1.5 times the 3rd's {sizes[2] / 1e6:.1f} MB", sizes[29] <= most)
    larger = statistics.median([span for span, _ in days(folder, 10 * keys, 4)][1:])
    report(f"the 3rd daily feed of {10 * keys:,} keys", larger, f"that of {keys:,}", early, 1 / 12)


def threads(folder):
    each = sized(300)
    with po.Store(fresh(folder / "s.db")) as store, ThreadPoolExecutor(16) as pool:
        stream = store.stream("s", "bernoulli")

        def observe(count):
            for _ in range(count):
                stream.observe(1)

        many, one = side_by_side(lambda: list(pool.map(observe, [each] * 16)), partial(observe, 16 * each))
    report("16 threads that each `observe`", many / (16 * each), "one thread", one / (16 * each), 1.5)


def choosing(folder):
    calls = sized(2000)
    with po.Store(fresh(folder / "s.db")) as store:
        store.feed("s", write_csv(folder / "rows.csv", 10_000, keys=4), model="bernoulli")
        stream = store["s"]
        (span,) = side_by_side(lambda: [stream.choose() for _ in range(calls)])
    bound(
        "`choose` on an open store", duration(span / calls), "an eighth of 0.1.0's 420 µs", span / calls <= 420e-6 / 8
    )


def single(folder):
    few, many = [n % 3 // 2 for n in range(sized(3000))], [n % 3 // 2 for n in range(sized(300_000))]
    floats = np.random.default_rng(0).normal(size=len(many)).tolist()
    bare = synced(folder / "bare.db")
    bare.execute("CREATE TABLE flips (number INTEGER PRIMARY KEY, value)")
    events = application(folder / "events.db")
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
    report("`observe`, one synced commit", ours, "bare `sqlite3` (the limit)", limit, 0.65)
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
    run(every_row, daily, threads, bulk, single, choosing, memory)
