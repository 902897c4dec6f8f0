"""Observations from a broker."""

from __future__ import annotations

from threading import Event
from typing import TYPE_CHECKING, Unpack

from posterity.connectors.options import Consuming
from posterity.options import check_names
from posterity.stream.core import Core

if TYPE_CHECKING:
    from posterity.connectors.consumer import Consumed, Reject


class Sources(Core):
    def consume(self, url: str, *, stop: Event | None = None, **options: Unpack[Consuming]) -> Consumed:
        """Commit the entries of a Redis or Valkey stream as they arrive, each once, until `stop` is set.

        Bad entries, lost ones and outages are reported to the logger "posterity", and don't stop it.
        """
        from posterity.connectors.consumer import Consumer  # with the readers, which little else needs

        check_names(options, Consuming)
        given = {name: value for name, value in options.items() if value is not None}
        return Consumer(self._ledger, url, given, stop or Event()).run()

    def rejects(self) -> list[Reject]:
        """The entries that `consume` has set aside, and the places where some were lost."""
        from posterity.connectors.consumer import rejects

        with self._ledger.reading() as log:
            return [each._replace(fields=list(map(_legible, each.fields))) for each in rejects(log)]


def _legible(text: str) -> str:
    """With any bytes that are not UTF-8 spelled out."""
    return text.encode(errors="surrogateescape").decode(errors="backslashreplace")
