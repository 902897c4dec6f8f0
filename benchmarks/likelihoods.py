"""A Weibull posterior beside emcee's, `observe` late in a long life, many keys, and a long history."""

import math
from itertools import count

import emcee
import numpy as np
import pyarrow as pa
from harness import bound, duration, report, run, seconds, side_by_side, sized

import posterity as po

RNG = np.random.default_rng(0)
SPEC = "weibull scale=100,10000 shape=0.5,4"
WALKERS, BURN_IN, EFFECTIVE = 32, 100, 1000
_stores = count()


def lifetimes(size):
    """Seven in ten fail before they are withdrawn."""
    life, withdrawn = 1000 * RNG.weibull(1.8, size), RNG.uniform(500, 2000, size)
    return {"value": np.minimum(life, withdrawn), "event": (life <= withdrawn).astype(float)}


def sampled(rows, steps):
    """emcee on the same posterior. It starts at the truth, takes all walkers at once, and sums what it can first."""
    logs, events = np.log(rows["value"]), rows["event"].sum()
    at_events, ends = logs @ rows["event"], np.log([[100, 0.5], [10_000, 4]])
    centres, spreads = ends.mean(axis=0), (ends[1] - ends[0]) / 2 / 1.6448536

    def log_posterior(points):
        log_scale, log_shape = points.T
        shape = np.exp(log_shape)
        hazards = np.exp(shape[:, None] * (logs - log_scale[:, None])).sum(axis=1)
        prior = -0.5 * (((points - centres) / spreads) ** 2).sum(axis=1)
        return prior + events * (log_shape - shape * log_scale) + (shape - 1) * at_events - hazards

    sampler = emcee.EnsembleSampler(WALKERS, 2, log_posterior, vectorize=True)
    sampler.run_mcmc(np.log([1000, 1.8]) + RNG.normal(0, 0.01, (WALKERS, 2)), BURN_IN + steps)
    return sampler


def beside_emcee(folder):
    rows = lifetimes(max(sized(3000), 100))
    pilot = sampled(rows, 3000)
    steps = math.ceil(EFFECTIVE * pilot.get_autocorr_time(discard=BURN_IN, quiet=True).max() / WALKERS)
    table, exact = pa.table(rows), po.from_spec(SPEC).update(rows)
    assert abs(np.exp(pilot.get_chain(discard=BURN_IN)[..., 0]).mean() - exact.mean) < 0.2 * exact.sd

    def feed():
        with po.Store(folder / f"{next(_stores)}.db") as store:
            store.feed("s", table, model=SPEC)
            return store["s"].posterior().summary

    def sample():
        return np.quantile(np.exp(sampled(rows, steps).get_chain(discard=BURN_IN, flat=True)), [0.025, 0.5, 0.975], 0)

    ours, theirs = side_by_side(feed, sample)
    work = f"feed {len(table):,} Weibull lifetimes into a new store, and summarise"
    report(work, ours, f"emcee, {EFFECTIVE:,} effective draws in {steps:,} steps", theirs, 5)


def observe_late(folder):
    """A lattice is laid anew once a key has grown by half, so that write's cost is shared among the rows before it."""
    costs = []
    for size in max(sized(1000), 20), max(sized(100_000), 20):
        with po.Store(folder / f"{next(_stores)}.db") as store:
            store.feed("s", pa.table(lifetimes(size)), model=SPEC)
            stream, timed = store["s"], min(size // 4, 250)

            def observe(stream=stream):
                stream.observe(1000 * RNG.weibull(1.8))

            usual = seconds(lambda observe=observe, timed=timed: [observe() for _ in range(timed)]) / timed
            stream.feed(pa.table(lifetimes(size // 2 - timed)))
            costs.append(usual + seconds(observe) / (size // 2))
    report(f"observe, on average, after {size:,} rows", costs[1], "the same after a hundredth of them", costs[0], 0.5)


def many_keys(folder):
    keys, each = sized(1000), 100
    table = pa.table({"key": np.repeat(np.arange(keys), each).astype(str), **lifetimes(keys * each)})
    with po.Store(folder / "keys.db") as store:
        for work, does in {
            "feed": lambda: store.feed("s", table, model=SPEC),
            "summarise": lambda: store["s"].posteriors().summary,
        }.items():
            bound(f"{work} {keys:,} keys of {each} lifetimes", duration(seconds(does)), "no target", True)


def long_history(folder):
    with po.Store(folder / "history.db") as store:
        store.feed("s", pa.table(lifetimes(sized(10_000))), model=SPEC)
        bound(f"history of {sized(10_000):,} lifetimes", duration(seconds(store["s"].history)), "no target", True)


if __name__ == "__main__":
    run(beside_emcee, observe_late, many_keys, long_history)
