"""Every verb through each interface, on small, large and awkward inputs: one table, to show what is slow by accident.

Each cell is one run on a store that has just been opened. A dash is work that the input doesn't suit.
Words on the command line pick columns, or "models" and "formats".
"""

import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from contextlib import suppress
from functools import partial
from pathlib import Path

import httpx2
import numpy as np
import openpyxl
import pyarrow as pa
from data import START, feed, fresh, tables, write_csv
from harness import ARGUMENTS, duration, seconds, sized
from pyarrow import parquet
from web import serving

import posterity as po
from posterity.render import table_files

INPUTS = {
    "3 rows": {"rows": 3},
    "5 M": {"rows": sized(5_000_000)},
    "50 M": {"rows": sized(50_000_000)},
    "1 key": {"rows": sized(5_000_000), "keys": 1},
    "100 k keys": {"rows": sized(1_000_000), "keys": sized(100_000)},
    "1 M keys": {"rows": sized(10_000_000), "keys": sized(1_000_000)},
    "long keys": {"rows": sized(5_000_000), "keys": 1000, "prefix": "Überwachung-датчик-温度-" * 4},
    "shuffled": {"rows": sized(5_000_000), "shuffled": True},
    "200 k commits": {"rows": sized(200_000)},
    "1 k retractions": {"rows": sized(5_000_000)},
}
CELLS = defaultdict(dict)


