"""Inserting many narrow rows, given as columns."""

from functools import lru_cache
from itertools import repeat

import sqlalchemy as sa

from posterity.storage.database import Session

_TOGETHER = 100  # rows in one statement


def insert_columns(session: Session, table: sa.Table, /, **columns: object) -> None:
    """Each of the table's columns is a list with an entry for each row, or else the one value of them all."""
    cells = [columns[column.name] for column in table.columns]
    lists = [each for each in cells if isinstance(each, list)]
    if session.database.dialect.name != "sqlite":
        rows = zip(*(each if isinstance(each, list) else repeat(each) for each in cells), strict=False)
        session.insert_many(table, rows)
        return
    # Binding a value costs SQLite's driver more than storing it does, so a shared one is bound once for many rows.
    shared = [each for each in cells if not isinstance(each, list)]
    width, size = len(lists), len(lists[0])
    values: list[object] = [None] * (width * size)
    for position, each in enumerate(lists):
        values[position::width] = each
    varying, whole = tuple(isinstance(each, list) for each in cells), size - size % _TOGETHER
    for count, starts in (_TOGETHER, range(0, whole, _TOGETHER)), (1, range(whole, size)):
        groups = (shared + values[start * width : (start + count) * width] for start in starts)
        if starts:
            session.cursor.executemany(_statement(table.name, varying, count), groups)


@lru_cache
def _statement(table: str, varying: tuple[bool, ...], rows: int) -> str:
    selected = [f"column{sum(varying[: at + 1])}" if varies else "?" for at, varies in enumerate(varying)]
    row = f"({', '.join('?' * sum(varying))})"
    # Under OR FAIL, SQLite keeps no journal for undoing the one statement; an error rolls back the whole transaction.
    return f"INSERT OR FAIL INTO {table} SELECT {', '.join(selected)} FROM (VALUES {', '.join([row] * rows)})"
