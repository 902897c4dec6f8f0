"""The options that pick which observations count."""

from datetime import date, timedelta
from typing import Annotated, TypedDict

from posterity.options.base import AS_GIVEN, Help, whole_from

Time = str | date
"""Text, a `datetime`, or a `date`, which stands for the whole day."""


class BelievedOption(TypedDict, total=False):
    as_believed: Annotated[
        bool, Help("", "Each step is what the store held then, so that a correction shows as a step.", bool)
    ]


class View(TypedDict, total=False):
    """Which observations count."""

    at: Annotated[int | None, whole_from(0), Help("N", "Only observations numbered up to N; 0 gives the prior.", int)]
    as_of: Annotated[
        int | Time | None, AS_GIVEN, Help("COMMIT|TAG|TIME", "What the store held then, before later corrections.")
    ]
    since: Annotated[Time | None, AS_GIVEN, Help("TIME", "Only observations at or after this time.")]
    until: Annotated[Time | None, AS_GIVEN, Help("TIME", "Only observations up to this time; a date is the whole day.")]
    half_life: Annotated[
        str | timedelta | None, AS_GIVEN, Help("SPAN", "Older observations count for less: 7d, 12h, 30m.")
    ]
