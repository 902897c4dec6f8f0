"""Change points beside the `changepoint` package, local levels beside simdkalman, and `observe` late in a long life."""

import json
import subprocess
from itertools import count
from pathlib import Path
from statistics import median

import numpy as np
import pyarrow as pa
import simdkalman
from harness import report, run, seconds, side_by_side, sized

import posterity as po

RNG = np.random.default_rng(0)
DAYS = 365
START = np.datetime64("2026-01-01T00:00", "s")
_stores = count()


def daily(values):
    """A table of each key's row of values, day after day, as a log would have them."""
    keys = len(values)
    names = pa.array([f"key-{n}" for n in range(keys)]).take(np.tile(np.arange(keys), DAYS))
    times = np.repeat(START + np.arange(DAYS) * np.timedelta64(1, "D"), keys)
    return pa.table({"time": times, "key": names, "value": values.T.ravel()})


def peer_seconds(prior, series):
    command = "uv", "run", "-q", "--script", Path(__file__).with_name("changepoint_peer.py")
    return float(subprocess.check_output(command, input=json.dumps([prior, series]), text=True))


def change_points(folder):
    keys = sized(1500)
    rates = np.where(np.arange(DAYS) < RNG.integers(0, 2 * DAYS, (keys, 1)), 0.2, 0.5)
    for likelihood, prior, values in [
        ("bernoulli", ["BetaBernoulli", 1.0, 1.0], RNG.random(rates.shape) < rates),
        ("poisson shape=2 rate=0.5", ["PoissonGamma", 2.0, 0.5], RNG.poisson(10 * rates)),
    ]:
        table, lists = daily(values.astype(np.int64)), values.tolist()
        model = po.from_spec({"kind": "changepoint", "likelihood": likelihood, "expected": "100d", "every": "day"})

        def feed(table=table, model=model):
            with po.Store(folder / f"{next(_stores)}.db") as store:
                store.feed("s", table, model=model)

        rounds = [(seconds(feed), peer_seconds(prior, lists)) for _ in range(3)]
        ours, theirs = map(median, zip(*rounds, strict=True))
        work = f"feed {keys:,} keys by {DAYS} days, change points of {model.likelihood.kind}"
        report(work, ours, "changepoint, in memory", theirs, 5)


def local_levels(folder):
    keys = sized(8000)
    values = RNG.normal(np.cumsum(RNG.normal(0, 0.3, (keys, DAYS)), axis=1))
    peer = simdkalman.KalmanFilter(1, 0.3**2, 1, 1)

    def filter_array():  # only the filtered states, which is the least that it can be asked for
        found = peer.compute(values, 0, [0], [[1e12]], smoothed=False, filtered=True, observations=False)
        return found.filtered.states.mean[:, -1, 0]

    with po.Store(folder / "s.db") as store:
        store.feed("s", daily(values), model="normal")

        def replay():
            return store["s"].replay("local-level sigma=1 drift=0.3 per=1d").groups[0].mean

        assert np.allclose(np.sort(replay()), np.sort(filter_array()))
        ours, theirs = side_by_side(replay, filter_array)
    report(f"replay {keys:,} keys by {DAYS} days as local levels", ours, "simdkalman, on an array", theirs, 1)


def observing(stream, steps, many):
    """Gives the stream so many steps, and returns what observes `many` more."""
    hour = np.timedelta64(1, "h")
    stream.feed(pa.table({"time": START + np.arange(steps) * hour, "value": RNG.integers(0, 2, steps)}))
    hours = count(steps)
    return lambda: [stream.observe(n % 2, time=START + next(hours) * hour) for n in range(many)]


def long_lives(folder):
    steps, many = sized(1_000_000), 48
    for spec in "changepoint likelihood=bernoulli expected=30d every=hour", "local-level per=1h":
        with po.Store(folder / f"{next(_stores)}.db") as old, po.Store(folder / f"{next(_stores)}.db") as young:
            works = observing(old.stream("s", spec), steps, many), observing(young.stream("s", spec), 1000, many)
            ours, theirs = side_by_side(*works)
        report(f"`observe` after {steps:,} steps, {spec.split()[0]}", ours / many, "after 1,000", theirs / many, 0.9)


if __name__ == "__main__":
    run(change_points, local_levels, long_lives)
