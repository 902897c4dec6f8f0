"""Arrow tables as JSON, CSV or Parquet, a column at a time."""

from __future__ import annotations

import json
from collections.abc import Iterable
from itertools import chain
from typing import IO, Any

from posterity.core.lazy import Lazy, pa, pc

_csv, _parquet = Lazy("pyarrow.csv"), Lazy("pyarrow.parquet")
_AT_ONCE = 100_000

SUFFIXES = {".csv": "csv", ".json": "json", ".jsonl": "jsonl", ".ndjson": "jsonl", ".parquet": "parquet"}


def write(batches: Iterable[Any], form: str, file: IO[bytes]) -> None:
    """Write at least one record batch or table in one of the forms of `SUFFIXES`."""
    batches = iter(batches)
    schema = (first := next(batches)).schema
    tables = (pa.table(batch) for batch in chain([first], batches))
    parts = (table[start : start + _AT_ONCE] for table in tables for start in range(0, len(table), _AT_ONCE))
    if form == "parquet":
        with _parquet.ParquetWriter(file, schema, compression="zstd") as writer:
            for table in tables:
                writer.write_table(table)
    elif form == "csv":
        with _csv.CSVWriter(file, _for_spreadsheets(schema.empty_table()).schema) as writer:
            for part in parts:
                writer.write_table(_for_spreadsheets(part))
    else:
        before, between, after = (b"[", b",\n ", b"]\n") if form == "json" else (b"", b"\n", b"\n")
        file.write(before)
        written = False
        for part in parts:
            file.write(between * written)
            lines = _json(part.to_struct_array().combine_chunks())
            whole = pa.LargeListArray.from_arrays([0, len(lines)], lines)
            file.write(pc.binary_join(whole, _large(between.decode()))[0].as_buffer())
            written = True
        file.write(after if written or before else b"")


def table_of(entries: Any) -> Any:
    """JSON entries, or one, as a table with a column for every field that any of them has."""
    entries = entries if isinstance(entries, list) else [entries]
    names = list(dict.fromkeys(name for entry in entries for name in entry))

    def column(cells: list[Any]) -> Any:
        try:
            return pa.array(cells)
        except (pa.ArrowException, OverflowError):  # of mixed types, as several models' specs are
            return pa.array([json.dumps(cell) for cell in cells])

    return pa.table({name: column([entry.get(name) for entry in entries]) for name in names})


def _large(text: str) -> Any:
    return pa.scalar(text, pa.large_string())


def _glued(*parts: Any) -> Any:
    return pc.binary_join_element_wise(*(_large(p) if isinstance(p, str) else p for p in parts), _large(""))


def _iso(times: Any) -> Any:
    text = times.cast(pa.timestamp("us")).cast(pa.large_string())
    return _glued(pc.replace_substring(pc.binary_replace_slice(text, 10, 11, "T"), ".000000", ""), "Z")


def _json(cells: Any) -> Any:
    """Each cell's JSON text."""
    kind = cells.type
    if pa.types.is_struct(kind):
        names = [f"{', ' if at else ''}{json.dumps(field.name)}: " for at, field in enumerate(kind)]
        text = _glued("{", *chain(*zip(names, map(_json, cells.flatten()), strict=True)), "}")
        text = text if kind.num_fields else pa.repeat(text, len(cells))
        text = pc.if_else(cells.is_valid(), text, None) if cells.null_count else text
    elif pa.types.is_nested(kind):
        lists = cells.cast(pa.large_list(kind.value_type))
        text = _glued(
            "[", pc.binary_join(pa.LargeListArray.from_arrays(lists.offsets, _json(lists.values)), _large(", ")), "]"
        )
    elif pa.types.is_timestamp(kind):
        text = _glued('"', _iso(cells), '"')
    elif pa.types.is_floating(kind):
        text = pc.if_else(pc.is_finite(cells), cells, None).cast(pa.large_string())
    elif pa.types.is_primitive(kind):
        text = cells.cast(pa.large_string())
    else:
        text = cells.cast(pa.large_string())
        if pc.any(pc.match_substring_regex(text, r'["\\\pC]')).as_py():
            distinct = text.dictionary_encode()
            text = pa.array(map(json.dumps, distinct.dictionary.to_pylist()), text.type).take(distinct.indices)
        else:
            text = _glued('"', text, '"')
    return text.fill_null("null")


def _for_spreadsheets(table: Any) -> Any:
    """One flat column for each figure, and no text that a spreadsheet would run as a formula."""
    while any(pa.types.is_struct(field.type) for field in table.schema):
        table = table.flatten()
    columns = []
    for cells in table.combine_chunks().columns:
        if pa.types.is_nested(cells.type):
            cells = _json(cells.combine_chunks())
        elif pa.types.is_timestamp(cells.type):
            cells = _iso(cells)
        elif not pa.types.is_primitive(cells.type):
            cells = _inert(cells.cast(pa.large_string()))
        columns.append(cells)
    return pa.table(columns, _inert(pa.array(table.column_names, pa.string())).to_pylist())


def _inert(text: Any) -> Any:
    return pc.replace_substring_regex(text, r"^(\s*[=+\-@]|[\t\r])", r"'\1")
