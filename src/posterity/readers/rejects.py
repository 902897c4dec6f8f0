"""Where bad rows are set aside."""

import csv
import os
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Self

from posterity.core.sqlite_files import in_use
from posterity.errors import InputError, quoted

_HEADER = ("file", "line", "reason", "row")


def _inert(text: str) -> str:
    """Text that a spreadsheet won't run as a formula."""
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r")) else text


class Rejects:
    """The bad rows of one feed: a CSV file of `file, line, reason, row`, or without a path the list `rows`.

    The file is written at the first bad row. It may replace the rejects of an earlier feed, and nothing else.
    """

    def __init__(self, path: str | Path | None = None) -> None:
        self.path = None if path is None else Path(path)
        self.rows: list[tuple[int, str]] = []
        """Each bad row's position (its line, or its number among records, from 1) and what is wrong with it."""
        self._file: IO[str] | None = None
        self._stale = False

    def __enter__(self) -> Self:
        self._look()
        return self

    def _look(self) -> None:
        if self.path and os.path.isfile(self.path):
            if in_use(self.path):
                raise InputError(f"--rejects would overwrite the database {quoted(self.path)}. Name a new file.")
            try:
                with self.path.open("rb") as file:
                    first = file.readline(100)
            except OSError as error:
                raise self._unwritable(error) from None
            self._stale = first.rstrip() == ",".join(_HEADER).encode()
            if first and not self._stale:
                raise InputError(
                    f"--rejects would overwrite {quoted(self.path)}, which holds something else. Name a new file."
                )

    def __exit__(self, failure: object, *_: object) -> None:
        if self._stale and not failure:
            self.add("", [])  # or an earlier feed's rows would pass for this one's
        if self._file:
            self._file.close()

    def protect(self, source: Path) -> None:
        """Refuse to write over a file that is being fed."""
        if self.path and os.path.exists(self.path) and self.path.samefile(source):
            raise InputError(f"--rejects would overwrite {quoted(self.path)}, which is being fed. Name a new file.")

    def add(self, source: str, rows: Iterable[tuple[int, str, str]]) -> None:
        """Set aside some rows, each a position, a reason and the row's text."""
        if self.path is None:
            self.rows += [(position, reason) for position, reason, _ in rows]
            return
        try:
            if self._file is None:
                self._look()  # again, since a new store may have been made there
                self._file = self.path.open("w", encoding="utf-8", errors="backslashreplace", newline="")
                csv.writer(self._file).writerow(_HEADER)
            # Quoted throughout, so that a spreadsheet which splits at semicolons finds no formula inside a row.
            writer = csv.writer(self._file, quoting=csv.QUOTE_NONNUMERIC)
            writer.writerows((_inert(source), line, _inert(reason), _inert(text)) for line, reason, text in rows)
            self._file.flush()
        except OSError as error:
            raise self._unwritable(error) from None

    def _unwritable(self, error: OSError) -> InputError:
        return InputError(f"The rejects file {quoted(self.path)} can't be written: {error.strerror}.")
