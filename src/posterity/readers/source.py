"""The one way in: anything that can be fed becomes a stream of checked `Chunk`s."""

import os
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from threading import Event
from typing import Any

import numpy as np

from posterity.core.arrays import take
from posterity.core.names import comparable, folded
from posterity.core.rows import Rows, varies
from posterity.errors import quoted
from posterity.models.base import Model
from posterity.options.reading import ReadOptions
from posterity.readers.bad_rows import BadRows
from posterity.readers.checking import CheckedBatch, Checker
from posterity.readers.choices import Choices
from posterity.readers.formats import open_table
from posterity.readers.rejects import Rejects
from posterity.readers.unlabelled_totals import with_unlabelled_totals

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
        data: object,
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
        self._set_aside, self._timezone = 0, timezone
        self._adds_up = model.columns[0].kind != "label"
        self._table, self._pipe = table, _ = open_table(data, choices, size, stop)
        self.name, self.live = table.name, self._pipe is not None
        try:
            if self._rejects and isinstance(data, str | os.PathLike):
                self._rejects.protect(Path(data))
            if table.header:
                choices.resolve(table, self.live or table.in_memory)
            self._checker = Checker(table, model, choices, timezone, self.live)
        except BaseException:
            self.close()
            raise
        self._bad_rows = BadRows(self._checker, table, model, choices)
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
        rarer = {"values": [folded(table.header[at]) for at in choices.value_positions[1:]], "na": sorted(choices.na)}
        self.identity |= {name: given for name, given in rarer.items() if given}
        self.identity |= {f"as_{name}": constant for name, constant in self._checker.constants.items()}

    def close(self) -> None:
        """Stop listening to a live stream. Reading it to its end, or to an error, does so too."""
        if self._pipe:
            self._pipe.close()

    @property
    def reused(self) -> str | None:
        """Says which remembered options were reused, and what was passed over; whole once the rows are read."""
        readers = self._checker.readers.values()
        reused = self._choices.reused + [
            reader.described() for reader in readers if any(each.recalled for each in reader.conventions.values())
        ]
        sentences = [f"Read like this stream's last file: {', '.join(reused)}."] if reused else []
        return " ".join(sentences + self._choices.notes) or None

    def chunks(self) -> Iterator[Chunk]:
        """The rows, in bounded memory. Anything but a live stream can be read again, and gives the same rows.

        A live stream yields what has arrived within 50 ms, and the good rows before a bad line before it raises.
        """
        try:
            batches = self._checked() if self._table.header else iter(())
            if self._checker.finds_totals and self._adds_up:
                batches = with_unlabelled_totals(batches, self._checker, self.live)
            for index, checked in enumerate(self._bad_rows.of_one_table(batches), 1):
                if len(checked.bad) and self._rejects is None:
                    if self.live and checked.bad[0]:
                        yield self._chunk(checked, int(checked.bad[0]))
                    raise self._bad_rows.refusal(checked)
                if self._rejects and len(checked.bad) and index > self._set_aside:
                    self._rejects.add(self.name, self._bad_rows.rejects(checked))
                    self._set_aside = index
                if checked.batch.size:
                    yield self._chunk(checked, checked.batch.size)
        finally:
            self.close()

    def _chunk(self, checked: CheckedBatch, stop: int) -> Chunk:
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
        return Chunk(rows, missing, rejected // batch.repeats, where, batch.done)

    def _checked(self) -> Iterator[CheckedBatch]:
        """Each batch in order. The first shows how to parse the rest, which threads then do a few batches ahead."""
        if self._pipe:
            self._pipe.release()
        parts = self._table.parts()
        yield from map(self._checker.check, parts if self.live else islice(parts, 1))
        pool = ThreadPoolExecutor(_THREADS)
        try:
            yield from pool.map(self._checker.check, parts, buffersize=_THREADS)
        finally:
            # The garbage collector may close this generator in any thread, where waiting for others can deadlock.
            pool.shutdown(wait=False, cancel_futures=True)

    def memory(self) -> dict[str, Any]:
        """JSON, once the rows are read: what the next feed of this stream gets as `remembered`."""
        choices, table = self._choices, self._table
        if not table.header:
            return choices.remembered
        columns = choices.columns | choices.bypassed
        rarer = {"more_values": choices.more_values, "na": choices.na, "uncensored": choices.uncensored}
        kept = {name: given for name, given in rarer.items() if given}
        kept |= {"as_trials": choices.constants["trials"]} if "trials" in choices.constants else {}
        if table.headed and "value" in choices.positions and (choices.labels or choices.missing is not None or kept):
            columns.setdefault("value", table.header[choices.positions["value"]].strip())
        return kept | {
            "columns": columns,
            "where": [list(pair) for pair in choices.where],
            "labels": choices.labels,
            "missing": choices.missing,
            "sheet": table.sheet if "sheet" in choices.options or choices.remembered.get("sheet") else None,
            "delimiter": table.delimiter,
            "conventions": {name: held for name, each in self._checker.readers.items() if (held := each.memory())},
        }

    def described(self) -> list[dict[str, str]]:
        """For a dry run, once the rows are read: `{"input", "column", "read_as"}` for each column used."""
        header, readers = self._table.header, self._checker.readers
        ways = {name: reader.described() for name, reader in readers.items()}
        if "time" in ways:
            ways["time"] += f" ({self._timezone} where no zone is given)"
        if self._choices.missing is not None and "value" in ways:
            ways["value"] += f"; blanks as {quoted(self._choices.missing)}"
        used = [(name, at, ways.get(name, "text")) for name, at in self._choices.found.items()]
        used += [("value", at, ways["value"]) for at in self._choices.value_positions[1:]]
        used += [("where", at, f"only rows with {quoted(text)}") for at, text in self._choices.filters]
        return [{"input": name, "column": header[at].strip(), "read_as": way} for name, at, way in used]
