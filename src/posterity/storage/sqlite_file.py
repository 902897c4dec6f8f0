"""Watching over a SQLite file that this process has open: keeping it locked, and noticing if it is replaced.

SQLite's locks are POSIX's, which a process loses when it closes *any* descriptor of the file, as `shutil.copy` does.
The next process to close the store then takes itself for the last, and deletes the WAL that we still write to. So on
Linux we lock the same bytes again with open file description locks, which only their own descriptor can release.

The offsets are those of SQLite's file format and of its WAL's index, the `-shm` file.
"""

import os
import sqlite3
import struct
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

_SHARED_BYTES = 0x40000002, 510  # of the database: read-locked by whoever is connected
_IN_USE_BYTE = 128, 1  # of the WAL's index: likewise
_JOURNAL_MODE_BYTE, _ROLLBACK_JOURNAL = 18, b"\x01"
_SAMPLE_BYTES = 1 << 18  # every table's root page is within these

if sys.platform == "linux":
    import fcntl

    def _set_lock(descriptor: int, span: tuple[int, int], held: bool) -> None:
        request = struct.pack("hhqqi4x", fcntl.F_RDLCK if held else fcntl.F_UNLCK, os.SEEK_SET, *span, 0)
        with suppress(OSError):  # a file system that lacks these locks still has SQLite's own
            fcntl.fcntl(descriptor, fcntl.F_OFD_SETLK, request)

else:

    def _set_lock(descriptor: int, span: tuple[int, int], held: bool) -> None:
        """There are no such locks here."""


if sys.platform == "win32":

    def _read(descriptor: int, size: int, offset: int) -> bytes:
        with _REGISTRY:
            os.lseek(descriptor, offset, os.SEEK_SET)
            return os.read(descriptor, size)

else:
    _read = os.pread


def _open(path: str) -> int:
    return os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))


def _identity(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino


class _WalState(NamedTuple):
    commit: bytes
    """Changes with each one."""
    checkpoint: bytes
    """Changes with each one, and is empty during it."""


class StoreFile:
    """There is one for each file, however many stores and connections this process has on it."""

    def __init__(self, path: str) -> None:
        self.path, self.process, self.connections, self.locked = path, os.getpid(), 0, False
        self._database = _open(path)
        self._index: int | None = None
        self._identity = _identity(os.fstat(self._database))
        self._last_commit = b""
        self._checkpoint, self._modified, self._sample = b"", 0, (0, 0)

    def lock(self) -> None:
        """Call this once a connection has read the file in WAL mode. In any other, it would keep writers out."""
        with _REGISTRY:
            if self.locked:
                return
            if self._index is not None and not os.fstat(self._index).st_nlink:
                os.close(self._index)
                self._index = None
            if self._index is None:
                self._index = _open(f"{self.path}-shm")
            self.set_locks(True)
            self.note_commit()

    def set_locks(self, held: bool) -> None:
        if self._index is not None:
            _set_lock(self._database, _SHARED_BYTES, held)
            _set_lock(self._index, _IN_USE_BYTE, held)
        self.locked, self._checkpoint = held, b""

    def _wal_state(self) -> _WalState:
        header = b"" if self._index is None else _read(self._index, 132, 0)
        salt, copied, being_copied = header[32:40], header[96:100], header[128:132]
        return _WalState(header[:48], salt + copied if copied == being_copied else b"")

    def _sampled(self) -> tuple[int, int]:
        return os.fstat(self._database).st_size, crc32(_read(self._database, _SAMPLE_BYTES, 0))

    def note_commit(self) -> None:
        """Only a checkpoint may change the file, so remember how each leaves it."""
        self._last_commit, latest = self._wal_state()
        if latest != self._checkpoint:
            self._modified, self._sample = os.fstat(self._database).st_mtime_ns, self._sampled()
            self._checkpoint = latest

    def is_moved(self) -> bool:
        """Whether the path no longer leads to it."""
        return self._status() is None

    def left_its_wal(self) -> bool:
        """Whether it was moved, and the WAL at its old place is still wholly its own."""
        return self.locked and self.is_moved() and self._last_commit == self._wal_state().commit

    def _status(self) -> os.stat_result | None:
        try:
            status = os.stat(self.path)
        except OSError:
            return None
        return status if _identity(status) == self._identity else None

    def is_replaced(self) -> bool:
        """Whether it was moved, deleted or written over. Ask only while holding the writers' lock."""
        if (status := self._status()) is None:
            return True
        if status.st_mtime_ns == self._modified:
            return False
        changed = self._sampled() != self._sample
        if self.is_backup() or (changed and self._checkpoint and self._checkpoint == self._wal_state().checkpoint):
            return True
        self._modified = status.st_mtime_ns
        return False

    def is_backup(self) -> bool:
        """Whether it is as `backup` leaves a file, which has no WAL."""
        return _read(self._database, 1, _JOURNAL_MODE_BYTE) == _ROLLBACK_JOURNAL

    def is_abandoned(self) -> bool:
        """Whether closing our descriptors would cost nobody a lock: not even the program's own SQL connections."""
        return not self.connections and (not os.path.exists(f"{self.path}-wal") or self.is_moved())

    def close(self) -> None:
        os.close(self._database)
        if self._index is not None:
            os.close(self._index)


_REGISTRY = threading.RLock()
_FILES: dict[tuple[int, int], StoreFile] = {}
_INHERITED: set[tuple[int, int]] = set()


class FileConnection(sqlite3.Connection):
    """A connection that is counted among its file's."""

    file: StoreFile | None = None

    def register(self, path: Path) -> StoreFile | None:
        """Its file; or None if this process inherited a connection to it, and so can't lock it."""
        with _REGISTRY:
            if (identity := _identity(path.stat())) in _INHERITED:
                return None
            file = _FILES.get(identity) or _FILES.setdefault(identity, StoreFile(str(path)))
            file.path, file.connections, self.file = str(path), file.connections + 1, file
            return file

    def close(self) -> None:
        with _REGISTRY:
            if (file := self.file) and file.process != os.getpid():
                return
            self.file = None
            if file:
                file.connections -= 1
                # Our own lock stops the last checkpoint, which is wanted only if a backup was copied over the file.
                if not (file.connections or file.is_backup()):
                    file.set_locks(False)
            super().close()
            if file and not file.connections:
                file.set_locks(False)
            for identity, each in list(_FILES.items()):
                if identity in _FILES and each.is_abandoned():
                    _FILES.pop(identity).close()

    def __del__(self) -> None:
        if self.file:
            self.close()


def _after_fork() -> None:
    """The descriptors, and so their locks, are the parent's."""
    global _REGISTRY
    _REGISTRY = threading.RLock()
    for identity, file in _FILES.items():
        file.close()
        if file.connections:
            _INHERITED.add(identity)
    _FILES.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
