"""Streams of events beside DuckDB: the first load, one more day, one `observe`, and memory."""

import subprocess
import sys
from itertools import count

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from harness import bound, report, run, seconds, side_by_side, sized

import posterity as po

DAYS, DAY = 30, 86_400_000
START = np.datetime64("2026-01-01T00:00", "ms")
MODEL = "bernoulli per_unit=max within=7d"
QUERY = """
WITH opened AS (
    SELECT unit, min(time) AS start, min(key) AS key, min(key) <> max(key) AS crossed
    FROM events WHERE key IS NOT NULL GROUP BY unit
), outcomes AS (
    SELECT any_value(opened.key) AS key, max(value) AS value FROM opened JOIN events USING (unit)
    WHERE time BETWEEN start AND start + INTERVAL 7 DAY AND NOT crossed
    AND start + INTERVAL 7 DAY <= (SELECT max(time) FROM events)
    GROUP BY unit
)
SELECT key, count(*), sum(value) FROM outcomes GROUP BY key ORDER BY key
"""
_stores = count()


def write_day(path, day, users):
    """A day's new users, each seen once under a key, and three times as many later events of anyone seen so far."""
    rng = np.random.default_rng(day)
    units = np.append(np.arange(day * users, (day + 1) * users), rng.integers(0, (day + 1) * users, 3 * users))
    times, opens = day * DAY + rng.integers(0, DAY, 4 * users), np.arange(4 * users) < users
    table = pa.table(
        {
            "time": START + times.astype("m8[ms]"),
            "unit": pc.binary_join_element_wise("user-", pa.array(units).cast(pa.string()), ""),
            "key": pa.array(np.where(units % 2, "b", "control"), mask=~opens),
            "value": (~opens & (rng.random(4 * users) < 0.05)).astype(np.int64),
        }
    )
    with open(path, "ab") as file:
        options = pyarrow.csv.WriteOptions(include_header=not file.tell(), quoting_style="none")
        pyarrow.csv.write_csv(table.take(np.argsort(times)), file, options)
    return path


def month(folder, users):
    for day in range(DAYS):
        write_day(folder / "month.csv", day, users)
    return folder / "month.csv"


def answer(stream):
    found = sorted(stream.posteriors(), key=lambda each: each.key)
    return [(each.key, each.observations, each.parameters["alpha"] - 1) for each in found]


def loading(folder):
    users, answers, paths = sized(50_000), [], {}
    events = month(folder, users)

    def ours(path=None):
        paths["ours"] = paths["ours"] if path else folder / f"{next(_stores)}.db"
        with po.Store(paths["ours"]) as store:
            store.feed("s", path or events, model=MODEL)
            answers.append(answer(store["s"]))

    def theirs(path=None):
        paths["theirs"] = paths["theirs"] if path else folder / f"{next(_stores)}.duckdb"
        with duckdb.connect(paths["theirs"]) as database:
            database.execute(f"{'INSERT INTO events' if path else 'CREATE TABLE events AS'} FROM '{path or events}'")
            assert database.execute(QUERY).fetchall() == answers[-1]

    first = side_by_side(ours, theirs, rounds=3)
    report(f"load {4 * DAYS * users:,} events of {DAYS * users:,} users, and answer", first[0], "DuckDB", first[1], 1)
    days = [write_day(folder / f"{day}.csv", day, users) for day in range(DAYS, DAYS + 5)]
    timings = [[seconds(lambda work=work, day=day: work(day)) for work in (ours, theirs)] for day in days]
    daily = np.median(timings, axis=0)
    report("one more day's events, and the new answer", daily[0], "DuckDB", daily[1], 3)


def observing(folder):
    calls, names = 300, (f"new-{n}" for n in count())
    with po.Store(folder / "s.db") as store:
        plain, events = store.stream("plain", "bernoulli"), month(folder, sized(10_000))
        store.feed("units", events, model="bernoulli", per_unit="max")
        store.feed("windows", events, model=MODEL)

        def observe(stream, **inputs):
            """Events go on at the month's own rate of one in two seconds."""
            moments = (START + np.timedelta64(DAYS * DAY + 2000 * n, "ms") for n in count())
            return lambda: [
                stream.observe(0, key="b", time=next(moments), **{name: next(names) for name in inputs})
                for _ in range(calls)
            ]

        without, *others = side_by_side(
            observe(plain), *(observe(store[name], unit=1) for name in ("units", "windows"))
        )
    for work, ours in zip(("", ", as windows close"), others, strict=True):
        report(f"`observe` with a unit{work}", ours / calls, "one without", without / calls, 1 / 3)


def memory(folder):
    users = sized(500_000)
    program = (
        "import posterity as po, sys; po.Store(sys.argv[1]).feed('s', sys.argv[2], model=sys.argv[3]);"
        "print(next(line for line in open('/proc/self/status') if 'VmHWM' in line).split()[1])"
    )
    peak = int(subprocess.check_output([sys.executable, "-c", program, folder / "s.db", month(folder, users), MODEL]))
    bound(f"peak memory, {4 * DAYS * users:,} events", f"{peak >> 10} MiB", "1 GB", peak * 1024 < 1e9)


if __name__ == "__main__":
    run(loading, observing, memory)
