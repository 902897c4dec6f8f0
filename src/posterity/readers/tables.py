"""What every format is read as: a header, and batches of cells that nothing has interpreted yet."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import pyarrow as pa

from posterity.readers.cells import Cells, values

BATCH_ROWS = 2**18


class Hint(NamedTuple):
    """The Arrow type, and the decimal mark, that a column's earlier cells suggest for parsing its text."""

    type: pa.DataType | None = None
    mark: str | None = None


@dataclass
class CellBatch:
    """Some rows. `cells` holds the columns asked for, by position."""

    size: int
    cells: dict[int, Cells]
    line: Callable[[int], int]
    """A row's number in the input, as its owner would count."""
    row: Callable[[int], Sequence[object]]
    """All of a row's cells, as they were written."""
    done: float = 0
    last: bool = False
    broken: dict[int, str] = field(default_factory=dict)
    """What is wrong with the rows that couldn't be split into cells."""
    raw: Callable[[int], str] | None = None
    """A row's own text, where it has any."""
    repeats: int = 1
    """How many rows in turn come from each of the input's, where several columns hold values."""

    @classmethod
    def of_columns(cls, cells: dict[int, Cells], size: int, line: Callable[[int], int]) -> Self:
        """A batch that knows nothing of its rows beyond these columns."""
        held = dict(cells)

        def row(row: int) -> list[object]:
            return [values(held[at][row : row + 1])[0] if at in held else None for at in range(max(held) + 1)]

        return cls(size, cells, line, row)


Part = Callable[[Mapping[int, Hint]], CellBatch]
"""Parses one batch, in any thread."""


class InputTable:
    """An input's rows."""

    name: str
    header: list[str]
    unit = "row"
    """What `CellBatch.line` counts."""
    headed = True
    """Otherwise the columns are called 1, 2, 3..."""
    typed = True
    """Whether a null is something other than an empty cell."""
    sparse = False
    """Whether rows are records, each with its own fields. A name that is added to `header` is looked for in them."""
    totalled = False
    """Whether someone may have put a row of totals under the data."""
    in_memory = False
    delimiter: str | None = None
    sheet: str | None = None
    used: Collection[int] = ()
    """The columns that will be asked for, which spares a columnar file the others."""

    def parts(self, commas: bool = False) -> Iterator[Part]:
        """The batches in order. With `commas`, those after the first that have no comma in a cell may be left out."""
        raise NotImplementedError
