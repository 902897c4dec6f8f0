"""`feed --cluster`, on real worker processes. The oracle is a local feed."""

import json
import os
import subprocess
import sys
import tracemalloc
from contextlib import ExitStack

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import csv, parquet
from servers import dead_port, wait_until

import posterity as po
from posterity.connectors.dask import cluster as driver
from posterity.connectors.dask import workers
from posterity.connectors.dask.cluster import Job
from posterity.connectors.dask.scheduler import Scheduler
from posterity.engine.ingest import feed

ROWS = 1500


def write(name, day, rows=ROWS, keys=4, timed=True, **more):
    """A day's file. Some of its keys are the day before's, and some are new."""
    rng = np.random.default_rng(day)
    columns = {"key": rng.integers(0, keys, rows) + day * keys // 2, "value": rng.lognormal(size=rows).round(4)}
    if timed:
        columns["time"] = np.datetime64("2026-03-01T00:00:00") + (day * 86400 + np.arange(rows) % 86400).astype("m8[s]")
    (parquet.write_table if name.endswith("parquet") else csv.write_csv)(pa.table(columns | more), name)
    return name


def days(count, **shape):
    return [write(f"{day}.csv", day, **shape) for day in range(count)]


def append(name, text):
    with open(name, "a") as file:
        file.write(text)
    return name


class Twins:
    """Feeds two stores alike, one by the cluster, and holds them to the same results."""

    def __init__(self, local, remote, address):
        self.local, self.remote, self.address = local, remote, address

    def feed(self, *inputs, model="normal", **options):
        results = []
        for store, cluster in ((self.local, None), (self.remote, self.address)):
            try:
                result = store.feed("s", *inputs, model=model, cluster=cluster, **options)
            except po.PosterityError as error:
                result = str(error)
            results.append((result, os.path.exists("bad.csv") and open("bad.csv").read(), self.state(store)))  # noqa: SIM115
        assert results[0] == results[1]
        return results[0][0]

    @staticmethod
    def state(store):
        if "s" not in store:
            return None
        store.verify()
        stream, log = store["s"], store["s"].log()
        rows = pa.table(stream.export()).to_pylist()
        for row in rows:  # a row without a time has its commit's
            row["time"] = None if row["time"] in [entry.time for entry in log] else row["time"]
        return rows, [entry[2:8] for entry in log], stream.posteriors().to_json()


@pytest.fixture
def twins(cluster, store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # which is not the workers' folder
    with po.Store("local.db") as local:
        yield Twins(local, store, cluster.scheduler_address)


@pytest.fixture
def on_workers(twins, monkeypatch):
    """Fails a test in which the driver reads a file or is sent rows."""
    pieces = feed.Feed._pieces

    def only_locally(self, *given):
        assert not self.options.get("cluster")
        return pieces(self, *given)

    monkeypatch.setattr(feed.Feed, "_pieces", only_locally)
    monkeypatch.setattr(Job, "pieces", lambda _: pytest.fail("rows came to the driver"))


@pytest.mark.parametrize(
    ("model", "shape"),
    [
        ("lognormal", {}),
        ("grid likelihood=normal-mean sigma=2 points=0,1,2", {"timed": False}),
        ("normal", {"keys": 600}),
    ],
    ids=["timed", "untimed", "many keys"],
)
def test_a_backfill_is_done_by_the_workers(twins, on_workers, shape, model):
    files = days(6, **shape)
    assert twins.feed(*files[:4], model=model).added == 4 * ROWS
    assert twins.feed(*files, write("more.parquet", 6, **shape), model=model).added == 3 * ROWS


def test_a_local_cluster_listens_on_loopback_alone(cluster):
    import psutil

    processes = [psutil.Process(), *(psutil.Process(nanny.pid) for nanny in cluster.workers.values())]
    held = [each for process in processes for each in process.net_connections()]
    assert {each.laddr.ip for each in held if each.status == psutil.CONN_LISTEN} == {"127.0.0.1"}


def test_a_backfill_into_postgresql(twins, on_workers, postgres_url):
    with po.Store(postgres_url) as twins.remote:
        assert twins.feed(*days(3)).commit == 3


def test_a_file_of_several_runs(twins, on_workers):
    twins.state = lambda store: [store["s"].posteriors(at=at).to_json() for at in (700_001, None)]
    assert twins.feed(write("large.parquet", 0, rows=1_100_001, timed=False)).added == 1_100_001
    twins.remote.verify()


def test_ids_are_sifted(twins):
    ids = np.arange(ROWS)
    files = write("a.csv", 0, id=ids), write("b.csv", 1, id=ids + ROWS), write("again.parquet", 0, id=ids)
    assert twins.feed(*files, id="id").duplicates == ROWS
    assert "line 2" in twins.feed(write("changed.csv", 2, id=ids), id="id")
    assert twins.feed("changed.csv", id="id", overlap="replace").retracted == ROWS


def test_overlaps_are_refused_added_or_replaced(twins):
    files = [*days(2), write("again.csv", 1, value=np.ones(ROWS)), write("last.csv", 2)]
    assert "again.csv, line 2" in twins.feed(*files)
    assert twins.feed("again.csv", overlap="replace").retracted == ROWS
    assert twins.feed(write("third.parquet", 1), overlap="add").added == ROWS


def test_repeated_grown_and_small_files_shift_the_numbers_of_later_ones(twins):
    first, *others = days(6)
    twins.feed(first)
    append(first, "9,1.5,2026-01-01 00:00:00\n")
    small, empty = write("small.csv", 7, rows=3), append("empty.csv", "key,value,time\n")
    inputs = [others[0], others[0], others[1], first, small, empty, others[2], {"value": [1.0]}, *others[3:]]
    assert twins.feed(*inputs).added == 5 * ROWS + 5


def test_files_without_times_are_known_by_their_first_rows(twins):
    files = days(2, timed=False)
    with open(files[1]) as file:
        longer = append("longer.csv", file.read() + "1,2\n")
    assert "begins with the rows of" in twins.feed(*files, longer)


def test_each_file_is_read_like_the_one_before(twins):
    dates = ["2026-01-05", "13/01/2026", "02/03/2026", "01/14/2026", "04/05/2026"]
    files = [append(f"{at}.csv", "time,value\n" + f"{date},1\n" * ROWS) for at, date in enumerate(dates)]
    assert len(twins.feed(*files).notes) == 2


def test_records_that_lack_a_time_take_their_commits(twins):
    assert twins.feed(append("a.jsonl", '{"value": 1, "time": "2026-01-01"}\n{"value": 2}\n' * ROWS)).added == 2 * ROWS


def test_bad_rows_refuse_a_file_or_are_set_aside(twins):
    files = days(3)
    append(files[1], "1,lots,2026-01-01 00:00:00\n1,NA,2026-01-01 00:00:00\n")
    assert f"1.csv, line {ROWS + 2}" in twins.feed(*files)
    assert twins.feed(*files, rejects="bad.csv", dry_run=True).columns
    done = twins.feed(*files, rejects="bad.csv")
    assert (done.added, done.rejected, done.missing) == (2 * ROWS, 1, 1)
    assert "no file" in twins.feed("absent.csv")


def test_an_impossible_row_is_named(twins):
    file = append("draws.csv", "value\n" + "B\n" * ROWS)
    assert "line 5" in twins.feed(file, model="urn size=3 colors=B,W replace=false")


def test_commit_every(twins):
    assert twins.feed(*days(2), commit_every=1200).commit == 4


def test_a_file_that_the_workers_lack_is_read_by_the_driver(twins, monkeypatch):
    monkeypatch.setattr("posterity.connectors.dask.cluster.Order", lambda path, *rest: workers.Order(path + "x", *rest))
    done = twins.remote.feed("s", *days(1), model="normal", cluster=twins.address)
    assert (done.added, "a worker couldn't" in done.notes[0]) == (ROWS, True)


def test_another_writer_may_come_between_the_packing_and_the_commit(twins, monkeypatch):
    commits, commit = feed.Feed.commits, driver._commit

    def rival(store, name):
        store.stream("s", "normal").observe(1, key=name)

    monkeypatch.setattr(feed.Feed, "commits", lambda self: rival(twins.local, self.source.name) or commits(self))
    monkeypatch.setattr(driver, "_commit", lambda *given: rival(twins.remote, given[1].order.name) or commit(*given))
    files = [write(f"{day}.csv", day, key=np.arange(ROWS) % 3) for day in range(4)]
    assert twins.feed(*files).commit == 8


def test_every_task_may_run_twice(twins, on_workers, monkeypatch):
    submit = Scheduler.submit

    def twice(self, task, *futures, priority):
        return submit(self, lambda *given: [task(*given), task(*given)][1], *futures, priority=priority)

    monkeypatch.setattr(Scheduler, "submit", twice)
    assert twins.feed(*days(4, keys=40)).added == 4 * ROWS


def test_workers_may_be_killed(twins, on_workers, cluster, monkeypatch):
    packs, killed = Job.packs, []

    def as_they_die(job, *given):
        if job.order.name == "2.csv" and not killed:  # with them go the rows that were read, and the runs packed
            killed.extend(nanny.process.process for nanny in cluster.workers.values())
            for process in killed:
                os.kill(process.pid, 9)
            wait_until(lambda: not any(process.is_alive() for process in killed))
        return packs(job, *given)

    monkeypatch.setattr(Job, "packs", as_they_die)
    assert twins.feed(*days(6)).added == 6 * ROWS
    assert len(killed) == 2


def test_the_drivers_memory_does_not_grow_with_the_input(twins):
    def peak(name, files):
        tracemalloc.start()
        try:
            twins.remote.feed(name, *files, model="normal", cluster=twins.address)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    files = [write(f"{day}.parquet", day, rows=80_000) for day in range(16)]
    peak("first", files[:2])  # which loads the code
    # A leak shows in every feed, but Dask's scheduler, which is in this process, allocates in occasional bursts.
    many = min(peak(f"many{attempt}", files) for attempt in range(3))
    assert many < peak("few", files[:4]) + 3 * 80_000 * 8  # three files' values, of twelve more


def test_a_workers_failure_is_a_plain_refusal(twins, monkeypatch):
    monkeypatch.setattr("posterity.connectors.dask.cluster.Order", lambda *given: workers.Order(*given, version="0.0"))
    with pytest.raises(po.PosterityError, match=r"not 0\.0.* Nothing was stored"):
        twins.remote.feed("s", *days(1), model="normal", cluster=twins.address)


def test_a_wrong_address_is_refused(twins, cli, monkeypatch):
    monkeypatch.setattr("posterity.connectors.dask.scheduler._PATIENCE", 0.2)
    line = f"feed s {days(1)[0]} --model normal --cluster"
    assert "neither local nor an address" in cli.refused(f"{line} locl")
    with dead_port() as port:
        assert "can't be reached" in cli.refused(f"{line} tcp://127.0.0.1:{port}")


def test_the_command_starts_a_local_cluster(twins, location):
    words = f"-m posterity feed s {' '.join(days(2))} --model normal --cluster local --format json --db".split()
    done = subprocess.run([sys.executable, *words, location], capture_output=True, text=True)
    assert (done.stderr, json.loads(done.stdout)["added"]) == ("", 2 * ROWS)


def test_a_local_cluster_keeps_within_the_cpu_limit(monkeypatch):
    asked = []
    monkeypatch.setattr("dask.system.cpu_count", lambda: 3)
    monkeypatch.setattr("os.cpu_count", lambda: 64)
    monkeypatch.setattr("posterity.connectors.dask.scheduler.local_cluster", asked.append)
    with pytest.raises(po.PosterityError, match="both it and the workers need Posterity"), ExitStack() as stack:
        Scheduler("local", 10, stack)
    assert asked == [3]


def test_events_are_gathered_into_units(twins):
    files = days(2, unit=np.arange(ROWS) // 2, key=np.zeros(ROWS, int))
    assert twins.feed(*files, unit="unit", per_unit="sum").added == 2 * ROWS
    assert twins.remote["s"].posterior("0").observations == ROWS // 2
