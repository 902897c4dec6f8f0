"""How a stream's inputs were last read, so that the next needs no options."""

from typing import Any

from posterity.engine.read.log import Log

Remembered = dict[str, Any]
"""JSON, as `Source.memory` gives it."""


class ReadingMemory:
    """The options under one name: "last" for the last feed, or a consumer's own."""

    def __init__(self, name: str = "last") -> None:
        self._name = name

    def recall(self, log: Log) -> Remembered | None:
        return log.tables.metadata_of("reading").get(self._name)

    def keep(self, log: Log, value: Remembered | None) -> None:
        """Store these, within a writer's transaction, if they are any others."""
        if value and value != self.recall(log):
            log.tables.remember("reading", self._name, value)
