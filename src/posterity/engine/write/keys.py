"""Giving keys their codes, in the order first seen."""

import unicodedata
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
lazy import pyarrow as pa
lazy import pyarrow.compute as pc

from posterity.core.names import folded
from posterity.core.rows import Rows, varies
from posterity.core.types import Ints, Mask
from posterity.engine.read.log import Log
from posterity.errors import quoted


def coded(log: Log, parts: Sequence[Rows]) -> tuple[list[Rows], list[str]]:
    """These rows with codes for keys, and the names that are new to the stream, which get the next codes."""
    counts = [len(part.names) for part in parts]
    offsets = np.cumsum([0, *counts]).tolist()
    if sum(counts) <= 500 + log.head.key_count // 50:
        codes, new = _few(log, parts, offsets)
    else:
        codes, new = _many(log, parts, offsets)
    keys = [codes[offset:][part.keys] for part, offset in zip(parts, offsets, strict=False)]
    return [
        replace(part, keys=each if varies(each) else int(each), names=None)
        for part, each in zip(parts, keys, strict=True)
    ], new


def lookalikes(log: Log, new: list[str]) -> list[str]:
    """Among a handful of keys, two that look alike are more likely a slip than meant."""
    first: dict[str, str] = {}
    for name in log.names() if log.head.key_count <= 100 else ():
        plain = folded(unicodedata.normalize("NFKC", name)).rstrip(".,;:")
        if (other := first.setdefault(plain, name)) != name and name in new:
            return [f"The keys {quoted(other)} and {quoted(name)} look alike, but are kept apart."]
    return []


def first_seen(parts: Sequence[Rows], offsets: list[int], unknown: Mask) -> Ints:
    """The unknown names that some row uses, in the order of their first use."""
    first = np.full(len(unknown), np.iinfo(np.int64).max)
    row = 0
    for part, offset in zip(parts, offsets, strict=False):
        if unknown[offset : offset + len(part.names)].any():
            np.minimum.at(first[offset:], part.full(part.keys), np.arange(row, row + part.size))
        row += part.size
    used = np.flatnonzero(unknown & (first < row))
    in_order: Ints = used[np.argsort(first[used])]
    return in_order


def _few(log: Log, parts: Sequence[Rows], offsets: list[int]) -> tuple[Ints, list[str]]:
    names = [name for part in parts for name in (part.names if type(part.names) is list else part.names.to_pylist())]
    codes = np.array([-1 if (code := log.code(name)) is None else code for name in names], np.int64)
    new: dict[str, int] = {}
    if (codes < 0).any():
        for at in first_seen(parts, offsets, codes < 0).tolist():
            codes[at] = new.setdefault(names[at], log.head.key_count + len(new))
    return codes, list(new)


def _many(log: Log, parts: Sequence[Rows], offsets: list[int]) -> tuple[Ints, list[str]]:
    names = pa.concat_arrays([pa.array(p.names, pa.string()) if type(p.names) is list else p.names for p in parts])
    known = log.arrow_names()
    codes = np.array(pc.index_in(names, value_set=known).fill_null(-1), np.int64)
    new = known[:0]
    if (codes < 0).any():
        used = first_seen(parts, offsets, codes < 0)
        encoded = names.take(used).dictionary_encode()
        codes[used], new = len(known) + np.asarray(encoded.indices), encoded.dictionary
    log.cache.arrow_names = pa.concat_arrays([known, new]) if len(new) else known
    return codes, new.to_pylist()
