"""How a function becomes a command.

A command is given the open store, calls one method, and returns its `Result`, or else an `Output`. A parameter
annotated with one of the option groups (`View`, `FeedOptions`, ...) becomes that group's flags, and arrives as a dict
of those that were given.
"""

import annotationlib
import inspect
from collections.abc import Callable, Iterable, Sequence
from contextvars import copy_context
from enum import StrEnum
from typing import Annotated, Any, NamedTuple, is_typeddict

import typer
from typer.core import TyperGroup

import posterity
from posterity.cli import signals
from posterity.cli.output import Output, progress_bar, say
from posterity.core.results import Result
from posterity.errors import InputError, PosterityError, caller, quoted
from posterity.options.base import flag, helps

StreamName = Annotated[str, typer.Argument(metavar="STREAM", help="The stream's name.")]
Key = Annotated[str | None, typer.Option("--key", metavar="KEY", help="Only this key.")]
Note = Annotated[str | None, typer.Option(metavar="TEXT", help="A note to keep with the commit.")]


class Format(StrEnum):
    table = "table"
    json = "json"
    jsonl = "jsonl"
    csv = "csv"


_COMMON = {
    "db": Annotated[
        str | None,
        typer.Option(metavar="STORE", help="A SQLite file or PostgreSQL URL; else POSTERITY_DB, else posterity.db."),
    ],
    "format": Annotated[Format, typer.Option(help="How the result is printed.")],
}


class Command(NamedTuple):
    function: Callable[..., Result | Output | None]
    examples: Sequence[str]
    numbers: bool


COMMANDS: dict[str, Command] = {}
JOBS = {
    "Add and correct": "new configure observe weigh feed consume rejects retract tag",
    "Ask": "show history replay explain predict sample check changes watch",
    "Decide": "compare choose weights efficacy rank forecast simulate",
    "Present": "plot report serve",
    "Look after a store": "list log export verify backup restore merge purge drop",
}
"""Every command, under the job that `--help` lists it for."""


class ByJob(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for job, names in JOBS.items():
            commands = [self.commands[name] for name in names.split() if name in self.commands]
            with formatter.section(job):
                formatter.write_dl(
                    [(f"{each.name:9}", each.get_short_help_str(formatter.width - 15)) for each in commands]
                )


def command[Function: Callable[..., Result | Output | None]](
    *examples: str, numbers: bool = False
) -> Callable[[Function], Function]:
    """Register a command under its function's name. `numbers` lets its arguments be negative numbers."""

    def register(function: Function) -> Function:
        COMMANDS[function.__name__.rstrip("_")] = Command(function, examples, numbers)
        return function

    return register


def pairs(words: Iterable[str], form: str) -> dict[str, str]:
    """Arguments such as area=92. `form` is how the help writes one."""
    found: dict[str, str] = {}
    for word in words:
        name, _, value = word.rpartition("=")
        if not name or name in found:
            raise InputError(f"{quoted(word)} {'repeats a name' if name else f'is not {form}'}.")
        found[name] = value
    return found


def _flags(group: type) -> list[inspect.Parameter]:
    found = []
    for name, text in helps(group).items():
        spelled = flag(name) + (f"/--no-{flag(name)[2:]}" if text.negatable else "")
        option = typer.Option(spelled, metavar=text.metavar or None, help=text.text)
        kind: Any = list[str] if text.parse in (list, str) else text.parse  # so that a repeat is seen, and refused
        found.append(_keyword(name, Annotated[kind | None, option]))
    return found


def _once(group: type, name: str, value: Any) -> Any:
    if helps(group)[name].parse is not str:
        return value
    if len(value) > 1:
        raise InputError(f"{flag(name)} is given {len(value)} times. Give it once.")
    return value[0]


def _keyword(name: str, annotation: Any, default: Any = None) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _callback(entry: Command) -> Callable[..., int]:
    own = list(
        inspect.signature(entry.function, annotation_format=annotationlib.Format.FORWARDREF).parameters.values()
    )[1:]
    groups = {each.name: each.annotation for each in own if is_typeddict(each.annotation)}

    def call(db: str | None, format: Format, **given: Any) -> int:
        for words in given.values() if entry.numbers else ():
            if odd := [word for word in words if word.startswith("--")] if isinstance(words, list) else None:
                raise typer.BadParameter(f"there is no option {odd[0]!r}")
        for name, group in groups.items():
            flags = {option: given.pop(option) for option in group.__annotations__}
            given[name] = {option: _once(group, option, value) for option, value in flags.items() if value is not None}
        try:
            with posterity.Store(db) as store:
                with progress_bar():
                    output = entry.function(store, **given)
                if isinstance(output, Result):
                    output = Output.of(output)
                return output.print(format) if output else 0
        except KeyboardInterrupt as error:
            say(" ".join(["Stopped.", *getattr(error, "__notes__", ())]))
            return signals.status_of(error)

    plain = [_keyword(each.name, each.annotation, each.default) for each in own if each.name not in groups]
    common = [_keyword("db", _COMMON["db"]), _keyword("format", _COMMON["format"], Format.table)]
    parameters = [*plain, *(each for group in groups.values() for each in _flags(group)), *common]
    call.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    call.__annotations__ = {each.name: each.annotation for each in parameters}
    return call


def _version(wanted: bool) -> None:
    if wanted:
        print(f"posterity {posterity.__version__}")
        raise typer.Exit


def build(wanted: Callable[[str], bool]) -> typer.Typer:
    """The application. Only the wanted commands get their options, since building them all takes a while."""
    app = typer.Typer(
        cls=ByJob, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False, no_args_is_help=True
    )

    @app.callback(epilog="\b\nTry:\n  posterity new coin --model bernoulli\n  posterity observe coin H T H")
    def _(
        version: Annotated[bool, typer.Option("--version", callback=_version, help="Show the version.")] = False,
    ) -> None:
        """A database for beliefs: observations go in, and exact posteriors are kept, replayed and queried."""

    for name in sorted(COMMANDS, key=" ".join(JOBS.values()).split().index):
        entry = COMMANDS[name]
        app.command(
            name,
            help=inspect.getdoc(entry.function),
            epilog="\n".join(["\b", "Examples:", *(f"  posterity {name} {each}".rstrip() for each in entry.examples)]),
            context_settings={"ignore_unknown_options": entry.numbers},
        )(_callback(entry) if wanted(name) else lambda: None)
    return app


def run(arguments: Sequence[str]) -> int:
    """Run one command line, and give its exit status."""
    context = copy_context()
    context.run(caller.set, "command line")
    return context.run(_run, arguments)


def _run(arguments: Sequence[str]) -> int:
    try:
        application = typer.main.get_command(build(lambda name: name in arguments[:2]))
        return int(application.main(list(arguments), "posterity", standalone_mode=False) or 0)
    except PosterityError as error:
        say(str(error))
        return 1
    except MemoryError:
        say("There is not enough memory for this. Narrow the view, or thin a history with --every.")
        return 1
    except typer.Abort:
        say("Stopped.")
        return 1
    except typer.TyperException as error:
        error.show()  # type: ignore[attr-defined]
        return 2
