"""Numbers as people type them. Options are read with these, so nothing here loads numpy."""

import math
import re
from decimal import Decimal
from fractions import Fraction
from numbers import Real

from posterity.errors import InputError, quoted

_NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d{1,4})?|[+-]?\d{1,300}/\d{1,300}", re.ASCII)


def number(value: object) -> float:
    """A finite float from a number, or from text such as 0.75 or 3/4."""
    try:
        if isinstance(value, str) and _NUMBER.fullmatch(text := value.strip()):
            result = float(Fraction(text) if "/" in text else text)
        elif isinstance(value, float | int | Decimal | Real):
            result = float(value)
        else:
            result = float(bool(value)) if type(value).__name__ == "bool" else math.nan  # numpy's is no `Real`
    except ZeroDivisionError, OverflowError, ValueError:
        result = math.nan
    if not math.isfinite(result):
        raise InputError(f"{quoted(value)} is not a finite number")
    return result


def plain(value: float) -> str:
    """A float as a person would type it."""
    return repr(float(value)).removesuffix(".0")
