"""The engine's side of the updaters' contract, on a fold that shows any row missed, repeated or misplaced."""

import pickle
import random
from datetime import UTC, datetime, timedelta
from typing import ClassVar

import numpy as np
import pytest

import posterity as po
from posterity.models.beliefs import Beliefs
from posterity.models.states import States

START = datetime(2026, 3, 1, tzinfo=UTC)
PRIME = 1_000_003


def folded(values, start=0):
    for value in values:
        start = (start * 31 + int(value)) % PRIME
    return start


class FoldBeliefs(Beliefs):
    def __init__(self, states):
        self.states = states

    def parameters(self):
        return {"fold": self.states["fold"].astype(float)}

    def marginals(self):
        return {}

    def log_evidence(self):
        return np.full(self.states.size, np.nan)


class Fold(po.Updater):
    """It goes stale every seventh row that it steps over, as a lattice now and then does."""

    kind = "fold"
    ordered = True
    rows_read: ClassVar[list] = []

    def init(self, size):
        return States(fold=np.zeros(size, np.int64), stepped=np.zeros(size, np.int64))

    def step(self, states, series):
        values = np.split(series.rows.full(series.rows.columns["value"]), series.starts[1:])
        if 666 in np.concatenate(values):
            raise po.InputError("That value is unlucky.")
        self.rows_read.append(series.rows.size)
        return States(
            fold=np.array(list(map(folded, values, states["fold"], strict=True))), stepped=states["stepped"] + 1
        )

    def stale(self, states):
        return states["stepped"] > 7

    def beliefs(self, states):
        return FoldBeliefs(states)


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(po.REGISTRY, "fold", Fold)
    Fold.rows_read.clear()


def wanted(rows):
    """Each key's fold, of rows that are (number, key, day, value)."""
    in_order = sorted(rows, key=lambda row: (row[2], row[0]))
    return {key: folded(row[3] for row in in_order if row[1] == key) for key in {row[1] for row in rows}}


def got(posteriors):
    return {each.key: each.parameters["fold"] for each in posteriors}


def feed(stream, rows):
    days = [START + timedelta(days=day) for _, _, day, _ in rows]
    stream.feed({"key": [row[1] for row in rows], "time": days, "value": [row[3] for row in rows]})


@pytest.mark.parametrize("seed", range(2))
def test_every_view_is_the_fold_of_its_rows_in_order_of_time(store, miniature, seed):
    rng, stream = random.Random(seed), store.stream("s", "fold")
    live, count, held = [], 0, {}
    for turn in range(30):
        if live and rng.random() < 0.2:
            stream.retract(number=live.pop(rng.randrange(len(live)))[0])
        else:
            late = rng.choice([0, 0, 0, 9])
            rows = [
                (count := count + 1, rng.choice("abcdefg"), max(turn - rng.randint(0, late), 0), rng.randint(1, 99))
                for _ in range(rng.choice([1, 1, 2, 9]))
            ]
            feed(stream, rows)
            live += rows
        held[turn + 1] = wanted(live)
        assert got(stream.posteriors()) == held[turn + 1]
    for commit, then in held.items():
        assert got(stream.posteriors(as_of=commit)) == then
    for day in range(0, 30, 4):
        moment = START + timedelta(days=day)
        assert got(stream.posteriors(until=moment)) == wanted([row for row in live if row[2] <= day])
        assert got(stream.posteriors(since=moment)) == wanted([row for row in live if row[2] >= day])
    for step in stream.trajectory():
        then = wanted([row for row in live if row[0] <= step.number])
        assert got(stream.posteriors(at=step.number)) == then
        assert step.parameters["fold"] == then[step.key]
    for step in stream.trajectory(every="week"):
        assert step.parameters["fold"] == wanted([row for row in live if row[2] <= (step.time - START).days])[step.key]
    assert got(stream.replay()) == got(stream.trajectory(after=count // 2)) | got(stream.posteriors()) == wanted(live)
    for step in stream.trajectory(as_believed=True):
        assert step.parameters["fold"] == held[step.commit].get(step.key, 0)
    assert store.verify()[0].commits == 30


def test_a_late_row_redoes_only_its_key_from_about_its_time_on(store):
    stream = store.stream("s", "fold")
    feed(stream, [(0, key, 0, 1) for key in "ab" for _ in range(500)])
    for day in range(1, 5):
        feed(stream, [(0, key, day, 1) for key in "ab"])
    Fold.rows_read.clear()
    stream.observe(2, key="a", time=START + timedelta(days=3))
    assert 0 < sum(Fold.rows_read) <= 4


def test_an_updater_that_raises_refuses_the_write(store):
    stream = store.stream("s", "fold")
    stream.observe(1)
    with pytest.raises(po.InputError, match="unlucky"):
        stream.observe(2, 666)
    assert (stream.observe(3).parameters["fold"], len(stream.log())) == (folded([1, 3]), 2)


def test_a_posterior_goes_on_without_its_store_and_takes_late_rows(store):
    stream = store.stream("s", "fold")
    feed(stream, [(1, "a", 1, 5), (2, "a", 3, 6)])
    later = stream.posterior().update([7, 8], time=[START + timedelta(days=4), START + timedelta(days=2)])
    assert (later.parameters["fold"], later.observations) == (folded([5, 8, 6, 7]), 4)
    for posterior in (stream.posterior(), stream.trajectory()[-1], Fold().update([5, 6])):
        assert pickle.loads(pickle.dumps(posterior)).update(7).parameters["fold"] == folded([5, 6, 7])
    assert Fold().update([5, 8]).update(6).parameters["fold"] == folded([5, 8, 6])


def test_a_stream_of_an_unknown_kind_says_so_and_leaves_the_others_working(location, monkeypatch):
    with po.Store(location) as store:
        store.stream("odd", "fold").observe(1)
        store.stream("coin", "bernoulli").observe(1)
    monkeypatch.delitem(po.REGISTRY, "fold")
    with po.Store(location) as store:
        assert [(each.stream, each.model, each.rows) for each in store.list()] == [
            ("odd", "fold", 1),
            ("coin", "bernoulli", 1),
        ]
        assert store["coin"].observe(1).observations == store.verify("coin")[0].commits == 2
        with pytest.raises(po.ModelError, match=r'Stream "odd".*"fold".*register'):
            store["odd"]
        with pytest.raises(po.ModelError, match="1 could be checked"):
            store.verify()
        store.drop("odd")
        assert list(store) == ["coin"]
