"""Feeding files: a clean CSV beside a bare parse of it, and other forms of its rows beside the clean one."""

import itertools
from pathlib import Path

import duckdb
import numpy as np
from data import fresh, tables
from harness import report, run, side_by_side, sized
from pyarrow import csv

import posterity as po

_STORES = itertools.count()


def write(path: Path, columns: str = "time, key, value", options: str = "FORMAT csv") -> Path:
    """The same rows each time: one a second, three keys, and values up to 10,000 with two decimals."""
    rows = f"""
        SELECT TIMESTAMP '2026-01-01' + to_seconds(i * {10**7 // sized(10**7)}) AS time, 'arm' || hash(i) % 3 AS key,
            (hash(i + 1) % 1000000 / 100)::DECIMAL(9, 2) AS value
        FROM range({sized(10**7)}) AS numbers(i)"""
    duckdb.execute(f"COPY (SELECT {columns} FROM ({rows})) TO '{path}' ({options})")
    return path


def feed(path: Path) -> list[object]:
    file = path.with_name(f"{next(_STORES)}.db")
    with po.Store(file) as store:
        stream = store.stream("s", po.Normal())
        stream.feed(path)
        found = [each.parameters for each in stream.posteriors()]
    file.unlink()
    return found


def clean_csv(folder: Path) -> None:
    clean = write(folder / "clean.csv")
    ours, theirs = side_by_side(lambda: feed(clean), lambda: csv.read_csv(clean))
    report(f"feed {sized(10**7):,} rows of clean CSV", ours, "pyarrow parsing it, and no more (the limit)", theirs)


def other_forms(folder: Path) -> None:
    clean = write(folder / "clean.csv")
    expected = feed(clean)
    german = "strftime(time, '%d.%m.%Y %H:%M:%S') AS time, key, replace(value::TEXT, '.', ',') AS value"
    american = "strftime(time, '%-m/%-d/%y %-I:%M:%S %p') AS time, key, format('{:,.2f}', value::DOUBLE) AS value"
    for work, columns, options, target in (
        ("semicolons, decimal commas, day-first dates", german, "FORMAT csv, DELIMITER ';'", 1 / 3),
        ("12-hour month-first dates, quoted thousands", american, "FORMAT csv", None),
        ("gzip", "*", "FORMAT csv, COMPRESSION gzip", None),
        ("JSON Lines", "*", "FORMAT json", None),
        ("Parquet", "time, key, value::TEXT::DOUBLE AS value", "FORMAT parquet", None),
    ):
        other = write(folder / "other", columns, options)
        if feed(other) != expected:
            raise SystemExit(f"{work}: the posteriors differ from the clean file's")
        ours, theirs = side_by_side(lambda other=other: feed(other), lambda: feed(clean), rounds=3)
        report(f"feed the same rows: {work}", ours, "the clean CSV", theirs, target)


def json_array(folder: Path) -> None:
    lines = write(folder / "lines.jsonl", options="FORMAT json")
    array = write(folder / "array.json", options="FORMAT json, ARRAY true")
    if feed(array) != feed(lines):
        raise SystemExit("a JSON array: the posteriors differ from those of its lines")
    ours, theirs = side_by_side(lambda: feed(array), lambda: feed(lines), rounds=3)
    report(f"feed a JSON array of {sized(10**7):,} records", ours, "the same as JSON Lines", theirs, 1 / 2)


def many_files(folder: Path) -> None:
    (table,) = tables(2000)
    paths = [folder / f"{hour}.csv" for hour in range(sized(3000))]
    for hour, path in enumerate(paths):
        csv.write_csv(table.set_column(0, "time", [table["time"].to_numpy() + np.timedelta64(hour, "h")]), path)

    def backfill(some: list[Path]) -> None:
        with po.Store(fresh(folder / "s.db")) as store:
            store.feed("s", *some, model="normal")

    ours, tenth = side_by_side(lambda: backfill(paths), lambda: backfill(paths[: len(paths) // 10]), rounds=3)
    report(f"feed {len(paths):,} hourly files of 2,000 rows", ours, "a tenth of them", tenth, 1 / 12)


if __name__ == "__main__":
    run(clean_csv, other_forms, json_array, many_files)
