"""What `purge` keeps of the names that it erased: salted hashes, by which they are kept out."""

import hashlib
import os
from base64 import b64decode, b64encode

import numpy as np
lazy import pyarrow as pa

from posterity.core.arrays import take
from posterity.core.rows import Rows
from posterity.core.types import Mask
from posterity.engine.read.log import Log
from posterity.storage import ids

KIND = "erased"
"""Of metadata. Each entry is named by its salt, and holds what sort of names they were, and their hashes."""
_SALTED_BITS = np.uint64(40)  # the other 24 are of the index's quick hash, so that few names need the slow one


def _hashes(names: pa.Array, salt: str) -> ids.Hashes:
    key = bytes.fromhex(salt)
    slow = b"".join(hashlib.blake2b(name.encode(), digest_size=8, key=key).digest() for name in names.to_pylist())
    quick = ids.hashes_of(names) >> _SALTED_BITS << _SALTED_BITS
    hashes: ids.Hashes = quick | np.frombuffer(slow, "<u8") >> (np.uint64(64) - _SALTED_BITS)
    return hashes


def add(log: Log, sort: str, names: pa.Array) -> None:
    """Keep out some names of one sort, such as "id"."""
    if len(names):
        salt = os.urandom(16).hex()
        data = np.unique(_hashes(names, salt)).astype("<u8").tobytes()
        log.tables.remember(KIND, salt, [sort, b64encode(data).decode()])
        log.cache.erased = None


def stored(log: Log) -> list[tuple[str, str, ids.Hashes]]:
    """Each purge's sort of name, salt and hashes."""
    if log.cache.erased is None:
        entries = log.tables.metadata_of(KIND).items()
        log.cache.erased = [(sort, salt, np.frombuffer(b64decode(data), "<u8")) for salt, (sort, data) in entries]
    return log.cache.erased


def _among(log: Log, sort: str, names: pa.Array) -> Mask:
    """Which of these names were erased."""
    found = np.zeros(len(names), bool)
    for _, salt, hashes in (entry for entry in stored(log) if entry[0] == sort):
        likely = np.isin(ids.hashes_of(names) >> _SALTED_BITS, hashes >> _SALTED_BITS) & np.asarray(names.is_valid())
        found[likely] |= np.isin(_hashes(take(names, np.flatnonzero(likely)), salt), hashes)
    return found


def is_erased(log: Log, rows: Rows) -> Mask:
    """Which of these rows have an id or a unit that was erased."""
    found = np.zeros(rows.size, bool)
    for sort, names in (("id", rows.ids), ("unit", rows.columns.get("unit"))):
        if names is not None:
            found |= _among(log, sort, names)
    return found
