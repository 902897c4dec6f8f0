"""PostgreSQL beside COPY, `consume` beside a bare XREAD loop, and how much of a cluster's feed stays on the driver."""

import sys
import time
from functools import partial
from itertools import count
from pathlib import Path

from data import tables, write_csv
from harness import bound, report, run, seconds, side_by_side, sized
from pyarrow import csv

import posterity as po

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from servers import Postgres, Redis, dask_cluster

NAMES = (f"s{number}" for number in count())


def postgres(folder):
    rows = sized(3_000_000)

    def feed(store, file):
        assert store.feed(next(NAMES), file, model="bernoulli").added == rows

    def copy(connection, file):
        """The file's own bytes, for the server to parse, with the one index that a key's past needs."""
        table = next(NAMES)
        with connection.transaction(), connection.cursor() as cursor, file.open("rb") as source:
            cursor.execute(f'CREATE TABLE {table} (time timestamp, key text COLLATE "C", value smallint)')
            cursor.execute(f"CREATE INDEX ON {table} (key, time)")
            with cursor.copy(f"COPY {table} FROM STDIN (FORMAT CSV, HEADER, FREEZE)") as sink:
                while data := source.read(1 << 20):
                    sink.write(data)
            assert cursor.rowcount == rows

    with Postgres() as server, po.Store(server.url()) as store, server.driver.connect(server.url()) as connection:
        store.stream("first", "bernoulli")
        for keys in (3, 100_000):
            file = write_csv(folder / "rows.csv", rows, keys=keys)
            ours, theirs = side_by_side(partial(feed, store, file), partial(copy, connection, file), rounds=3)
            report(f"feed {rows:,} CSV rows into PostgreSQL, {keys:,} keys", ours, "COPY, indexed", theirs, 2)


def redis(folder):
    rows = sized(300_000)

    def consume(store, url, key):
        assert store.stream(next(NAMES), "bernoulli").consume(url, source=key, once=True).added == rows

    def xread(client, key):
        """It neither decodes, checks nor stores anything."""
        last, seen = "0", 0
        while reply := client.xread({key: last}, count=20_000):
            entries = reply[0][1]
            last, seen = entries[-1][0], seen + len(entries)
        assert seen == rows

    with Redis() as server, po.Store(folder / "s.db") as store:
        client = server.driver.Redis.from_url(server.url, protocol=2)
        for keys in (3, 10_000):
            key = f"entries-{keys}"
            for table in tables(rows, keys=keys):
                with client.pipeline(transaction=False) as pipeline:
                    for row in table.to_pylist():
                        pipeline.xadd(key, row | {"time": row["time"].isoformat()})
                    pipeline.execute()
            ours, theirs = side_by_side(partial(consume, store, server.url, key), partial(xread, client, key), rounds=3)
            report(f"`consume` {rows:,} entries, {keys:,} keys", ours, "a bare XREAD loop", theirs, 0.7)


def dask(folder):
    """The driver's CPU time includes the scheduler's, which runs in this process."""
    from distributed import Client

    size = min(sized(1_000_000), 1_000_000)
    with dask_cluster() as cluster, Client(cluster) as client, po.Store(folder / "s.db") as store:

        def spent():
            return time.process_time(), sum(client.run(time.process_time).values())

        for keys, ids in ((3, False), (100_000, False), (3, True)):
            files = [folder / f"{number}.csv" for number in range(12)]
            whole = tables(size * len(files), keys=keys, ids=ids)
            parts = (table[start : start + size] for table in whole for start in range(0, len(table), size))
            for file, part in zip(files, parts, strict=False):
                csv.write_csv(part, file, csv.WriteOptions(quoting_style="none", quoting_header="none"))
            options = {"model": "bernoulli", "id": "id" if ids else None}
            store.feed(next(NAMES), *files[:4], cluster=cluster.scheduler_address, **options)  # the workers' imports
            here, there = next(NAMES), next(NAMES)
            alone = seconds(partial(store.feed, here, *files, **options))
            before = spent()
            shared = seconds(partial(store.feed, there, *files, cluster=cluster.scheduler_address, **options))
            driver, workers = (end - start for start, end in zip(before, spent(), strict=True))
            assert store[here].posteriors().to_arrow().drop("stream") == store[there].posteriors().to_arrow().drop(
                "stream"
            )
            work = f"`feed --cluster`, 12 files of {size:,} rows, {keys:,} keys{', ids' * ids}"
            report(f"{work}, 2 workers on this machine", shared, "a local feed", alone)
            share, work = driver / (driver + workers), f"{work}: the driver's share of CPU time"
            if keys == 3 and not ids:
                bound(work, f"{share:.0%}", "under 20%", share < 0.2)
            else:
                print(f"| {work} | {share:.0%} | | | | |", flush=True)


if __name__ == "__main__":
    run(postgres, redis, dask)
