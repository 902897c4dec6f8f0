"""Observations from a broker."""

from threading import Event

from posterity.engine.ledger import Ledger
from posterity.errors import in_callers_terms
from posterity.options.consuming import ConsumeOptions
lazy from posterity.connectors.redis import consumer
lazy from posterity.connectors.redis.consumer import Consumed, Consumer, Reject


def consume(ledger: Ledger, url: str, stop: Event | None, options: ConsumeOptions) -> Consumed:
    return Consumer(ledger, url, options, stop or Event()).run()


def rejects(ledger: Ledger) -> list[Reject]:
    with ledger.reading() as log:
        found = consumer.rejects(log)
    return [each._replace(reason=in_callers_terms(each.reason), fields=[*map(_legible, each.fields)]) for each in found]


def _legible(text: str) -> str:
    """With any bytes that are not UTF-8 spelled out."""
    return text.encode(errors="surrogateescape").decode(errors="backslashreplace")
