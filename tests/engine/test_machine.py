"""Random writes, corrections, merges, reopenings and views, against a plain list of observations."""

import itertools
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from fractions import Fraction

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule, run_state_machine_as_test

import posterity as po

START = datetime(2026, 3, 1, tzinfo=UTC)
KEYS = st.sampled_from("aaabbcde")
HOURS = st.integers(0, 95)
VALUES = st.sampled_from([0.0, 1.0, 0.1, -2.5, 1e9 + 0.3, 7e-9, 3.0])
ROWS = st.tuples(KEYS, HOURS, VALUES)
MODEL = po.Normal(mu=0, kappa=1, alpha=1, beta=1)


@dataclass
class Seen:
    number: int
    commit: int
    key: str
    hour: int
    value: float
    id: str | None = None
    file: int | None = None
    retracted: int | None = None


def moment(hour):
    return None if hour is None else START + timedelta(hours=hour)


def parameters(rows, latest=None, half_life=None):
    weights = [Fraction(2 ** ((row.hour - latest) / half_life) if half_life else 1) for row in rows]
    n, x, xx = (
        sum(w * Fraction(row.value) ** power for w, row in zip(weights, rows, strict=True)) for power in range(3)
    )
    exact = {
        "mu": x / (1 + n),
        "kappa": 1 + n,
        "alpha": 1 + Fraction(n) / 2,
        "beta": 1 + (xx - Fraction(x * x) / (1 + n)) / 2,
    }
    found = {name: float(value) for name, value in exact.items()}
    return pytest.approx(found, rel=1e-12, abs=1e-15) if half_life else found


