"""Arguments that take one value or many."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any


def as_list(given: object) -> list[Any]:
    """The items of a list, an array or the like; or anything else, text and mappings too, as the only one."""
    if isinstance(given, str | bytes | Mapping) or getattr(given, "ndim", 1) == 0:
        return [given]
    return list(given) if isinstance(given, Collection | Iterator) else [given]


def split_at_commas(given: object) -> list[Any]:
    """The same, where text is itself a list."""
    return given.split(",") if isinstance(given, str) else as_list(given)
