"""Checksums, so that damage is an error on reading and never a wrong answer.

A checksum is seeded with its row's place, so that sound bytes in the wrong place fail too.
"""

from collections.abc import Iterable
from typing import Any
from zlib import crc32

from posterity.errors import DamageError

_RESIDUE = 0x2144DF1C  # the CRC-32 of any bytes followed by their own CRC-32


def seed(*place: Any) -> Any:
    """A row's integer coordinates as 32 bits. The last may be an array."""
    mixed = 0
    for coordinate in place:
        mixed = (mixed * 1_000_003 + coordinate) & 0xFFFFFFFF
    return mixed


def sealed(data: bytes, place: int) -> bytes:
    return data + crc32(data, place).to_bytes(4, "little")


def hold(blobs: Iterable[bytes], places: Iterable[int]) -> bool:
    """Whether `sealed` wrote these blobs at these places."""
    try:
        return set(map(crc32, blobs, places, strict=False)) <= {_RESIDUE}
    except TypeError:
        return False


def check(blobs: Iterable[bytes], places: Iterable[int], what: str) -> None:
    if not hold(blobs, places):
        raise damaged(what)


def text_crc(*values: object) -> int:
    return crc32("\0".join(map(str, values)).encode())


def damaged(what: str) -> DamageError:
    return DamageError(f"The store is damaged: {what} is not as it was written. Run `verify`, and restore a backup.")
