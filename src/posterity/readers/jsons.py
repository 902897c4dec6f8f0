"""JSON Lines, which pyarrow parses wherever a block's records agree with the first ones, and JSON arrays."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from itertools import islice
from typing import Any

import numpy as np

from posterity.core.arrays import to_numpy
from posterity.core.lazy import Lazy, pa
from posterity.core.names import folded
from posterity.errors import InputError, quoted
from posterity.readers.blocks import Block, Text
from posterity.readers.frames import fields, record_batch
from posterity.readers.limits import JSON_DEPTH, LINE_BYTES
from posterity.readers.tables import Batch, Hint, Part, Table

arrow_json = Lazy("pyarrow.json")

_BLOCK_BYTES = 4 * 2**20
_ITEMS = 2**16
_STRING = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"?')
_SPACE = re.compile(r"[ \t\r\n]*")
_TOO_DEEP = f"is nested deeper than the limit of {JSON_DEPTH}"


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        raise json.JSONDecodeError("a field is given twice", "", 0)
    return record


DECODER = json.JSONDecoder(object_pairs_hook=_unique)


def _item(text: str, start: int) -> tuple[Any, int]:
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


def _record(line: str) -> Any:
    item, end = _item(line, 0)
    if end < len(line):
        raise ValueError("is not valid JSON (there is more after the value)")
    return item


def _lines(data: bytes) -> Iterator[tuple[int, str]]:
    """The lines that aren't blank, and how many lines come before each."""
    lines = enumerate(data.decode().split("\n" if b"\n" in data else "\r"))
    return ((before, text) for before, line in lines if (text := line.strip()))


def _faithful(column: Any) -> bool:
    """Whether pyarrow's column has single values, none of them a long id that was rounded to a float."""
    if column.type == pa.float64():
        return not (np.abs(to_numpy(column, np.float64)) >= 2**53).any()
    return not pa.types.is_nested(column.type)


class JsonLines(Table):
    sparse, unit = True, "line"

    def __init__(self, text: Text, head: bytes, header: list[str] | None = None) -> None:
        self.name, self._text = text.name, text
        records, lines = [], []
        for _, line in islice(_lines(head), 5000):
            with suppress(ValueError):
                records.append(_record(line))
                lines.append(line)
        self.header = header or fields(records, self.name) or ["value"]
        self._schema = None
        with suppress(pa.ArrowException):
            found = arrow_json.read_json(pa.py_buffer("\n".join(lines).encode())).schema
            # Inference is only trusted to tell numbers from text; a block that disagrees is parsed in Python.
            plain = [
                pa.field(f.name, pa.string()) if f.type == pa.null() or pa.types.is_timestamp(f.type) else f
                for f in found
            ]
            if len({folded(f.name) for f in plain}) == len(plain) > 0:
                self._schema = pa.schema(plain)

    def parts(self, commas: bool = False) -> Iterator[Part]:
        return (partial(self._load, block) for block in self._text.blocks(_BLOCK_BYTES))

    def _load(self, block: Block, hints: Mapping[int, Hint]) -> Batch:
        slowly = cache(partial(self._decoded, block, list(hints)))
        if self._schema is None or len(block.data) < 1000:
            return slowly()
        options = arrow_json.ParseOptions(explicit_schema=self._schema, unexpected_field_behavior="error")
        try:
            reading = arrow_json.ReadOptions(use_threads=False, block_size=len(block.data) + 1)
            table = arrow_json.read_json(pa.py_buffer(block.data), reading, options)
            table.validate(full=True)
        except pa.ArrowException:
            return slowly()
        names = {folded(name): name for name in table.column_names}
        columns = {at: names.get(folded(self.header[at])) for at in hints}
        cells = {at: table[name].combine_chunks() if name else pa.nulls(len(table)) for at, name in columns.items()}
        if len(table) != block.breaks + (not block.data.endswith(b"\n")) or not all(map(_faithful, cells.values())):
            return slowly()
        lines = cache(lambda: block.data.split(b"\n"))

        def raw(row: int) -> str:
            return lines()[row].decode().strip()

        def whole(row: int) -> list[Any]:
            found = table.slice(row, 1).to_pylist()[0]
            return [found.get(names.get(folded(name))) for name in self.header]

        return Batch(len(table), cells, lambda row: block.line + row, whole, block.done, block.last, raw=raw)

    def _decoded(self, block: Block, used: list[int]) -> Batch:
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


