"""Files and pipes, as blocks of whole lines in UTF-8."""

import codecs
import io
import os
import select
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from queue import Empty, Full, Queue
from threading import Event, Thread
from typing import IO, Any, NamedTuple

import numpy as np
lazy import pyarrow as pa

from posterity.errors import InputError, quoted
from posterity.readers.limits import LINE_BYTES

FIRST_BYTES = 2**18
"""A file's first block is small: what it shows of each column decides how the others are parsed."""
BLOCK_BYTES = 16 * 2**20
COMPRESSIONS = {b"\x1f\x8b\x08": "gzip", b"\x28\xb5\x2f": "zstd"}

_GATHER_SECONDS, _LULL_SECONDS, _POLL_SECONDS = 0.03, 0.003, 0.02


class Fragment(NamedTuple):
    """Bytes, cut anywhere. `done` is the share of the input up to their end; `last`, that nothing follows them."""

    data: bytes
    done: float
    last: bool


class LineBlock(NamedTuple):
    """Whole lines: the first is number `line`, and there are `breaks` line ends among them."""

    data: bytes
    line: int
    breaks: int
    done: float
    last: bool


class DiskFile:
    """The first `size` bytes of a file, unpacked if they are compressed."""

    stopped = False

    def __init__(self, name: str, path: Path, size: int | None) -> None:
        self.name, self.path, self.size = name, path, path.stat().st_size if size is None else size

    def pieces(self, length: int) -> Iterator[Fragment]:
        try:
            with self.path.open("rb") as file:
                compression = COMPRESSIONS.get(file.read(3))
                yield from self._unpacked(compression, length) if compression else self._plain(file, length)
        except (OSError, pa.ArrowException) as error:
            raise InputError(f"{self.name} can't be read: {getattr(error, 'strerror', None) or error}.") from None

    def _plain(self, file: io.BufferedReader, length: int) -> Iterator[Fragment]:
        start, step = 0, FIRST_BYTES
        while True:
            file.seek(start + step)
            stop = min(start + step + len(file.readline(4096)), self.size)  # ending on a line saves a copy later
            file.seek(start)
            data = file.read(stop - start)
            if len(data) < stop - start:
                raise InputError(f"{self.name} became shorter while it was read. Feed it again once it is written.")
            yield Fragment(data, stop / max(self.size, 1), stop == self.size)
            if stop == self.size:
                return
            start, step = stop, length

    def _unpacked(self, compression: str, length: int) -> Iterator[Fragment]:
        with pa.OSFile(str(self.path)) as file, pa.CompressedInputStream(file, compression) as stream:
            data = stream.read(FIRST_BYTES)
            while more := stream.read(1):
                yield Fragment(data, min(file.tell() / max(self.size, 1), 1), False)
                data = more + stream.read(length)
            yield Fragment(data, 1, True)


class Pipe:
    """An open stream, read in a thread so that its writer needn't wait for a commit.

    Until `release`, pieces are kept and given again, so that the start can be looked at more than once.
    """

    def __init__(self, name: str, stream: IO[str] | IO[bytes], stop: Event | None, owned: bool = False) -> None:
        self.name, self.stopped = name, False
        self._stop, self._closed = stop or Event(), Event()
        self._queue: Queue[bytes | Exception] = Queue(256)
        self._kept: list[Fragment] = []
        self._keeping, self._ended = True, False
        Thread(target=self._listen, args=(stream, owned), daemon=True).start()

    def release(self) -> None:
        self._keeping = False

    def close(self) -> None:
        self._closed.set()

    def _listen(self, stream: IO[str] | IO[bytes], owned: bool) -> None:
        # A thread that blocks inside a buffered reader holds its lock, and then nobody can close it, or exit.
        waits = os.name == "posix" and isinstance(stream, io.BufferedReader) and isinstance(stream.raw, io.FileIO)
        part: Any = True
        while isinstance(part, bool | bytes) and part and not (self._closed.is_set() or self._stop.is_set()):
            try:
                if waits and not select.select([stream], [], [], _POLL_SECONDS)[0]:
                    continue
                if isinstance(stream, io.TextIOBase) and not stream.seekable():
                    part = stream.readline(FIRST_BYTES)
                else:
                    part = getattr(stream, "read1", stream.read)(FIRST_BYTES)
                part = part.encode() if isinstance(part, str) else bytes(part)
            except Exception as error:  # whatever the caller's stream raises is reported in the caller's thread
                part = error
            while not self._closed.is_set():
                with suppress(Full):
                    self._queue.put(part, timeout=_POLL_SECONDS)
                    break
        if owned:
            stream.close()

    def _gather(self, length: int) -> bytes:
        """What comes next, until a lull, the time limit or `length`."""
        parts: list[bytes] = []
        size, deadline = 0, 0.0
        while size < length and not self._ended and (not parts or time.monotonic() < deadline):
            try:
                part = self._queue.get(timeout=_LULL_SECONDS if parts else _POLL_SECONDS)
            except Empty:
                if parts:
                    break
                self.stopped = self._ended = self._stop.is_set()
                continue
            if isinstance(part, Exception):
                self._queue.put(part)
                if parts:
                    break
                raise InputError(f"{self.name} can't be read: {part}.")
            deadline = deadline or time.monotonic() + _GATHER_SECONDS
            parts.append(part)
            size += len(part)
            self._ended = not part
        return b"".join(parts)

    def pieces(self, length: int) -> Iterator[Fragment]:
        yield from list(self._kept)
        while not self._ended:
            piece = Fragment(self._gather(length), 0, self._ended)
            if self._keeping:
                self._kept.append(piece)
            yield piece


