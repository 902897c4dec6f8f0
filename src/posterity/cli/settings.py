"""The command that says what a stream is for."""

from typing import TYPE_CHECKING

from posterity.cli.app import StreamName, command
from posterity.cli.output import Output, message
from posterity.errors import printable, quoted
from posterity.options.settings import ConfigureOptions

if TYPE_CHECKING:
    from posterity import Store


@command("crashes --lower-is-better --control old --label 'crashes a session'", "ab --clear margin", "ab")
def configure(store: "Store", stream: StreamName, *, options: ConfigureOptions) -> Output:
    """Store what a stream is for, which other commands then use; or show it."""
    found = store[stream].configure(**options)
    lines = [f"  {printable(line)}" for line in found.in_words()]
    title = f"Stream {quoted(found.stream)} has {'these' if lines else 'no'} settings as of commit {found.commit}"
    return message(found.to_json(), "\n".join([title + (":" if lines else "."), *lines]))
