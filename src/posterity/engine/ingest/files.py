"""A file's bytes, which tell without parsing that it is untouched, or has only been added to."""

import hashlib
import os
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from posterity.errors import InputError, quoted

_SHA256_DIGITS = 64  # release 0.1.0 kept that checksum, which is several times slower


class FedFile:
    """A regular file as it stood when first seen; it may be growing."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = str(Path(path).resolve())
        status = os.stat(self.path)
        self.size, self.modified = status.st_size, status.st_mtime_ns
        self._checksums: dict[int, str] = {}

    def _blocks(self, sizes: list[int]) -> Iterator[tuple[int, memoryview]]:
        """The bytes up to the last of some ascending sizes, in blocks that end at each, and where each block ends."""
        at, buffer = 0, memoryview(bytearray(min(1 << 22, self.size)))
        with open(self.path, "rb", buffering=0) as file:
            for size in sizes:
                while at < size and (count := file.readinto(buffer[: size - at])):
                    yield (at := at + count), buffer[:count]

    def checksums(self, sizes: Iterable[int]) -> dict[int, str]:
        """The CRC-32 of the first so many bytes, for each size, in one pass."""
        if wanted := {size for size in sizes if 0 < size <= self.size} - self._checksums.keys():
            crc = 0
            for end, block in self._blocks(sorted(wanted)):
                self._checksums[end] = f"{(crc := zlib.crc32(block, crc)):08x}"
        return self._checksums

    def checksum(self) -> str:
        return self.checksums([self.size]).get(self.size, "")

    def begins_with(self, size: int, checksum: str) -> bool:
        if len(checksum) == _SHA256_DIGITS:
            digest = hashlib.sha256()
            for _, block in self._blocks([min(size, self.size)]):
                digest.update(block)
            return digest.hexdigest() == checksum
        return self.checksums([size]).get(size) == checksum

    def in_mid_line(self, size: int) -> bool:
        """Whether no line ends after so many bytes."""
        with open(self.path, "rb") as file:
            file.seek(max(size - 1, 0))
            return not any(byte in b"\r\n" for byte in file.read(min(2, self.size - size + 1)))

    def confirm(self) -> None:
        """Refuse a file that was rewritten, rather than added to, while it was being read."""
        later = FedFile(self.path)
        if self.size and later.modified != self.modified and not later.begins_with(self.size, self.checksum()):
            raise InputError(f"{quoted(self.path)} changed while it was being read. Feed it again.")
