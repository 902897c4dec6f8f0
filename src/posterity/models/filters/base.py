"""What the filters share: rows in order of time, spans of time or of observations, and no half-life."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import timedelta
from typing import Annotated

import numpy as np
from pydantic import PlainValidator

from posterity.core.clock import duration
from posterity.core.numbers import number, plain
from posterity.errors import InputError, ModelError, quoted
from posterity.models.base import Row
from posterity.models.columns import Rule
from posterity.models.updater import Series, Updater

MOST_REPEATS = 100_000
"""The largest `count` of a row whose observations are each a step of their own."""


class Filter(Updater):
    """A model whose unknown moves, so that its posterior is for the time of a key's last observation."""

    ordered = True

    def check_weighting(self, what: str) -> None:
        raise ModelError(
            f"A {self.kind} model can't take a {what}: it already works out how much old observations still count. "
            f"Leave the {what} out."
        )


def repeat_rules(row: Row) -> Iterator[Rule]:
    yield "count", row["count"] <= MOST_REPEATS, f"is past the limit of {MOST_REPEATS:,} steps for one row"


def one_by_one(series: Series) -> Series:
    """With a row for each observation. A key whose rows all have a count of 0 is left with none."""
    rows = series.rows
    if np.all(rows.columns["count"] == 1):
        return series
    counts = rows.full(rows.columns["count"]).astype(np.int64)
    repeated = rows.take(np.repeat(np.arange(rows.size), counts))
    repeated = replace(repeated, columns=repeated.columns | {"count": 1.0})
    return replace(series, rows=repeated, starts=(np.cumsum(counts) - counts)[series.starts])


def read_span(given: object) -> str | float:
    """A number of observations, as a float; or a length of time, as text that `duration` reads."""
    if isinstance(given, timedelta | np.timedelta64):
        return f"{plain(duration(given) / 1e6)}s"
    try:
        return number(given)
    except InputError:
        duration(str(given))
        return str(given).strip()


def _read_duration(given: object) -> str:
    if not isinstance(span := read_span(given), str):
        raise ValueError(f"{quoted(given)} needs its unit, as in 30m, 12h or 7d")
    return span


Span = Annotated[str | float, PlainValidator(read_span)]
Duration = Annotated[str, PlainValidator(_read_duration)]


def steps_ahead(given: Mapping[str, object], step: float | None) -> float:
    """How many steps a prediction looks ahead. A `step` is so many microseconds, or None for one observation."""
    if (ahead := given.get("ahead")) is None:
        return 1.0
    if isinstance(span := read_span(ahead), str):
        if step is None:
            raise InputError(f"This model counts observations, so --ahead is a number of them, not {quoted(ahead)}.")
        return duration(span) / step
    if span < 0:
        raise InputError(f"--ahead can't be negative, as {quoted(ahead)} is. For the past, use --until.")
    if span and step is not None:
        raise InputError(f"This model goes by time, so --ahead needs a unit, as in {plain(span)}d or {plain(span)}h.")
    return span
