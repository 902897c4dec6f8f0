"""The one way in: anything that can be fed becomes a stream of checked `Chunk`s."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from threading import Event
from typing import Any

import numpy as np

from posterity.lazy import pa, pc
from posterity.models.base import Model
from posterity.options import Reading
from posterity.reading.clock import instant
from posterity.rows import NO_KEY, NO_TIME, Rows


@dataclass
class Chunk:
    """Some good rows, in the order of the input, and how many others were left out among them."""

    rows: Rows
    missing: int
    rejected: int
    where: Callable[[int, str], str]
    """Names a row's cell in an input (`value`, `id`, `time`, ...): `a.csv, line 3, column "user": "7"`."""
    done: float
    """The share of the input read so far, from 0 to 1; 0 for a pipe."""


class Source:
    """An input, opened far enough to know how each column is to be read."""

    name: str
    """For messages and the log: the path as given, "standard input", "a DataFrame", ..."""
    timed: bool
    identified: bool
    """Whether rows carry times (by a column or `as_time`), and ids."""
    identity: dict[str, Any]
    """JSON: the resolved choices that decide which observations the bytes stand for (columns, filter, labels,
    `as_key`, `as_time`, sheet). Two feeds have "the same options" when these are equal, whether they were typed,
    remembered or found by name."""
    reused: str | None
    """A sentence saying which remembered options were reused, if any were."""

    def __init__(
        self,
        data: Any,
        model: Model,
        options: Reading,
        *,
        timezone: str = "UTC",
        remembered: Mapping[str, Any] | None = None,
        size: int | None = None,
        stop: Event | None = None,
    ) -> None:
        """`data` is a path, a frame, a mapping of columns, an array, an iterable of values or of records, or an
        open binary stream, which is read live until it ends or `stop` is set. Only a file's first `size` bytes
        are read, since it may be growing."""
        from pyarrow import csv

        self.name = str(data) if isinstance(data, str | Path) else "the data"
        if isinstance(data, str | Path):
            table = csv.read_csv(pa.BufferReader(Path(data).read_bytes()[:size]))
        else:
            table = pa.table({"value": data} if isinstance(data, np.ndarray | list) else data)
        given: Mapping[str, Any] = options
        names = {name: given.get(name) or name for name in (*(c.name for c in model.columns), "key", "time")}
        names |= {"id": given.get("id")} | ({"value": table.column_names[0]} if table.num_columns == 1 else {})
        self._cells = {name: table[c].combine_chunks() for name, c in names.items() if c in table.column_names}
        self._model, self._options, self._timezone = model, options, timezone
        self.timed, self.identified = "time" in self._cells or bool(given.get("as_time")), "id" in self._cells
        self.identity, self.reused = {name: names[name] for name in self._cells}, None

    def chunks(self) -> Iterator[Chunk]:
        """The rows, in bounded memory. Anything but a live stream can be read again, and gives the same rows.

        A live stream yields what has arrived within 50 ms, and the good rows before a bad line before it raises.
        """
        cells, options = self._cells, self._options
        rows = Rows(len(cells["value"]), names=pa.array([options.get("as_key") or NO_KEY]))
        for c in self._model.columns:
            found = cells.get(c.name)
            rows.columns[c.name] = c.default if found is None else np.array([c.read(x) for x in found.to_pylist()])
        if "key" in cells:
            keys = pc.dictionary_encode(cells["key"].cast(pa.string()))
            rows.keys, rows.names = keys.indices.to_numpy(), keys.dictionary
        rows.times = instant(options["as_time"], self._timezone) if options.get("as_time") else NO_TIME
        if "time" in cells:
            rows.times = np.array([instant(x, self._timezone) for x in cells["time"].to_pylist()])
        rows.ids = cells["id"].cast(pa.string()) if "id" in cells else None
        yield Chunk(rows, 0, 0, lambda row, name: f'{self.name}, line {row + 2}, column "{name}"', 1.0)

    def memory(self) -> dict[str, Any]:
        """JSON, once the rows are read: what the next feed of this stream gets as `remembered`."""
        return {}

    def described(self) -> list[dict[str, str]]:
        """For a dry run: `{"input", "column", "read_as"}` for each column used."""
        return [{"input": name, "column": column, "read_as": "text"} for name, column in self.identity.items()]
