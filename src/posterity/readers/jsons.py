"""JSON Lines and JSON arrays. pyarrow parses each block whose records are like the first, and Python the rest."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cache, partial
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
lazy import pyarrow.json as arrow_json

from posterity.core.arrays import to_numpy
from posterity.core.names import folded, text_of
from posterity.errors import InputError, quoted
from posterity.readers.blocks import LineBlock, TextInput
from posterity.readers.frames import flattened, paths
from posterity.readers.limits import JSON_DEPTH, LINE_BYTES
from posterity.readers.records import SAMPLE, fields, record_batch
from posterity.readers.tables import CellBatch, Hint, InputTable, Part

_BLOCK_BYTES = 4 * 2**20
_RUN_BYTES = 900_000
"""Part of an array goes to pyarrow as one document, and its recent versions refuse one of over a megabyte."""
_STRING = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"?')
_SPACE = re.compile(r"[ \t\r\n]*")
_NEXT_ITEM = re.compile(r"[^ \t\r\n,]")
_TOO_DEEP = f"is nested deeper than the limit of {JSON_DEPTH}"


def _unique(pairs: list[tuple[str, object]]) -> dict[str, object]:
    record = dict(pairs)
    if len(record) < len(pairs):
        raise json.JSONDecodeError("a field is given twice", "", 0)
    return record


DECODER = json.JSONDecoder(object_pairs_hook=_unique)


def _item(text: str, start: int) -> tuple[object, int]:
    """The value at a position, and where it ends. A `ValueError` says what is wrong."""
    try:
        item, end = DECODER.raw_decode(text, start)
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    except ValueError as error:
        raise ValueError(f"is not valid JSON ({getattr(error, 'msg', 'a number is too long').lower()})") from error
    if end - start > 2 * JSON_DEPTH and text.count("[", start, end) + text.count("{", start, end) > JSON_DEPTH:
        marks = np.frombuffer(_STRING.sub("", text[start:end]).encode(), np.uint8) | 32  # [ and ] become { and }
        if np.cumsum((marks == 123).view(np.int8) - (marks == 125).view(np.int8), dtype=np.int32).max() > JSON_DEPTH:
            raise ValueError(_TOO_DEEP)
    return item, end


def _record(line: str) -> object:
    item, end = _item(line, 0)
    if end < len(line):
        raise ValueError("is not valid JSON (there is more after the value)")
    return item


def _lines(data: bytes) -> Iterator[tuple[int, str]]:
    """The lines that aren't blank, and how many lines come before each."""
    lines = enumerate(data.decode().split("\n" if b"\n" in data else "\r"))
    return ((before, text) for before, line in lines if (text := line.strip()))


def _as_written(kind: pa.DataType) -> pa.DataType:
    """An inferred type, trusted only to tell numbers from text."""
    if pa.types.is_struct(kind):
        return pa.struct([(field.name, _as_written(field.type)) for field in kind])
    return pa.string() if kind == pa.null() or pa.types.is_timestamp(kind) else kind


def _record_type(records: list[object]) -> pa.StructType | None:
    """The type that the first records share, if they do."""
    with suppress(pa.ArrowException):
        schema = arrow_json.read_json(pa.py_buffer("\n".join(map(json.dumps, records[:SAMPLE])).encode())).schema
        titles = [folded(title) for title, _ in paths(schema)]
        if len(set(titles)) == len(titles) > 0:
            return _as_written(pa.struct(list(schema)))
    return None


def _parsed(data: bytes, kind: pa.StructType) -> pa.StructArray | None:
    """JSON objects, if they are all of one type."""
    reading = arrow_json.ReadOptions(use_threads=False, block_size=len(data) + 1)
    parsing = arrow_json.ParseOptions(explicit_schema=pa.schema(list(kind)), unexpected_field_behavior="error")
    with suppress(pa.ArrowException):
        table = arrow_json.read_json(pa.py_buffer(data), reading, parsing)
        table.validate(full=True)
        return table.to_struct_array().combine_chunks()
    return None


def _columns(records: pa.StructArray, header: list[str], used: Mapping[int, Hint]) -> dict[int, pa.Array] | None:
    """The wanted fields, unless one isn't a single value, or has a long id that was rounded to a float."""
    found = {folded(title): column for title, column in flattened(records.type, records.flatten())}
    cells = {at: found.get(folded(header[at]), pa.nulls(len(records))) for at in used}
    for column in cells.values():
        rounded = column.type == pa.float64() and (np.abs(to_numpy(column, np.float64)) >= 2**53).any()
        if rounded or pa.types.is_nested(column.type):
            return None
    return cells


class JsonLines(InputTable):
    sparse, unit = True, "line"

    def __init__(self, text: TextInput) -> None:
        self.name, self._text = text.name, text
        records = []
        for _, line in islice(_lines(text.head(bytes.strip)), SAMPLE):
            with suppress(ValueError):
                records.append(_record(line))
        self.header, self._type = fields(records, self.name) or ["value"], _record_type(records)

    def parts(self, commas: bool = False) -> Iterator[Part]:
        return (partial(self._load, block) for block in self._text.blocks(_BLOCK_BYTES))

    def _load(self, block: LineBlock, hints: Mapping[int, Hint]) -> CellBatch:
        records = _parsed(block.data, self._type) if self._type and len(block.data) >= 1000 else None
        count = block.breaks + (not block.data.endswith(b"\n"))
        if records is None or len(records) != count or (cells := _columns(records, self.header, hints)) is None:
            return self._decoded(block, list(hints))
        lines = cache(lambda: block.data.split(b"\n"))
        batch = CellBatch.of_columns(cells, count, lambda row: block.line + row)
        batch.done, batch.raw = block.done, lambda row: lines()[row].decode().strip()
        return batch

    def _decoded(self, block: LineBlock, used: list[int]) -> CellBatch:
        lines, records, broken = list(_lines(block.data)), [], {}
        for row, (_, line) in enumerate(lines):
            try:
                records.append(_record(line))
            except ValueError as error:
                records.append({})
                broken[row] = f"{quoted(line)} {error}."
        batch = record_batch(records, self.header, used, lambda row: block.line + lines[row][0])
        batch.broken |= broken
        batch.done, batch.raw = block.done, lambda row: lines[row][1]
        return batch


