"""How a number may be written in a cell: with either decimal mark, thousands separators and a currency sign.

The patterns mean the same to Python, which reads one cell here, and to Arrow, which reads whole columns with them.
"""

import math
import re
from collections.abc import Callable

from posterity.core.numbers import plain
from posterity.errors import InputError, quoted

MARKS = {".": "a decimal point", ",": "a decimal comma"}

_GAPS = " \xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000"
_SPACE = f"[\t-\r{_GAPS}]"
_SIGNS = "$¢£¤¥֏؋৳฿៛₠-₿﷼﹩＄￠￡￥￦"
_CURRENCY = f"(?:[A-Z]{{0,2}}[{_SIGNS}]|USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|CNY|SEK|NOK|DKK|PLN|BRL|kr\\b|zł)"
_BARE = re.compile(r"[-+]?[0-9]+(\.[0-9]+)?")


def _pattern(mark: str) -> str:
    group = "[,]" if mark == "." else "[.]"
    grouped = [rf"[1-9]\d{{0,2}}(?:{each}\d{{3}})+" for each in (group, f"[{_GAPS}]", "['’]")]
    whole = "|".join([r"\d+", *grouped, rf"[1-9]\d?(?:{group}\d\d)+{group}\d{{3}}"])  # the last is India's 1,00,000
    number = rf"(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)"
    priced = rf"(?:{_CURRENCY}{_SPACE}*{number}|{number}(?:{_SPACE}*{_CURRENCY})?)"
    forms = (
        rf"[-+−]?{priced}",
        rf"[-+−]?{number}[eE][-+]?\d+",
        rf"{_CURRENCY}{_SPACE}*(?:[-+−]{number}|\({number}\))",
        rf"\({priced}\)",  # as accountants write a loss
    )
    return f"^{_SPACE}*(?:{'|'.join(forms)}){_SPACE}*$"


PATTERNS = {mark: _pattern(mark) for mark in MARKS}
MINUS = "[−(]"
ORNAMENTS = f"{_CURRENCY}|{_SPACE}|['’)]"
"""What is dropped from a cell that fits a pattern, to leave a plain number."""


def under_mark(text: str, mark: str) -> float | None:
    """A cell's finite number under one decimal mark, if it is one."""
    if not re.fullmatch(PATTERNS[mark], text, re.ASCII):
        return None
    text = re.sub(MINUS, "-", re.sub(ORNAMENTS, "", text, flags=re.ASCII))
    value = float(text.replace("," if mark == "." else ".", "").replace(",", "."))
    return value if math.isfinite(value) else None


def presumed_mark(text: str, usual: str, is_whole: Callable[[], bool]) -> str | None:
    """The mark for a cell such as 1,234 where nothing else shows it; None if it is in doubt."""
    return usual if (usual == "." and "." in text) or (usual not in text and is_whole()) else None


def either_reading(text: str) -> str:
    return " or ".join(plain(under_mark(text, mark) or 0) for mark in MARKS)


def numeral(text: str, is_whole: Callable[[], bool]) -> float:
    """One cell's number, as a column of that cell alone is read."""
    if len(text) < 300 and _BARE.fullmatch(text):
        return float(text)
    point, comma = (under_mark(text, mark) for mark in MARKS)
    if point is not None and comma not in (None, point) and not presumed_mark(text, ".", is_whole):
        raise InputError(f"{quoted(text)} may be {either_reading(text)}. Write it as one of those")
    if (value := comma if point is None else point) is None:
        raise InputError(f"{quoted(text)} is not a finite number")
    return value
