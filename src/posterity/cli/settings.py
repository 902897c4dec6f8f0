"""The command that says what a stream is for."""

from typing import TYPE_CHECKING

from posterity.cli.app import StreamName, command
from posterity.core.results import Result
from posterity.options.settings import ConfigureOptions

if TYPE_CHECKING:
    from posterity import Store


@command("crashes --lower-is-better --control old --label 'crashes a session'", "ab --clear margin", "ab")
def configure(store: Store, stream: StreamName, *, options: ConfigureOptions) -> Result:
    """Store what a stream is for, which other commands then use; or show it."""
    return store[stream].configure(**options)
