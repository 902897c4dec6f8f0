"""Delimited text. pyarrow parses the regular blocks; ragged or oddly quoted ones are split here, line by line."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache, partial
from itertools import accumulate, islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import csv

from posterity.core.arrays import strings
from posterity.core.types import Ints
from posterity.errors import InputError, quoted
from posterity.options.reading import HEAD_ROWS
from posterity.readers.blocks import BLOCK_BYTES, LineBlock, TextInput, after_last_line, count, line_breaks
from posterity.readers.cells import MISSING
from posterity.readers.header import Header, Wanted, commonest, filled, is_content, is_frame, named, trimmed, unnamed
from posterity.readers.limits import COLUMNS
from posterity.readers.numbers import numbers
from posterity.readers.tables import BATCH_ROWS, CellBatch, Hint, InputTable, Part

_ALONE = "\x1f"
"""The delimiter of a single column, which no text holds."""
_SPACES = {"  ": r"[ \t]{2,}|\t", " ": r"[ \t]+"}
_DELIMITERS = ("\t", ";", "|", "│", ",", *_SPACES)
_QUOTED = r'"[^"]*+(?:""[^"]*+)*+"'
_LINE = re.compile(rb"([^\r\n]*)(?:\r\n?|\n|\Z)")
_CONTENT = re.compile(rb"(?:^|[\r\n])[ \t,;|]*(?!//)(?![-+=]{3}|\xe2[\x94\x95][^\x82])[^\s,;|#]")


class RawRow(NamedTuple):
    """A row's text, where the next one starts, and how many lines it takes."""

    text: str
    end: int
    lines: int
    unclosed: bool


class Dialect:
    """How records are split. A quote counts only at the start of a cell, as in pyarrow and spreadsheets."""

    def __init__(self, delimiter: str) -> None:
        self.delimiter, self.spaced = delimiter, delimiter in _SPACES
        gap = _SPACES.get(delimiter, re.escape(delimiter))
        rest = rf"(?:(?!{gap})[^\r\n])*+" if self.spaced or not gap.isascii() else rf"[^{gap}\r\n]*"
        self._gap = re.compile(gap)
        self._cell = re.compile(rf"(?: *({_QUOTED}))?({rest})({gap})?")
        # A quoted cell may span lines only if it ends cleanly: otherwise a stray quote would swallow rows.
        cell = rf'(?> *{_QUOTED} *(?={gap}|[\r\n]|\Z)| *"[^"\r\n]*"{rest}|(?! *"){rest})'
        self._record = re.compile(rf"({cell}(?:(?:{gap}){cell})*+)(?:\r\n?|\n|\Z)".encode())
        self._open = re.compile(rf'(?:{cell}(?:{gap}))*+ *"[^"]*+(?:""[^"]*+)*+\Z'.encode())

    def records(self, data: bytes) -> Iterator[RawRow]:
        at = 0
        while at < len(data):
            line = found = _LINE.match(data, at)
            assert line
            if b'"' in line[1]:
                found = self._record.match(data, at)
            text, at = (found or line)[1], (found or line).end()
            lines = 1 if len(text) == len(line[1]) else 1 + (text.count(b"\n") or text.count(b"\r"))
            yield RawRow(text.decode(), at, lines, not found)

    def split(self, text: str) -> list[str]:
        text = text.strip() if self.spaced else text
        if '"' not in text:
            return self._gap.split(text, COLUMNS) if self.spaced else text.split(self.delimiter, COLUMNS)
        cells = []
        for found in islice(self._cell.finditer(text), COLUMNS + 1):
            cells.append((found[1] or "")[1:-1].replace('""', '"') + found[2])
            if not found[3]:
                break
        return cells

    def unaligned(self, data: bytes) -> bytes:
        """Lines that are aligned with spaces and hold no quotes, with `_ALONE` between their cells."""
        values = np.frombuffer(data, np.uint8)
        blank = (values == 32) | (values == 9)
        starts, ends = np.flatnonzero(np.diff(blank, prepend=False, append=False)).reshape(-1, 2).T
        padded = np.pad(values, 1, constant_values=10)
        outer = np.isin(padded[starts], (10, 13)) | np.isin(padded[ends + 1], (10, 13))
        gaps = ~outer & ((ends - starts >= len(self.delimiter)) | (values[starts] == 9))
        cells, kept = values.copy(), ~blank
        cells[starts[gaps]], kept[starts[~outer]] = ord(_ALONE), True
        return bytes(cells[kept].data)

    def cut(self, data: bytes) -> int:
        """Where the last whole record ends."""
        end = after_last_line(data)
        if b'"' not in data or (count(data, b'"') - data.count(b'"', end)) % 2 == 0:
            return end
        start, whole = 0, data[:end]
        for record in self.records(whole):
            if record.unclosed and self._open.match(whole, start):
                break
            start = record.end
        return start