def _flat_records(text: str) -> tuple[bytes, Any, int] | None:
    """If an array goes on with flat records: all but the last as JSON Lines, the line ends before each, and how
    many characters they took."""
    data = np.frombuffer(raw := text.encode(), np.uint8).copy()
    opens, closes, quotes, commas, breaks = (np.flatnonzero(data == mark) for mark in b'{}",\n')
    count = len(opens) - 1
    if count < 100 or len(closes) < count or not len(commas) or b'\\"' in raw:
        return None
    starts, closes, nexts = opens[:-1], closes[:count], opens[1:]
    gaps = commas[np.minimum(commas.searchsorted(closes), len(commas) - 1)]
    unquoted = not ((quotes.searchsorted(opens) & 1).any() or (quotes.searchsorted(closes) & 1).any())
    if not unquoted or not ((starts < closes) & (closes < gaps) & (gaps < nexts)).all():
        return None
    lengths = nexts - closes - 1
    between = data[np.arange(lengths.sum()) + np.repeat(nexts - lengths.cumsum(), lengths)]
    if np.count_nonzero(between > 32) > count:  # more than the commas: an item that is no record
        return None
    if (quotes.searchsorted(breaks[breaks < opens[-1]]) & 1).any():
        return None
    data[breaks], data[gaps] = 32, 10
    return data[: gaps[-1] + 1].tobytes(), breaks.searchsorted(starts), len(raw[: gaps[-1] + 1].decode())


class JsonArray(Table):
    """The items of one array, or else values that follow one another over any number of lines."""

    sparse = True

    def __init__(self, text: Text) -> None:
        self.name, self._text = text.name, text
        items, lines, _ = next(self._items(), ([], [], 0))
        self.header = fields(items, self.name)
        self.unit = "line" if len(set(lines)) == len(lines) else "item"

    def _items(self, bulk: bool = False) -> Iterator[tuple[Any, Sequence[int], float]]:
        """Items in batches, with their lines and the share read. With `bulk`, a batch may be JSON Lines instead."""
        text, line, after = "", 1, ""  # `after` is the last thing seen: [ or , or ] or an item, in or out of an array
        for (data, done, last), failed in self._text.pieces(_BLOCK_BYTES // 2):
            text, at, counted = text + data.decode(), 0, 0
            items: list[Any] = []
            lines = []
            if bulk and after == "," and text.lstrip()[:1] == "{" and (flat := _flat_records(text)):
                at = flat[2]
                yield flat[0], line + flat[1], done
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
            for start in range(0, len(items), _ITEMS):
                yield items[start : start + _ITEMS], lines[start : start + _ITEMS], done
            if failed:
                raise self._text.undecodable(line + text.count("\n"))
        if after not in ("]", "outside", "") and not self._text.source.stopped:
            raise InputError(f"{self.name}, line {line}: the JSON array is never closed. Is the file whole?")

    def parts(self, commas: bool = False) -> Iterator[Part]:
        start, flat = 1, None
        for items, lines, done in self._items(bulk=True):
            places = lines if self.unit == "line" else range(start, start + len(lines))
            if isinstance(items, bytes):
                flat = flat or JsonLines(self._text, items[: items.rfind(b"\n", 0, 2**19) + 1], self.header)
                yield partial(self._load_flat, flat, Block(items, 0, len(lines), done, False), places)
            else:
                yield partial(self._load, items, places, done)
            start += len(lines)

    def _load_flat(self, flat: JsonLines, block: Block, places: Sequence[int], hints: Mapping[int, Hint]) -> Batch:
        return replace(flat._load(block, hints), line=lambda row: int(places[row]))

    def _load(self, items: list[Any], lines: Sequence[int], done: float, hints: Mapping[int, Hint]) -> Batch:
        batch = record_batch(items, self.header, hints, lines.__getitem__)
        batch.done = done
        return batch
