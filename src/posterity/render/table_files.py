"""Arrow tables as JSON, CSV or Parquet, a column at a time."""

from collections.abc import Iterable
from itertools import chain
from typing import IO

lazy import pyarrow as pa
lazy import pyarrow.compute as pc
lazy from pyarrow import csv, parquet

from posterity.core import json_text
from posterity.core.results import flattened

_AT_ONCE = 100_000

SUFFIXES = {".csv": "csv", ".json": "json", ".jsonl": "jsonl", ".ndjson": "jsonl", ".parquet": "parquet"}


def write(batches: Iterable[pa.Table | pa.RecordBatch], form: str, file: IO[bytes]) -> None:
    """Write at least one record batch or table in one of the forms of `SUFFIXES`."""
    batches = iter(batches)
    schema = (first := next(batches)).schema
    tables = (pa.table(batch) for batch in chain([first], batches))
    parts = (table[start : start + _AT_ONCE] for table in tables for start in range(0, len(table), _AT_ONCE))
    if form == "parquet":
        with parquet.ParquetWriter(file, schema, compression="zstd") as writer:
            for table in tables:
                writer.write_table(table)
    elif form == "csv":
        with csv.CSVWriter(file, _for_spreadsheets(schema.empty_table()).schema) as writer:
            for part in parts:
                writer.write_table(_for_spreadsheets(part))
    else:
        before, between, after = (b"[", b",\n ", b"]\n") if form == "json" else (b"", b"\n", b"\n")
        file.write(before)
        written = False
        for part in parts:
            file.write(between * written)
            lines = json_text.of_cells(part.to_struct_array().combine_chunks())
            whole = pa.LargeListArray.from_arrays([0, len(lines)], lines)
            file.write(pc.binary_join(whole, json_text.large(between.decode()))[0].as_buffer())
            written = True
        file.write(after if written or before else b"")


def _for_spreadsheets(table: pa.Table) -> pa.Table:
    """One flat column for each figure, and no text that a spreadsheet would run as a formula."""
    table, columns = flattened(table), []
    for cells in table.combine_chunks().columns:
        if pa.types.is_nested(cells.type):
            cells = json_text.of_cells(cells.combine_chunks())
        elif pa.types.is_timestamp(cells.type):
            cells = json_text.iso(cells)
        elif not pa.types.is_primitive(cells.type):
            cells = _inert(cells.cast(pa.large_string()))
        columns.append(cells)
    return pa.table(columns, _inert(pa.array(table.column_names, pa.string())).to_pylist())


def _inert(text: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(text, r"^(\s*[=+\-@]|[\t\r])", r"'\1")
