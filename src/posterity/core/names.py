"""Keys, ids, tags, labels and streams' names: how each is stored, and how it is matched.

Options are read with these, so nothing here loads numpy.
"""

import json
import unicodedata
from datetime import date
from typing import Any

from posterity.core.numbers import plain
from posterity.errors import InputError, quoted

LONGEST_NAME = 1000
"""Characters in a key, an id, a tag or a stream's name."""
_PYTHONS = {"b": "bool", "f": "float64", "M": "M8[us]"}
"""For some kinds of numpy scalar, the type whose item is Python's bool, float or datetime."""


def text_of(cell: Any) -> str | None:
    """Any cell as text, as JSON would spell it, with 7.0 as 7. A null, a NaN or a NaT is None."""
    if isinstance(cell, str) or cell is None:
        return cell
    if type(cell).__module__ == "numpy" and getattr(cell, "shape", None) == () and cell.dtype.kind in _PYTHONS:
        return text_of(cell.astype(_PYTHONS[cell.dtype.kind]).item())
    if isinstance(cell, bool):
        return "true" if cell else "false"
    if isinstance(cell, float):
        return None if cell != cell else plain(cell)
    if isinstance(cell, bytes):
        return cell.decode(errors="surrogateescape")
    try:
        if isinstance(cell, dict | list):
            return json.dumps(cell, default=str, ensure_ascii=False)
        text = cell.isoformat().removesuffix("T00:00:00") if isinstance(cell, date) else str(cell)
    except ValueError, TypeError, RecursionError:  # such as an integer of thousands of digits
        return "\0"
    return None if text in ("NaT", "<NA>") else text


def checked_text(text: object, what: str, longest: int = 100_000) -> str:
    """Text that every store can hold."""
    text = str(text)
    if len(text) > longest:
        raise InputError(f"The {what} {quoted(text)} is longer than {longest:,} characters.")
    if not text.isprintable() and ("\0" in text or any("\ud800" <= each <= "\udfff" for each in text)):
        raise InputError(f"The {what} {quoted(text)} holds a NUL, or bytes that are not text.")
    return text


def optional_name(name: object, what: str) -> str | None:
    """An observation's key or id as it is stored; None for a null of any kind."""
    if type(name) is not str:
        if isinstance(name, dict | list):
            raise InputError(f"The {what} {quoted(text_of(name))} is not a single value.")
        if (name := text_of(name)) is None:
            return None
    if not (text := checked_text(tidy(name), what, LONGEST_NAME)):
        raise InputError(f"The {what} {quoted(name)} is blank.")
    return text


def as_name(name: object, what: str) -> str:
    """The same for a name that must be given, such as a tag's or a stream's."""
    if (text := optional_name(name, what)) is None:
        raise InputError(f"The {what} {quoted(name)} is missing.")
    return text


def tidy(text: str) -> str:
    """A key, an id or a label as it is stored: accents composed, no outer spaces."""
    return unicodedata.normalize("NFC", text.strip())


def folded(text: str) -> str:
    """A name as it is matched: whatever its case and spacing."""
    return " ".join(tidy(text).casefold().split())


def comparable(text: str) -> str:
    """A label or a filter's text as it is matched: folded, and with 2.0 as 2."""
    whole, point, rest = (text := folded(text)).partition(".")
    return whole if point and not rest.strip("0") and whole.lstrip("-").isdigit() else text
