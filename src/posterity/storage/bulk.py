"""Inserting many narrow rows, given as columns."""

from functools import lru_cache
from itertools import repeat

import numpy as np
import sqlalchemy as sa

from posterity.storage.database import Session

_TOGETHER = 100  # rows in one statement


def insert_columns(session: Session, table: sa.Table, /, **columns: object) -> None:
    """Each of the table's columns is a list or an array with an entry for each row, or else the one value of them all.

    An array holds numbers, or bytes of one length (numpy's type "V").
    """
    cells = [columns[column.name] for column in table.columns]
    if session.database.dialect.name == "sqlite":
        _insert_in_groups(session, table.name, [each if _width(each) else _plain(each) for each in cells])
    else:
        lists = [each if isinstance(each, list) else repeat(each) for each in map(_plain, cells)]
        session.insert_many(table, zip(*lists, strict=False))


def _plain(cells: object) -> object:
    return cells.tolist() if isinstance(cells, np.ndarray) else cells


def _width(cells: object) -> int:
    """Of each entry, in an array of bytes."""
    return cells.itemsize if isinstance(cells, np.ndarray) and cells.dtype.kind == "V" else 0


def _insert_in_groups(session: Session, table: str, cells: list[object]) -> None:
    """Binding a value costs SQLite's driver more than storing it does, above all for bytes.

    So a value that all rows share is bound once for a group of them, and so are their bytes, for SQLite to cut apart.
    """
    lists = [each for each in cells if isinstance(each, list)]
    others = [each for each in cells if not isinstance(each, list)]
    width, size = len(lists), len(lists[0])
    values: list[object] = [None] * (width * size)
    for position, each in enumerate(lists):
        values[position::width] = each

    def bound(start: int, count: int) -> list[object]:
        once = [each[start : start + count].tobytes() if isinstance(each, np.ndarray) else each for each in others]
        return once + values[start * width : (start + count) * width]

    forms, whole = tuple(None if isinstance(each, list) else _width(each) for each in cells), size - size % _TOGETHER
    for count, starts in (_TOGETHER, range(0, whole, _TOGETHER)), (1, range(whole, size)):
        if starts:
            session.cursor.executemany(_statement(table, forms, count), map(bound, starts, repeat(count)))


@lru_cache
def _statement(table: str, forms: tuple[int | None, ...], rows: int) -> str:
    """A column's form is None for a value in each row, 0 for a shared one, or else the width of its bytes."""
    selected, listed = [], 0
    for width in forms:
        if width is None:
            listed += 1
            selected.append(f"column{listed + 1}")
        else:
            selected.append(f"substr(?, column1 * {width} + 1, {width})" if width else "?")
    values = ", ".join(f"({position}{', ?' * listed})" for position in range(rows))
    # Under OR FAIL, SQLite keeps no journal for undoing the one statement; an error rolls back the whole transaction.
    return f"INSERT OR FAIL INTO {table} SELECT {', '.join(selected)} FROM (VALUES {values})"
