"""Numbers as they are written in files: with either decimal mark, thousands separators and currency signs."""

from contextlib import suppress
from typing import Any

import numpy as np

from posterity.core.arrays import both, holds, parts, present, take, to_numpy
from posterity.core.lazy import pa, pc

MARKS = {".": "a decimal point", ",": "a decimal comma"}

_SPACE = r"[\s\pZ]*"
_CURRENCY = r"(?:[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|CNY|SEK|NOK|DKK|PLN|BRL|kr\b|zł)"


def _pattern(mark: str) -> str:
    group = "[,]" if mark == "." else "[.]"
    grouped = [rf"[1-9]\d{{0,2}}(?:{each}\d{{3}})+" for each in (group, r"\pZ", "['’]")]
    whole = "|".join([r"\d+", *grouped, rf"[1-9]\d?(?:{group}\d\d)+{group}\d{{3}}"])  # the last is India's 1,00,000
    number = rf"(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)"
    priced = rf"(?:{_CURRENCY}{_SPACE}{number}|{number}(?:{_SPACE}{_CURRENCY})?)"
    forms = (
        rf"[-+−]?{priced}",
        rf"[-+−]?{number}[eE][-+]?\d+",
        rf"{_CURRENCY}{_SPACE}(?:[-+−]{number}|\({number}\))",
        rf"\({priced}\)",  # as accountants write a loss
    )
    return f"^{_SPACE}(?:{'|'.join(forms)}){_SPACE}$"


_PATTERNS = {mark: _pattern(mark) for mark in MARKS}


def floats(cells: Any) -> tuple[Any, Any]:
    """Arrow numbers or booleans as floats, and where they are finite (None: everywhere)."""
    if cells.type == pa.bool_():
        return to_numpy(cells, bool).astype(np.float64), present(cells)
    values = to_numpy(cells.cast(pa.float64(), safe=False), np.float64)
    finite = np.isfinite(values)
    return values, both(None if finite.all() else finite, present(cells))


def _pointed(cells: Any, mark: str) -> Any:
    return cells if mark == "." else pc.replace_substring(cells, ",", ".")


def numbers(cells: Any, mark: str) -> tuple[Any, Any]:
    """Arrow strings as floats under a decimal mark, and where they are finite numbers."""
    other = "," if mark == "." else "."
    values, fits = np.zeros(len(cells)), np.ones(len(cells), bool)
    if other.encode() not in parts(cells)[1]:
        with suppress(pa.ArrowInvalid):
            _pointed(cells[:100], mark).cast(pa.float64())  # a cast is slow to fail, since it goes on to the end
            values, finite = floats(_pointed(cells, mark).cast(pa.float64()))
            return values, both(fits, finite)
    fits = holds(pc.match_substring_regex(cells, _PATTERNS[mark]))
    good = _pointed(pc.replace_substring(cells if fits.all() else take(cells, np.flatnonzero(fits)), other, ""), mark)
    if parts(good)[1].translate(None, b"0123456789.+-"):
        good = pc.replace_substring(pc.replace_substring(good, "−", "-"), "(", "-")
        good = pc.replace_substring_regex(good, rf"{_CURRENCY}|[\s\pZ'’)]", "")
    values[fits] = floats(good.cast(pa.float64()))[0]
    return values, fits & np.isfinite(values)
