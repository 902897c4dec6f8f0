"""Random feeds, edits, renames, retractions and merges, against a plain list of the rows that should count.

The user here knows what each file is. They feed it with no options, and after a refusal take the advice that is true.
"""

import gzip
import os
from dataclasses import dataclass, field
from itertools import count, permutations
from random import Random

import pytest

import posterity as po

SEEDS = int(os.environ.get("REPEAT_SEEDS", "8"))


@dataclass
class Log:
    """One day's file from one site. Each row is a time, a key, a value and an id."""

    day: int
    ids: bool
    rows: list = field(default_factory=list)
    name: str = ""


class Office:
    """Three stores that are given the same files, each at its own pace."""

    def __init__(self, seed, folder):
        self.random, self.folder, self.serial = Random(seed), folder, count(1)
        self.stores = [po.Store(folder / f"{n}.db") for n in range(3)]
        self.streams = [store.stream("s", "poisson shape=1 rate=1") for store in self.stores]
        self.logs, self.retracted = [], set()

    def row(self, log):
        n = next(self.serial)
        return f"2026-03-{log.day:02} {n // 60:02}:{n % 60:02}", self.random.choice("ab"), n, f"row{n}"

    def text(self, log, rows, end="\n"):
        lines = [("time", "key", "value", "id"), *rows]
        return "".join(",".join(map(str, line[: 3 + log.ids])) + end for line in lines).encode()

    def feed(self, stream, log, name=None, data=None, corrects=False, **options):
        path = self.folder / (name or log.name)
        data = self.text(log, log.rows) if data is None else data
        path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)
        options |= {"value": "value", "id": "id" if log.ids else None}
        for _ in range(4):
            try:
                return stream.feed(path, **options)
            except po.ConflictError as error:
                if not corrects:
                    raise
                if "scope=" in str(error):
                    options["scope"] = "all"
                elif "again=" in str(error):
                    options["again"] = True
                else:
                    assert 'overlap="replace"' in str(error)
                    options["overlap"] = "replace"
        raise AssertionError("the advice led nowhere")

    def some_streams(self):
        return self.random.sample(self.streams, self.random.randint(1, 3))

    def start(self, _):
        log = Log(len(self.logs) + 1, self.random.random() < 0.3, name=f"{next(self.serial)}.csv")
        self.logs.append(log)
        self.grow(log)

    def grow(self, log):
        log.rows += [self.row(log) for _ in range(self.random.randint(2, 5))]
        for stream in self.some_streams():
            self.feed(stream, log, commit_every=self.random.choice([None, None, 1, 3]))

    def read_in_mid_line(self, log):
        log.rows += [self.row(log) for _ in range(2)]
        stream = self.random.choice(self.streams)
        try:
            self.feed(stream, log, data=self.text(log, log.rows)[: -self.random.choice([1, 2])])
        except po.ConflictError as error:  # half an id may be another's
            assert "the id of observation" in str(error)
        except po.InputError:  # and half a line may be no row at all
            pass
        self.feed(stream, log)

    def rename(self, log):
        old, log.name = log.name, f"{next(self.serial)}.csv"
        os.replace(self.folder / old, self.folder / log.name)
        self.grow(log)

    def copy(self, log):
        """The same rows in another order, to a store that has been given them all."""
        self.feed(stream := self.random.choice(self.streams), log)
        data = self.text(log, self.random.sample(log.rows, len(log.rows)), "\r\n")
        assert self.feed(stream, log, f"{next(self.serial)}.csv.gz", data).commit is None

    def edit(self, log):
        """Mend a value or delete a row. Every store is given the file as it was, and some as it is now."""
        if not self.retracted.isdisjoint(row[2] for row in log.rows) or len(log.rows) < 3:
            return
        for stream in self.streams:
            self.feed(stream, log)
        time, key, _, id = log.rows.pop(at := self.random.randrange(len(log.rows)))
        if log.ids or self.random.random() < 0.5:
            log.rows.insert(at, (time, key, next(self.serial), id))
        for stream in self.some_streams():
            self.feed(stream, log, corrects=True)
        self.merge_all()

    def retract(self, log):
        self.feed(stream := self.random.choice(self.streams), log)
        time, _, value, _ = self.random.choice(log.rows)
        stream.retract(since=time, until=time)
        self.retracted.add(value)

    def merge(self, _):
        into, other = self.random.sample(self.stores, 2)
        into.merge(other)

    def merge_all(self):
        for into, other in self.random.sample(list(permutations(self.stores, 2)), 6):
            into.merge(other)

    def check(self):
        self.merge_all()
        wanted = sorted(row[1:3] for log in self.logs for row in log.rows if row[2] not in self.retracted)
        for stream in self.streams:
            assert sorted((row["key"], row["value"]) for row in stream.export().to_pylist()) == wanted


@pytest.fixture
def location():
    """The stores here are all SQLite files."""


@pytest.mark.parametrize("seed", range(SEEDS))
def test_the_stores_agree_with_a_list(seed, tmp_path):
    office = Office(seed, tmp_path)
    acts = [office.start, office.grow, office.read_in_mid_line, office.rename, office.copy, office.edit]
    office.start(None)
    for act in office.random.choices([*acts, office.retract, office.merge, office.merge], k=16):
        act(office.random.choice(office.logs))
    office.check()
    for log in office.logs:  # the daily job, once more
        assert not any(office.feed(stream, log).commit for stream in office.streams)
    for store in office.stores:
        with store:
            store.verify()


@pytest.mark.parametrize("seed", range(SEEDS // 2))
@pytest.mark.parametrize("same_path", [False, True])
def test_windows_that_are_mended_as_they_move_agree_with_a_list(seed, same_path, tmp_path):
    """Each export holds the last three days, any of which may have lost a row or had one changed."""
    random, serial, days = Random(seed), count(1), []
    with po.Store(tmp_path / "s.db") as store:
        stream = store.stream("s", "poisson shape=1 rate=1")
        for day in range(1, 9):
            days.append([[f"2026-03-0{day} {hour}:00", random.choice("abc"), next(serial)] for hour in range(10, 16)])
            rows = random.choice(days[-3:])
            if random.random() < 0.5:
                del rows[random.randrange(1, len(rows))]
            else:
                rows[0][2] = next(serial)
            path = tmp_path / ("window.csv" if same_path else f"{day}.csv")
            path.write_text("time,key,value\n" + "".join(f"{t},{k},{v}\n" for rows in days[-3:] for t, k, v in rows))
            stream.feed(*sorted(tmp_path.glob("*.csv")), overlap="replace", scope="span")
            assert sorted(stream.export()["value"].to_pylist()) == sorted(row[2] for rows in days for row in rows)
