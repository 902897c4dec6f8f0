"""The options that make a new stream count units, and not rows. They become fields of its model."""

from datetime import timedelta
from typing import Annotated, TypedDict

from posterity.options.base import AS_GIVEN, Help


class UnitOptions(TypedDict, total=False):
    per_unit: Annotated[
        str | None, Help("max|sum|mean|first|last", "Each unit's events make one observation, in this way.")
    ]
    within: Annotated[
        str | timedelta | None, AS_GIVEN, Help("SPAN", "A unit's events count for this long after its start, as 7d.")
    ]
