"""From a batch of cells to observations: which rows are good, missing or bad."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
lazy import pyarrow as pa
lazy import pyarrow.compute as pc

from posterity.core.arrays import both, strings, to_arrow
from posterity.core.clock import instant
from posterity.core.names import as_name, comparable, text_of
from posterity.core.rows import NO_KEY, NO_TIME, Rows
from posterity.core.types import Floats, Ints, Mask
from posterity.errors import InputError, quoted
from posterity.models import units
from posterity.models.base import Model
from posterity.models.columns import Column, whole
from posterity.readers.cells import Cells, blanks, coded, nested, nulls, pick, texts, tidied
from posterity.readers.choices import Choices
from posterity.readers.column_readers import (
    FEW,
    ColumnContext,
    ColumnReader,
    IndicatorReader,
    LabelReader,
    NumberReader,
    OutcomeReader,
)
from posterity.readers.extra_rows import labelled_totals, row_texts
from posterity.readers.reshaping import blanked, stacked
from posterity.readers.tables import CellBatch, Hint, InputTable, Part
from posterity.readers.times import TimeReader, bare_dates

_EXPORTED = ["number", "commit", "time", "key", "id"]
_MANY_KEYS = 20_000
"""Past this many in a batch of text, coding keys here only repeats what the engine will do."""
_NONE = np.empty(0, np.int64)


class Fault(NamedTuple):
    """An input, where it is fit, and the model's complaint elsewhere; None where its cell can't be read at all."""

    name: str
    fit: Mask
    complaint: str | None = None


@dataclass
class CheckedBatch:
    """All of a batch's rows; a mask of the good ones (None: all); and the positions of the missing and the bad."""

    batch: CellBatch
    rows: Rows
    good: Mask | None = None
    missing: Ints = field(default_factory=_NONE.copy)
    bad: Ints = field(default_factory=_NONE.copy)
    unfit: Ints = field(default_factory=_NONE.copy)
    """The bad rows, and those that would be bad but for `--where`."""
    faults: list[Fault] = field(default_factory=list)
    totals: dict[int, str] = field(default_factory=dict)
    """The rows that sum up others, each with the text that shows it."""
    trailing: bool = False
    """Whether the batch ends in blank rows, which may be all that is left of the input."""


