"""Printing a result as a table, JSON or CSV. Results go to standard output, and messages to standard error."""

import io
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

lazy import pyarrow as pa
lazy from rich.console import Console
lazy from rich.progress import Progress, TextColumn

from posterity.core import progress
from posterity.core.results import Result, table_of
from posterity.errors import printable
lazy from posterity.core import json_text
lazy from posterity.render import table_files

_LARGE = 2000

type Tables = Iterable[pa.Table | pa.RecordBatch]  # named, since a dataclass would load pyarrow to read the annotation


@dataclass
class Output:
    """A result in each form. Only the one that is asked for is worked out."""

    json: Callable[[], Any]
    table: Callable[[], str]
    arrow: Callable[[], Tables] | None = None
    """Arrow tables for CSV and JSON Lines, where those aren't simply the JSON's entries."""
    large: bool = False
    """Whether to make the JSON from `arrow` too."""
    status: int = 0

    @staticmethod
    def of(result: Result, status: int = 0) -> Output:
        large = isinstance(result, Sized) and len(result) > _LARGE and result.arrow_is_json
        return Output(result.to_json, result.__str__, lambda: [result.to_arrow()], large, status)

    def print(self, form: str) -> int:
        if form == "table":
            _show(self.table())
        elif form == "json" and not self.large:
            print(json_text.for_terminal(self.json()))
        else:
            sys.stdout.flush()
            file: Any = _Terminal() if form == "csv" and sys.stdout.isatty() else sys.stdout.buffer
            table_files.write(self.arrow() if self.arrow else [table_of(self.json())], form, file)
        return self.status


class _Terminal(io.RawIOBase):
    """Standard output, for CSV: it has no escapes of its own to keep control codes from a terminal."""

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        sys.stdout.write("\n".join(map(printable, bytes(data).decode(errors="replace").split("\n"))))
        return len(data)


def _show(text: str) -> None:
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="replace")
    print(text, end="\n" * bool(text))


def say(message: str) -> None:
    print("\n".join(map(printable, message.split("\n"))), file=sys.stderr)


def message(fields: Mapping[str, Any], text: str) -> Output:
    """The result of a command that did one thing."""
    legible = {name: _legible(each) if isinstance(each, str) else each for name, each in fields.items()}
    return Output(lambda: legible, lambda: text)


def _legible(text: str) -> str:
    """A file's name may hold bytes that are not text, which JSON can't."""
    return text.encode(errors="backslashreplace").decode()


@contextmanager
def progress_bar() -> Iterator[None]:
    """On a terminal, work that goes on for more than half a second shows a bar."""
    if not sys.stderr.isatty():
        yield
        return
    started = time.monotonic()
    bars: list[tuple[Any, Any]] = []
    with ExitStack() as stack:

        def show(work: str, done: float) -> None:
            if not bars and time.monotonic() > started + 0.5:
                columns = TextColumn("{task.description}", markup=False), *Progress.get_default_columns()[1:]
                bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
                bars.append((stack.enter_context(bar), bar.add_task("", total=1)))
            for bar, task in bars:
                bar.update(task, description=printable(work), completed=done)

        stack.callback(progress.watcher.reset, progress.watcher.set(show))
        yield
