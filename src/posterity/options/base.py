"""How an option is declared, and how a caller's options are validated: once, by pydantic, on the way in.

A group is a `TypedDict` of options that travel together. Each field is `Annotated` with a `Help`.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from numbers import Integral
from typing import Annotated, Any, NamedTuple, cast, get_type_hints

lazy from pydantic import TypeAdapter, ValidationError
lazy from pydantic_core import CoreSchema, ErrorDetails, core_schema

from posterity.core.numbers import number
from posterity.errors import InputError, listed, quoted


class Help(NamedTuple):
    """How an option is described. `parse` is the type that its text is read as; `list` means it may be repeated."""

    metavar: str
    text: str
    parse: type = str
    negatable: bool = False
    """Whether a flag has a `--no-` form."""


@dataclass(frozen=True)
class ReadBy:
    """Has pydantic read an option with a function, whose ValueError says what is wrong: "is not a number".

    pydantic's own `PlainValidator` would do, but importing it would slow `--help`.
    """

    function: Callable[[Any], object]

    def __get_pydantic_core_schema__(self, *_: object) -> CoreSchema:
        return core_schema.no_info_plain_validator_function(self.function)


AS_GIVEN = ReadBy(lambda value: value)
"""For an option that can be read only against a stream, as a time needs its zone."""


def finite(value: object) -> float:
    try:
        return number(value)
    except InputError:
        raise ValueError("is not a finite number, such as 0.9 or 7/17") from None


def positive(value: object) -> float:
    if (found := finite(value)) <= 0:
        raise ValueError("is not more than 0")
    return found


def probability(value: object) -> float:
    if not 0 < (found := finite(value)) < 1:
        raise ValueError("is not between 0 and 1. For 5%, give 0.05; for 95%, 0.95")
    return found


def whole_from(least: int, most: int = 2**63 - 1) -> ReadBy:
    def read(value: object) -> int:
        if isinstance(value, str) and value.isascii() and value.isdigit() and len(value) < 20:
            value = int(value)
        if not isinstance(value, Integral) or not least <= int(value) <= most:
            limits = f"from {least} to {most:,}" if most < 2**63 - 1 else f"of {least} or more"
            raise ValueError(f"is not a whole number {limits}")
        return int(value)

    return ReadBy(read)


Number = Annotated[float | None, ReadBy(finite)]
PositiveNumber = Annotated[float | None, ReadBy(positive)]
Probability = Annotated[float | None, ReadBy(probability)]


@cache
def helps(*groups: type) -> dict[str, Help]:
    """Each option's description, by its name."""
    return {
        name: next(mark for mark in hint.__metadata__ if isinstance(mark, Help))
        for group in groups
        for name, hint in get_type_hints(group, include_extras=True).items()
    }


def flag(name: str) -> str:
    """An option as the command line spells it, which is how every message is written."""
    return "--" + name.rstrip("_").replace("_", "-")


def check_names(given: Mapping[str, object], *groups: type) -> None:
    """Refuse a keyword that none of these groups has, as a plain signature would."""
    for name in given:
        if not any(name in group.__annotations__ for group in groups):
            known = [each for group in groups for each in group.__annotations__]
            raise InputError(f"There is no option {quoted(name)}. The options are {listed(known, 40)}.")


def validated[Group: Mapping[str, object]](group: type[Group], given: Mapping[str, object]) -> Group:
    """A caller's options with the types that their group declares. One that is None counts as not given."""
    check_names(given, group)
    if not (present := {name: value for name, value in given.items() if value is not None}):
        return cast(Group, present)
    try:
        return cast(Group, _adapter(group).validate_python(present))
    except ValidationError as error:
        first = error.errors()[0]
        name = str(first["loc"][0])
        raise InputError(f"{flag(name)} {quoted(present[name])} {_complaint(first)}.") from None


def only[Group: Mapping[str, object]](group: type[Group], options: Mapping[str, object]) -> Group:
    """Those of some validated options that belong to one group."""
    return cast(Group, {name: value for name, value in options.items() if name in group.__annotations__})


@cache
def _adapter(group: type) -> TypeAdapter[object]:
    return TypeAdapter(group)


def _complaint(error: ErrorDetails) -> str:
    if error["type"] == "value_error":
        return str(error["ctx"]["error"])
    return error["msg"].replace("Input should", "should").replace("'", '"')
