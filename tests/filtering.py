"""Drives a filter through its contract, with no store."""

from itertools import pairwise

import numpy as np

from posterity.core.rows import Rows
from posterity.models.updater import Series

HOUR = 3_600_000_000
DAY = 24 * HOUR
START = 20513 * DAY  # 1 March 2026


def series(model, values, times=None, starts=(0,), timezone="UTC", **inputs):
    size = len(values)
    times = START + DAY * np.arange(size) if times is None else np.asarray(times, np.int64)
    rows = Rows(size, model.read({"value": values, **inputs}, many=True), times=times)
    return Series(model.checked(rows), np.array(starts, np.int64), timezone=timezone)


def believed(model, values, times=None, **inputs):
    return model.beliefs(model.fit(series(model, values, times, **inputs)))


def in_pieces(model, whole, rng, rounds=6):
    """The states after each key's rows are cut at random, with the states stored and read back between steps."""
    states, stops = model.init(len(whole.starts)), whole.starts + whole.lengths
    cuts = np.sort(rng.integers(whole.starts, stops + 1, (rounds, len(stops))), axis=0)
    for low, high in pairwise([whole.starts, *cuts, stops]):
        if len(keys := np.flatnonzero(high > low)):
            lengths = (high - low)[keys]
            rows = whole.rows.take(np.concatenate([np.arange(low[key], high[key]) for key in keys]))
            stepped = model.step(states.take(keys), Series(rows, np.cumsum(lengths) - lengths, timezone=whole.timezone))
            states = states.put(keys, model.init(1).from_blobs(stepped.to_blobs()))
    return states
