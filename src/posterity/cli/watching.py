"""The command that reports a stream's events."""

import json
from collections.abc import Callable
from threading import Event
from typing import TYPE_CHECKING

from posterity.cli.app import Key, StreamName, command
from posterity.cli.fleets import ALERT
from posterity.cli.output import Output
from posterity.cli.signals import stopping
from posterity.errors import InputError
from posterity.options.watching import WatchOptions

if TYPE_CHECKING:
    from posterity import Store
    from posterity.verbs.watching.watch import Watch


class _Lines(Output):
    """Events are printed as they come, so that a watcher's place never passes one that has not been written out."""

    def __init__(self, start: Callable[[Event], Watch], once: bool) -> None:
        self._start, self._once = start, once

    def print(self, form: str) -> int:
        if form == "csv":
            raise InputError("`watch` prints JSON. For a table of the stored posteriors, use `history --as-believed`.")
        as_array, count, raised = self._once and form == "json", 0, False
        with stopping() as stop, self._start(stop) as events:
            for event in events:
                line = json.dumps(event.to_json())  # in ASCII, so no key can command a terminal
                print(f"{',' if count else '['}{line}" if as_array else line, flush=True)
                count, raised = count + 1, raised or event.event == "raised"
        if as_array:
            print("]" if count else "[]")
        return 128 + stop.signal if stop.signal else ALERT * raised


@command(
    "fleet --above 0.02 --name pager --post http://127.0.0.1:9000/alerts",
    "ab --verdict --name nightly --once",
    "errors --changed",
)
def watch(store: Store, stream: StreamName, key: Key = None, *, options: WatchOptions) -> Output:
    """Print a line of JSON for each new posterior, or alert. With --once, the exit status is 3 if any is raised."""
    return _Lines(lambda stop: store[stream].watch(key, stop=stop, **options), bool(options.get("once")))
