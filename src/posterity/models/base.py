"""The contract between a family and the engine. `bernoulli.py` is the file to imitate."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from posterity.core.numbers import number
from posterity.core.rows import Rows, varies
from posterity.core.totals import COUNTS, Layout, Term, Totals, distinct, sum_one, sum_rows
from posterity.core.types import Floats, Ints
from posterity.errors import InputError, ModelError, listed, printable, quoted
from posterity.models import inheritance, serialize
from posterity.models.columns import Column, Rule, whole
from posterity.models.distributions import Distribution
from posterity.models.fields import explained, in_brief
from posterity.models.posterior import Posterior
from posterity.models.priors import spelled_out
from posterity.models.wide import Wide

Row = Mapping[str, Any]
"""An observation's columns by name: plain floats for one observation, or float64 arrays (and floats) for many."""

_SLICE = 1 << 15  # rows whose terms stay in the processor's cache while they are summed


class Classical(NamedTuple):
    """What the data alone say of the main parameter."""

    estimate: Any
    lower: Any
    upper: Any
    method: str


class Model(BaseModel):
    """A likelihood and a prior."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    kind: ClassVar[str]
    named_priors: ClassVar[Mapping[str, Mapping[str, float]]] = {}
    """The fields that `prior=NAME` stands for."""
    needs: ClassVar[str] = "more data"
    """What it takes for an improper posterior to become proper."""

    inherited: dict[str, Any] | None = None
    """Totals that count as part of the prior, from `inherit`."""

    # What a family states. Its totals include the inherited ones, and (but in `parameters`) are those of many keys.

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

    def parameters(self, totals: Totals) -> dict[str, Any]:
        """The posterior's parameters: floats for one key's totals, arrays for many."""
        raise NotImplementedError

    def marginals(self, totals: Totals) -> dict[str, Distribution]:
        """The distribution of each unknown, the main one first."""
        raise NotImplementedError

    # What a family may state

    def log_mass(self, totals: Totals) -> Wide:
        """The log of the likelihood's integral against the prior, up to a constant; NaN where it diverges."""
        return Wide(np.full(totals.size or 0, np.nan))

    def predictive(self, totals: Totals, given: Row) -> Distribution | dict[str, Any]:
        """The next observation, given its other inputs: a distribution, or each label's chance."""
        raise ModelError(f"The {self.kind} model makes no predictions.")

    def draw(self, totals: Totals, rng: np.random.Generator, draws: int) -> dict[str, Any]:
        """Draws of each unknown, from the totals of one key. A family whose unknowns are dependent overrides this."""
        return {name: each[0].sample(rng, draws) for name, each in self.marginals(totals).items()}

    def mean_and_weight(self, totals: Totals) -> tuple[Any, Any] | None:
        """The main parameter's mean and what it weighs against new data, if it moves as a weighted average."""
        return None

    def estimate(self, then: Totals, now: Totals) -> Any:
        """What the data between two totals pull that mean towards."""
        classical = self.classical(now - then, 0.5)
        return classical.estimate if classical else None

    def classical(self, totals: Totals, level: float) -> Classical | None:
        return None

    def why_undefined(self, totals: Totals) -> str:
        return f"the prior is improper, and the posterior needs {self.needs}"

    @property
    def discrete(self) -> bool:
        """Whether the evidence is a probability, rather than a density."""
        return self.columns[0].kind != "number"

    def check_weighting(self, what: str) -> None:
        """Refuse `what`, "half-life" or "discount", if a fraction of an observation has no meaning."""

    def impossible(self, totals: Totals) -> Any:
        """Which keys' own totals rule out every hypothesis: a bool or a mask, or None if none can."""
        return None

    def weighing(self, weights: Mapping[str, Any]) -> dict[str, Any]:
        """The row that stands for evidence given as a weight for each hypothesis."""
        raise ModelError(f"Only a table of hypotheses can be weighed, not the {self.kind} model.")

    @classmethod
    def prior_worth(cls, mean: Any, worth: float, fields: Mapping[str, Any]) -> dict[str, Any]:
        """The fields of the prior that has this mean, and is worth so many observations."""
        raise ValueError("its prior can't be given by mean and worth")

    @classmethod
    def prior_between(cls, low: float, high: float, tail: float) -> dict[str, Any]:
        """The fields of the prior that leaves `tail` on each side of an interval."""
        raise ValueError("its prior can't be given by between and sure")

    # The spec

    def __init__(self, /, **fields: Any) -> None:
        family = type(self)
        try:
            if (kind := fields.pop("kind", self.kind)) != self.kind:
                raise ValueError(f"its kind can't be {quoted(kind)}")
            super().__init__(**spelled_out(family, fields))
        except ValidationError as error:
            raise ModelError(f"Bad {self.kind} model: {explained(error, family.model_fields)}.") from None
        except ValueError as error:
            raise ModelError(f"Bad {self.kind} model: {str(error).rstrip('.')}.") from None

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.check()
        _ = self.prior_totals
        return self

    def check(self) -> None:
        """Raise a ValueError if the fields don't fit together."""

    def spec(self) -> dict[str, Any]:
        """The kind and the fields, as JSON has them. `from_spec` makes an equal model of it."""
        fields = self.model_dump(mode="json", exclude_none=True)
        inherited = fields.pop("inherited", None)
        return {"kind": self.kind, **fields, **({"inherited": inherited} if inherited else {})}

    @cached_property
    def _identity(self) -> str:
        return json.dumps(self.spec())  # text, since the order of names decides how labels are stored

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Model) and self._identity == other._identity)

    def __hash__(self) -> int:
        return hash(self._identity)

    def __str__(self) -> str:
        fields = self.spec()
        heir = ["(with inherited totals)"] if fields.pop("inherited", None) else []
        words = [fields.pop("kind"), *(f"{name}={in_brief(each)}" for name, each in fields.items()), *heir]
        return printable(" ".join(words))

    def __repr_args__(self) -> Iterable[tuple[str | None, Any]]:
        return [(name, value) for name, value in super().__repr_args__() if value is not None]

    # Priors handed on

    @cached_property
    def prior_totals(self) -> Totals:
        """The inherited totals."""
        return inheritance.read(self.layout, self.inherited or {})

    def with_inherited(self, totals: Totals) -> Totals:
        return totals + self.prior_totals if self.inherited else totals

    def inherit(self, totals: Totals, discount: float | str = 1.0) -> Self:
        """The model whose prior is this one's plus `discount` times one key's totals."""
        if not 0 <= (weight := number(discount)) <= 1:
            raise InputError(f"The discount {quoted(discount)} is not between 0 and 1.")
        if weight != 1:
            self.check_weighting("discount")
        handed = self.with_inherited(totals.scaled(weight) if weight else Totals(self.layout))
        return type(self)(**{**self.spec(), "inherited": inheritance.written(handed) or None})

    def log_evidence(self, totals: Totals) -> Wide:
        """The log probability of many keys' own totals; NaN under an improper prior."""
        prior = self.log_mass(self.with_inherited(Totals(self.layout, 1)))
        if np.isnan(prior.hi[0]):
            return Wide(np.full(totals.size or 0, np.nan))
        return self.log_mass(self.with_inherited(totals)) - prior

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
        row = self.read(given)
        for name, holds, template in self.all_rules(row):
            if not holds:
                raise InputError(f"The {name} {quoted(given.get(name))} {self.complaint(template, row)}.")
        return row

    def read(self, given: Mapping[str, Any], many: bool = False) -> dict[str, Any]:
        """Inputs by name as their columns hold them, with defaults filled in. If `many`, any may be a sequence."""
        row = {}
        for column in self.columns:
            if (value := given.get(column.name)) is not None:
                row[column.name] = column.read_many(value) if many and np.ndim(value) else column.read(value)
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

    def adopt(self, rows: Rows, origin: Model) -> Rows:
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
        if rows.size <= _SLICE:
            return sum_rows(self.layout, self.terms(rows.columns), rows.columns["count"], rows.size, starts, weights)
        cuts = distinct(starts, np.arange(0, rows.size, _SLICE))
        numeric, parts = Rows(rows.size, rows.columns), []
        for first in range(0, rows.size, _SLICE):
            part = slice(first, first + _SLICE)
            inside = cuts[slice(*np.searchsorted(cuts, [part.start, part.stop]))] - first
            parts.append(self.total(numeric.take(part), inside, None if weights is None else weights[part]))
        return Totals.join(self.layout, parts).grouped(np.searchsorted(cuts, starts))

    def total_one(self, row: Row) -> Totals:
        return sum_one(self.layout, self.terms(row), row["count"])

    def digest(self, totals: Totals) -> dict[str, Any]:
        """What a store shows to SQL: the parameters, unless there are too many."""
        return self.parameters(totals)

    def stored(self, totals: Totals) -> list[str]:
        """Each key's `digest`, as JSON."""
        if totals.size is None:
            return [serialize.text(self.digest(self.with_inherited(totals)))]
        found, step = [], _SLICE // (1 + len(self.layout) // 16)
        with np.errstate(all="ignore"):
            for first in range(0, totals.size, step):
                part = self.with_inherited(totals.take(slice(first, first + step)))
                found += serialize.texts(self.digest(part), part.size or 0)
        return found

    # With no store

    def update(self, values: Any = (), /, **inputs: Any) -> Posterior:
        """The posterior after one value or many. Their other inputs are keywords, each one value or as many.

        >>> from posterity.models import Bernoulli
        >>> Bernoulli().update([1, 0]).update(7, trials=10).parameters
        {'alpha': 9.0, 'beta': 5.0}
        """
        return Posterior(self, Totals(self.layout)).update(values, **inputs)

    def summed(self, values: Any, inputs: Mapping[str, Any]) -> Totals:
        """The totals of what `update` was given: values, columns by name, or a frame."""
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
        if not shapes:
            return self.total_one(self.row(given))
        if not (size := shapes.pop()[0]):
            return Totals(self.layout)
        return self.total(self.checked(Rows(size, self.read(given, many=True))), np.zeros(1, np.int64)).take(0)


class OneParameter(Model):
    """A family with one unknown, over which a grid can be laid."""

    def log_likelihood(self, totals: Totals, points: Floats) -> Wide:
        """A row for each key and a column for each point; NaN where the data rule the point out."""
        raise NotImplementedError

    def sampling(self, points: Floats, given: Row) -> Distribution:
        """The distribution of one observation at each point."""
        raise NotImplementedError
