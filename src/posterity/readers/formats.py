"""Which format an input is in. A file's first bytes say, so its name hardly matters."""

import io
import os
import re
import sys
from pathlib import Path
from threading import Event
from typing import Any

from posterity.core.sqlite_files import in_use
from posterity.errors import InputError, printable
from posterity.readers.blocks import COMPRESSIONS, FIRST_BYTES, DiskFile, Pipe, TextInput
from posterity.readers.choices import Choices
from posterity.readers.delimited import Delimited
from posterity.readers.frames import in_memory
from posterity.readers.jsons import JsonArray, JsonLines
from posterity.readers.parquet import Parquet
from posterity.readers.sheets import Sheet
from posterity.readers.tables import InputTable

_DATABASE = "a database. Feed a query's result, or to bring in another store's commits, use merge"
_READ = "Posterity reads CSV and other delimited text, JSON, JSON Lines, Parquet and xlsx: export it as one of those"
_FOREIGN = {
    b"\xd0\xcf\x11\xe0": "an xls workbook, or one with a password. Save it as xlsx or CSV",
    b"SQLite format 3\0": _DATABASE,
    b"\xfd7zXZ": "compressed with xz. Unpack it, or use gzip or zstd",
    b"BZh91AY&SY": "compressed with bzip2. Unpack it, or use gzip or zstd",
    b"%PDF-": "a PDF. Give the data as CSV",
    **dict.fromkeys((b"PAR1\x15", b"PK\3\4", *COMPRESSIONS), "packed. Feed the file itself by its path, or unpack it"),
}
_ARRAY = re.compile(
    rb'\s*\[\s*([\[{"\]]|-?[0-9.eE+-]+\s*[,\]]\s*(\Z|[^\sA-Za-z]|true|false|null|NaN)|true|false|null|NaN|\Z)'
)


def open_table(data: Any, choices: Choices, size: int | None, stop: Event | None) -> tuple[InputTable, Pipe | None]:
    """The input's rows; and, if it is live, its pipe."""
    if isinstance(data, str | os.PathLike):
        name, path = printable(os.fsdecode(data)), Path(data)
        try:
            if path.is_file():
                return _file(name, path, choices, size), None
            pipe = Pipe(name, path.open("rb"), stop, owned=True)
        except FileNotFoundError:
            raise InputError(f"There is no file {name}.") from None
        except OSError as error:
            raise InputError(f"{name} can't be read: {error.strerror}.") from None
    elif callable(getattr(type(data), "read", None)) or isinstance(getattr(data, "file", None), io.IOBase):
        standard = data is sys.stdin or data is getattr(sys.stdin, "buffer", None)
        pipe = Pipe(
            "standard input" if standard else "the stream", getattr(data, "buffer", data) if standard else data, stop
        )
    else:
        return in_memory(data), None
    try:
        return _text(pipe, choices), pipe
    except BaseException:
        pipe.close()
        raise


def _file(name: str, path: Path, choices: Choices, size: int | None) -> InputTable:
    if in_use(path):
        raise InputError(f"{name} is {_DATABASE}.")
    with path.open("rb") as file:
        start = file.read(5)
    if start.startswith(b"PAR1") and not start[4:].isalnum():
        return Parquet(name, path)
    if start.startswith(b"PK\3\4"):
        return Sheet(name, path, choices.wanted, choices.options.get("sheet"), choices.remembered.get("sheet"))
    return _text(DiskFile(name, path, size), choices)


def _text(source: DiskFile | Pipe, choices: Choices) -> InputTable:
    start = next(source.pieces(FIRST_BYTES)).data
    for magic, kind in _FOREIGN.items():
        if start.startswith(magic):
            raise InputError(f"{source.name} is {kind}.")
    if b"\0\0\0\0" in start[:4096]:  # which no encoding of text has
        raise InputError(f"{source.name} is a binary file. {_READ}.")
    text, start = TextInput(source, choices.options.get("encoding")), b""
    for piece, failed in text.pieces(FIRST_BYTES):
        start = (start + piece.data).lstrip()
        if failed or (start and (b"\n" in start or len(start) > 100 or not start.startswith((b"[", b"{")))):
            break
    if _ARRAY.match(start):
        return JsonArray(text)
    if not re.match(rb'\{\s*("|\}|\Z)', start) and not re.search(r"\.(jsonl|ndjson)(\.gz|\.zst)?$", source.name):
        return Delimited(text, choices.wanted)
    if re.match(rb"\{[ \t]*[\r\n]", start):  # indented records
        return JsonArray(text)
    return JsonLines(text)
