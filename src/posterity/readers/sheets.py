"""The sheets of an xlsx workbook, through openpyxl."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from posterity.core.lazy import require
from posterity.core.names import folded
from posterity.errors import InputError, PosterityError, listed, printable, quoted
from posterity.readers.header import Wanted, filled, named, unnamed
from posterity.readers.limits import HEAD_ROWS, SHEET_ROWS, WORKBOOK_BYTES, WORKBOOK_HELD_BYTES
from posterity.readers.tables import Batch, Hint, Part, Table, text_of

_BATCH_CELLS = 2**20


class Sheet(Table):
    """The sheet that is named; else the one remembered; else the only one that has the wanted columns, or anything."""

    typed, totalled = False, True

    def __init__(self, name: str, path: Path, wanted: Wanted, sheet: str | None, remembered: str | None) -> None:
        self.name, self._path = name, path
        with self._opened() as book:
            titles = {folded(each.title): each for each in book.worksheets}
            if sheet is not None and folded(sheet) not in titles:
                raise InputError(f"{name} has no sheet {quoted(sheet)}. Its sheets are {listed(book.sheetnames)}.")
            chosen = titles.get(folded(sheet or remembered or ""))
            shown = [each for each in book.worksheets if each.sheet_state == "visible"]
            heads = {
                each.title: [[text_of(cell.value) or "" for cell in row] for row in islice(_rows(each), HEAD_ROWS)]
                for each in ([chosen] if chosen else shown)
            }
        full = [title for title, rows in heads.items() if any(map(filled, rows))]
        fitting = [title for title in full if named(heads[title], wanted)] or full or list(heads)[:1]
        if len(fitting) != 1:
            raise InputError(f"{name} has the sheets {listed(fitting)}. Choose one with --sheet.")
        self.sheet, rows = fitting[0], heads[fitting[0]]
        header = named(rows, wanted) or unnamed(rows, wanted, name)
        taken = {at for row in rows[header.start :] for at, cell in enumerate(row) if cell.strip()}
        self.header = header.names or [str(at + 1) * (at in taken) for at in range(max(taken, default=-1) + 1)]
        self.headed, self._start = header.names is not None, header.start

    @contextmanager
    def _opened(self, formulas: bool = False) -> Iterator[Any]:
        openpyxl = require("openpyxl", "xlsx")
        try:
            with self._path.open("rb") as file:
                sizes = {each.filename: each.file_size for each in ZipFile(file).infolist()}
                held = sum(size for part, size in sizes.items() if "worksheets/" not in part and "media/" not in part)
                for size, limit in ((sum(sizes.values()), WORKBOOK_BYTES), (held, WORKBOOK_HELD_BYTES)):
                    if size > limit:
                        raise InputError(
                            f"{self.name} unpacks to more than the limit of {limit >> 20} MiB. Save it as CSV."
                        )
                with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which don't matter here
                    book = openpyxl.load_workbook(file, read_only=True, data_only=not formulas, keep_links=False)
                yield book
        except PosterityError:
            raise
        except Exception as error:  # openpyxl lets through whatever a damaged file happens to cause
            cause = printable(str(error))[:200]
            raise InputError(
                f"{self.name} is not a readable xlsx workbook ({cause}). Save it as xlsx or CSV."
            ) from None

    def parts(self, commas: bool = False) -> Iterator[Part]:
        rows: list[Any] = []
        lines: list[int] = []
        with self._opened() as book, ExitStack() as stack:
            sheet, cells, formulas = book[self.sheet], 0, None
            total = sheet.max_row or SHEET_ROWS
            for line, found in islice(enumerate(_rows(sheet), 1), self._start, None):
                if line > SHEET_ROWS:
                    raise InputError(f"{self.name} has more than the limit of {SHEET_ROWS:,} rows.")
                row = [cell.value for cell in found]
                # A formula that was never calculated has no value, but is no blank: it is read as its own text.
                if unsure := [at for at in self.used if at < len(row) and row[at] is None and _unset(found[at])]:
                    formulas = formulas or enumerate(_rows(stack.enter_context(self._opened(True))[self.sheet]), 1)
                    written = next(each for number, each in formulas if number == line)
                    row = [written[at].value if at in unsure else cell for at, cell in enumerate(row)]
                if row.count(None) == len(row):
                    continue
                if cells >= _BATCH_CELLS:
                    yield partial(self._load, rows, lines, min(line / total, 1), False)
                    rows, lines, cells = [], [], 0
                rows.append(row)
                lines.append(line)
                cells += len(row)
        yield partial(self._load, rows, lines, 1, True)

    def _load(self, rows: list[Any], lines: list[int], done: float, last: bool, hints: Mapping[int, Hint]) -> Batch:
        cells = {at: [row[at] if at < len(row) else None for row in rows] for at in hints}
        return Batch(len(rows), cells, lines.__getitem__, rows.__getitem__, done, last)


def _unset(cell: Any) -> bool:
    return hasattr(cell, "row") and cell.data_type == "n"


def _rows(sheet: Any) -> Iterator[Any]:
    sheet.reset_dimensions()  # some writers state too few rows, and openpyxl would stop there
    rows = sheet.iter_rows()
    while True:
        with warnings.catch_warnings(action="ignore"):
            some = list(islice(rows, 100))
        if not some:
            return
        yield from some
