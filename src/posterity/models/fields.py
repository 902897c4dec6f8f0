"""The types of a spec's fields. Each reads what TOML, JSON, Python or the one-string form gives."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, ValidationError

from posterity.core.names import as_name
from posterity.core.numbers import number, plain
from posterity.errors import InputError, ModelError, listed, quoted

MOST_HYPOTHESES = 100_000
MOST_POINTS = 1_000_001
MOST_OUTCOMES = 10_000
MOST_CELLS = 50_000_000
"""The most numbers that one answer may need at once, such as keys times hypotheses."""


def check_cells(cells: float, what: str) -> None:
    if cells > MOST_CELLS:
        raise ModelError(
            f"That needs {cells:,.0f} {what} at once; the limit is {MOST_CELLS:,}. Ask for fewer, or for one key."
        )


def _number(value: object) -> float:
    if type(value) is float and math.isfinite(value):
        return value + 0.0  # never -0.0
    if isinstance(value, bool):
        raise ValueError(f"{quoted(value)} is not a number")
    return number(value) + 0.0


def _name(value: object) -> str:
    if type(value) is str and value.isascii() and 0 < len(value) <= 1000 and value == value.strip():
        return value
    try:
        return as_name(value, "name")
    except InputError as error:
        raise ValueError(error.message) from None


def items(value: object) -> Any:
    """A list, from text with commas between its items, an array, or one item alone."""
    if isinstance(value, str):
        return value.split(",")
    if isinstance(value, int | float):
        return [value]
    return value.tolist() if isinstance(value, np.ndarray) else value


def distinct[Listed: Iterable[object]](names: Listed) -> Listed:
    seen = set()
    for name in names:
        if name in seen:
            raise ValueError(f"{quoted(name)} is there twice")
        seen.add(name)
    return names


def pairs(value: object) -> Any:
    """A mapping by name, also from text such as `A:2,B:1`."""
    if isinstance(value, str):
        found = [item.rpartition(":")[::2] for item in value.split(",")]
        if not all(name for name, _ in found):
            raise ValueError(f"{quoted(value)} is not a list of NAME:NUMBER pairs")
    elif isinstance(value, Mapping):
        found = list(value.items())
    else:
        return value
    named = {_name(name): each for name, each in found}
    if len(named) < len(found):
        distinct(_name(name) for name, _ in found)
    return named


def for_each(value: object, names: Sequence[str], default: object = None) -> list[Any]:
    """A value for each name: from one for all, a list in their order, or a mapping (with a default, of only some)."""
    if isinstance(value, Mapping) or (isinstance(value, str) and ":" in value):
        named = pairs(value)
        if odd := named.keys() ^ set(names) if default is None else named.keys() - set(names):
            raise ValueError(f"the names should be {listed(names)}, and differ in {listed(sorted(odd))}")
        return [named.get(name, default) for name in names]
    found = items(value)
    if not isinstance(found, list | tuple) or len(found) not in (1, len(names)):
        raise ValueError(f"{quoted(value)} is neither one number, nor one for each of {listed(names)}")
    return list(found) * len(names) if len(found) == 1 else list(found)


Number = Annotated[float, BeforeValidator(_number)]
NonNegative = Annotated[Number, Field(ge=0)]
Positive = Annotated[Number, Field(gt=0)]
Probability = Annotated[Number, Field(ge=0, le=1)]
Spread = Annotated[Number, Field(ge=1e-150, le=1e150)]
"""A standard deviation, whose square and precision are floats too."""
Names = Annotated[tuple[Annotated[str, BeforeValidator(_name)], ...], BeforeValidator(items), AfterValidator(distinct)]
Weights = Annotated[dict[str, NonNegative], BeforeValidator(pairs)]


def explained(error: ValidationError, fields: Iterable[str]) -> str:
    """The first thing that pydantic found wrong, in our words. A misspelt field comes before the one it lacks."""
    first = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
    place = quoted(".".join(map(str, first["loc"])))
    if first["type"] == "extra_forbidden":
        own = (name for name in fields if name not in ("inherited", "per_unit", "within"))
        return f"there is no field {place}; its fields are {listed(own)}"
    if first["type"] == "missing":
        return f"it needs the field {place}"
    if first["type"] == "value_error":
        return (f"in {place}, " if first["loc"] else "") + str(first["ctx"]["error"]).rstrip(".")
    if side := {"greater_than_equal": "least", "less_than_equal": "most"}.get(first["type"]):
        return f"{place} is {quoted(first['input'])}, but should be at {side} {plain(*first['ctx'].values())}"
    if first["type"] == "too_short":
        return f"{place} is {quoted(first['input'])}, but needs {first['ctx']['min_length']} or more items"
    wanted = first["msg"].replace("Input should", "should").replace("dictionary", "table").replace("tuple", "list")
    return f"{place} is {quoted(first['input'])}, but {wanted[0].lower()}{wanted[1:]}"


def in_brief(value: object) -> str:
    """A field as the one-string form has it, or only its size if it is long."""
    if not isinstance(value, dict | list):
        return (
            plain(value) if isinstance(value, float) else str(value).lower() if isinstance(value, bool) else str(value)
        )
    cells = list(value.values() if isinstance(value, dict) else value)
    if len(cells) > 8 or any(isinstance(cell, dict | list) for cell in cells):
        return f"({len(cells):,})"
    names = [f"{name}:" for name in value] if isinstance(value, dict) else [""] * len(cells)
    return ",".join(name + in_brief(cell) for name, cell in zip(names, cells, strict=True))
