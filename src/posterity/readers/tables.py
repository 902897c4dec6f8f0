"""What every format is read as: a header, and batches of cells that nothing has interpreted yet."""

import json
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any, NamedTuple

import numpy as np

from posterity.core.numbers import plain

BATCH_ROWS = 2**19


class Hint(NamedTuple):
    """The Arrow type, and the decimal mark, that a column's earlier cells suggest for parsing its text."""

    type: Any = None
    mark: str | None = None


@dataclass
class Batch:
    """Some rows. `cells` holds the columns asked for, by position: Arrow arrays, or lists of Python's values."""

    size: int
    cells: dict[int, Any]
    line: Callable[[int], int]
    """A row's number in the input, as its owner would count."""
    row: Callable[[int], Sequence[Any]]
    """All of a row's cells, as they were written."""
    done: float = 0
    last: bool = False
    broken: dict[int, str] = field(default_factory=dict)
    """What is wrong with the rows that couldn't be split into cells."""
    raw: Callable[[int], str] | None = None
    """A row's own text, where it has any."""


Part = Callable[[Mapping[int, Hint]], Batch]
"""Parses one batch, in any thread."""


class Table:
    """An input's rows."""

    name: str
    header: list[str]
    unit = "row"
    """What `Batch.line` counts."""
    headed = True
    """Otherwise the columns are called 1, 2, 3..."""
    typed = True
    """Whether a null is something other than an empty cell."""
    sparse = False
    """Whether rows are records, each with its own fields. A name that is added to `header` is looked for in them."""
    totalled = False
    """Whether someone may have put a row of totals under the data."""
    delimiter: str | None = None
    sheet: str | None = None
    used: Collection[int] = ()
    """The columns that will be asked for, which spares a columnar file the others."""

    def parts(self, commas: bool = False) -> Iterator[Part]:
        """The batches in order. With `commas`, those after the first that have no comma in a cell may be left out."""
        raise NotImplementedError


def text_of(value: Any) -> str | None:
    """Any cell as text; None for a null."""
    if isinstance(value, str) or value is None:
        return value
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, float | np.floating):
        return None if value != value else plain(float(value))
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    try:
        if isinstance(value, dict | list):
            return json.dumps(value, default=str, ensure_ascii=False)
        text = value.isoformat().removesuffix("T00:00:00") if isinstance(value, date) else str(value)
    except (ValueError, TypeError, RecursionError):  # such as an integer of thousands of digits
        return "\0"
    return None if text in ("NaT", "<NA>") else text
