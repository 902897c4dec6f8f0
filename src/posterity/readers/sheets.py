"""The sheets of an xlsx workbook, through openpyxl."""

import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from datetime import time
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from posterity.core.extras import require
from posterity.core.names import folded, text_of
from posterity.errors import InputError, PosterityError, listed, printable, quoted
from posterity.options.reading import HEAD_ROWS
from posterity.readers.header import Wanted, filled, named, unnamed
from posterity.readers.limits import COLUMNS, ROW_TAGS, SHEET_ROWS, WORKBOOK_BYTES, WORKBOOK_HELD_BYTES
from posterity.readers.tables import CellBatch, Hint, InputTable, Part

UNCALCULATED = "is a formula that was never calculated. Open the workbook in a spreadsheet, and save it."
_BATCH_CELLS = 2**20
_ROW_TAG = re.compile(rb"<(?:\w+:)?row[\s>/]")
_RECALCULATE = re.compile(rb"""fullCalcOnLoad=["'](1|true)""")


class Sheet(InputTable):
    """The sheet that is named; else the one remembered; else the only one that has the wanted columns, or anything."""

    typed, totalled = False, True

    def __init__(self, name: str, path: Path, wanted: Wanted, sheet: str | None, remembered: str | None) -> None:
        self.name, self._path = name, path
        self._placeholders: tuple[object, ...] = ()
        """What its writer stores as the result of a formula that it has left to a spreadsheet."""
        with self._opened(inspect=True) as book:
            titles = {folded(each.title): each for each in book.worksheets}
            if sheet is not None and folded(sheet) not in titles:
                raise InputError(f"{name} has no sheet {quoted(sheet)}. Its sheets are {listed(book.sheetnames)}.")
            chosen = titles.get(folded(sheet or remembered or ""))
            shown = [each for each in book.worksheets if each.sheet_state == "visible"]
            heads = {
                each.title: [[text_of(cell.value) or "" for cell in row] for row in islice(_rows(each), HEAD_ROWS)]
                for each in ([chosen] if chosen else shown)
            }
        for rows in heads.values():
            rows[: wanted.above] = [[] for _ in rows[: wanted.above]]
        full = [title for title, rows in heads.items() if any(map(filled, rows))]
        fitting = [title for title in full if named(heads[title], wanted)] or full or list(heads)[:1]
        if len(fitting) != 1:
            raise InputError(f"{name} has the sheets {listed(fitting)}. Choose one with --sheet.")
        self.sheet, rows = fitting[0], heads[fitting[0]]
        header = named(rows, wanted) or unnamed(rows, wanted, name)
        taken = {at for row in rows[header.start :] for at, cell in enumerate(row) if cell.strip()}
        self.header = header.names or [str(at + 1) * (at in taken) for at in range(max(taken, default=-1) + 1)]
        self.headed, self._start = header.names is not None, header.start

    def _inspect(self, archive: ZipFile) -> None:
        """Refuse what would fill the memory, before openpyxl meets it."""
        sizes = {each.filename: each.file_size for each in archive.infolist()}
        held = sum(size for part, size in sizes.items() if "worksheets/" not in part and "media/" not in part)
        for size, limit in ((sum(sizes.values()), WORKBOOK_BYTES), (held, WORKBOOK_HELD_BYTES)):
            if size > limit:
                raise InputError(f"{self.name} unpacks to more than the limit of {limit >> 20} MiB. Save it as CSV.")
        formulas = False
        for part in sizes:
            if "worksheets/" in part and part.endswith(".xml"):
                with archive.open(part) as sheet:
                    tags = 0
                    while data := sheet.read(2**18):
                        tags = 0 if _ROW_TAG.search(data) else tags + data.count(b"<")
                        formulas = formulas or b"f>" in data or b"<f " in data
                        if tags > ROW_TAGS:
                            raise InputError(f"{self.name} has a row past the limit of {COLUMNS:,} columns.")
        # openpyxl can't be asked for this flag, since it reports it as set where it is absent.
        if formulas and any(_RECALCULATE.search(archive.read(part)) for part in sizes if part.endswith("workbook.xml")):
            self._placeholders = (0, time(0))

    @contextmanager
    def _opened(self, formulas: bool = False, inspect: bool = False) -> Iterator[Any]:
        openpyxl = require("openpyxl", "xlsx")
        try:
            with self._path.open("rb") as file:
                if inspect:
                    self._inspect(ZipFile(file))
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
        rows: list[list[object]] = []
        lines: list[int] = []
        uncalculated: dict[int, str] = {}
        with self._opened() as book, ExitStack() as stack:
            sheet, cells, formulas = book[self.sheet], 0, None
            total = sheet.max_row or SHEET_ROWS
            for line, found in islice(enumerate(_rows(sheet), 1), self._start, None):
                if line > SHEET_ROWS:
                    raise InputError(f"{self.name} has more than the limit of {SHEET_ROWS:,} rows.")
                row = [cell.value for cell in found]
                if unsure := [at for at in self.used if at < len(row) and self._may_be_uncalculated(found[at])]:
                    formulas = formulas or enumerate(_rows(stack.enter_context(self._opened(True))[self.sheet]), 1)
                    written = next(each for number, each in formulas if number == line)
                    for at in (at for at in unsure if written[at].data_type == "f"):
                        row[at] = getattr(written[at].value, "text", written[at].value)
                        title = "".join(self.header[at : at + 1])
                        uncalculated[line] = f"column {quoted(title)}: {quoted(row[at])} {UNCALCULATED}"
                if row.count(None) == len(row):
                    continue
                if cells >= _BATCH_CELLS:
                    yield partial(_load, rows, lines, uncalculated, min(line / total, 1), False)
                    rows, lines, cells = [], [], 0
                rows.append(row)
                lines.append(line)
                cells += len(row)
        yield partial(_load, rows, lines, uncalculated, 1, True)

    def _may_be_uncalculated(self, cell: Any) -> bool:
        if cell.value is None:
            return hasattr(cell, "row") and cell.data_type == "n"
        return cell.value in self._placeholders


def _load(
    rows: list[list[object]], lines: list[int], why: dict[int, str], done: float, last: bool, hints: Mapping[int, Hint]
) -> CellBatch:
    cells = {at: [row[at] if at < len(row) else None for row in rows] for at in hints}
    broken = {row: why[line] for row, line in enumerate(lines) if line in why}
    return CellBatch(len(rows), cells, lines.__getitem__, rows.__getitem__, done, last, broken)


def _rows(sheet: Any) -> Iterator[Any]:
    sheet.reset_dimensions()  # some writers state too few rows, and openpyxl would stop there
    rows = sheet.iter_rows()
    while True:
        with warnings.catch_warnings(action="ignore"):
            some = list(islice(rows, 20))
        if not some:
            return
        yield from some