def _leading_records(text: str, kind: pa.StructType) -> tuple[pa.StructArray, int] | None:
    """The records with which the rest of an array begins, up to the last that opens as the first does; and their end.

    A cut anywhere but between two items leaves invalid JSON, which pyarrow refuses.
    """
    opening = text[: text.find(":")].lstrip()
    end = text.rfind(",", 0, max(text.rfind(opening), 0)) if opening.startswith("{") else -1
    found = _parsed(f'{{"items":[{text[:end]}]}}'.encode(), pa.struct([("items", pa.list_(kind))])) if end > 0 else None
    return (found.field(0).flatten(), end) if found is not None and len(found) == 1 else None


def _split(text: str, line: int) -> tuple[list[object], list[int]]:
    """Valid items with commas between them, and the line of each."""
    items, lines, at, counted = [], [], 0, 0
    while found := _NEXT_ITEM.search(text, at):
        line, counted = line + text.count("\n", counted, found.start()), found.start()
        item, at = _item(text, counted)
        items.append(item)
        lines.append(line)
    return items, lines


class ItemRun(NamedTuple):
    """Some items of an array. `decoded` gives them with their lines, which is slow where pyarrow gave `records`."""

    size: int
    decoded: Callable[[], tuple[list[object], list[int]]]
    done: float
    records: pa.StructArray | None = None


class JsonArray(InputTable):
    """The items of one array, or else values that follow one another over any number of lines."""

    sparse = True

    def __init__(self, text: TextInput) -> None:
        self.name, self._text = text.name, text
        items, lines = first.decoded() if (first := next(self._runs(None), None)) else ([], [])
        self.header, self._type = fields(items, self.name), _record_type(items)
        self.unit = "line" if len(set(lines)) == len(lines) else "item"

    def _runs(self, kind: pa.StructType | None) -> Iterator[ItemRun]:
        text, line, after = "", 1, ""  # `after` is the last thing seen: [ or , or ] or an item, in or out of an array
        for (data, done, last), failed in self._text.pieces(min(_RUN_BYTES, _BLOCK_BYTES)):
            text, at, counted = text + data.decode(), 0, 0
            items: list[object] = []
            lines = []
            if after == "inside" and text.lstrip().startswith(","):
                text, after = text.replace(",", " ", 1), ","
            if kind and after == "," and (leading := _leading_records(text, kind)):
                (records, at), after = leading, "inside"
                yield ItemRun(len(records), cache(partial(_split, text[:at], line)), done, records)
            while (at := _SPACE.match(text, at).end()) < len(text):  # type: ignore[union-attr]
                line, counted, mark = line + text.count("\n", counted, at), at, text[at]
                if (after, mark) in (("", "["), ("inside", ","), ("inside", "]"), ("[", "]"), (",", "]")):
                    after, at = mark, at + 1
                    continue
                try:
                    if after in ("inside", "]"):
                        raise ValueError("is not valid JSON (it follows the array, or a comma is missing)")
                    item, end = _item(text, at)
                    if end > len(text) - 3 and not last and mark not in '{["':
                        break  # a number may go on in the next piece
                except ValueError as error:
                    if not last and error.__cause__ and len(text) - at <= LINE_BYTES:
                        break
                    long = (
                        ""
                        if last or not error.__cause__
                        else f", or is longer than the limit of {LINE_BYTES >> 20} MiB"
                    )
                    raise InputError(f"{self.name}, line {line}: {quoted(text[at : at + 99])} {error}{long}.") from None
                items.append(item)
                lines.append(line)
                after, at = "inside" if after in ("[", ",") else "outside", end
            text, line = text[at:], line + text.count("\n", counted, at)
            if items:
                yield ItemRun(len(items), lambda found=(items, lines): found, done)  # type: ignore[misc]
            if failed:
                raise self._text.undecodable(line + text.count("\n"))
        if after not in ("]", "outside", "") and not self._text.source.stopped:
            raise InputError(f"{self.name}, line {line}: the JSON array is never closed. Is the file whole?")

    def parts(self, commas: bool = False) -> Iterator[Part]:
        start = 1
        for run in self._runs(self._type):
            yield partial(self._load, run, start)
            start += run.size

    def _load(self, run: ItemRun, start: int, hints: Mapping[int, Hint]) -> CellBatch:
        def line(row: int) -> int:
            return run.decoded()[1][row] if self.unit == "line" else start + row

        if run.records is None or (cells := _columns(run.records, self.header, hints)) is None:
            batch = record_batch(run.decoded()[0], self.header, hints, line)
        else:
            batch = CellBatch.of_columns(cells, run.size, line)
            batch.raw = lambda row: text_of(run.decoded()[0][row]) or ""
        batch.done = run.done
        return batch
