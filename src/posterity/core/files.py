"""Writing a file so that it is there whole, or not at all; and folders for passing files."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from posterity.core.sqlite_files import in_use
from posterity.errors import InputError, quoted


def _replaceable(path: Path) -> bool:
    if not path.is_file() or not path.stat().st_mode & 0o222 or in_use(path):
        return False
    with path.open("rb") as held:
        return held.read(15) != b"SQLite format 3"


def sync_folder(folder: Path) -> None:
    """A file's new name is on the disk only once its folder is. Windows and some file systems can't be asked."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def new_file(path: str | os.PathLike[str], replace: bool) -> Iterator[Path]:
    """A temporary name to write to, which takes the place of `path` once it is whole and on the disk."""
    target = Path(os.path.realpath(path))
    partial = target.parent / f".{target.name}.{os.urandom(4).hex()}.partial"
    try:
        if (held := target.exists()) and not (replace and _replaceable(target)):
            raise InputError(f"{quoted(path)} already exists, and is not overwritten. Name a new file.")
        partial.touch()
        if held:
            shutil.copymode(target, partial)
        yield partial
        with partial.open("ab") as written:
            os.fsync(written.fileno())
        partial.replace(target)
        sync_folder(target.parent)
    except OSError as error:
        raise InputError(f"Can't write {quoted(path)}: {error.strerror or error}.") from None
    finally:
        if os.path.lexists(partial):
            partial.unlink()


def temporary_folder(owner: object) -> Path:
    """A private folder, which is deleted with `owner`; but not by a forked child."""
    folder, process = tempfile.mkdtemp(prefix="posterity-"), os.getpid()

    def delete() -> None:
        if os.getpid() == process:
            shutil.rmtree(folder, ignore_errors=True)

    weakref.finalize(owner, delete)
    return Path(folder)
