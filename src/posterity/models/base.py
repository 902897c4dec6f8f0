"""The contract between a family and the engine. `bernoulli.py` is the file to imitate."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict

from posterity.errors import InputError, listed, quoted
from posterity.exact import Floats, Ints
from posterity.models.columns import Column, Rule, whole
from posterity.rows import Rows
from posterity.totals import COUNTS, Layout, Term, Totals, sum_one, sum_rows

Row = Mapping[str, Any]
"""An observation's columns by name: plain floats for one observation, or float64 arrays (and floats) for many."""


class Model(BaseModel):
    """A likelihood and a prior."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    kind: ClassVar[str]

    # What a family states

    def inputs(self) -> tuple[Column, ...]:
        """What an observation consists of; the first is called `value`."""
        raise NotImplementedError

    def rules(self, row: Row) -> Iterable[Rule]:
        """What must hold of an observation, beyond its numbers being finite."""
        return ()

    def sums(self) -> Layout:
        """The names and widths of the terms."""
        raise NotImplementedError

    def terms(self, row: Row) -> dict[str, Term]:
        """What an observation adds to each total. A term that is zero may be left out."""
        raise NotImplementedError

    def parameters(self, totals: Totals) -> dict[str, Any]:
        """The posterior's parameters: floats for one key's totals, arrays for many."""
        raise NotImplementedError

    # What the engine calls

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        return (*self.inputs(), Column("count", default=1.0))

    @cached_property
    def layout(self) -> Layout:
        return {**COUNTS, **self.sums()}

    def all_rules(self, row: Row) -> Iterator[Rule]:
        yield from self.rules(row)
        yield "count", whole(row["count"]), "is not a whole number of observations"

    def complaint(self, template: str, row: Row) -> str:
        """A broken rule's text, for one observation: `is more than 10 trials`."""
        return template.format_map({c.name: c.show(row[c.name]) for c in self.columns if c.kind != "text"})

    def row(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """One observation's inputs by name, read and checked."""
        row, used = {}, 0
        for column in self.columns:
            if column.name in given:
                used += 1
            if (value := given.get(column.name)) is not None:
                row[column.name] = column.read(value)
            elif column.default is not None or column.kind == "text":
                row[column.name] = column.default
            else:
                raise InputError(f"An observation of a {self.kind} model needs its {quoted(column.name)}.")
        if used < len(given):
            unknown = listed(name for name in given if name not in row)
            raise InputError(f"A {self.kind} model takes no {unknown}; its inputs are {listed(row)}.")
        for name, holds, template in self.all_rules(row):
            if not holds:
                raise InputError(f"The {name} {quoted(given.get(name))} {self.complaint(template, row)}.")
        return row

    def total(self, rows: Rows, starts: Ints, weights: Floats | None = None) -> Totals:
        """The totals of each stretch of rows."""
        return sum_rows(self.layout, self.terms(rows.columns), rows.columns["count"], rows.size, starts, weights)

    def total_one(self, row: Row) -> Totals:
        return sum_one(self.layout, self.terms(row), row["count"])
