"""From a batch of cells to observations: which rows are good, missing or bad, and what to say of a bad one."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from posterity.core.arrays import both, holds, strings, take, to_arrow
from posterity.core.clock import instant
from posterity.core.lazy import pc
from posterity.core.names import LONGEST_NAME
from posterity.core.rows import NO_KEY, NO_TIME, Rows, varies
from posterity.errors import InputError, quoted
from posterity.models.base import Model
from posterity.models.columns import Column
from posterity.readers.cells import absent, blanks, coded, texts, tidied
from posterity.readers.choices import Choices
from posterity.readers.readers import FEW, Context, Labelled, Labels, Numbers, Outcomes, Reader, comparable
from posterity.readers.summary_rows import begins_as_totals, summary_rows
from posterity.readers.tables import Batch, Hint, Part, Table, text_of
from posterity.readers.times import Times

_TOTALS = "{} looks like a row of totals, which would count the data twice."
_EXPORTED = ["number", "commit", "time", "key", "id"]
_NONE = np.empty(0, np.int64)


@dataclass
class Checked:
    """All of a batch's rows; a mask of the good ones (None: all); and the positions of the missing and the bad."""

    batch: Batch
    rows: Rows
    good: Any = None
    missing: Any = field(default_factory=_NONE.copy)
    bad: Any = field(default_factory=_NONE.copy)
    faults: list[tuple[str, Any, str | None]] = field(default_factory=list)
    """An input, where it is fit, and the model's complaint elsewhere; None where its cell can't be read at all."""
    trailing: bool = False
    """Whether the batch ends in blank rows, which may be all that is left of the input."""


def _pick(cells: Any, rows: Any) -> Any:
    return [cells[row] for row in rows.tolist()] if isinstance(cells, list) else take(cells, rows)


def _nulled(names: Any) -> Any:
    return pc.if_else(pc.equal(names, strings([""])[0]), strings([None])[0], names)


