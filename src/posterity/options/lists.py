"""Options that take one value or many."""

from collections.abc import Iterable, Mapping


def as_list(given: object) -> list[object]:
    """The items of a list, an array or the like; or anything else, text and mappings too, as the only one."""
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str | bytes | Mapping) else [given]


def split_at_commas(given: object) -> list[object]:
    """The same, where text is itself a list."""
    return list(given.split(",")) if isinstance(given, str) else as_list(given)
