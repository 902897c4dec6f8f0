"""Views, ids and `verify`, beside DuckDB and beside themselves at a tenth of the size."""

import os
import time
from datetime import timedelta
from functools import partial
from itertools import count
from threading import Thread

import numpy as np
import pyarrow as pa
from data import START, duck, duck_feed, duck_source, feed, fresh, tables, write_csv
from harness import bound, duration, report, run, side_by_side, sized

import posterity as po


def moments(rows, many):
    return [(START + np.timedelta64(int(n), "s")).item() for n in np.random.default_rng(1).integers(0, rows, many)]


def views(folder):
    rows, store, peer = sized(10_000_000), folder / "s.db", folder / "d.duckdb"
    for shuffled in (False, True):
        file = write_csv(folder / "rows.csv", rows, shuffled=shuffled)
        feed(store, file)
        duck_feed(peer, file)
        with po.Store(store) as opened, duck(peer) as connection:
            timed_views(opened["s"], connection, rows, shuffled)


def timed_views(stream, connection, rows, shuffled):
    ends = [sorted(pair) for pair in zip(*[iter(moments(rows, 20 if shuffled else 200))] * 2, strict=True)]
    order = "shuffled times" if shuffled else "in time order"

    def compare(work, view, peer, query, values, target, asks=ends):
        ours, theirs = side_by_side(
            lambda: [stream.posterior("key-1", **view(*ask)).parameters for ask in asks],
            lambda: [connection.execute(query.format(*values(*ask))).fetchone() for ask in asks],
        )
        report(f"{work}, one key of 3, {order}", ours / len(asks), f"DuckDB's {peer}", theirs / len(asks), target)

    window = ("`--since`, `--until`", lambda since, until: {"since": since, "until": until})
    if shuffled:
        query = "SELECT count(*), sum(value) FROM log WHERE key = 'key-1' AND time BETWEEN '{}' AND '{}'"
        compare(*window, "filtered sum", query, lambda *ask: ask, 1)
    else:
        look_up = ("look-up", "SELECT n, total FROM log WHERE time = '{}'", lambda _, until: (until,), 0.5)
        compare("`--until`", lambda _, until: {"until": until}, *look_up)
        compare(*window, *look_up)
        compare("`--as-of`", lambda *_: {"as_of": 1}, *look_up)
    query = (
        "SELECT sum(w), sum(w * value) FROM "
        "(SELECT exp((epoch_us(time) - {}) * (ln(2) / 604800e6)) AS w, value FROM log WHERE key = 'key-1')"
    )
    last = int((START + np.timedelta64(rows, "s")).astype("M8[us]").astype(int))
    fresh_spans = (timedelta(7, seconds) for seconds in count(1))
    for work, span in {
        "a new `--half-life`": fresh_spans.__next__,
        "the same `--half-life` again": lambda: "7d",
    }.items():
        compare(
            work, lambda *_, span=span: {"half_life": span()}, "weighted sum", query, lambda *_: (last,), 1, ends[:3]
        )


def beside_a_tenth(what, small, large):
    rng = np.random.default_rng(2)

    def ask(stream, option):
        head = stream.log(start=stream.posterior("key-1").commit)[0]
        picks = rng.integers(1, 1 + (head.last_number if option == "at" else head.commit), 200).tolist()
        return lambda: [stream.posterior("key-1", **{option: pick}).parameters for pick in picks]

    for option in ("at", "as_of"):
        ours, tenth = side_by_side(ask(large, option), ask(small, option))
        report(f"`--{option.replace('_', '-')}` {what}", ours / 200, "a tenth of that", tenth / 200, 0.5)


def many_rows(folder):
    store = po.Store(folder / "s.db")
    for name, rows in {"small": sized(10_000_000), "large": sized(100_000_000)}.items():
        store.feed(name, pa.concat_tables(tables(rows)), model="bernoulli")
    beside_a_tenth(f"in {rows:,} observations", store["small"], store["large"])


def many_commits(folder):
    store = po.Store(folder / "s.db")
    for name, commits in {"small": sized(10_000), "large": sized(100_000)}.items():
        stream = store.stream(name, "bernoulli")
        for number in range(commits):
            stream.observe(number % 2, key=f"key-{number % 3}")
    beside_a_tenth(f"after {commits:,} commits", store["small"], store["large"])


def ids(folder):
    rows = sized(5_000_000)
    file = write_csv(folder / "rows.csv", rows, ids=True)

    def insert():
        with duck(fresh(folder / "d.duckdb")) as connection:
            connection.execute("CREATE TABLE log (time TIMESTAMP, key VARCHAR, value TINYINT, id VARCHAR PRIMARY KEY)")
            connection.execute(f"INSERT INTO log FROM {duck_source(file, ids=True)}")

    ours, theirs = side_by_side(partial(feed, folder / "s.db", file, id="id"), insert, rounds=3)
    report(f"feed {rows:,} rows with ids", ours, "DuckDB, under a primary key", theirs, 1)


def verifying(folder):
    rows, store = sized(10_000_000), folder / "s.db"
    for keys in (3, 100_000):
        file = write_csv(folder / "rows.csv", rows, keys=keys)
        fed, ours = side_by_side(partial(feed, store, file), lambda: po.Store(store).verify(), rounds=3)
        report(f"`verify` {rows:,} rows, {keys:,} keys", ours, "the feed", fed, 1)


def pipe_latency(folder):
    stream, (reader, writer), waits = po.Store(folder / "s.db").stream("s", "bernoulli"), os.pipe(), []
    with open(reader, "rb") as pipe:
        (feeding := Thread(target=stream.feed, args=[pipe])).start()
        for sent in range(1, 101):
            time.sleep(0.02)
            start = time.perf_counter()
            os.write(writer, b"1\n")
            while stream.posterior().observations < sent:
                time.sleep(0.001)
            waits.append(time.perf_counter() - start)
        os.close(writer)
        feeding.join()
    bound("a piped line's wait for its commit, worst of 100", duration(max(waits)), "100 ms", max(waits) < 0.1)


if __name__ == "__main__":
    run(views, many_rows, many_commits, ids, verifying, pipe_latency)
