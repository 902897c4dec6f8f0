"""The parts of an observation, and how one typed value becomes a number."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Literal, Protocol

import numpy as np
lazy import pyarrow as pa

from posterity.core.names import comparable, folded, optional_name, text_of, tidy
from posterity.core.numbers import number, plain
from posterity.core.numerals import numeral
from posterity.errors import InputError, listed, quoted

type Rule = tuple[str, Any, str]
"""A column's name, where the rule holds (a bool, or a mask), and what is wrong elsewhere: "is more than {trials}"."""

WORDS = dict.fromkeys(("true", "yes", "y", "heads", "h", "success"), 1.0) | dict.fromkeys(
    ("false", "no", "n", "tails", "t", "failure"), 0.0
)
OUTCOMES = "0/1, yes/no, true/false, heads/tails or success/failure"
WEIGHED = "(weights)"
"""The value of an observation made by `weigh`."""
UNSET = math.inf
"""Held where a row leaves an input to its model. Nobody can give it, so it is never taken for a row's own."""


def whole(values: Any) -> Any:
    """Where floats are whole numbers, from 0 to the last one that a float counts exactly."""
    integral = values.is_integer() if type(values) is float else values == np.floor(values)
    return integral & (values >= 0) & (values <= 2.0**53)


class HasRules(Protocol):
    """A model, as far as its columns need to know it."""

    @property
    def columns(self) -> tuple[Column, ...]: ...

    def all_rules(self, row: Mapping[str, Any], /) -> Iterable[Rule]: ...


@dataclass(frozen=True)
class Column:
    """One input of a model. All but `text` are held as float64.

    A `binary` column is a number that may also be written as a word (yes, heads, ...). A `label` is held as its
    position in `labels`. A `text` column is optional, and held as Arrow strings (one observation's, as a str).
    """

    name: str
    kind: Literal["number", "binary", "label", "text"] = "number"
    default: float | None = None
    labels: tuple[str, ...] = ()
    aliases: tuple[tuple[str, int], ...] = ()
    """Other ways to write a label, each with its position."""
    fallback: float | None = None
    """What a default of UNSET stands for, which under another model may be something else."""

    def filled(self, cells: Any) -> Any:
        """The cells, with the fallback for those that are unset."""
        if self.fallback is None:
            return cells
        if isinstance(cells, np.ndarray):
            return np.where(cells == UNSET, self.fallback, cells)
        return self.fallback if cells == UNSET else cells

    @cached_property
    def _positions(self) -> dict[str, float]:
        """Labels as written, and folded wherever that leaves no two alike."""
        spellings = [*self.aliases, *((label, position) for position, label in enumerate(self.labels))]
        loose = {folded(label): float(position) for label, position in spellings}
        exact = {tidy(label): float(position) for label, position in spellings}
        return (loose if len(loose) == len(exact) else {}) | exact

    def is_whole(self, model: HasRules | None) -> bool:
        """Whether the model takes only whole numbers here, so that 1,234 can't be a fraction."""
        if model is None or self.kind == "binary":
            return self.kind == "binary"
        ones = {each.name: None if each.kind == "text" else 1.0 for each in model.columns}
        fraction, integer = (
            sum(not holds for name, holds, _ in model.all_rules(ones | {self.name: value}) if name == self.name)
            for value in (2.5, 2.0)
        )
        return fraction > integer

    def read(self, value: object, model: HasRules | None = None) -> Any:
        """One cell as this column holds it: a float, or a text column's str. Files' columns follow the same rules."""
        if type(value) is float and self.kind == "number" and math.isfinite(value):
            return value
        if type(value) is int and self.kind in ("number", "binary") and abs(value) < 2**53:
            return float(value)
        if self.kind == "text":
            return optional_name(value, "unit") if self.name == "unit" else str(value)
        if self.kind == "label":
            return self._position(text_of(value) or "")
        if not isinstance(value, str | bytes):
            return number(value)
        text = text_of(value) or ""
        if self.kind == "binary" and (word := folded(text)) in WORDS:
            return WORDS[word]
        try:
            return numeral(text, lambda: self.is_whole(model))
        except InputError:
            if self.kind == "number":
                raise
            raise InputError(f"{quoted(text)} is not {OUTCOMES}") from None

    def _position(self, text: str) -> float:
        for spelled in (tidy, folded, comparable):
            if (found := self._positions.get(spelled(text))) is not None:
                return found
        raise InputError(f"{quoted(text)} is not one of {listed(label for label in self.labels if label != WEIGHED)}")

    def read_many(self, values: Any) -> Any:
        """A sequence or an array of values, likewise."""
        if self.kind == "text":
            return pa.array(values, pa.string())
        if isinstance(values, np.ndarray) and np.any(getattr(values, "mask", False)):
            raise InputError(f"The {self.name} has masked entries. Leave them out, as `compressed()` does.")
        array = np.asarray(values)
        if self.kind != "label" and array.dtype.kind in "biuf" and np.isfinite(array).all():
            return array.astype(float)
        cells = array.tolist() if array is values else list(values)
        return np.fromiter(map(lru_cache(None, typed=True)(self.read), cells), float, len(cells))

    def adopt(self, origin: Column | None, cells: Any) -> Any:
        """What another model's column of this name holds, as this one would hold it."""
        if origin is None:
            if self.default is None and self.kind != "text":
                raise InputError(f"They have no {quoted(self.name)}")
            return self.default
        if origin == self or self.default == origin.default == UNSET:
            return cells
        cells = origin.filled(cells)
        words = {WORDS.get(folded(label)): label for label in self.labels}
        if origin.kind == "binary" and 0 in words and 1 in words and np.max(cells) <= 1:
            origin = Column(origin.name, "label", labels=(words[0], words[1]))
        if "label" not in (self.kind, origin.kind):
            return cells
        held, index = np.unique(cells, return_inverse=True)
        found = np.array([self.read(origin.show(each)) for each in held.tolist()])[index]
        return found if np.ndim(cells) else found.item()

    def show(self, held: float) -> str:
        """The reverse of `read`, for messages."""
        return self.labels[int(held)] if self.kind == "label" else plain(self.filled(held))