class Checker:
    def __init__(self, table: Table, model: Model, choices: Choices, timezone: str, live: bool) -> None:
        self._table, self._model, self._choices, self.timezone, self._live = table, model, choices, timezone, live
        self._positions, options = choices.positions, choices.options
        self._latest: Batch | None = None
        table.used = {*self._positions.values(), *dict(choices.filters)}
        self.readers = {
            c.name: self._reader(c) for c in model.columns if c.name in self._positions and c.kind != "text"
        }
        if "time" in self._positions:
            self.readers["time"] = Times(self._context("time"), options.get("date_format"), timezone)
        self.time = instant(options["as_time"], timezone) if "as_time" in options else NO_TIME
        self.key = NO_KEY
        if "as_key" in options:
            names, fit = tidied(texts([options["as_key"]]), nullable=False)
            if fit is not None and not fit[0]:
                raise InputError(f"--as-key {quoted(options['as_key'])} {self._unfit(str(options['as_key']), 'key')}")
            self.key = names[0].as_py()
        self.filler = None if choices.missing is None or not table.header else self._filler(choices.missing)

    def _filler(self, text: str) -> float:
        """The value that `--missing` gives to blanks."""
        column = self._model.columns[0]
        if label := self._choices.labels.get("value"):
            return float(comparable(text) in (comparable(label), "1"))
        try:
            return float(column.read(text))
        except InputError as error:
            raise InputError(f"--missing {error}.") from None

    def _context(self, name: str) -> Context:
        last = self._choices.remembered
        kept = dict(last.get("conventions", {}).get(name, {}))
        if last.get("delimiter") != self._table.delimiter:  # then another program wrote this file
            kept.pop("decimal", None)
        return Context(partial(self._scan, name), self._table.delimiter, self._live, kept)

    def _reader(self, column: Column) -> Reader:
        name, context, decimal = column.name, self._context(column.name), self._choices.options.get("decimal")
        if name in self._choices.labels:
            return Labelled(context, self._choices.labels[name], strict=name == "value")
        if column.kind == "label":
            return Labels(column)
        if column.kind == "binary":
            return Outcomes(context, decimal, "--success LABEL" if name == "value" else f"--{name} COLUMN=LABEL")
        return Numbers(context, decimal, lambda: self._broken(name, 2.5) > self._broken(name, 2.0))

    def _broken(self, name: str, value: float) -> int:
        """How many of the model's rules for an input this value breaks."""
        row = {c.name: None if c.kind == "text" else 1.0 for c in self._model.columns} | {name: value}
        return sum(not fit for about, fit, _ in self._model.all_rules(row) if about == name)

    def _scan(
        self, name: str, commas: bool = False, filtered: bool = False
    ) -> Iterator[tuple[Any, Callable[[int], str]]]:
        """One input's cells from the start; for a live stream, those that have just come."""
        at = self._positions[name]
        hints = dict.fromkeys([at, *dict(self._choices.filters if filtered else ())], Hint())
        for batch in [self._latest] if self._latest else (part(hints) for part in self._table.parts(commas)):
            passed = self._passed(batch) if filtered else None
            cells = batch.cells[at] if passed is None else _pick(batch.cells[at], np.flatnonzero(passed))
            yield cells, partial(self.place, batch, name=name)

    def _passed(self, batch: Batch) -> Any:
        """Where `--where` holds. Several texts for one column are alternatives."""
        passed = None
        for at in dict(self._choices.filters):
            wanted = {comparable(text) for other, text in self._choices.filters if other == at}
            codes, names = coded(batch.cells[at])
            passed = both(
                passed, np.array([comparable(name or "") in wanted for name in names.to_pylist()], bool)[codes]
            )
        return passed

    def _hints(self) -> dict[int, Hint]:
        uses = [(at, FEW) for at, _ in self._choices.filters]
        for name, at in self._positions.items():
            uses.append((at, self.readers[name].hint if name in self.readers else FEW if name == "key" else Hint()))
        return {at: hint if len({each for other, each in uses if other == at}) == 1 else Hint() for at, hint in uses}

    def check(self, part: Part) -> Checked:
        batch = part(self._hints())
        self._latest = batch if self._live else None
        checked = Checked(batch, Rows(batch.size, names=strings([self.key]), times=self.time))
        if not batch.size:
            return checked
        self._read_labels(checked)
        missing = self._read_values(checked)
        with np.errstate(all="ignore"):
            rules = list(self._model.all_rules(checked.rows.columns))
        checked.faults += [
            (name, np.broadcast_to(fit, batch.size), text) for name, fit, text in rules if not np.all(fit)
        ]
        passed = self._passed(batch)
        if checked.faults or batch.broken or passed is not None or missing is not None:
            self._sort_out(checked, passed, missing)
        return checked

    def _read_labels(self, checked: Checked) -> None:
        cells, rows, nullable = checked.batch.cells, checked.rows, self._table.typed
        exported = self._table.header[:5] == _EXPORTED  # whose blank keys and ids stand for none
        if "key" in self._positions:
            rows.keys, names = coded(cells[self._positions["key"]])
            names, fit = tidied(_nulled(names) if exported else names, nullable or exported)
            rows.names = names.fill_null(strings([NO_KEY])[0]) if names.null_count else names
            checked.faults += [] if fit is None else [("key", fit[rows.keys], None)]
        if "id" in self._positions:
            ids = texts(cells[self._positions["id"]])
            ids, fit = tidied(_nulled(ids) if exported else ids, nullable or exported)
            rows.ids = ids if ids.null_count < len(ids) else None
            checked.faults += [] if fit is None else [("id", fit, None)]

    def _read_values(self, checked: Checked) -> Any:
        """Fill in the model's columns and the times. Gives a mask of the rows that have no value, if any do."""
        batch, rows, missing = checked.batch, checked.rows, None
        defaults: dict[str, Any] = {column.name: column.default for column in self._model.columns}
        found = defaults | {"time": self.time}
        for column in self._model.columns:
            if column.kind == "text" and column.name in self._positions:
                cells = texts(batch.cells[self._positions[column.name]])
                if cells.null_count < len(cells) and (given := ~blanks(cells)).any():
                    found[column.name] = pc.if_else(to_arrow(given), cells, strings([None])[0])
        for name, reader in self.readers.items():
            cells, default = batch.cells[self._positions[name]], found[name]
            optional = self._table.sparse and default is not None
            if optional and (cells.count(None) if isinstance(cells, list) else cells.null_count) == batch.size:
                continue
            found[name], fit = reader.read(cells)
            if fit is None or fit.all():
                continue
            values, unfit, fit = np.where(fit, found[name], 0), np.flatnonzero(~fit), fit.copy()
            if name == "value":
                blank = unfit[blanks(_pick(cells, unfit))]
                fit[blank], values[blank] = True, self.filler or 0
                if self.filler is None and len(blank):
                    missing = np.zeros(batch.size, bool)
                    missing[blank] = True
            elif optional:
                null = unfit[holds(texts(_pick(cells, unfit)).is_null())]
                fit[null], values[null] = True, default
            found[name] = values
            checked.faults.insert(0 if name == "value" else len(checked.faults), (name, fit, None))
        rows.columns, rows.times = {name: found[name] for name in defaults}, found["time"]
        return missing

    def without_totals(self, batches: Iterable[Checked]) -> Iterator[Checked]:
        """The batches in order, with any totals under the data marked as bad rows."""
        earlier = 0.0
        for checked in batches:
            batch, good = checked.batch, checked.good
            if self._table.totalled and batch.size:
                values = checked.rows.columns["value"][slice(None) if good is None else good]
                with np.errstate(all="ignore"):
                    if batch.last or checked.trailing:
                        self._mark_totals(checked, values, earlier)
                    earlier += values.sum()
            yield checked

    def _mark_totals(self, checked: Checked, values: Any, earlier: float) -> None:
        batch = checked.batch
        good = np.ones(batch.size, bool) if checked.good is None else checked.good
        if not isinstance(self.readers["value"], Numbers):
            values = values[:0]
        for row, text in summary_rows(batch, np.flatnonzero(good), values, earlier, self._positions).items():
            batch.broken[row] = _TOTALS.format(quoted(text))
            good[row] = False
            checked.good, checked.bad = good, np.union1d(checked.bad, [row])

    def _sort_out(self, checked: Checked, passed: Any, missing: Any) -> None:
        batch = checked.batch
        fit = np.ones(batch.size, bool)
        for _, each, _ in checked.faults:
            fit &= each
        passed = np.ones(batch.size, bool) if passed is None else passed
        missing = np.zeros(batch.size, bool) if missing is None else missing
        bad = passed & ~fit & ~missing
        bad[list(batch.broken)] = True
        missing &= passed & ~bad
        checked.good = passed & ~bad & ~missing
        # A row with nothing at all in it is only spacing: neither missing, nor a blank for --missing to fill.
        if not self._table.typed:
            empty = np.flatnonzero(missing) if self.filler is None else np.arange(batch.size)
            for cells in batch.cells.values():
                empty = empty[blanks(_pick(cells, empty))]
            spacing = [row for row in empty.tolist() if self._is_spacing(batch, row)]
            checked.good[spacing] = missing[spacing] = bad[spacing] = False
            checked.trailing = batch.size - 1 in spacing[-1:]
        checked.missing, checked.bad = np.flatnonzero(missing), np.flatnonzero(bad)

    def _is_spacing(self, batch: Batch, row: int) -> bool:
        if batch.raw and len(self._table.header) == 1:  # a lone "" is how a single column's empty cell is written
            return not batch.raw(row).strip()
        return not any((text_of(cell) or "").strip() for cell in batch.row(row))

    def _cell(self, batch: Batch, row: int, name: str) -> str:
        cells, at = batch.row(row), self._positions[name]
        return (text_of(cells[at]) or "").strip() if at < len(cells) else ""

    def _named(self, batch: Batch, row: int, name: str) -> str:
        title = self._table.header[self._positions[name]].strip()
        return f"column {quoted(title)}: {quoted(self._cell(batch, row, name))}"

    def place(self, batch: Batch, row: int, name: str) -> str:
        line = f"{self._table.name}, {self._table.unit} {batch.line(row)}"
        return f"{line}, {self._named(batch, row, name)}" if name in self._positions else line

    def _unfit(self, text: str, name: str) -> str:
        if not text.strip():
            return f"is blank, and every row needs its {name}."
        if name in self.readers:
            return f"is missing, and every row needs its {name}." if absent(text) else self.readers[name].why(text)
        if len(text) > LONGEST_NAME:
            return f"is longer than the limit of {LONGEST_NAME:,} characters."
        return f"has a character that no {name} may hold."

    def _reason(self, checked: Checked, row: int) -> str:
        batch = checked.batch
        if row in batch.broken:
            return batch.broken[row]
        name, complaint = next((name, text) for name, fit, text in checked.faults if not fit[row])
        if self._table.totalled and name != "value" and not complaint and (word := begins_as_totals(batch.row(row))):
            return f"{self._named(batch, row, name)} is unfit, and {_TOTALS.format(quoted(word))}"
        if complaint is None:
            return f"{self._named(batch, row, name)} {self._unfit(self._cell(batch, row, name), name)}"
        one = {c: cells[row] if varies(cells) else cells for c, cells in checked.rows.columns.items()}
        subject = self._named(batch, row, name) if name in self._positions else f"its {name}"
        return f"{subject} {self._model.complaint(complaint, one)}."

    def refusal(self, checked: Checked, row: int) -> str:
        reason = self._reason(checked, row)
        return f"{self.place(checked.batch, row, '')}{',' if reason.startswith('column') else ':'} {reason}"

    def reject(self, checked: Checked, row: int) -> tuple[int, str, str]:
        """A bad row as it is set aside: its line, the reason, and its text."""
        batch = checked.batch
        text = batch.raw(row) if batch.raw else ",".join(text_of(cell) or "" for cell in batch.row(row))
        return batch.line(row), self._reason(checked, row), text
