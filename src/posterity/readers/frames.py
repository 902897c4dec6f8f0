"""What is in memory already, or typed: frames, mappings of columns, arrays, values, records, and Parquet."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from posterity.core.arrays import to_arrow
from posterity.core.lazy import Lazy, pa
from posterity.core.names import folded
from posterity.errors import InputError, printable, quoted
from posterity.readers.cells import values
from posterity.readers.limits import COLUMNS
from posterity.readers.tables import BATCH_ROWS, Batch, Hint, Part, Table, text_of

parquet = Lazy("pyarrow.parquet")


def _cells(column: Any) -> Any:
    """A slice of one column, as an Arrow array or a list."""
    if isinstance(column, np.ndarray):
        if isinstance(column, np.ma.MaskedArray):
            return column.tolist()
        if column.dtype.kind in "iuf":
            return to_arrow(column.astype(column.dtype.kind + "8", copy=False))
        if column.dtype.kind == "b":
            return to_arrow(column)
        if column.dtype.kind == "M":
            ticks = column.astype("M8[us]").view(np.int64)
            nulls = pa.py_buffer(np.packbits(~np.isnat(column), bitorder="little"))
            return pa.Array.from_buffers(pa.timestamp("us"), len(ticks), [nulls, pa.py_buffer(ticks)])
        return list(column.astype(str)) if column.dtype.kind == "m" else column.tolist()
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def _column(column: Any, name: str) -> Any:
    """One column of any library, as something that can be sliced."""
    if type(column).__module__.startswith("pandas"):
        if isinstance(column.dtype, np.dtype):
            return column.to_numpy()
        if column.dtype.name.startswith("period"):  # as Arrow, these would be bare counts of periods
            return column.astype(str).tolist()
        try:
            return pa.array(column)
        except pa.ArrowException:
            return column.tolist()
    if isinstance(column, np.ndarray):
        if column.ndim == 1 or column.shape[1:] == (1,):
            return column.reshape(-1)
        raise InputError(f"{name} has the shape {column.shape}. Give a mapping of names to columns of one dimension.")
    if isinstance(column, pa.Array | pa.ChunkedArray | list):
        return column
    if hasattr(column, "__arrow_c_stream__"):
        return column.to_list() if str(getattr(column, "dtype", "")) == "Object" else pa.chunked_array(column)
    if isinstance(column, str | bytes | Mapping) or not isinstance(column, Iterable):
        raise InputError(f"{name} must be a list or an array, not {quoted(text_of(column))}.")
    return list(column)


def _batch(columns: Mapping[int, Any], everything: Any, start: int, size: int, total: int) -> Batch:
    return Batch(
        size, dict(columns), lambda row: start + row + 1, everything, (start + size) / total, start + size == total
    )


class Columns(Table):
    """Named columns of equal length."""

    def __init__(self, name: str, columns: Iterable[tuple[Any, Any]], totalled: bool = False) -> None:
        pairs = list(columns)
        self.name, self.header, self.totalled = name, [str(title) for title, _ in pairs], totalled
        self._columns = [_column(column, f"The column {quoted(title)}") for title, column in pairs]
        if len(sizes := set(map(len, self._columns))) > 1:
            raise InputError(f"The columns of {name} differ in length: from {min(sizes):,} to {max(sizes):,} rows.")
        self._size = max(sizes, default=0)

    def parts(self, commas: bool = False) -> Iterator[Part]:
        return (partial(self._load, start) for start in range(0, self._size, BATCH_ROWS))

    def _load(self, start: int, hints: Mapping[int, Hint]) -> Batch:
        def row(at: int) -> list[Any]:
            return [values(_cells(column[start + at : start + at + 1]))[0] for column in self._columns]

        cells = {at: _cells(self._columns[at][start : start + BATCH_ROWS]) for at in hints}
        return _batch(cells, row, start, min(BATCH_ROWS, self._size - start), self._size)


def fields(records: Iterable[Any], name: str) -> list[str]:
    """The names that some records use, each once however it is spelled. A bare value is a record of its `value`."""
    spellings = dict.fromkeys(
        chain.from_iterable(each if isinstance(each, Mapping) else ("value",) for each in records)
    )
    if len(spellings) > COLUMNS:
        raise InputError(f"{name} has more than the limit of {COLUMNS:,} columns.")
    return list({folded(str(each)): str(each) for each in spellings}.values())


def record_batch(records: Sequence[Any], header: list[str], used: Iterable[int], line: Any) -> Batch:
    """The wanted fields of some records."""
    if set(map(type, records)) != {dict}:
        records = [each if isinstance(each, Mapping) else {"value": each} for each in records]
    spellings: dict[str, list[Any]] = {}
    for spelling in dict.fromkeys(chain.from_iterable(records)):
        spellings.setdefault(folded(str(spelling)), []).append(spelling)
    cells, broken = {}, {}
    for at in used:
        first, *others = spellings.get(folded(header[at]), [header[at]])
        column = cells[at] = [record.get(first) for record in records]
        for row, record in enumerate(records) if others else ():
            if len(found := [record[each] for each in (first, *others) if each in record]) > 1:
                broken[row] = f"it has more than one field called {quoted(header[at])}."
            column[row] = found[0] if found else None
        if {dict, list} & set(map(type, column)) and folded(header[at]) != "weights":
            for row, cell in enumerate(column):
                if isinstance(cell, dict | list):
                    broken[row] = f"its {quoted(header[at])} is {quoted(text_of(cell))}, which is not a single value."

    def whole(row: int) -> list[Any]:
        found = {folded(str(name)): cell for name, cell in records[row].items()}
        return [found.get(folded(name)) for name in header]

    return Batch(len(records), cells, line, whole, broken=broken, raw=lambda row: text_of(dict(records[row])) or "")


class Records(Table):
    sparse, unit = True, "record"

    def __init__(self, records: list[Any]) -> None:
        self.name, self._records = "the records", records
        self.header = fields(records, "The input")

    def parts(self, commas: bool = False) -> Iterator[Part]:
        return (partial(self._load, start) for start in range(0, len(self._records), BATCH_ROWS))

    def _load(self, start: int, hints: Mapping[int, Hint]) -> Batch:
        batch = record_batch(self._records[start : start + BATCH_ROWS], self.header, hints, lambda row: start + row + 1)
        batch.done = (start + batch.size) / len(self._records)
        return batch


class Parquet(Table):
    def __init__(self, name: str, path: Path) -> None:
        self.name, self._path = name, path
        try:
            with parquet.ParquetFile(path) as file:
                self.header, self._size = list(file.schema_arrow.names), file.metadata.num_rows
        except (OSError, ValueError, pa.ArrowException) as error:
            raise self._damaged(error) from None

    def _damaged(self, error: Exception) -> InputError:
        return InputError(f"{self.name} is not a whole Parquet file: {printable(str(error).strip())[:200]}")

    def parts(self, commas: bool = False) -> Iterator[Part]:
        start, names = 0, [self.header[at] for at in self.used]
        try:
            # Text stays as the dictionary that it is stored as, so that one long cell isn't unpacked a million times.
            with parquet.ParquetFile(self._path) as file:
                text = [
                    name for name in names if file.schema_arrow.field(name).type in (pa.string(), pa.large_string())
                ]
            with parquet.ParquetFile(
                self._path, read_dictionary=text, pre_buffer=False, buffer_size=2**20, page_checksum_verification=True
            ) as file:
                for rows in file.iter_batches(BATCH_ROWS, columns=names):
                    rows.validate(full=True)
                    yield partial(self._load, rows, start)
                    start += len(rows)
        except (OSError, ValueError, pa.ArrowException) as error:
            raise self._damaged(error) from None

    def _load(self, rows: Any, start: int, hints: Mapping[int, Hint]) -> Batch:
        for field in rows.schema:  # whether or not pandas is there to give the type its name
            if "pandas.period" in f"{field.type} {field.metadata}":
                raise InputError(f"{self.name} has pandas periods in {quoted(field.name)}. Save them as timestamps.")

        def row(at: int) -> list[Any]:
            return [values(rows[name][at : at + 1])[0] if name in rows.schema.names else None for name in self.header]

        return _batch({at: rows[self.header[at]] for at in hints}, row, start, len(rows), max(self._size, 1))


def in_memory(data: Any) -> Table:
    """Whatever a Python caller passes that isn't a path or a stream."""
    library, kind = type(data).__module__.partition(".")[0], type(data).__name__
    if library == "pandas" and kind in ("DataFrame", "Series"):
        own = data if kind == "DataFrame" else {"value": data}
        index = [(name, data.index.get_level_values(name)) for name in data.index.names if name and name not in own]
        return Columns(f"the {kind}", [*index, *own.items()], totalled=kind == "DataFrame")
    if library == "polars" and kind in ("DataFrame", "LazyFrame"):
        return Columns("the DataFrame", data.lazy().collect().to_dict().items(), totalled=True)
    if isinstance(data, Mapping):
        return Columns("the data", data.items())
    if isinstance(data, np.ndarray) and data.dtype.names:
        return Columns("the array", [(name, data[name]) for name in data.dtype.names])
    if hasattr(data, "__arrow_c_stream__") and hasattr(data, "schema"):
        table = pa.table(data) if not isinstance(data, pa.Table) else data
        return Columns("the table", zip(table.column_names, table.columns, strict=True))
    if isinstance(data, str | bytes) or not isinstance(data, Iterable):
        raise InputError(
            f"The type {kind} can't be fed. Give a path, a frame, a mapping of columns, values or records."
        )
    column = _column(data, "The array")
    if isinstance(column, list) and any(issubclass(each, Mapping) for each in set(map(type, column))):
        return Records(column)
    return Columns("the values", [("value", column)])
