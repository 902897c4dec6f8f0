"""Printing a result as a table, JSON or CSV. Results go to standard output, and messages to standard error."""

import io
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from posterity.core import progress
from posterity.errors import printable


@dataclass
class Output:
    """A result in each form. Only the one that is asked for is worked out."""

    json: Callable[[], Any]
    table: Callable[[], Any]
    """Text, or anything that rich can print."""
    arrow: Callable[[], Iterable[Any]] | None = None
    """Arrow tables for CSV and JSON Lines, where those aren't simply the JSON's entries."""
    large: bool = False
    """Whether to make the JSON from `arrow` too."""
    status: int = 0

    def print(self, form: str) -> int:
        if form == "table":
            _show(self.table())
        elif form == "json" and not self.large:
            from posterity.core import json_text

            print(json_text.for_terminal(self.json()))
        else:
            from posterity.render import table_files

            sys.stdout.flush()
            file: Any = _Terminal() if form == "csv" and sys.stdout.isatty() else sys.stdout.buffer
            table_files.write(self.arrow() if self.arrow else [table_files.table_of(self.json())], form, file)
        return self.status


class _Terminal(io.RawIOBase):
    """Standard output, for CSV: it has no escapes of its own to keep control codes from a terminal."""

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        sys.stdout.write("\n".join(map(printable, bytes(data).decode(errors="replace").split("\n"))))
        return len(data)


def _show(content: Any) -> None:
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="replace")
    if isinstance(content, str):
        print(content, end="\n" * bool(content))
    else:
        from rich.console import Console

        Console(markup=False, highlight=False, emoji=False).print(content)


def say(message: str) -> None:
    print("\n".join(map(printable, message.split("\n"))), file=sys.stderr)


def message(fields: Mapping[str, Any], text: str) -> Output:
    """The result of a command that did one thing."""
    legible = {name: _legible(each) if isinstance(each, str) else each for name, each in fields.items()}
    return Output(lambda: legible, lambda: text)


def _legible(text: str) -> str:
    """A file's name may hold bytes that are not text, which JSON can't."""
    return text.encode(errors="backslashreplace").decode()


def of_posteriors(found: Any) -> Output:
    """`Posteriors`, `Replays`, or a list of single ones."""

    def table() -> Any:
        from posterity.render.text import posteriors

        return posteriors.table(found)

    if isinstance(found, list):
        return Output(lambda: [each.to_json() for each in found], table)
    if len(groups := getattr(found, "groups", [found])) > 1:  # several models' columns differ
        return Output(found.to_json, table)
    return Output(found.to_json, table, lambda: [groups[0].to_arrow()], large=len(found) > 2000)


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
                from rich.console import Console
                from rich.progress import Progress, TextColumn

                columns = TextColumn("{task.description}", markup=False), *Progress.get_default_columns()[1:]
                bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
                bars.append((stack.enter_context(bar), bar.add_task("", total=1)))
            for bar, task in bars:
                bar.update(task, description=printable(work), completed=done)

        stack.callback(progress.watcher.reset, progress.watcher.set(show))
        yield
