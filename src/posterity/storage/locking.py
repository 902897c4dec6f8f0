"""A lock on a file, which other processes wait for by blocking, and which a crash releases."""

import os
import sys

if sys.platform == "win32":
    from contextlib import suppress

    import locket

    class FileLock:
        def __init__(self, path: str) -> None:
            self._lock = locket.lock_file(path)
            self.acquire = self._lock.acquire

        def release(self) -> None:
            with suppress(locket.LockError):  # it isn't held
                self._lock.release()

        def close(self) -> None:
            """Nothing is kept open."""

else:
    import fcntl

    class FileLock:
        """The file stays open between turns, since opening it would cost a sixth of a commit."""

        def __init__(self, path: str) -> None:
            self._file = open(os.open(path, os.O_RDONLY | os.O_CREAT, 0o666), "rb", buffering=0)  # noqa: SIM115

        def acquire(self) -> None:
            fcntl.flock(self._file, fcntl.LOCK_EX)

        def release(self) -> None:
            fcntl.flock(self._file, fcntl.LOCK_UN)

        def close(self) -> None:
            self._file.close()
