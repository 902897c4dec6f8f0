"""What a Python caller holds: frames, a query's result, mappings of columns, arrays, values and records."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from posterity.core.arrays import to_arrow
from posterity.core.names import text_of
from posterity.errors import InputError, quoted
from posterity.readers.cells import Cells
from posterity.readers.records import RecordTable
from posterity.readers.tables import BATCH_ROWS, CellBatch, Hint, InputTable, Part


def paths(fields: Iterable[pa.Field], prefix: str = "") -> list[tuple[str, pa.Field]]:
    """Arrow fields by name, each struct followed by its own fields, as in `properties.bought`."""
    found = []
    for field in fields:
        found.append((prefix + field.name, field))
        found += paths(field.type, f"{prefix}{field.name}.") if pa.types.is_struct(field.type) else []
    return found


def flattened(fields: Iterable[pa.Field], columns: Iterable[pa.Array], prefix: str = "") -> list[tuple[str, pa.Array]]:
    """The columns of those fields, in the same order."""
    found = []
    for field, column in zip(fields, columns, strict=True):
        found.append((prefix + field.name, column))
        if pa.types.is_struct(field.type):
            found += flattened(field.type, column.flatten(), f"{prefix}{field.name}.")
    return found


def check_type(name: str, title: str, field: pa.Field) -> None:
    """In Arrow, pandas' periods and intervals are bare numbers, which would pass for other times or keys."""
    described = f"{field.type} {field.metadata}"  # whether or not pandas is there to give the type its name
    if "pandas.period" in described or "pandas.interval" in described:
        raise InputError(f"{name} has pandas periods or intervals in {quoted(title)}. Convert them to times or text.")


def _cells(column: Any) -> Cells:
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
        kind = column.dtype.categories.dtype if column.dtype.name == "category" else column.dtype
        if kind.name.startswith(("period", "interval")):
            return column.tolist()
        try:
            return pa.array(column)
        except pa.ArrowException, TypeError:
            return column.tolist()
    if isinstance(column, np.ndarray):
        if column.ndim == 1 or column.shape[1:] == (1,):
            return column.reshape(-1)
        raise InputError(f"{name} has the shape {column.shape}. Give a mapping of names to columns of one dimension.")
    if isinstance(column, pa.Array | pa.ChunkedArray | list):
        return column
    if hasattr(column, "__arrow_c_stream__"):
        with suppress(pa.ArrowInvalid):  # a type of polars' own
            if str(getattr(column, "dtype", "")) != "Object":
                return pa.chunked_array(column)
    if isinstance(column, str | bytes | Mapping) or not isinstance(column, Iterable):
        raise InputError(f"{name} must be a list or an array, not {quoted(text_of(column))}.")
    return list(column)


class ColumnTable(InputTable):
    """Named columns of equal length. Only those in use are converted, so the others may be of any type."""

    in_memory = True

    def __init__(self, name: str, columns: Iterable[tuple[object, Any]], totalled: bool = False) -> None:
        pairs = list(columns)
        self.name, self.header, self.totalled = name, [str(title) for title, _ in pairs], totalled
        self.fields: list[pa.Field] = []
        self._columns = [
            column if type(column).__name__ == "Series" else _column(column, f"The column {quoted(title)}")
            for title, column in pairs
        ]
        self._converted: dict[int, Any] = {}
        if len(sizes := set(map(len, self._columns))) > 1:
            raise InputError(f"The columns of {name} differ in length: from {min(sizes):,} to {max(sizes):,} rows.")
        self._size = max(sizes, default=0)

    def parts(self, commas: bool = False) -> Iterator[Part]:
        return (partial(self._load, start) for start in range(0, self._size, BATCH_ROWS))

    def _load(self, start: int, hints: Mapping[int, Hint]) -> CellBatch:
        for at in hints.keys() - self._converted.keys():
            self._converted[at] = column = _column(self._columns[at], f"The column {quoted(self.header[at])}")
            if at in self.used and isinstance(column, pa.Array | pa.ChunkedArray):
                check_type(self.name, self.header[at], self.fields[at] if self.fields else pa.field("", column.type))
        stop = min(start + BATCH_ROWS, self._size)
        cells = {at: _cells(self._converted[at][start:stop]) for at in hints}
        batch = CellBatch.of_columns(cells, stop - start, lambda row: start + row + 1)
        batch.done, batch.last = stop / self._size, stop == self._size
        return batch


def _from_arrow(rows: pa.ChunkedArray) -> InputTable:
    if not pa.types.is_struct(rows.type):
        return ColumnTable("the values", [("value", rows)])
    table = ColumnTable("the table", flattened(rows.type, rows.flatten()))
    table.fields = [field for _, field in paths(rows.type)]
    return table


def _from_query(result: Any) -> InputTable:
    """The rows still to come from a DB-API cursor or a SQLAlchemy result."""
    if not getattr(result, "returns_rows", True) or getattr(result, "description", ()) is None:
        raise InputError("The cursor has no rows to give. Execute a query on it first.")
    titles = list(result.keys()) if hasattr(result, "keys") else [column[0] for column in result.description]
    rows = result.fetchall()
    if rows and isinstance(rows[0], Mapping):
        return ColumnTable("the query", [(title, [row[title] for row in rows]) for title in titles])
    return ColumnTable("the query", [(title, [row[at] for row in rows]) for at, title in enumerate(titles)])


def in_memory(data: Any) -> InputTable:
    """Whatever a Python caller passes that isn't a path or a stream."""
    library, kind = type(data).__module__.partition(".")[0], type(data).__name__
    if library == "pandas" and kind in ("DataFrame", "Series"):
        own = data if kind == "DataFrame" else {"value": data}
        index = [(name, data.index.get_level_values(name)) for name in data.index.names if name and name not in own]
        if kind == "DataFrame" and data.index.names == [None] and data.index.dtype.kind == "O":
            index = [("", data.index)]  # where a row of totals has its label
        return ColumnTable(f"the {kind}", [*index, *own.items()], totalled=kind == "DataFrame")
    if library == "polars" and kind in ("DataFrame", "LazyFrame"):
        return ColumnTable("the DataFrame", data.lazy().collect().to_dict().items(), totalled=True)
    if isinstance(data, Mapping):
        return ColumnTable("the data", data.items())
    if isinstance(data, np.ndarray) and data.dtype.names:
        return ColumnTable("the array", [(name, data[name]) for name in data.dtype.names])
    if hasattr(type(data), "__arrow_c_stream__") and library != "polars":
        return _from_arrow(pa.chunked_array(data))
    if hasattr(data, "fetchall") and (hasattr(data, "description") or hasattr(data, "keys")):
        return _from_query(data)
    if isinstance(data, str | bytes) or not isinstance(data, Iterable):
        raise InputError(
            f"The type {kind} can't be fed. Give a path, a frame, a cursor, a mapping of columns, values or records."
        )
    column = _column(data, "The array")
    if isinstance(column, list) and any(issubclass(each, Mapping) for each in set(map(type, column))):
        return RecordTable(column)
    return ColumnTable("the values", [("value", column)])
