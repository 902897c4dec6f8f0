"""A request's options, read and described from the groups that the command line's flags come from."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypedDict

from starlette.datastructures import QueryParams

from posterity.errors import InputError, quoted
from posterity.options.base import Help, ReadBy, check_names, helps, only, validated, whole_from
from posterity.web import limits

Options = dict[str, Any]
"""Keywords for one of a stream's verbs, which validates them."""

_TYPES: dict[type, dict[str, object]] = {
    int: {"type": "integer", "minimum": 0},
    bool: {"type": "boolean"},
    list: {"type": "array", "items": {"type": "string"}},
}


class OneStream(TypedDict, total=False):
    stream: Annotated[str, Help("NAME", "The stream to show.")]


class Stepping(TypedDict, total=False):
    step: Annotated[int, whole_from(0), Help("N", "What was believed when that observation had just arrived.", int)]


class OneKey(TypedDict, total=False):
    key: Annotated[str, Help("KEY", "Only this key.")]


class Page(TypedDict, total=False):
    limit: Annotated[
        int,
        whole_from(1, limits.MOST_PAGE_ROWS),
        Help("N", f"Rows in a page ({limits.PAGE_ROWS:,}; at most {limits.MOST_PAGE_ROWS:,}).", int),
    ]
    after: Annotated[
        int,
        whole_from(0, 10**18),
        Help("N", "Where the last page ended. Its Link header gives the next page's address.", int),
    ]


class EveryOption(TypedDict, total=False):
    every: Annotated[str, Help("N|PERIOD|commit", "The steps of a history: N rows; hour, day, week, month or year.")]


class ChoiceSeed(TypedDict, total=False):
    seed: Annotated[int, whole_from(0), Help("N", "For a choice that can be repeated.", int)]


class Features(TypedDict, total=False):
    feature: Annotated[list[str], Help("NAME=X", "A regression's feature; may be repeated.", list)]


class Posting(TypedDict, total=False):
    overlap: Annotated[Literal["replace"], Help("replace", "An id that is stored with other content is corrected.")]


class AsOf(TypedDict, total=False):
    as_of: Annotated[str, Help("COMMIT|TAG|TIME", "As they were then.")]


def _numbers(given: object) -> list[object]:
    several = given if isinstance(given, list) else [given]
    return [whole_from(0).function(str(each)) for each in several]


class Retracting(TypedDict, total=False):
    commit: Annotated[list[int], ReadBy(_numbers), Help("N", "What this commit added; may be repeated.", list)]
    number: Annotated[list[int], ReadBy(_numbers), Help("N", "The observation so numbered; may be repeated.", list)]
    id: Annotated[list[str | int] | str | int, Help("ID", "The observation with this id; may be repeated.", list)]
    unit: Annotated[
        list[str | int] | str | int, Help("UNIT", "This unit's events, later ones too; may be repeated.", list)
    ]
    key: Annotated[str | int, Help("KEY", "Only this key's.")]
    since: Annotated[str | float, Help("TIME", "Those at or after this time.")]
    until: Annotated[str | float, Help("TIME", "Those up to this time.")]
    note: Annotated[str, Help("TEXT", "A note to keep with the commit.")]


def described(*groups: type) -> list[dict[str, object]]:
    """As OpenAPI has them."""
    return [
        {"name": name, "in": "query", "description": each.text, "schema": _TYPES.get(each.parse, {"type": "string"})}
        for name, each in helps(*groups).items()
    ]


def options(query: QueryParams, *groups: type, body: Mapping[str, object] | None = None) -> Options:
    """Those that were given. An unknown one is refused, since a misspelt view would answer another question.

    As on the command line, flags and whole numbers get their types here, and the rest stays text for the verb.
    """
    known, found = helps(*groups), {name.replace("-", "_"): value for name, value in (body or {}).items()}
    check_names(found, *groups)
    in_body = set(found)
    for given, text in query.multi_items():
        check_names({(name := given.replace("-", "_")): text}, *groups)
        if known[name].parse is list and name not in in_body:
            found.setdefault(name, []).append(text)  # type: ignore[attr-defined]
        elif name in found:
            raise InputError(f"The option {quoted(name)} is given twice. Keep one.")
        else:
            found[name] = text or "true" if known[name].parse is bool else text
    typed = {name: value for name, value in found.items() if known[name].parse in (int, bool)}
    for group in groups:
        found |= validated(group, only(group, typed))
    return found
