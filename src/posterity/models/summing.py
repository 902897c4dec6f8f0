"""From observations to totals: what an observation is, and how rows are read, checked and summed."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from pydantic import model_validator

from posterity.core.rows import Rows, varies
from posterity.core.totals import COUNTS, Layout, Term, Totals, distinct, sum_one, sum_rows
from posterity.core.types import Floats, Ints
from posterity.errors import InputError, ModelError, listed, quoted
from posterity.models import units
from posterity.models.columns import Column, Rule, whole
from posterity.models.spec import Spec

Row = Mapping[str, Any]
"""An observation's columns by name: plain floats for one observation, or float64 arrays (and floats) for many."""

SLICE = 1 << 15
"""So many rows' terms stay in the processor's cache while they are summed."""


class Summing(Spec):
    # What a family states

    def inputs(self) -> tuple[Column, ...]:
        """What an observation consists of; the first is called `value`."""
        return (Column("value"),)

    def rules(self, row: Row) -> Iterable[Rule]:
        """What must hold of an observation, beyond its numbers being finite."""
        return ()

    def sums(self) -> Layout:
        """The names and widths of the terms."""
        raise NotImplementedError

    def terms(self, row: Row) -> dict[str, Term]:
        """What an observation adds to each total. A term that is zero may be left out."""
        raise NotImplementedError

    # What the engine calls

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        return (*self.inputs(), Column("count", default=1.0), *([units.UNIT, units.TIMING] if self.per_unit else []))

    @cached_property
    def layout(self) -> Layout:
        return {**COUNTS, **self.sums()}

    @property
    def reduces_to_sums(self) -> bool:
        """Whether a key's totals settle its posterior, as an updater's don't."""
        return bool(self.sums())

    def all_rules(self, row: Row) -> Iterator[Rule]:
        yield from self.rules(row)
        yield "count", whole(row["count"]), "is not a whole number of observations"
        if self.per_unit:
            yield from units.event_rules(self.columns, row)

    def complaint(self, template: str, row: Row) -> str:
        """A broken rule's text, for one observation: `is more than 10 trials`."""
        return template.format_map({c.name: c.show(row[c.name]) for c in self.columns if c.kind != "text"})

    def row(self, given: Mapping[str, object]) -> dict[str, Any]:
        """One observation's inputs by name, read and checked."""
        row = self.read(given)
        for name, holds, template in self.all_rules(row):
            if not holds:
                what = name if given.get(name) is None else f"{name} {quoted(given[name])}"
                raise InputError(f"The {what} {self.complaint(template, row)}.")
        return row

    def read(self, given: Mapping[str, Any], many: bool = False) -> dict[str, Any]:
        """Inputs by name as their columns hold them, with defaults filled in. If `many`, any may be a sequence."""
        row = {}
        for column in self.columns:
            if (value := given.get(column.name)) is not None:
                row[column.name] = column.read_many(value) if many and np.ndim(value) else column.read(value, self)
            elif column.default is not None or column.kind == "text":
                row[column.name] = column.default
            else:
                raise InputError(f"An observation of the {self.kind} model needs its {quoted(column.name)}.")
        if not given.keys() <= row.keys():
            unknown = listed(name for name in given if name not in row)
            raise InputError(f"The {self.kind} model takes no {unknown}; its inputs are {listed(row)}.")
        return row

    def checked(self, rows: Rows) -> Rows:
        """The rows, unless one of them breaks a rule."""
        for name, holds, template in self.all_rules(rows.columns):
            if rows.size and not np.all(holds):
                shown = self.shown(rows.columns, int(np.argmin(holds)), defaults=True)
                raise InputError(f"The {name} {quoted(shown[name])} {template.format_map(shown)}.")
        return rows

    def shown(self, columns: Row, index: int, defaults: bool = False) -> dict[str, str]:
        """One of many rows, as it would be typed."""
        found = {}
        for column in self.columns:
            cells = columns[column.name]
            cell = cells[index] if varies(cells) else cells
            if column.kind == "text" and cell is not None:
                cell = cells if isinstance(cells, str) else cell.as_py()
            if defaults or cell != column.default:
                found[column.name] = str(cell) if column.kind == "text" else column.show(cell)
        return found

    def adopt(self, rows: Rows, origin: Summing) -> Rows:
        """Another model's stored rows as this one's. An input that was left to that model is left to this one."""
        theirs = {column.name: column for column in origin.columns}
        try:
            columns = {c.name: c.adopt(theirs.pop(c.name, None), rows.columns.get(c.name)) for c in self.columns}
            for name, column in theirs.items():  # a feature may be left out, but trials change what a value means
                if column.default is not None and np.any(
                    column.filled(rows.columns[name]) != column.filled(column.default)
                ):
                    raise InputError(f"It has no use for their {quoted(name)}")
            return self.checked(replace(rows, columns=columns))
        except InputError as error:
            raise ModelError(
                f"The model {quoted(self)} can't take these observations. {error.message.rstrip('.')}."
            ) from None

    def total(self, rows: Rows, starts: Ints, weights: Floats | None = None) -> Totals:
        """The totals of each stretch of rows."""
        if rows.size <= SLICE:
            return sum_rows(self.layout, self.terms(rows.columns), rows.columns["count"], rows.size, starts, weights)
        cuts = distinct(starts, np.arange(0, rows.size, SLICE))
        numeric, parts = Rows(rows.size, rows.columns), []
        for first in range(0, rows.size, SLICE):
            part = slice(first, first + SLICE)
            inside = cuts[slice(*np.searchsorted(cuts, [part.start, part.stop]))] - first
            parts.append(self.total(numeric.take(part), inside, None if weights is None else weights[part]))
        return Totals.join(self.layout, parts).grouped(np.searchsorted(cuts, starts))

    def total_one(self, row: Row) -> Totals:
        return sum_one(self.layout, self.terms(row), row["count"])

    # Units

    @cached_property
    def without_units(self) -> Self:
        """The model of a unit's one observation."""
        return self.with_units(None, None) if self.per_unit else self

    def with_units(self, per_unit: str | None, within: object) -> Self:
        return type(self)(**{**self.spec(), "per_unit": per_unit, "within": within})

    @model_validator(mode="after")
    def _check_units(self) -> Self:
        if self.per_unit:
            units.check_fits(self.without_units, self.per_unit)
        elif self.within:
            raise ValueError("--within is a unit's window, so it needs --per-unit")
        return self

    # With no store

    def rows_of(self, values: object, inputs: Mapping[str, object]) -> Rows:
        """The checked rows of what `update` was given: one value or many, columns by name, or a frame."""
        given, size = _by_name(values, inputs)
        if size is None:
            return Rows(1, self.row(given))
        return self.checked(Rows(size, self.read(given, many=True))) if size else Rows(0)

    def summed(self, values: object, inputs: Mapping[str, object]) -> Totals:
        """Their totals."""
        rows = self.rows_of(values, inputs)
        if not rows.size:
            return Totals(self.layout)
        if not any(isinstance(cells, np.ndarray) for cells in rows.columns.values()) and rows.size == 1:
            return self.total_one(rows.columns)
        return self.total(rows, np.zeros(1, np.int64)).take(0)


def _by_name(values: Any, inputs: Mapping[str, object]) -> tuple[dict[str, Any], int | None]:
    """Each input by its name, and their common length; None if each is one value."""
    if hasattr(values, "columns"):
        values = {name: values[name] for name in getattr(values, "column_names", values.columns)}
    if isinstance(values, Iterable) and not isinstance(values, str | Mapping) and not hasattr(values, "__array__"):
        values = list(values)
    given = {**(values if isinstance(values, Mapping) else {"value": values}), **inputs}
    try:
        shapes = {np.shape(each) for each in given.values()} - {()}
    except ValueError:
        shapes = {()}
    if len(shapes) > 1 or any(len(shape) != 1 for shape in shapes):
        raise InputError("Each input must be one value, or a flat sequence as long as the others.")
    return given, shapes.pop()[0] if shapes else None