class Delimited(InputTable):
    unit, typed, totalled = "line", False, True

    def __init__(self, text: TextInput, wanted: Wanted) -> None:
        self.name, self._text = text.name, text
        head = text.head(lambda lines: line_breaks(lines) > wanted.above and _CONTENT.search(lines))
        if b"\0" in head[:1000] and head[:1000].count(b"\0") > head[:1000].count(b"\n"):
            raise text.undecodable(1)
        self._dialect, records, rows, header = self._survey(head, wanted)
        self.delimiter = None if self._dialect.delimiter == _ALONE else self._dialect.delimiter
        body = [row for row in rows[header.start :] if filled(row) and not is_frame(row)]
        self.headed = header.names is not None
        self.header = header.names or [str(at + 1) for at in range(commonest([len(trimmed(row)) for row in body]))]
        self._width = max(commonest([len(row) for row in body]), len(trimmed(self.header)))
        if max(self._width, len(self.header)) > COLUMNS:
            raise InputError(f"{self.name} has more than the limit of {COLUMNS:,} columns.")
        self._skip = records[header.start - 1].end if header.start else 0
        self._length = min(BLOCK_BYTES, BATCH_ROWS * (len(head) // (line_breaks(head) + 1) + 1))
        self._framed = any(map(is_frame, rows[max(header.start - 1, 0) : header.start + self.headed]))
        spaced_quotes = f'{self._dialect.delimiter} "'.encode() in head
        self._regular = self._dialect.delimiter.isascii() and not (self._framed or spaced_quotes)

    def _survey(self, head: bytes, wanted: Wanted) -> tuple[Dialect, list[RawRow], list[list[str]], Header]:
        """The delimiter under which the first rows name the wanted columns, and are most alike."""
        best: tuple[tuple[int, float], Dialect, list[RawRow], list[list[str]], Header | None] | None = None
        for delimiter in (*(each for each in _DELIMITERS if each.encode() in head), _ALONE):
            dialect = Dialect(delimiter)
            records = list(islice(dialect.records(head), HEAD_ROWS))
            ends = accumulate(record.lines for record in records)
            rows = [
                dialect.split(each.text) if end > wanted.above else [] for each, end in zip(records, ends, strict=True)
            ]
            if _has_row_names(delimiter, records, rows):
                rows[0].insert(0, "")
            header = named(rows, wanted)
            body = [row for row in rows[header.start if header else 0 :] if is_content(row, wanted)]
            width = len(trimmed(header.names or [])) if header else commonest([len(r) for r in body[len(body) // 2 :]])
            alike = sum(len(trimmed(row)) <= width <= len(row) for row in body) / len(body) if body else 1
            if header and not (dialect.spaced and (alike <= 0.5 or width == 1)):
                merit = (header.matches, alike)
            elif header or (delimiter != _ALONE and (width < 2 or _one_column(dialect, body, wanted))):
                continue
            else:
                # Without names to go by, a delimiter must fit half the rows to beat a single column; spaces come last.
                merit = (0, 0.49 if delimiter == _ALONE else 0.5 if dialect.spaced and alike >= 0.5 else alike)
            if best is None or merit > best[0]:
                best = merit, dialect, records, rows, header
                if header and header.matches and alike == 1 and width > 1 and len(body) > 20:
                    break  # many rows, and all of them fit
        assert best  # a single column always fits
        _, dialect, records, rows, header = best
        return dialect, records, rows, header or unnamed(rows, wanted, self.name)

    def parts(self, commas: bool = False) -> Iterator[Part]:
        for index, block in enumerate(self._text.blocks(self._length, self._skip, self._dialect.cut)):
            if not (commas and index and self.delimiter == "," and b'"' not in block.data):
                yield partial(self._load, block)

    def _load(self, block: LineBlock, hints: Mapping[int, Hint]) -> CellBatch:
        for each in (hints, dict.fromkeys(hints, Hint())) if self._regular else ():
            with suppress(pa.ArrowException):
                if batch := self._parsed(block, each):
                    return batch
                break
        return self._split(block, list(hints))

    def _parsed(self, block: LineBlock, hints: Mapping[int, Hint]) -> CellBatch | None:
        data = cells = block.data
        if spaced := self._dialect.spaced:
            if b'"' in data or _ALONE.encode() in data:
                return None
            cells = self._dialect.unaligned(data)
        mark = next((hint.mark for hint in hints.values() if hint.mark), ".")
        types = {str(at): (hint.mark in (None, mark) and hint.type) or pa.string() for at, hint in hints.items()}
        types |= {str(at): pa.null() for at in range(len(trimmed(self.header)), self._width) if str(at) not in types}
        table = csv.read_csv(
            pa.py_buffer(cells),
            csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=map(str, range(self._width))),
            csv.ParseOptions(delimiter=_ALONE if spaced else self._dialect.delimiter),
            csv.ConvertOptions(
                check_utf8=False,
                column_types=types,
                include_columns=list(types),
                null_values=MISSING,
                true_values=["1"],
                false_values=["0"],
                decimal_point=mark,
            ),
        )
        spans = cache(partial(_line_spans, data))
        # pyarrow lets an open quote run on in silence, which shows as fewer rows than lines.
        lines = block.breaks + (not data.endswith((b"\n", b"\r")))
        odd = b'"' in data and count(data, b'"') % 2
        if odd or ((spaced or b'"' in data) and len(table) != lines and len(table) != len(spans()[0])):
            return None

        def raw(row: int) -> str:
            return data[spans()[0][row] : spans()[1][row]].decode()

        return CellBatch(
            len(table),
            {at: _whole(table[str(at)]) for at in hints},
            lambda row: block.line + int(spans()[2][row]),
            lambda row: self._dialect.split(raw(row)),
            block.done,
            block.last,
            raw=raw,
        )

    def _shifted(self, cells: list[str]) -> bool:
        """Whether a row's extra blank cell may be its last one, pushed out by an unquoted 1,234."""
        if self.delimiter != "," or len(cells) <= self._width or max(self.used) + 1 >= self._width:
            return False
        return any(cells[at][-1:].isdigit() and cells[at + 1][:1].isdigit() for at in self.used)

    def _split(self, block: LineBlock, used: list[int]) -> CellBatch:
        columns: dict[int, list[str]] = {at: [] for at in used}
        texts: list[str] = []
        lines, broken, line, width = [], {}, block.line, len(trimmed(self.header))
        # Spreadsheets leave out a row's empty last cells. Between spaces, no one can tell which cell is gone.
        least = width if self._dialect.spaced else max(self.used) + 1
        for text, _, length, unclosed in self._dialect.records(block.data):
            cells, line = self._dialect.split(text), line + length
            if self._framed and is_frame([text]):
                continue
            if len(cells) != width or unclosed:
                if not filled(cells) or (len(cells) < width and text.startswith("# ")):
                    continue
                if unclosed:
                    broken[len(texts)] = f"{quoted(text)} opens a quote that is never closed."
                elif len(cells) < least or filled(cells[width:]) or self._shifted(cells):
                    found = f"{len(cells):,} cell{'s' * (len(cells) > 1)}"
                    broken[len(texts)] = f"{quoted(text)} has {found}, where the columns are {width:,}."
                cells += [""] * (least - len(cells))
            if text:
                for at, column in columns.items():
                    column.append(cells[at] if at < len(cells) else "")
                texts.append(text)
                lines.append(line - length)
        arrays = {at: strings(column) for at, column in columns.items()}

        def row(row: int) -> list[str]:
            return self._dialect.split(texts[row])

        return CellBatch(len(texts), arrays, lines.__getitem__, row, block.done, block.last, broken, texts.__getitem__)


def _has_row_names(delimiter: str, records: list[RawRow], rows: list[list[str]]) -> bool:
    """Whether each row begins with a name of its own, for which the header has no title, as R writes them.

    Except between tabs the names must be quoted, since a stray comma or space makes an extra cell too.
    """
    if len(rows) < 2 or not rows[0] or len(rows[1]) != len(rows[0]) + 1:
        return False
    body = [row for row in rows[1:] if filled(row)]
    named_once = len({row[0] for row in body}) == len(body) and any(len(trimmed(row)) > len(rows[0]) for row in body)
    quoted_names = all(record.text.startswith('"') for record in records if record.text.strip())
    return named_once and (
        quoted_names or (delimiter == "\t" and len(rows[0]) > 1 and all(len(row) > len(rows[0]) for row in body))
    )


def _one_column(dialect: Dialect, rows: list[list[str]], wanted: Wanted) -> bool:
    """Whether what looks like a delimiter is part of a single column's numbers, or of its labels."""
    if dialect.spaced:
        return not any(wanted.is_data(cell) for cell in rows[-1]) or " ".join(rows[-1]).casefold() in wanted.labels
    headed = len(rows[0]) == 1 and not wanted.is_data(rows[0][0])
    lines = [",".join(row) for row in rows[len(rows) // 2 :] if len(row) > 1]
    if dialect.delimiter != "," or not (headed or wanted.decimal):
        return False
    return any(numbers(strings(lines), mark)[1].all() for mark in wanted.decimal or ",.")


def _whole(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def _line_spans(data: bytes) -> tuple[Ints, Ints, Ints]:
    """Where each line that isn't empty starts and stops, and how many lines come before it."""
    values = np.frombuffer(data, np.uint8)
    stops = np.flatnonzero((values == 10) | (values == 13) if b"\r" in data else values == 10)
    before = np.append(0, np.cumsum(values[stops] == (10 if b"\n" in data else 13)))
    starts, stops = np.append(0, stops + 1), np.append(stops, len(data))
    full = stops > starts
    return starts[full], stops[full], before[full]