def count(data: bytes, byte: bytes) -> int:
    """As `bytes.count`, but many times quicker, and without holding up other threads."""
    values = np.frombuffer(data, np.uint8)
    return sum(int(np.count_nonzero(values[at : at + 2**20] == ord(byte))) for at in range(0, len(data), 2**20))


def line_breaks(data: bytes) -> int:
    return count(data, b"\n") or count(data, b"\r")


def after_last_line(data: bytes) -> int:
    """Where the last whole line ends. A final CR may be half of a CRLF."""
    return data.rfind(b"\n") + 1 or data.rfind(b"\r", 0, -1) + 1


class TextInput:
    """A file or a pipe that holds text."""

    def __init__(self, source: DiskFile | Pipe, encoding: str | None) -> None:
        self.source, self.name = source, source.name
        try:
            self._encoding = codecs.lookup(encoding or "utf-8").name
            b"\n".decode(self._encoding, "ignore")  # refuses codecs that aren't for text, such as zlib
        except LookupError, ValueError:
            raise InputError(f"--encoding {quoted(encoding)} is unknown. Try cp1252, latin-1 or utf-16.") from None

    def undecodable(self, line: int) -> InputError:
        return InputError(
            f"{self.name}, line {line}: this is not {self._encoding.upper()} text. "
            "Save it as UTF-8, or name its encoding, such as --encoding=cp1252 or --encoding=utf-16."
        )

    def pieces(self, length: int = BLOCK_BYTES) -> Iterator[tuple[Fragment, bool]]:
        """Pieces of whole characters in UTF-8, without a BOM; and whether what follows one can't be decoded."""
        decoder = codecs.getincrementaldecoder(self._encoding)()
        start = True
        for data, done, last in self.source.pieces(length):
            failed = False
            if not (self._encoding == "utf-8" and data.isascii() and not decoder.getstate()[0]):
                try:
                    data = decoder.decode(data, last and not self.source.stopped).encode()
                except UnicodeDecodeError as error:
                    data, failed = error.object[: error.start].decode(self._encoding, "ignore").encode(), True
                except UnicodeError:
                    data, failed = b"", True
            yield Fragment(data.removeprefix(codecs.BOM_UTF8) if start else data, done, last and not failed), failed
            start = start and not data

    def blocks(
        self, length: int = BLOCK_BYTES, skip: int = 0, cut: Callable[[bytes], int] = after_last_line
    ) -> Iterator[LineBlock]:
        """The lines after the first `skip` bytes. `cut` says where some bytes' last whole record ends."""
        pending, line = b"", 1
        for (data, done, last), failed in self.pieces(length):
            if skip:
                line += data.count(b"\n", 0, skip) or data.count(b"\r", 0, skip)
                data, skip = data[skip:], max(skip - len(data), 0)
            data = pending + data
            if len(data) > LINE_BYTES and all(data.find(end, 0, LINE_BYTES + 1) < 0 for end in (b"\n", b"\r")):
                raise InputError(f"{self.name}, line {line}: it is longer than the limit of {LINE_BYTES >> 20} MiB.")
            whole = len(data) if last and not self.source.stopped else after_last_line(data)
            ends = [min(cut(data + b"\n" if last and not data.endswith(b"\n") else data), whole)]
            if ends[0] < whole and (last or len(data) - ends[0] > LINE_BYTES):
                # A quote is never closed. Its line ends a block, and what follows is read as usual.
                ends = [data.find(b"\n", ends[0], whole) + 1 or whole, whole]
            for start, end in pairwise([0, *ends]):
                if lines := data[start:end]:
                    breaks = line_breaks(lines)
                    yield LineBlock(lines, line, breaks, done, last and end == whole)
                    line += breaks
            pending = data[ends[-1] :]
            if failed:
                raise self.undecodable(line + line_breaks(pending))

    def head(self, enough: Callable[[bytes], object]) -> bytes:
        """The first lines, until they are `enough`."""
        head = b""
        for block in self.blocks(FIRST_BYTES):
            head += block.data
            if enough(head) or len(head) > LINE_BYTES:
                break
        return head
