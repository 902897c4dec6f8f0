"""Records, each with its own fields, as columns. A nested field is named by its path, as in `properties.bought`."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, islice
from typing import Any

from posterity.core.names import folded, text_of
from posterity.errors import InputError, quoted
from posterity.readers.cells import Cells
from posterity.readers.limits import COLUMNS, JSON_DEPTH
from posterity.readers.tables import BATCH_ROWS, CellBatch, Hint, InputTable, Part

SAMPLE = 5000
"""How many first records show which fields there are."""


def _paths(record: object, prefix: str = "") -> Iterator[str]:
    if isinstance(record, Mapping) and prefix.count(".") < JSON_DEPTH:
        for name, cell in record.items():
            yield f"{prefix}{name}"
            if isinstance(cell, dict):
                yield from _paths(cell, f"{prefix}{name}.")


def fields(records: Sequence[object], name: str) -> list[str]:
    """The names that some records use, each once however it is spelled. A bare value is a record of its `value`."""
    top = dict.fromkeys(chain.from_iterable(each if isinstance(each, Mapping) else ("value",) for each in records))
    if len(top) > COLUMNS:
        raise InputError(f"{name} has more than the limit of {COLUMNS:,} columns.")
    inner = dict.fromkeys(chain.from_iterable(map(_paths, records[:SAMPLE])))
    return list({folded(str(each)): str(each) for each in islice(top | inner, COLUMNS)}.values())


def _spellings(records: Sequence[Mapping[Any, object]]) -> list[object]:
    return list(dict.fromkeys(chain.from_iterable(records)))


def _field(
    records: Sequence[Mapping[Any, object]], names: list[object], title: str, broken: dict[int, str]
) -> list[object]:
    """Each record's field of this title, among their `names`. A record that has it twice is noted as `broken`."""
    wanted, columns = folded(title), []
    for spelling in names:
        if (name := folded(str(spelling))) == wanted:
            columns.append([record.get(spelling) for record in records])
        elif wanted.startswith(name + "."):
            inner = [cell if isinstance(cell := record.get(spelling), Mapping) else {} for record in records]
            columns.append(_field(inner, _spellings(inner), wanted[len(name) + 1 :], broken))
    if len(columns) < 2:
        return columns[0] if columns else [None] * len(records)
    given = [[cell for cell in cells if cell is not None] for cells in zip(*columns, strict=True)]
    twice = f"it has more than one field called {quoted(title)}."
    broken |= {row: twice for row, cells in enumerate(given) if len(cells) > 1}
    return [cells[0] if cells else None for cells in given]


def record_batch(items: Sequence[Any], header: list[str], used: Iterable[int], line: Callable[[int], int]) -> CellBatch:
    """The wanted fields of some records."""
    if set(map(type, items)) != {dict}:
        items = [each if isinstance(each, Mapping) else {"value": each} for each in items]
    broken: dict[int, str] = {}
    names = _spellings(items)
    cells: dict[int, Cells] = {at: _field(items, names, header[at], broken) for at in used}
    batch = CellBatch.of_columns(cells, len(items), line)
    batch.broken, batch.raw = broken, lambda row: text_of(dict(items[row])) or ""
    return batch


class RecordTable(InputTable):
    sparse, in_memory, unit = True, True, "record"

    def __init__(self, records: list[object]) -> None:
        self.name, self._records = "the records", records
        self.header = fields(records, "The input")

    def parts(self, commas: bool = False) -> Iterator[Part]:
        return (partial(self._load, start) for start in range(0, len(self._records), BATCH_ROWS))

    def _load(self, start: int, hints: Mapping[int, Hint]) -> CellBatch:
        batch = record_batch(self._records[start : start + BATCH_ROWS], self.header, hints, lambda row: start + row + 1)
        batch.done = (start + batch.size) / len(self._records)
        return batch
