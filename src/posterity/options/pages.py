"""How much of a long result Python asks for."""

from typing import Annotated

from typing_extensions import TypedDict

from posterity.options.base import whole_from


class PageOptions(TypedDict, total=False):
    after: Annotated[int, whole_from(0)]
    start: Annotated[int, whole_from(0)]
    limit: Annotated[int, whole_from(0)]
    points: Annotated[int, whole_from(1)]
