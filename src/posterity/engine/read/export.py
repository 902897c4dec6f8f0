"""A view's observations as Arrow batches, which feed back to the same posteriors."""

from collections.abc import Iterator
from typing import Any

import numpy as np
lazy import pyarrow as pa

from posterity.core import progress
from posterity.core.rows import Rows
from posterity.engine.read.log import Log
from posterity.engine.read.times import decay, latest_time
from posterity.engine.read.views import Window


def batches(log: Log, window: Window) -> Iterator[Any]:
    """At least one batch, so that an empty view still has its columns."""
    selection = window.selection
    codes = np.arange(log.head.key_count) if selection.key is None else np.array([selection.key])
    names = pa.array(log.names_of(codes), pa.string())
    moment = latest_time(log, selection) if window.half_life else 0

    def batch(rows: Rows) -> Any:
        times = rows.full(rows.times)
        columns = {
            "number": rows.numbers,
            "commit": log.commits_of(rows.numbers),
            "time": pa.array(times, pa.timestamp("us", "UTC")),
            "key": names.take(rows.full(rows.keys) - (selection.key or 0)),
            "id": pa.nulls(rows.size, pa.string()) if rows.ids is None else rows.ids,
        }
        for column in log.model.columns:
            cells = column.filled(rows.columns[column.name])
            if column.kind == "label":
                cells = pa.array(column.labels, pa.string()).take(rows.full(cells).astype(np.int64))
            elif column.kind == "text":
                cells = pa.nulls(rows.size, pa.string()) if cells is None else cells
            columns[column.name] = rows.full(cells)
        if window.half_life:
            columns["half_life_weight"] = decay(moment - times, window.half_life)
        return pa.record_batch(columns)

    yield batch(log.ledger.format.unpack([]))
    for rows in log.live(selection):
        yield batch(rows.by_number())
        progress.advance("Exporting", int(rows.numbers.max()) / selection.last)
