"""Arguments that take one value or many."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any


def as_list(given: object) -> list[Any]:
    """The items of a list, an array or the like; or anything else, text and mappings too, as the only one."""
    if isinstance(given, str | bytes | Mapping) or not isinstance(given, Collection | Iterator):
        return [given]
    items: Any = given
    return list(items if getattr(given, "ndim", 1) else items.flat)  # an array of no dimensions has one


def split_at_commas(given: object) -> list[Any]:
    """The same, where text is itself a list."""
    return given.split(",") if isinstance(given, str) else as_list(given)
