"""Commands that look after a whole store."""

from typing import TYPE_CHECKING, Annotated

import typer

from posterity.cli.app import StreamName, command
from posterity.cli.output import Output, message
from posterity.cli.writes import of_change
from posterity.core.results import Result
from posterity.errors import InputError, counted, quoted

if TYPE_CHECKING:
    from posterity import Store

Yes = Annotated[bool, typer.Option("--yes", "-y", help="Don't ask.")]


def confirm(question: str, otherwise: str) -> None:
    """Ask before what can't be undone."""
    try:
        typer.confirm(question, abort=True, err=True)
    except typer.Abort:
        raise InputError(f"{otherwise} To go ahead without being asked, pass --yes.") from None


@command("", "--db lab.db --format json")
def list_(store: Store) -> Result:
    """List the streams."""
    store.check_exists()
    return store.list()


@command("", "ab")
def verify(
    store: Store,
    streams: Annotated[list[str] | None, typer.Argument(metavar="STREAM", help="Only these streams.")] = None,
) -> Result:
    """Recompute every posterior from the log, and check the chain."""
    return store.verify(*streams or ())


@command("copy.db")
def backup(store: Store, file: Annotated[str, typer.Argument(metavar="FILE", help="A new SQLite file.")]) -> Output:
    """Copy the store, safely, even while others write."""
    store.backup(file)
    return message({"backup": file}, f"Wrote {quoted(file)}.")


@command("site.db")
def merge(store: Store, other: Annotated[str, typer.Argument(metavar="OTHER_STORE", help="A file or URL.")]) -> Output:
    """Apply another store's commits that this one lacks."""
    return of_change(store.merge(other))


@command("copy.db", "copy.db --yes")
def restore(
    store: Store,
    backup: Annotated[str, typer.Argument(metavar="BACKUP", help="A file that `backup` wrote.")],
    yes: Yes = False,
) -> Output:
    """Put a backup in the store's place, once it has been verified."""
    if not yes:
        confirm(f"Replace all that {quoted(store.location)} holds with {quoted(backup)}?", "Nothing was restored.")
    store.restore(backup)
    return message({"restored": backup}, f"Restored {quoted(store.location)} from {quoted(backup)}.")


@command("scratch", "scratch --yes")
def drop(store: Store, stream: StreamName, yes: Yes = False) -> Output:
    """Delete a stream and its whole history, and give back its space."""
    if not yes:
        stream = store[stream].name
        confirm(f"Delete stream {quoted(stream)} for good?", f"Stream {quoted(stream)} was kept.")
    store.drop(stream)
    return message({"dropped": stream}, f"Dropped {quoted(stream)}.")


@command("users", "users --yes")
def purge(store: Store, stream: StreamName, yes: Yes = False) -> Output:
    """Erase retracted rows, and keys and ids with nothing left, for good."""
    if not yes:
        stream = store[stream].name
        confirm(f"Erase the retracted rows of stream {quoted(stream)} for good?", "Nothing was erased.")
    done = store.purge(stream)
    erased = f"{counted(done.observations, 'observation')}, {counted(done.keys, 'key')} and {counted(done.ids, 'id')}"
    text = f"Commit {done.commit}: erased {erased}." if done.commit else "There is nothing to erase."
    return message(done._asdict(), "\n".join([text, *done.notes]))
