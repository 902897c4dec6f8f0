"""Pooled `rank`, `check` and `changes`, each beside the feed of the rows that it reads."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
from harness import report, run, seconds, side_by_side, sized
from pyarrow import csv

import posterity as po

START = np.datetime64("2026-01-01T00:00:00")


def beside_the_feed(folder: Path, model: str, keys: int, rows: int) -> None:
    """Rows in order of time over a year. The first key's rate doubles on the 200th day."""
    rng, place = np.random.default_rng(0), np.arange(rows)
    key = place % keys if keys > 10 else rng.integers(keys, size=rows)
    times = START + (place * (365 * 86_400 / rows)).astype("m8[s]")
    rates = rng.gamma(8, 0.01, keys)[key] * np.where((key == 0) & (place > rows * 200 / 365), 2, 1)
    columns = {"key": key, "time": times}
    if model == "poisson":
        columns["value"] = rng.poisson(30 * rates)
    elif model == "normal":
        columns["value"] = rng.normal(rates, 0.1).round(4)
    else:
        columns["trials"] = rng.integers(1, 100, rows) if keys > 10 else np.ones(rows, np.int64)
        columns["value"] = rng.binomial(columns["trials"], rates)
    csv.write_csv(pa.table(columns), folder / "rows.csv")
    del columns, key, times, rates, place

    def opened(work: Callable[[po.Stream], object]) -> Callable[[], None]:
        def afresh() -> None:
            with po.Store(folder / f"{model}-{rows}.db") as store:
                work(store.stream("fleet", model))

        return afresh

    feed = seconds(opened(lambda stream: stream.feed(folder / "rows.csv")))
    works: dict[str, Callable[[po.Stream], object]] = {"`check`": po.Stream.check, "`changes`": po.Stream.changes}
    if model != "normal":
        works["pooled `rank`"] = lambda stream: stream.rank().to_json()
        works["an alert under a half-life"] = lambda stream: stream.rank(above=0.15, fdr=0.1, half_life="30d")
    for name, taken in zip(works, side_by_side(*map(opened, works.values()), rounds=3), strict=True):
        report(f"{name}, {rows:,} rows, {keys:,} keys, {model}", taken, "the feed", feed, target=1)


def many_keys(folder: Path) -> None:
    for rows in 1_000_000, 10_000_000:
        beside_the_feed(folder, "bernoulli", sized(100_000), sized(rows))


def many_rows(folder: Path) -> None:
    for model in "bernoulli", "poisson", "normal":
        beside_the_feed(folder, model, 3, sized(50_000_000))


if __name__ == "__main__":
    run(many_keys, many_rows)
