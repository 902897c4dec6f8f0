"""What a stream remembers of each file that it was fed, so as to know the file again."""

from __future__ import annotations

import hashlib
import os
import zlib
from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np

from posterity.core.rows import NO_TIME, Rows
from posterity.engine.read.block_index import Selection
from posterity.engine.read.log import Log
from posterity.errors import InputError, quoted


class File:
    """A regular file as it stood when first seen; it may be growing."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = str(Path(path).resolve())
        status = os.stat(self.path)
        self.size, self.modified = status.st_size, status.st_mtime_ns
        self._digests: dict[int, str] = {}

    def digests(self, sizes: Iterable[int]) -> dict[int, str]:
        """The SHA-256 of the first so many bytes, for each size, in one pass."""
        if wanted := {size for size in sizes if size <= self.size} - self._digests.keys():
            digest, at, buffer = hashlib.sha256(), 0, memoryview(bytearray(min(1 << 22, self.size)))
            with open(self.path, "rb", buffering=0) as file:
                for size in sorted(wanted):
                    while at < size and (count := file.readinto(buffer[: size - at])):
                        digest.update(buffer[:count])
                        at += count
                    self._digests[size] = digest.hexdigest()
        return self._digests

    def digest(self) -> str:
        return self.digests([self.size])[self.size]

    def begins_with(self, size: int, digest: str) -> bool:
        return self.digests([size]).get(size) == digest

    def breaks_line_at(self, size: int) -> bool:
        with open(self.path, "rb") as file:
            file.seek(size - 1)
            return any(byte in b"\r\n" for byte in file.read(2))

    def confirm(self) -> None:
        """Refuse a file that was rewritten, rather than added to, while it was being read."""
        later = File(self.path)
        if later.modified != self.modified and not later.begins_with(self.size, self.digest()):
            raise InputError(f"{quoted(self.path)} changed while it was being read. Feed it again.")


@dataclass
class Checksum:
    """Of rows' values and times, in order. `timed` is whether every row has a time."""

    rows: int = 0
    values: int = 0
    times: int = 0
    timed: bool = True

    def add(self, rows: Rows) -> None:
        values, times = rows.full(rows.columns["value"]) + 0.0, rows.full(rows.times)  # -0.0 counts as 0.0
        self.rows += rows.size
        self.values = zlib.crc32(np.asarray(values, np.float64).tobytes(), self.values)
        self.times = zlib.crc32(np.asarray(times, np.int64).tobytes(), self.times)
        self.timed &= bool(times.min() != NO_TIME)


@dataclass
class FeedRecord:
    """One file's feed. A grown file's commits, or those of `--commit-every`, belong to one."""

    spans: list[list[int]] = field(default_factory=list)
    """The first and last numbers of the observations that it added."""
    name: str = ""
    """Its first commit's id, which is the same in every store."""
    path: str = ""
    size: int = 0
    modified: int = 0
    digest: str = ""
    first_size: int = 0
    first_digest: str = ""
    identity: dict[str, Any] = field(default_factory=dict)
    conventions: list[Any] = field(default_factory=list)
    overlap: str | None = None
    timed: bool = True
    identified: bool = False
    rows: int = 0
    """How many of the file's good rows have been dealt with; and below, how many others."""
    missing: int = 0
    rejected: int = 0
    finished: bool = False

    def extend(self, first: int, last: int) -> None:
        if self.spans and self.spans[-1][1] == first - 1:
            self.spans[-1][1] = last
        elif first <= last:
            self.spans.append([first, last])

    def holds(self, number: int) -> bool:
        return any(first <= number <= last for first, last in self.spans)

    def selections(self, within: Selection) -> list[Selection]:
        return [within._replace(first=first, last=last) for first, last in self.spans]

    def live_rows(self, log: Log) -> int:
        return sum(last - first + 1 for first, last in self.spans) - self.retracted_rows(log)

    def retracted_rows(self, log: Log) -> int:
        if not log.head.all_retracted:
            return 0
        blocks = [(log.block_index.touched(each, retracted_after=0), each) for each in self.selections(log.whole())]
        return sum(rows.size for index, each in blocks for rows in log.read(index, each, ()))

    def copy(self) -> FeedRecord:
        twin = copy(self)
        twin.spans = [span.copy() for span in self.spans]
        return twin

    def save(self, log: Log) -> None:
        known, checksums = log.cache.feeds
        known[self.name], checksums[self.name] = self.copy(), log.tables.remember("feed", self.name, vars(self))


def feeds(log: Log) -> list[FeedRecord]:
    """The stream's feeds, newest first. They are shared, so copy one before changing it."""
    known, checksums = log.cache.feeds
    if not log.tables.metadata_unchanged("feed", checksums):
        metadata_of = log.tables.metadata_of("feed", checksums := {})
        known = {
            name: FeedRecord(**metadata_of[name])
            for name in sorted(metadata_of, key=lambda name: metadata_of[name]["spans"])
        }
        log.cache.feeds = known, checksums
    return sorted(known.values(), key=attrgetter("spans"), reverse=True)
