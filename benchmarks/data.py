"""Seeded inputs, and DuckDB doing the same work in its best fair form."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
from pyarrow import csv

import posterity as po

START = np.datetime64("2026-01-01T00:00:00")


def key_names(count: int, prefix: str = "key-") -> pa.Array:
    return pa.array([f"{prefix}{number}" for number in range(count)])


def tables(
    rows: int,
    keys: int = 3,
    floats: bool = False,
    shuffled: bool = False,
    ids: bool = False,
    prefix: str = "key-",
    milliseconds: bool = False,
) -> Iterator[pa.Table]:
    """Time (one row in each second), key and value, a million rows at a time."""
    rng, names = np.random.default_rng(0), key_names(keys, prefix)
    for first in range(0, rows, 1_000_000):
        size = min(1_000_000, rows - first)
        seconds = rng.integers(0, rows, size) if shuffled else np.arange(first, first + size)
        columns = {
            "time": START + seconds.astype("m8[s]"),
            "key": names.take(rng.integers(0, keys, size)),
            "value": rng.normal(100, 15, size).round(6) if floats else (rng.random(size) < 0.3).astype(np.int8),
        }
        if milliseconds:
            columns["time"] = columns["time"] + rng.integers(0, 1000, size).astype("m8[ms]")
        if ids:
            columns["id"] = pa.array(rng.integers(10**17, 10**18, size)).cast(pa.string())
        yield pa.table(columns)


def write_csv(path: Path, rows: int, **shape: Any) -> Path:
    with path.open("wb") as file:
        for number, table in enumerate(tables(rows, **shape)):
            options = csv.WriteOptions(include_header=not number, quoting_style="none", quoting_header="none")
            csv.write_csv(table, file, options)
    return path


def fresh(path: Path) -> Path:
    for old in path.parent.glob(f"{path.name}*"):
        old.unlink()
    return path


def feed(store: Path, file: Any, model: Any = "bernoulli", **options: Any) -> None:
    """Into a new store, which is closed again, so that the time includes its checkpoint."""
    with po.Store(fresh(store)) as opened:
        opened.feed("s", file, model=model, **options)


@contextmanager
def duck(path: Path) -> Iterator[duckdb.DuckDBPyConnection]:
    with duckdb.connect(path) as connection:
        connection.execute("SET enable_progress_bar = false")
        yield connection


def duck_source(file: Path, floats: bool = False, ids: bool = False) -> str:
    types = {"time": "TIMESTAMP", "key": "VARCHAR", "value": "DOUBLE" if floats else "TINYINT"}
    types |= {"id": "VARCHAR"} if ids else {}
    return f"read_csv('{file}', header = true, auto_detect = false, columns = {types})"


def duck_feed(path: Path, file: Path, floats: bool = False) -> None:
    """The rows with each key's running count and sums, in a table on disk.

    They are ordered by time: numbering them first, as Posterity does, would take DuckDB a quarter longer.
    """
    sums = (
        "sum(value) OVER w AS total, sum(value * value) OVER w AS squares"
        if floats
        else "(sum(value) OVER w)::BIGINT AS total"
    )
    with duck(fresh(path)) as connection:
        connection.execute(
            f"CREATE TABLE log AS SELECT *, row_number() OVER w AS n, {sums} "
            f"FROM {duck_source(file, floats)} "
            "WINDOW w AS (PARTITION BY key ORDER BY time ROWS UNBOUNDED PRECEDING)"
        )
