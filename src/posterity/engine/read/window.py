"""A view's options, once they are resolved against the log."""

from typing import NamedTuple

from posterity.engine.read.block_index import Selection


class Window(NamedTuple):
    selection: Selection
    commit: int
    """The commit that it reaches: the one that holds `at`, else `as_of`, else the latest."""
    half_life: int | None