class Machine(RuleBasedStateMachine):
    names = itertools.count()

    def __init__(self, location, folder):
        super().__init__()
        self.location, self.folder, self.name = location, folder, f"s{next(self.names)}"
        self.store = po.Store(location)
        self.stream = self.store.stream(self.name, MODEL)
        self.seen, self.commits, self.files = [], 0, 0
        self.unmerged_file = None

    def live(self):
        return [row for row in self.seen if row.retracted is None]

    def commit(self, added=(), gone=(), file=None):
        if added or gone:
            self.commits += 1
        for row in gone:
            row.retracted = self.commits
        for row in added:
            self.seen.append(Seen(len(self.seen) + 1, self.commits, *row, file=file))

    @rule(row=ROWS)
    def observe(self, row):
        got = self.stream.observe(row[2], key=row[0], time=moment(row[1]))
        self.commit([row])
        assert (got.commit, got.parameters) == (self.commits, parameters([r for r in self.live() if r.key == row[0]]))

    @rule(rows=st.lists(ROWS, max_size=7) | st.lists(ROWS, min_size=15, max_size=45))
    def batch(self, rows):
        with self.stream.batch() as batch:
            for key, hour, value in rows:
                batch.observe(value, key=key, time=moment(hour))
        self.commit(rows)

    @rule(rows=st.dictionaries(st.integers(0, 25).map(str), ROWS, min_size=1, max_size=25), again=st.booleans())
    def feed_with_ids(self, rows, again):
        held = {row.id: row for row in self.live() if row.id}
        if again:
            rows |= {id: (row.key, row.hour, row.value) for id, row in held.items()}
        records = [{"key": k, "time": moment(h), "value": v, "id": id} for id, (k, h, v) in rows.items()]
        known = {(r.id, r.key, r.hour, r.value) for r in self.seen if r.id and held.get(r.id, r) is r}
        fresh = {id: row for id, row in rows.items() if (id, *row) not in known}
        if gone := [held[id] for id in fresh if id in held]:
            with pytest.raises(po.ConflictError):
                self.stream.feed(records, id="id")
        change = self.stream.feed(records + records[:2], id="id", overlap="replace")
        self.commit([(*row, id) for id, row in fresh.items()], gone)
        assert (change.added, change.retracted) == (len(fresh), len(gone))
        assert change.duplicates == len(records + records[:2]) - len(fresh)

    @rule(rows=st.lists(ROWS, min_size=1, max_size=25), correct=st.booleans())
    def feed_a_file(self, rows, correct):
        self.files += 1
        rows = [(*rows[0][:2], self.files + 0.5), *rows[1:]]  # so that it begins with no earlier file's rows
        path = self.folder / f"{self.name}-{self.files}.csv"
        path.write_text("key,time,value,file\n" + "".join(f"{k},{moment(h)},{v!r},{self.files}\n" for k, h, v in rows))
        filed = [row for row in self.live() if row.file]
        clashes = [row for row in filed if (row.key, row.hour) in {(k, h) for k, h, _ in rows}]
        options, gone = {}, []
        if clashes:
            with pytest.raises(po.ConflictError, match="overlap="):
                self.stream.feed(path)
            options = {"overlap": "add"}
        if clashes and correct:
            keys, hours, _ = zip(*rows, strict=True)
            options = {"overlap": "replace", "commit": clashes[0].commit, "scope": "keys"}
            gone = [
                r for r in filed if r.file == clashes[0].file and r.key in keys and min(hours) <= r.hour <= max(hours)
            ]
        change = self.stream.feed(path, **options)
        self.commit(rows, gone, self.files)
        assert (change.commit, change.added, change.retracted) == (self.commits, len(rows), len(gone))
        assert self.stream.feed(path).commit is None
        self.unmerged_file = path

    @rule(rows=st.lists(ROWS, min_size=1, max_size=25), data=st.data())
    def merge_a_site(self, rows, data):
        """It has rows of its own, and our last file too. It then takes our commits, and retracts one of our rows."""
        with po.Store(self.folder / f"{self.name}-site-{self.commits}.db") as site:
            stream = site.stream(self.name, MODEL)
            stream.feed([{"key": key, "time": moment(hour), "value": value} for key, hour, value in rows])
            if shared := self.unmerged_file:
                stream.feed(shared)
            assert site.merge(self.store).added == len([r for r in self.seen if not shared or r.file != self.files])
            gone = []
            if self.live():
                row = data.draw(st.sampled_from(self.live()))
                stream.retract(key=row.key, since=moment(row.hour), until=moment(row.hour))
            self.store.merge(site)
            self.commit(rows)
            self.commits += bool(shared)  # the site's commit of that file comes without its rows
            if len(self.live()) > len(rows):
                gone = [each for each in self.live() if (each.key, each.hour) == (row.key, row.hour)]
            self.commit(gone=gone)
            assert len(stream.export()) == len(self.live())
        self.unmerged_file = None

    @precondition(lambda self: self.seen)
    @rule(data=st.data(), by=st.sampled_from(["commit", "number", "id", "key", "time"]))
    def retract(self, data, by):
        row = data.draw(st.sampled_from(self.seen))
        by = "number" if by == "id" and not row.id else by
        if by == "time":
            change = self.stream.retract(since=moment(row.hour), until=moment(row.hour + 9))
            gone = [each for each in self.live() if 0 <= each.hour - row.hour <= 9]
        else:
            change = self.stream.retract(**{by: getattr(row, by)})
            gone = [each for each in self.live() if getattr(each, by) == getattr(row, by)]
        self.commit(gone=gone)
        assert (change.retracted, change.commit) == (len(gone), self.commits if gone else None)

    @rule()
    def reopen(self):
        self.store.close()
        self.store = po.Store(self.location)
        self.stream = self.store[self.name]

    def draw_view(self, data):
        maybe = lambda values: data.draw(st.none() | values)  # noqa: E731
        as_of = maybe(st.integers(0, self.commits))
        then = self.commits if as_of is None else as_of
        held = [row for row in self.seen if row.commit <= then]
        at, since, half_life = maybe(st.integers(0, len(held))), maybe(HOURS), maybe(st.sampled_from([0.25, 7, 1000]))
        until = maybe(st.integers(since or 0, 95))
        key = maybe(st.sampled_from(self.seen).map(lambda row: row.key)) if self.seen else None
        rows = [
            r
            for r in held[:at]
            if (r.retracted or then + 1) > then and (since or 0) <= r.hour <= (95 if until is None else until)
        ]
        view = {"at": at, "as_of": as_of, "since": moment(since), "until": moment(until), "key": key}
        return {**view, "half_life": half_life and timedelta(hours=half_life)}, rows, until, half_life

    @precondition(lambda self: self.seen)
    @rule(data=st.data())
    def show(self, data):
        view, rows, until, half_life = self.draw_view(data)
        latest = max((row.hour for row in rows), default=0) if until is None else until
        keys = [k for k in dict.fromkeys(r.key for r in self.seen) if any(r.key == k for r in rows)]
        wanted = [
            (key, len(mine), parameters(mine, latest, half_life))
            for key in ([view["key"]] if view["key"] else keys)
            for mine in [[row for row in rows if row.key == key]]
        ]
        for found in (self.stream.posteriors(**view), self.stream.replay(**view)):
            assert [(p.key, p.observations, p.parameters) for p in found] == wanted
        numbers = [row.number for row in rows if view["key"] in (None, row.key)]
        assert self.stream.export(**view)["number"].to_pylist() == numbers

    @precondition(lambda self: self.seen)
    @rule(data=st.data(), every=st.sampled_from([1, 3, "commit", "day"]))
    def history(self, data, every):
        view, rows, until, half_life = self.draw_view(data)
        wanted = []
        for row in (row for row in rows if view["key"] in (None, row.key)):
            mine = [each for each in rows if each.key == row.key]
            step = {
                "commit": lambda each: each.commit,
                "day": lambda each: each.hour // 24,
            }.get(every, lambda each, mine=mine: mine.index(each) // every)
            if row is [each for each in mine if step(each) == step(row)][-1]:
                latest = max(each.hour for each in rows if every == "day" or each.number <= row.number)
                latest = latest if until is None else until
                latest = min(latest, step(row) * 24 + 24 - 1 / 3.6e9) if every == "day" else latest
                counted = [each for each in mine if step(each) <= step(row)]
                wanted.append((row.number, row.commit, row.key, parameters(counted, latest, half_life)))
        found = self.stream.history(every=every, **view).to_pylist()
        found = sorted(found, key=lambda row: row["number"]) if every == "day" else found
        assert [(r["number"], r["commit"], r["key"], r["parameters"]) for r in found] == wanted
        if every != "day" and len(found) > 2:
            page = self.stream.trajectory(every=every, after=found[0]["number"], limit=2, **view)
            assert page.to_arrow().to_pylist() == found[1:3]

    def teardown(self):
        with self.store, po.Store(self.folder / f"{self.name}.db") as copy:
            assert self.store.verify(self.name)[0].commits == self.commits
            copy.merge(self.store)
            assert copy[self.name].export() == self.stream.export()
            assert copy.verify()
            self.store.drop(self.name)


@pytest.mark.usefixtures("miniature")
def test_the_store_agrees_with_a_list(location, tmp_path):
    rounds = settings(max_examples=15 if "://" in location else 40, stateful_step_count=25)
    run_state_machine_as_test(lambda: Machine(location, tmp_path), settings=rounds)
