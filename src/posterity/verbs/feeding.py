"""Observations from files, frames and pipes."""

from collections.abc import Sequence
from threading import Event

from posterity.engine.ledger import Ledger
from posterity.engine.write.commit import Change
from posterity.options.feeding import FeedOptions


def feed(ledger: Ledger, inputs: Sequence[object], stop: Event | None, options: FeedOptions) -> Change:
    from posterity.engine.ingest.feed import feed  # with the readers, which nothing else needs

    if options.get("cluster") is None:
        return feed(ledger, inputs, options, stop)
    from posterity.connectors.dask.cluster import on_cluster

    return feed(ledger, inputs, options, stop, on_cluster)
