"""The ways to cut a log into steps: what `--every` says, and the step that each row falls in."""

from typing import Literal, NamedTuple

import numpy as np

from posterity.core import clock
from posterity.core.types import Ints
from posterity.engine.read.log import Log
from posterity.errors import InputError, quoted

PERIODS = ("hour", "day", "week", "month", "year")


class Span(NamedTuple):
    """Periods of one length in microseconds, of which one begins at `origin`."""

    length: int
    origin: int = 0


class Stride(NamedTuple):
    """Steps that end about every so many numbers, wherever a block's stored totals can stand for its rows."""

    numbers: int


Every = int | Literal["commit", "hour", "day", "week", "month", "year"] | Span | Stride
"""A number stands for so many of each key's own rows, in order of arrival."""


def read_every(every: object) -> Every:
    """What `--every` says."""
    if isinstance(every, str) and every.isascii() and every.isdigit() and len(every) < 19:
        every = int(every)
    if every is None or (isinstance(every, int | np.integer) and 0 < every < 2**63):
        return int(every or 1)
    if every not in (*PERIODS, "commit"):
        raise InputError(f"--every {quoted(every)} is not a positive number, {', '.join(PERIODS)} or commit.")
    return every  # type: ignore[return-value]


def by_time(every: Every) -> bool:
    return every in PERIODS or isinstance(every, Span)


def step_of(log: Log, every: Every, numbers: Ints, times: Ints) -> Ints:
    """Each row's step, by its number or its time. A plain number of rows is each key's own, so it isn't taken here."""
    if isinstance(every, Stride):
        return (numbers - 1) // every.numbers
    if isinstance(every, Span):
        return times + (every.length - 1 - (times - every.origin) % every.length)
    found: Ints = (
        log.commits_of(numbers) if every == "commit" else clock.periods(times, str(every), log.ledger.timezone)
    )
    return found