def verbs(rows, key, seen, few_keys):
    """Each verb's label, its options, and its route if it has one. Those that write come last."""
    middle, one = str(START + np.timedelta64(rows // 2, "s")), {"key": key}
    yield "show", {}, "posteriors"
    yield "show --key --at", {**one, "at": rows // 2}, "posteriors"
    yield "show --at", {"at": rows // 2}, None
    yield "show --key --since", {**one, "since": middle}, None
    yield "show --half-life", {"half_life": "30d"}, None
    yield "history --key --every", {**one, "every": "day"}, "history"
    yield "replay --key --model", {**one, "model": "bernoulli alpha=2"}, None
    for verb in ("explain", "predict", "sample"):
        yield f"{verb} --key", one, None
    yield (
        "forecast --key",
        {**one, "trials": seen + 1000, "above": 0.3, "confidence": 0.9},
        None,
    )
    for verb in ("compare", "choose", "weights", "efficacy") if few_keys else ():
        yield verb, {"control": key} if verb == "efficacy" else {}, verb
    for verb in ("rank", "check", "changes"):
        yield verb, {}, verb
    yield "history --as-believed", {**one, "every": "day", "as_believed": True}, None
    yield "log", {}, "log"
    yield "export .parquet", {"output": "out.parquet"}, None
    yield "export --key .jsonl", {**one, "output": "out.jsonl"}, None
    yield "plot", {"output": "out.png"}, None
    yield "report", {"output": "out.html"}, None


def in_python(path, verb, options):
    with po.Store(path) as store:
        result = getattr(store["s"], verb)(**options)
        if isinstance(result, po.Posteriors):
            return result.summary
        return result.to_json() if hasattr(result, "to_json") else result


def command(path, *words, **options):
    flags = [w for name, value in options.items() for w in (f"--{name.replace('_', '-')}", value) if w is not True]
    line = [sys.executable, "-m", "posterity", *map(str, [*words, *flags]), "--db", str(path)]
    done = subprocess.run(line, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    if done.returncode not in (0, 3):  # 3 says that there are findings
        raise (RuntimeError if "Traceback" in done.stderr or done.returncode > 1 else po.PosterityError)(done.stderr)


def fetch(client, method, route, **arguments):
    if (answer := client.request(method, f"/streams/s/{route}", **arguments)).is_client_error:
        raise po.PosterityError
    answer.raise_for_status()


def cell(column, label, interface, work):
    with suppress(po.PosterityError):
        CELLS[label, interface][column] = seconds(work)
    print(column, label, interface, CELLS[label, interface].get(column), file=sys.stderr)


def survey(column, shape, folder):
    path, rows, note = fresh(folder / "s.db"), shape["rows"], partial(cell, column)
    file = write_csv(folder / "rows.csv", **shape)
    options = {"commit_every": 1} if "commits" in column else {}
    if not options:
        note("feed", "command", partial(command, fresh(folder / "c.db"), "feed", "s", file, model="bernoulli"))
    note("feed", "Python", partial(feed, path, file, **options))
    with po.Store(path) as store:
        key = store["s"].posteriors(at=1)[0].key
        for number in np.random.default_rng(0).choice(rows, 1000 * ("retractions" in column), replace=False):
            store["s"].retract(number=number + 1)
        seen = store["s"].posterior(key).observations

    with serving("-m", "posterity", "serve", "--db", path, "--port") as port:
        client = httpx2.Client(base_url=f"http://127.0.0.1:{port}", timeout=None, trust_env=False)
        fetch(client, "GET", "posteriors", params={"key": key})
        for label, options, route in verbs(rows, key, seen, shape.get("keys", 3) < 10):
            verb = label.split()[0]
            options = options | ({"output": folder / options["output"]} if "output" in options else {})
            note(label, "Python", partial(in_python, path, verb, options))
            note(label, "command", partial(command, path, verb, "s", **options))
            if route:
                note(label, "HTTP", partial(fetch, client, "GET", route, params=options))
        note("observe", "HTTP", partial(fetch, client, "POST", "observations", json={"value": 1, "key": key}))

    def both(label, work, *words, **options):
        def python():
            with po.Store(path) as store:
                work(store)

        note(label, "Python", python)
        note(label, "command", partial(command, path, *words, **options))

    both("observe", lambda store: store["s"].observe(1, key=key), "observe", "s", 1, key=key)
    both("feed, again", lambda store: store["s"].feed(file), "feed", "s", file)
    both("retract --number", lambda store: store["s"].retract(number=1), "retract", "s", number=2)
    both("tag", lambda store: store["s"].tag("a"), "tag", "s", "b")
    both("new --from", lambda store: store.new("a", from_="s", key=key), "new", "b", "--from", "s", key=key)
    both("list", po.Store.list, "list")
    both("verify", po.Store.verify, "verify")
    both("backup", lambda store: store.backup(fresh(folder / "a.db")), "backup", fresh(folder / "b.db"))
    note("merge", "Python", lambda: po.Store(fresh(folder / "m.db")).merge(path))
    note("merge, again", "command", partial(command, folder / "m.db", "merge", path))
    note("retract --commit", "Python", partial(in_python, path, "retract", {"commit": 1}))
    note("drop", "Python", lambda: po.Store(path).drop("s"))


MODELS = {
    "hypotheses": {"kind": "hypotheses", "likelihood": {"a": {"0": 0.5, "1": 0.5}, "b": {"0": 0.7, "1": 0.3}}},
    "urn": "urn size=10 colors=0,1",
    "diagnostic": "diagnostic prevalence=0.1 sensitivity=0.9 specificity=0.9",
    "categorical": "categorical categories=0,1",
    "poisson": "poisson",
    "exponential": "exponential",
    "normal-mean": "normal-mean sigma=15",
    "normal": "normal",
    "lognormal": "lognormal",
    "regression": "regression features=x,z",
    "mixture": "mixture components='bernoulli alpha=4 beta=10 weight=1','bernoulli weight=1'",
    "grid": "grid likelihood=bernoulli start=0 stop=1 count=101",
    "negative-binomial": "negative-binomial",
    "student-t": "student-t",
    "changepoint": "changepoint likelihood=bernoulli expected=30d every=hour",
    "local-level": "local-level",
}


MEASURED = "exponential", "regression", "student-t", "local-level"


def models(column, shape, folder):
    path, rng = folder / "s.db", np.random.default_rng(0)
    for kind, spec in MODELS.items():
        table = pa.concat_tables(tables(**shape, floats="normal" in kind or kind in MEASURED))
        if kind == "student-t":  # each distinct value costs a pass over a lattice
            table, kind = table[: max(len(table) // 100, 3)], f"{kind}, a hundredth of the rows"
        if kind == "diagnostic":
            table = table.set_column(2, "value", pa.array(["negative", "positive"]).take(table["value"]))
        for feature in "xz" * (kind == "regression"):
            table = table.append_column(feature, [rng.normal(size=len(table)).round(3)])
        cell(column, f"feed a frame, {kind}", "Python", partial(feed, path, table, spec))
        steps = {"every": max(len(table) // 1000, 1)}
        cell(column, f"history of 1,000 rows, {kind}", "Python", partial(in_python, path, "history", steps))


def file_formats(column, shape, folder):
    path, table = folder / "s.db", pa.concat_tables(tables(**shape))
    for suffix in ("jsonl", "json", "parquet", "csv.gz", "csv.zst", "txt", "xlsx"):
        file, label = folder / f"rows.{suffix}", f"feed .{suffix}"
        if suffix == "parquet":
            parquet.write_table(table, file)
        elif suffix == "txt":
            file.write_bytes(write_csv(file, **shape).read_bytes().replace(b",", b"   "))
        elif suffix == "xlsx":
            sheet, label = (book := openpyxl.Workbook(write_only=True)).create_sheet(), f"{label}, 50,000 rows at most"
            for row in [table.column_names, *(list(row.values()) for row in table[:50_000].to_pylist())]:
                sheet.append(row)
            book.save(file)
        else:
            with pa.output_stream(file) as output:
                table_files.write([table], suffix.split(".")[0], output)
        cell(column, label, "Python", partial(feed, path, file))


def main():
    wanted = lambda name: not ARGUMENTS.only or name in ARGUMENTS.only  # noqa: E731
    works = [(survey, column) for column in INPUTS if wanted(column)]
    works += [
        (work, c)
        for name, work in {"models": models, "formats": file_formats}.items()
        if wanted(name)
        for c in ("3 rows", "5 M")
    ]
    for work, column in works:
        folder = Path(tempfile.mkdtemp())
        try:
            if work is works[0][0] and column == works[0][1]:  # so that no cell pays for loading a library
                work("warm-up", {"rows": 3000}, folder)
            work(column, INPUTS[column], folder)
        finally:
            shutil.rmtree(folder)
    columns = [column for column in INPUTS if any(column in cells for cells in CELLS.values())]
    print("| work | through |", " | ".join(columns), "| worst growth for 10x |\n|" + "---|" * (len(columns) + 3))
    for (label, interface), cells in sorted(CELLS.items(), key=lambda item: list(dict(CELLS.keys())).index(item[0][0])):
        pairs = [("50 M", "5 M"), ("1 M keys", "100 k keys")]
        growth = [cells[large] / cells[small] for large, small in pairs if large in cells and small in cells]
        figures = [duration(cells[column]) if column in cells else "–" for column in columns]
        print(f"| {label} | {interface} |", " | ".join(figures), f"| {f'{max(growth):.1f}x' if growth else ''} |")


if __name__ == "__main__":
    main()
