"""Parquet files, of which only the columns in use are read."""

from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

import pyarrow as pa
lazy from pyarrow import parquet

from posterity.errors import InputError, printable
from posterity.readers.frames import check_type, flattened, paths
from posterity.readers.tables import BATCH_ROWS, CellBatch, Hint, InputTable, Part


class Parquet(InputTable):
    def __init__(self, name: str, path: Path) -> None:
        self.name, self._path = name, path
        try:
            with parquet.ParquetFile(path) as file:
                self._fields, self._size = paths(file.schema_arrow), file.metadata.num_rows
                self._int96 = {column.path for column in file.schema if column.physical_type == "INT96"}
        except (OSError, ValueError, pa.ArrowException) as error:
            raise self._damaged(error) from None
        self.header = [title for title, _ in self._fields]

    def _damaged(self, error: Exception) -> InputError:
        return InputError(f"{self.name} is not a whole Parquet file: {printable(str(error).strip())[:200]}")

    def parts(self, commas: bool = False) -> Iterator[Part]:
        start, used = 0, dict(self._fields[at] for at in self.used)
        for title, field in used.items():
            check_type(self.name, title, field)
        # Text stays as the dictionary that it is stored as, so that one long cell isn't unpacked a million times.
        text = [title for title, field in used.items() if field.type in (pa.string(), pa.large_string())]
        reading = {"pre_buffer": False, "buffer_size": 2**20, "page_checksum_verification": True}
        try:
            with parquet.ParquetFile(
                self._path, read_dictionary=text, coerce_int96_timestamp_unit="us", **reading
            ) as file:
                for rows in file.iter_batches(BATCH_ROWS, columns=list(used)):
                    rows.validate(full=True)
                    yield partial(self._load, rows, start)
                    start += len(rows)
        except (OSError, ValueError, pa.ArrowException) as error:
            raise self._damaged(error) from None

    def _load(self, rows: pa.RecordBatch, start: int, hints: Mapping[int, Hint]) -> CellBatch:
        columns = dict(flattened(rows.schema, rows.columns))
        for title in self._int96 & columns.keys():  # these are in UTC, though the file doesn't say so
            columns[title] = columns[title].cast(pa.timestamp("us", "UTC"))
        batch = CellBatch.of_columns(
            {at: columns[self.header[at]] for at in hints}, len(rows), lambda row: start + row + 1
        )
        batch.done = (start + len(rows)) / max(self._size, 1)
        return batch