class Checker:
    def __init__(self, table: InputTable, model: Model, choices: Choices, timezone: str, live: bool) -> None:
        self._table, self._model, self._choices, self._live = table, model, choices, live
        self._positions, options = choices.positions, choices.options
        self._latest: CellBatch | None = None
        self._many_keys = False
        table.used = {*self._positions.values(), *choices.value_positions, *dict(choices.filters)} or {0}
        self.readers = {
            c.name: self._reader(c) for c in choices.inputs() if c.name in self._positions and c.kind != "text"
        }
        if "time" in self._positions:
            self.readers["time"] = TimeReader(self._context("time"), options.get("date_format"), timezone)
        self.time = instant(options["as_time"], timezone) if "as_time" in options else NO_TIME
        self.key = as_name(options["as_key"], "key") if "as_key" in options else NO_KEY
        self.constants = {name: self._stated(f"--as-{name}", name, text) for name, text in choices.constants.items()}
        filled = choices.missing if table.header else None
        self.filler = None if filled is None else self._stated("--missing", "value", filled)
        self.finds_totals = table.totalled and not options.get("keep_totals")
        self._label_positions = self._where_totals_are_labelled() if self.finds_totals else []

    def _stated(self, option: str, name: str, text: str) -> float:
        """An input that an option gives."""
        if label := self._choices.labels.get(name):
            return float(comparable(text) in (comparable(label), "1"))
        try:
            return float(next(each for each in self._model.columns if each.name == name).read(text, self._model))
        except InputError as error:
            raise InputError(f"{option} {error.message}.") from None

    def _where_totals_are_labelled(self) -> list[int]:
        """The keys; the first column that isn't read as numbers or times; and up to two more before the values."""
        read = {*(self._positions[name] for name in self.readers), *self._choices.value_positions}
        free = [at for at in range(len(self._table.header)) if at not in read][:3]
        found = {*free[:1], *(at for at in free if at < self._positions.get("value", 0)), self._positions.get("key")}
        return [at for at in found if at is not None and at not in dict(self._choices.filters)]

    def _context(self, name: str) -> ColumnContext:
        last = self._choices.remembered
        kept = dict(last.get("conventions", {}).get(name, {}))
        if last.get("delimiter") != self._table.delimiter:  # then another program wrote this file
            kept.pop("decimal", None)
        return ColumnContext(partial(self._scan, name), self._table.delimiter, self._live, kept)

    def _reader(self, column: Column) -> ColumnReader:
        name, context, decimal = column.name, self._context(column.name), self._choices.options.get("decimal")
        if name in self._choices.labels:
            return IndicatorReader(context, self._choices.labels[name], strict=name == "value")
        if column.kind == "label":
            return LabelReader(column)
        if column.kind == "binary":
            return OutcomeReader(context, decimal, "--success LABEL" if name == "value" else f"--{name} COLUMN=LABEL")
        return NumberReader(context, decimal, lambda: column not in self._model.columns or column.is_whole(self._model))

    def _load(self, part: Part, hints: Mapping[int, Hint]) -> CellBatch:
        values = self._choices.value_positions
        if len(values) > 1 and values[0] in hints:
            batch = stacked(part({**hints, **dict.fromkeys(values, hints[values[0]])}), values)
        else:
            batch = part(hints)
        if self._choices.na:
            for at in batch.cells.keys() & {self._positions[name] for name in self.readers if name != "time"}:
                batch.cells[at] = blanked(batch.cells[at], self._choices.na)
        return batch

    def _scan(
        self, name: str, commas: bool = False, filtered: bool = False
    ) -> Iterator[tuple[Cells, Callable[[int], str]]]:
        """One input's cells from the start; for a live stream, those that have just come."""
        at = self._positions[name]
        hints = dict.fromkeys([at, *dict(self._choices.filters if filtered else ())], Hint())
        for batch in (
            [self._latest] if self._latest else (self._load(each, hints) for each in self._table.parts(commas))
        ):
            passed = self._passed(batch) if filtered else None
            cells = batch.cells[at] if passed is None else pick(batch.cells[at], np.flatnonzero(passed))
            yield cells, partial(self.place, batch, name=name)

    def _passed(self, batch: CellBatch) -> Mask | None:
        """Where `--where` holds. Several texts for one column are alternatives."""
        passed = None
        for at in dict(self._choices.filters):
            wanted = {comparable(text) for other, text in self._choices.filters if other == at}
            codes, names = coded(batch.cells[at])
            fitting = np.array([comparable(name or "") in wanted for name in names.to_pylist()], bool)
            passed = both(fitting[codes], passed)
        return passed

    def _hints(self) -> dict[int, Hint]:
        uses = [(at, FEW) for at, _ in self._choices.filters]
        for name, at in self._positions.items():
            few = name == "key" and not self._many_keys
            parsed = name in self.readers and not (name == "time" and self._choices.by_unit)  # which needs its text
            uses.append((at, self.readers[name].hint if parsed else FEW if few else Hint()))
        hints = {at: hint if len({each for other, each in uses if other == at}) == 1 else Hint() for at, hint in uses}
        return dict.fromkeys([*self._label_positions, *self._table.used], Hint()) | hints

    def check(self, part: Part) -> CheckedBatch:
        batch = self._load(part, self._hints())
        self._latest = batch if self._live else None
        checked = CheckedBatch(batch, Rows(batch.size, names=strings([self.key]), times=self.time))
        if not batch.size:
            return checked
        self._read_names(checked)
        missing = self._read_values(checked)
        with np.errstate(all="ignore"):
            rules = list(self._model.all_rules(checked.rows.columns))
        checked.faults += [
            Fault(name, np.broadcast_to(fit, batch.size), text) for name, fit, text in rules if not np.all(fit)
        ]
        for at in self._label_positions:
            checked.totals |= labelled_totals(batch.cells[at], averages=not self._live)
        passed = self._passed(batch)
        marked = checked.faults or checked.totals or batch.broken or "value" in self.constants
        if marked or passed is not None or missing is not None:
            self._sort_out(checked, passed, missing)
        return checked

    def _read_names(self, checked: CheckedBatch) -> None:
        batch, rows = checked.batch, checked.rows
        for name, at in self._positions.items():
            for row, cell in nested(batch.cells[at]) if name != "weights" else ():
                batch.broken[row] = f"its {name} is {quoted(text_of(cell))}, which is not a single value."
        if "key" in self._positions:
            cells = batch.cells[self._positions["key"]]
            rows.keys, names = (np.arange(batch.size), texts(cells)) if self._many_keys else coded(cells)
            self._many_keys = len(names) > _MANY_KEYS and not self._table.typed
            names, fit = self._tidied(names, blank_is_none=self._choices.by_unit)
            rows.names = names.fill_null(strings([NO_KEY])[0]) if names.null_count else names
            checked.faults += [] if fit is None else [Fault("key", fit[rows.keys])]
        rows.ids = self._optional_names(checked, "id")

    def _optional_names(self, checked: CheckedBatch, name: str) -> pa.Array | None:
        """An input that is read as ids are: Arrow strings, or None if no row has one."""
        if name not in self._positions:
            return None
        names, fit = self._tidied(texts(checked.batch.cells[self._positions[name]]))
        checked.faults += [] if fit is None else [Fault(name, fit)]
        return names if names.null_count < len(names) else None

    def _tidied(self, names: pa.Array, blank_is_none: bool = False) -> tuple[pa.Array, Mask | None]:
        if blank_is_none := blank_is_none or self._table.header[:5] == _EXPORTED:
            names = pc.if_else(pc.equal(pc.utf8_trim_whitespace(names), strings([""])[0]), strings([None])[0], names)
        return tidied(names, nullable=self._table.typed or blank_is_none)

    def _timing(self, batch: CellBatch, times: int | Ints) -> float | Floats:
        """How each event's time was given."""
        if not isinstance(times, np.ndarray):
            return units.timing_of(self._choices.options.get("as_time"))
        form = self.readers["time"].conventions["order"].chosen
        dates = bare_dates(batch.cells[self._positions["time"]], form, self._table.typed)
        timing = np.where(times == NO_TIME, units.UNTIMED, np.where(dates, units.DATE, units.EXACT))
        return float(timing[0]) if (timing == timing[0]).all() else timing

    def _read_values(self, checked: CheckedBatch) -> Mask | None:
        """Fill in the model's columns and the times. Gives a mask of the rows that have no value, if any do."""
        batch, rows, missing = checked.batch, checked.rows, None
        defaults = {column.name: column.default for column in self._model.columns}
        found: dict[str, Any] = {**defaults, **self.constants, "time": self.time}
        if "value" in self.constants:
            found["value"] = np.full(batch.size, found["value"])
        for column in self._model.columns:
            if column == units.UNIT:
                found["unit"] = self._optional_names(checked, "unit")
            elif column.kind == "text" and column.name in self._positions:
                cells = texts(batch.cells[self._positions[column.name]])
                if cells.null_count < len(cells) and (given := ~blanks(cells)).any():
                    found[column.name] = pc.if_else(to_arrow(given), cells, strings([None])[0])
        for name, reader in self.readers.items():
            cells, default = batch.cells[self._positions[name]], found.get(name)
            optional = self._table.sparse and default is not None
            if optional and (cells.count(None) if isinstance(cells, list) else cells.null_count) == batch.size:
                continue
            found[name], fit = reader.read(cells)
            if fit is None or fit.all():
                continue
            values, unfit, fit = np.where(fit, found[name], 0), np.flatnonzero(~fit), fit.copy()
            if name == "value":
                blank = unfit[blanks(pick(cells, unfit))]
                fit[blank], values[blank] = True, self.filler or 0
                if self.filler is None and len(blank):
                    missing = np.zeros(batch.size, bool)
                    missing[blank] = True
            elif optional:
                null = unfit[nulls(pick(cells, unfit))]
                fit[null], values[null] = True, default
            found[name] = values
            checked.faults.insert(0 if name == "value" else len(checked.faults), Fault(name, fit))
        if "failures" in self.readers and "failures" not in defaults:
            found["trials"] = found["value"] + found["failures"]
            if not (counts := whole(found["failures"])).all():
                checked.faults.append(Fault("failures", counts, "is not a whole number of 0 or more"))
        if self._choices.by_unit and "timing" not in self._choices.found:
            found["timing"] = self._timing(batch, found["time"])
        rows.columns, rows.times = {name: found[name] for name in defaults}, found["time"]
        return missing

    def _sort_out(self, checked: CheckedBatch, passed: Mask | None, missing: Mask | None) -> None:
        batch = checked.batch
        fit = np.ones(batch.size, bool)
        for fault in checked.faults:
            fit &= fault.fit
        fit[list(checked.totals)] = False
        passed = np.ones(batch.size, bool) if passed is None else passed
        missing = np.zeros(batch.size, bool) if missing is None else missing
        unfit = ~fit & ~missing
        unfit[list(batch.broken)] = True
        if batch.repeats > 1:  # a row is set aside whole, so that it can be mended and fed again
            unfit = unfit.reshape(-1, batch.repeats).any(axis=1).repeat(batch.repeats)
        bad = passed & unfit
        bad[list(batch.broken)] = True
        missing &= passed & ~bad
        good = passed & ~bad & ~missing
        # A row with nothing at all in it is only spacing: neither missing, nor a blank for an option to fill.
        if not self._table.typed:
            supplied = self.filler is not None or "value" in self.constants
            empty = np.arange(batch.size) if supplied else np.flatnonzero(missing)
            for cells in batch.cells.values():
                empty = empty[blanks(pick(cells, empty))]
            spacing = [row for row in empty.tolist() if self._is_spacing(batch, row)]
            good[spacing] = missing[spacing] = bad[spacing] = unfit[spacing] = False
            checked.trailing = batch.size - 1 in spacing[-1:]
        checked.good = good
        checked.missing, checked.bad, checked.unfit = map(np.flatnonzero, (missing, bad, unfit))

    def _is_spacing(self, batch: CellBatch, row: int) -> bool:
        if batch.raw and len(self._table.header) == 1:  # a lone "" is how a single column's empty cell is written
            return not batch.raw(row).strip()
        return not any(row_texts(batch, row))

    def cell(self, batch: CellBatch, row: int, name: str) -> tuple[str, str]:
        """The title of an input's column, and a row's text in it."""
        at = self._choices.value_positions[row % batch.repeats] if name == "value" else self._positions[name]
        cells = batch.row(row)
        return self._table.header[at].strip(), (text_of(cells[at]) or "").strip() if at < len(cells) else ""

    def place(self, batch: CellBatch, row: int, name: str = "") -> str:
        """A row, or its cell for an input, as a message names it."""
        line = f"{self._table.name}, {self._table.unit} {batch.line(row)}"
        if name not in self._positions:
            return line
        return line + ", column {}: {}".format(*map(quoted, self.cell(batch, row, name)))
