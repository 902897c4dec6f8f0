"""Commands that read from a broker."""

from typing import TYPE_CHECKING, Annotated

import typer

from posterity.cli.app import StreamName, command
from posterity.cli.output import Output
from posterity.cli.signals import stopping
from posterity.cli.writes import Model, Timezone, of_change
from posterity.core.results import Result
from posterity.options.consuming import ConsumeOptions

if TYPE_CHECKING:
    from posterity import Store


@command("clicks redis://127.0.0.1:6379", "ab redis://127.0.0.1:6379 --source events --value bought --key arm --once")
def consume(
    store: Store,
    stream: StreamName,
    url: Annotated[str, typer.Argument(metavar="URL", help="The Redis or Valkey server.")],
    model: Model = None,
    timezone: Timezone = None,
    *,
    options: ConsumeOptions,
) -> Output:
    """Add the entries of a Redis stream as they arrive, each once."""
    with stopping() as stop:
        change = store.stream(stream, model, timezone=timezone).consume(url, stop=stop, **options)
    return of_change(change, stop)


@command("clicks")
def rejects(store: Store, stream: StreamName) -> Result:
    """List the entries that `consume` set aside, and why."""
    return store[stream].rejects()
