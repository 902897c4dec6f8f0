"""Every model's feed beside bernoulli's, wide tables beside narrow ones, and summaries beside frozen scipy."""

from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
from harness import report, run, side_by_side, sized
from scipy import stats

import posterity as po

RNG = np.random.default_rng(0)
LOOPED = 300  # the loop over scipy runs on this many, and its time is scaled up to all
_stores = count()


def written(path: Path, values: Any) -> Path:
    size = len(values)
    times = pa.array(1_767_225_600 + np.arange(size), pa.timestamp("s"))
    keys = pa.array(["a", "b", "c"]).take(RNG.integers(0, 3, size))
    options = pyarrow.csv.WriteOptions(quoting_style="none")
    pyarrow.csv.write_csv(pa.table({"time": times, "key": keys, "value": values}), path, options)
    return path


def feeding(path: Path, spec: Any) -> Callable[[], None]:
    model = po.from_spec(spec)

    def feed() -> None:
        with po.Store(path.with_name(f"{next(_stores)}.db")) as store:
            store.feed("s", path, model=model)

    return feed


def labels(names: list[str], size: int) -> Any:
    return pa.array(names).take(RNG.integers(0, len(names), size))


def coins(many: int) -> dict[str, Any]:
    rates = (np.arange(many) + 0.5) / many
    return {"kind": "hypotheses", "likelihood": {f"h{i}": {"H": p, "T": 1 - p} for i, p in enumerate(rates.tolist())}}


def feeds(folder: Path) -> None:
    size = sized(5_000_000)
    flips = written(folder / "flips.csv", RNG.integers(0, 2, size))
    tosses = written(folder / "tosses.csv", labels(["H", "T"], size))
    results = written(folder / "results.csv", labels(["positive", "negative"], size))
    counts = written(folder / "counts.csv", RNG.poisson(20, size))
    amounts = written(folder / "amounts.csv", RNG.lognormal(3, 1, size).round(3) + 1)
    for path, spec in [
        (tosses, coins(3)),
        (tosses, "urn size=4 colors=H,T"),
        (results, "diagnostic prevalence=0.1 sensitivity=0.9 specificity=0.9"),
        (tosses, "categorical categories=H,T,edge"),
        (counts, "poisson"),
        (amounts, "exponential"),
        (amounts, "normal-mean sigma=2"),
        (amounts, "normal"),
        (amounts, "lognormal"),
        (flips, "mixture components='bernoulli alpha=4 beta=10 weight=1','bernoulli weight=1'"),
        (flips, "grid likelihood=bernoulli start=0 stop=1 count=11"),
    ]:
        ours, theirs = side_by_side(feeding(path, spec), feeding(flips, "bernoulli"), rounds=3)
        report(f"feed {size:,} CSV rows, {po.from_spec(spec).kind}", ours, "bernoulli", theirs, 0.5)


def wide_tables(folder: Path) -> None:
    size = sized(5_000_000)
    tosses = written(folder / "tosses.csv", labels(["H", "T"], size))
    grid = "grid likelihood=bernoulli start=0 stop=1 count={}".format
    for name, make in {"table": coins, "grid": grid}.items():
        ours, theirs = side_by_side(feeding(tosses, make(10_000)), feeding(tosses, make(10)), rounds=3)
        report(f"feed {size:,} CSV rows, a {name} of 10,000", ours, f"a {name} of 10", theirs, 0.9)


FROZEN = {
    "bernoulli": lambda p: [stats.beta(p["alpha"], p["beta"])],
    "poisson": lambda p: [stats.gamma(p["shape"], scale=1 / p["rate"])],
    "normal kappa=1 alpha=2 beta=1": lambda p: [
        stats.t(2 * p["alpha"], p["mu"], (p["beta"] / p["alpha"] / p["kappa"]) ** 0.5),
        stats.invgamma(p["alpha"], scale=p["beta"]),
    ],
}


def beside_scipy(work: str, spec: str, posteriors: Callable[[], Any]) -> None:
    """Ours includes reading the store; the loop is handed its parameters."""
    every = posteriors()
    some = [each.parameters for each in every.take(np.linspace(0, len(every) - 1, LOOPED).astype(int))]

    def loop() -> None:
        for parameters in some:
            for frozen in FROZEN[spec](parameters):
                frozen.mean(), frozen.std(), frozen.ppf([0.5, 0.025, 0.975])

    ours, theirs = side_by_side(lambda: posteriors().summary, loop, rounds=3)
    peer = f"a loop over frozen scipy (scaled from {LOOPED})"
    report(f"{work}, {every.model.kind}", ours, peer, theirs * len(every) / LOOPED, 100)


def summaries(folder: Path) -> None:
    keys, rows = sized(100_000), sized(1_000_000)
    with po.Store(folder / "summaries.db") as store:
        for at, spec in enumerate(FROZEN):
            values = RNG.normal(size=2 * rows).round(3) if "normal" in spec else RNG.binomial(1, 0.3, 2 * rows)
            fleet, one = store.stream(f"fleet{at}", spec), store.stream(f"one{at}", spec)
            fleet.feed({"key": pa.array(RNG.integers(0, keys, 2 * rows)).cast(pa.string()), "value": values})
            one.feed(values[:rows])
            beside_scipy(f"summaries of {keys:,} keys", spec, fleet.posteriors)
            beside_scipy(f"a history of {rows:,} rows", spec, one.trajectory)


if __name__ == "__main__":
    run(feeds, wide_tables, summaries)
