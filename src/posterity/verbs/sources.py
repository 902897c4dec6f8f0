"""Observations from a broker."""

from __future__ import annotations

from threading import Event
from typing import TYPE_CHECKING

from posterity.engine.ledger import Ledger
from posterity.errors import in_callers_terms
from posterity.options.consuming import ConsumeOptions

if TYPE_CHECKING:
    from posterity.connectors.redis.consumer import Consumed, Reject


def consume(ledger: Ledger, url: str, stop: Event | None, options: ConsumeOptions) -> Consumed:
    from posterity.connectors.redis.consumer import Consumer  # with the readers, which little else needs

    return Consumer(ledger, url, options, stop or Event()).run()


def rejects(ledger: Ledger) -> list[Reject]:
    from posterity.connectors.redis.consumer import rejects

    with ledger.reading() as log:
        found = rejects(log)
    return [each._replace(reason=in_callers_terms(each.reason), fields=[*map(_legible, each.fields)]) for each in found]


def _legible(text: str) -> str:
    """With any bytes that are not UTF-8 spelled out."""
    return text.encode(errors="surrogateescape").decode(errors="backslashreplace")
