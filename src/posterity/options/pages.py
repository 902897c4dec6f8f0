"""How much of a long result Python asks for."""

from typing import Annotated, TypedDict

from posterity.options.base import Help, whole_from


class PageOptions(TypedDict, total=False):
    after: Annotated[int, whole_from(0), Help("N", "Begin after the observation with this number.")]
    start: Annotated[int, whole_from(0), Help("N", "Begin at this commit.")]
    limit: Annotated[int, whole_from(0), Help("N", "At most so many rows.")]
    points: Annotated[int, whole_from(1), Help("N", "At most so many rows of each key.")]
