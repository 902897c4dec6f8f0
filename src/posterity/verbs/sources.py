"""Observations from a broker."""

from __future__ import annotations

from threading import Event
from typing import TYPE_CHECKING

from posterity.engine.ledger import Ledger
from posterity.options.consuming import ConsumeOptions

if TYPE_CHECKING:
    from posterity.connectors.redis.consumer import Consumed, Reject


def consume(ledger: Ledger, url: str, stop: Event | None, options: ConsumeOptions) -> Consumed:
    from posterity.connectors.redis.consumer import Consumer  # with the readers, which little else needs

    return Consumer(ledger, url, dict(options), stop or Event()).run()


def rejects(ledger: Ledger) -> list[Reject]:
    from posterity.connectors.redis.consumer import rejects

    with ledger.reading() as log:
        return [each._replace(fields=list(map(_legible, each.fields))) for each in rejects(log)]


def _legible(text: str) -> str:
    """With any bytes that are not UTF-8 spelled out."""
    return text.encode(errors="surrogateescape").decode(errors="backslashreplace")
