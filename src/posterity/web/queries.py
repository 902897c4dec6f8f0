"""Query parameters, read and described from the option groups that the command line's flags come from."""

import re
from typing import Annotated, Any, TypedDict

from starlette.requests import Request

from posterity.errors import InputError, quoted
from posterity.options.base import Help, check_names, helps
from posterity.web import limits

_FLAGS = {"": True, "true": True, "1": True, "false": False, "0": False}
_TYPES: dict[type, dict[str, Any]] = {
    int: {"type": "integer", "minimum": 0},
    bool: {"type": "boolean"},
    list: {"type": "array", "items": {"type": "string"}},
}


class OneStream(TypedDict, total=False):
    stream: Annotated[str, Help("NAME", "The stream to show.")]


class OneKey(TypedDict, total=False):
    key: Annotated[str, Help("KEY", "Only this key.")]


class Page(TypedDict, total=False):
    limit: Annotated[int, Help("N", f"Rows in a page ({limits.PAGE_ROWS:,}; at most {limits.MOST_PAGE_ROWS:,}).", int)]
    after: Annotated[int, Help("N", "Where the last page ended. Its Link header gives the next page's address.", int)]


def described(*groups: type) -> list[dict[str, Any]]:
    """As OpenAPI has them."""
    return [
        {"name": name, "in": "query", "description": each.text, "schema": _TYPES.get(each.parse, {"type": "string"})}
        for name, each in helps(*groups).items()
    ]


def options(request: Request, *groups: type) -> dict[str, Any]:
    """Those that were given. An unknown one is refused, since a misspelt view would answer another question."""
    known, found = helps(*groups), dict[str, Any]()
    for given, text in request.query_params.multi_items():
        check_names({(name := given.replace("-", "_")): text}, *groups)
        if known[name].parse is list:
            found.setdefault(name, []).append(text)
        elif name in found:
            raise InputError(f"The option {quoted(name)} is given twice. Keep one.")
        else:
            found[name] = _parsed(name, text, known[name].parse)
    return found


def _parsed(name: str, text: str, kind: type) -> Any:
    if kind is bool:
        if text.lower() not in _FLAGS:
            raise InputError(f"The option {quoted(name)} is true or false, not {quoted(text)}.")
        return _FLAGS[text.lower()]
    if kind is int:
        if not re.fullmatch(r"[0-9]{1,18}", text):
            raise InputError(f"The option {quoted(name)} is a whole number of at most 18 digits, not {quoted(text)}.")
        return int(text)
    return text
