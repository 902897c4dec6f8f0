"""A commit's row: its place in the hash chain, and the observations of a small commit."""

import hashlib
import json
import struct
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
lazy import pyarrow as pa

from posterity.core.rows import Rows
from posterity.core.types import Ints
from posterity.storage.checksums import damaged

_FIXED = struct.Struct("<14q")
PLAIN_ROWS = 16  # more than this are compressed


class Commit(NamedTuple):
    """A row of `commits`. From `last_number` to `packed_number`, fields describe the stream after this commit."""

    stream: int
    number: int
    time: int
    added: int
    retracted: int
    last_number: int
    all_retracted: int
    key_count: int
    run_count: int
    packed_commit: int
    """Observations up to this commit, and `packed_number`, are in runs. Later ones are only in `rows`."""
    packed_number: int
    author: str
    source: str
    note: str
    uid: bytes
    parent: bytes
    digest: bytes
    """Of the keys and runs that it wrote, if any."""
    rows: bytes
    """A small commit's observations; or, if it adds none, any change of settings that it makes."""
    hash: bytes

    @property
    def settings(self) -> bytes:
        return b"" if self.added else self.rows


_NUMBERS = slice(Commit._fields.index("author"))
_OTHERS = slice(_NUMBERS.stop, Commit._fields.index("hash"))


def hashed(fields: Sequence[Any]) -> bytes:
    """The hash of a commit's fields, all but the last."""
    author, source, note, uid, parent, digest, rows = fields[_OTHERS]
    fixed = _FIXED.pack(*fields[_NUMBERS], len(author), len(source), len(digest))
    return hashlib.sha256(b"".join((fixed, uid, parent, digest, f"{author}{source}{note}\0".encode(), rows))).digest()


def chained(fields: Mapping[str, Any]) -> dict[str, object]:
    """The fields of consecutive commits as columns, with each one's `parent` and `hash`, given the first's `parent`.

    `uid` is an array, and `rows` a list. Any number may be an array and `digest` a list; the rest are the same in all.
    """
    author, source, note, uids, parent, digests, rows = map(fields.__getitem__, Commit._fields[_OTHERS])
    digests = digests if isinstance(digests, list) else [digests] * len(rows)
    lengths = np.fromiter(map(len, digests), np.int64)
    numbers = np.broadcast_arrays(*map(fields.__getitem__, Commit._fields[_NUMBERS]), len(author), len(source), lengths)
    matrix = np.column_stack([*numbers, uids.view("<i8").reshape(-1, 2)]).astype("<i8", copy=False)
    starts = matrix.view(f"V{_FIXED.size + uids.itemsize}").ravel().tolist()
    texts, sha256, join = f"{author}{source}{note}\0".encode(), hashlib.sha256, b"".join
    links = [parent] + [
        parent := sha256(join((start, parent, digest, texts, data))).digest()
        for start, digest, data in zip(starts, digests, rows, strict=True)
    ]
    hashes = np.frombuffer(join(links), "V32")
    if len(widths := set(map(len, rows))) == 1:  # then they are quicker to store as an array
        rows = np.frombuffer(join(rows), f"V{widths.pop()}")
    return {**fields, "rows": rows, "parent": hashes[:-1], "hash": hashes[1:]}


def key_bytes(names: Sequence[str]) -> bytes:
    return "\0".join([*names, ""]).encode()


def joint_digest(keys: bytes, runs: bytes) -> bytes:
    """A commit's `digest`, from the SHA-256 of its new keys' `key_bytes`, and that of its runs."""
    return hashlib.sha256(keys + runs).digest()


def checked(fields: Sequence[Any]) -> Commit:
    try:
        if hashed(fields) == fields[-1]:
            return Commit._make(fields)
    except TypeError, struct.error:
        pass
    raise damaged(f"commit {fields[1]}")


def origin(stream: int, model: str, timezone: str) -> Commit:
    """Commit 0, which isn't stored. It ties the chain to the stream's model."""
    start = hashlib.sha256(f"{model}\0{timezone}".encode()).digest()
    return Commit(stream, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, "", "", "", b"", b"", b"", b"", start)


class RowFormat:
    """A small commit's `rows`: a record of key, time and numbers for each, then any ids and text as JSON."""

    def __init__(self, numeric: Sequence[str], text: Sequence[str]) -> None:
        self.numeric, self.text = numeric, text
        self.record = struct.Struct(f"<2q{len(numeric)}d")

    def _records(self, rows: Rows) -> Ints:
        records = np.empty((rows.size, 2 + len(self.numeric)), "<i8")
        records[:, 0], records[:, 1] = rows.keys, rows.times
        for position, name in enumerate(self.numeric, 2):
            records.view("<f8")[:, position] = rows.columns[name]
        return records

    def pack(self, rows: Rows) -> bytes:
        return self.pack_each(rows, rows.size)[0]

    def pack_each(self, rows: Rows, size: int) -> list[bytes]:
        """For each so many of these rows."""
        packed: list[bytes] = self._records(rows).ravel().view(f"V{size * self.record.size}").tolist()
        columns = rows.ids, *(rows.columns[name] for name in self.text)
        if any(texts := [None if cells is None else cells.to_pylist() for cells in columns]):
            packed = [
                data + json.dumps([cells and cells[start : start + size] for cells in texts]).encode()
                for data, start in zip(packed, range(0, rows.size, size), strict=True)
            ]
        if size <= PLAIN_ROWS:
            return packed
        return [len(data).to_bytes(8, "little") + pa.compress(data, "zstd", asbytes=True) for data in packed]

    def pack_few(self, key: int, time: int, rows: Sequence[Mapping[str, Any]], id: str | None) -> bytes:
        """`pack` for up to `PLAIN_ROWS` without text, given as plain values by name; or for one with an id or text."""
        data = b""
        for row in rows:
            data += self.record.pack(key, time, *map(row.__getitem__, self.numeric))
        if id is None and not self.text:
            return data
        texts = [None if text is None else [text] for text in (id, *map(rows[0].__getitem__, self.text))]
        return data + json.dumps(texts).encode() if any(texts) else data

    def unpack(self, commits: Sequence[Commit]) -> Rows:
        """The rows of consecutive small commits."""
        commits = [commit for commit in commits if commit.added]
        pieces, size = [], sum(commit.added for commit in commits)
        texts: dict[int, list[str | None]] = {}
        first = commits[-1].last_number - size if commits else 0
        for commit in commits:
            data, length = commit.rows, commit.added * self.record.size
            if commit.added > PLAIN_ROWS:
                data = pa.decompress(data[8:], int.from_bytes(data[:8], "little"), "zstd", asbytes=True)
            pieces.append(data[:length])
            for field, cells in enumerate(json.loads(data[length:]) if len(data) > length else ()):
                if cells:
                    if field not in texts:
                        texts[field] = [None] * size
                    texts[field][commit.last_number - commit.added - first : commit.last_number - first] = cells
        records = np.frombuffer(b"".join(pieces), "<i8").reshape(size, 2 + len(self.numeric)).T.copy()
        ids, *others = [pa.array(texts[i], pa.string()) if i in texts else None for i in range(1 + len(self.text))]
        columns = dict(zip([*self.numeric, *self.text], [*records[2:].view("<f8"), *others], strict=True))
        return Rows(size, columns, records[0], times=records[1], ids=ids, numbers=np.arange(size) + first + 1)
