"""The parts of an observation, and how one typed value becomes a number."""

from dataclasses import dataclass
from typing import Any, Literal

Rule = tuple[str, Any, str]
"""A column's name, where the rule holds (a bool, or a mask), and what is wrong elsewhere: "is more than {trials}"."""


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
