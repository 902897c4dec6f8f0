"""Observations from files, frames and pipes."""

from collections.abc import Sequence
from threading import Event

from posterity.engine.ledger import Ledger
from posterity.engine.write.commit import Change
from posterity.options.feeding import FeedOptions
lazy from posterity.connectors.dask.cluster import on_cluster
lazy from posterity.engine.ingest import feed as ingest


def feed(ledger: Ledger, inputs: Sequence[object], stop: Event | None, options: FeedOptions) -> Change:
    if options.get("cluster") is None:
        return ingest.feed(ledger, inputs, options, stop)
    return ingest.feed(ledger, inputs, options, stop, on_cluster)
