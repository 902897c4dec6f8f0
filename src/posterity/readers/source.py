"""The one way in: anything that can be fed becomes a stream of checked `Chunk`s."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from threading import Event
from typing import Any

import numpy as np

from posterity.core.arrays import take
from posterity.core.names import folded
from posterity.core.rows import Rows, varies
from posterity.errors import InputError, quoted
from posterity.models.base import Model
from posterity.options.reading import ReadOptions
from posterity.readers.checking import Checked, Checker
from posterity.readers.choices import Choices
from posterity.readers.formats import open_table
from posterity.readers.frames import Columns, Records
from posterity.readers.readers import comparable
from posterity.readers.rejects import Rejects

_THREADS = min(os.cpu_count() or 1, 4)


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
    live: bool
    """Whether it is a pipe or an open stream, which can be read only once."""

    def __init__(
        self,
        data: Any,
        model: Model,
        options: ReadOptions,
        *,
        timezone: str = "UTC",
        remembered: Mapping[str, Any] | None = None,
        size: int | None = None,
        stop: Event | None = None,
    ) -> None:
        """`data` is a path, a frame, a mapping of columns, an array, an iterable of values or of records, or an
        open stream, which is read live until it ends or `stop` is set. Only a file's first `size` bytes are read,
        since it may be growing. The option `rejects` is an open `Rejects`."""
        self._choices = choices = Choices(model, options, remembered)
        self._rejects: Rejects | None = choices.options.get("rejects")
        self._set_aside = 0
        self._table, self._pipe = table, _ = open_table(data, choices, size, stop)
        self.name, self.live = table.name, self._pipe is not None
        try:
            if self._rejects and isinstance(data, str | os.PathLike):
                self._rejects.protect(Path(data))
            if table.header:
                choices.resolve(table, self.live or isinstance(table, Records))
            self._checker = Checker(table, model, choices, timezone, self.live)
        except BaseException:
            self.close()
            raise
        self.timed = "time" in choices.found or "as_time" in choices.options
        self.identified = "id" in choices.positions
        self.identity = {
            "columns": {name: folded(table.header[at]) for name, at in sorted(choices.found.items())},
            "where": sorted([folded(table.header[at]), comparable(text)] for at, text in choices.filters),
            "labels": {name: comparable(label) for name, label in sorted(choices.labels.items())},
            "missing": self._checker.filler,
            "as_key": self._checker.key or None,
            "as_time": self._checker.time if "as_time" in choices.options else None,
            "sheet": table.sheet,
        }

    def close(self) -> None:
        """Stop listening to a live stream. Reading it to its end, or to an error, does so too."""
        if self._pipe:
            self._pipe.close()

    @property
    def reused(self) -> str | None:
        """A sentence saying which remembered options were reused, if any were; whole once the rows are read."""
        readers = self._checker.readers.values()
        reused = self._choices.reused + [
            reader.described() for reader in readers if any(each.recalled for each in reader.conventions.values())
        ]
        return f"Read like this stream's last file: {', '.join(reused)}." if reused else self._choices.dropped

    def chunks(self) -> Iterator[Chunk]:
        """The rows, in bounded memory. Anything but a live stream can be read again, and gives the same rows.

        A live stream yields what has arrived within 50 ms, and the good rows before a bad line before it raises.
        """
        try:
            batches = self._checker.without_totals(self._checked() if self._table.header else ())
            for index, checked in enumerate(batches, 1):
                if len(checked.bad) and self._rejects is None:
                    first = int(checked.bad[0])
                    if self.live and first:
                        yield self._chunk(checked, first)
                    advice = "Fix the row, or pass --rejects FILE to set such rows aside."
                    if not isinstance(self._table, Columns | Records):
                        raise InputError(f"{self._checker.refusal(checked, first)} {advice}")
                    raise InputError(self._checker.refusal(checked, first))
                if self._rejects and len(checked.bad) and index > self._set_aside:
                    self._rejects.add(self.name, map(partial(self._checker.reject, checked), checked.bad.tolist()))
                    self._set_aside = index
                if checked.batch.size:
                    yield self._chunk(checked, checked.batch.size)
        finally:
            self.close()

    def _chunk(self, checked: Checked, stop: int) -> Chunk:
        """The good rows among a batch's first `stop`."""
        batch, rows, kept = checked.batch, checked.rows, None
        if checked.good is not None:
            kept = np.flatnonzero(checked.good[:stop])
            rows = rows.take(kept)
            if varies(rows.keys):  # the names of rows that were left out may be unfit to be keys
                used = np.flatnonzero(np.bincount(rows.keys, minlength=len(rows.names)))
                rows.keys, rows.names = np.searchsorted(used, rows.keys), take(rows.names, used)

        def where(row: int, name: str) -> str:
            return self._checker.place(batch, int(row if kept is None else kept[row]), name)

        missing, rejected = (int(np.searchsorted(each, stop)) for each in (checked.missing, checked.bad))
        return Chunk(rows, missing, rejected, where, batch.done)

    def _checked(self) -> Iterator[Checked]:
        """Each batch in order. The first shows how to parse the rest, which threads then do a few batches ahead."""
        if self._pipe:
            self._pipe.release()
        parts = self._table.parts()
        yield from map(self._checker.check, parts if self.live else islice(parts, 1))
        ahead: deque[Future[Checked]] = deque()
        pool = ThreadPoolExecutor(_THREADS)
        try:
            for part in parts:
                ahead.append(pool.submit(self._checker.check, part))
                if len(ahead) > _THREADS:
                    yield ahead.popleft().result()
            while ahead:
                yield ahead.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)

    def memory(self) -> dict[str, Any]:
        """JSON, once the rows are read: what the next feed of this stream gets as `remembered`."""
        choices, table = self._choices, self._table
        if not table.header:
            return choices.remembered
        columns = choices.columns | choices.bypassed
        if table.headed and (choices.labels or choices.missing is not None):
            columns.setdefault("value", table.header[choices.positions["value"]].strip())
        return {
            "columns": columns,
            "where": [list(pair) for pair in choices.where],
            "labels": choices.labels,
            "missing": choices.missing,
            "sheet": table.sheet if "sheet" in choices.options or choices.remembered.get("sheet") else None,
            "delimiter": table.delimiter,
            "conventions": {name: kept for name, each in self._checker.readers.items() if (kept := each.memory())},
        }

    def described(self) -> list[dict[str, str]]:
        """For a dry run, once the rows are read: `{"input", "column", "read_as"}` for each column used."""
        header, readers = self._table.header, self._checker.readers
        ways = {name: reader.described() for name, reader in readers.items()}
        if "time" in ways:
            ways["time"] += f" ({self._checker.timezone} where no zone is given)"
        if self._choices.missing is not None and "value" in ways:
            ways["value"] += f"; blanks as {quoted(self._choices.missing)}"
        used = [(name, at, ways.get(name, "text")) for name, at in self._choices.found.items()]
        used += [("where", at, f"only rows with {quoted(text)}") for at, text in self._choices.filters]
        return [{"input": name, "column": header[at].strip(), "read_as": way} for name, at, way in used]
