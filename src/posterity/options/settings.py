"""What a stream is for: the options that `configure` stores, and that `new` takes too."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, TypedDict

from posterity.core.lists import as_list
from posterity.core.names import as_name, tidy
from posterity.errors import InputError
from posterity.options.base import AS_GIVEN, Help, ReadBy, positive
from posterity.options.view import View

NAMES = ("direction", "control", "split", "margin", "label")
"""The settings, as `--clear` names them."""


DIRECTION = "lower_is_better"
"""How the direction is stored: as true, as false, or not at all."""


def described(name: str, value: object) -> str:
    """A stored setting in words."""
    if name == DIRECTION:
        return "no direction" if value is None else f"{'lower' if value else 'higher'} is better"
    if isinstance(value, dict):
        value = ",".join(f"{arm}={share:g}" for arm, share in value.items())
    elif isinstance(value, list):
        value = "/".join(f"{share:g}" for share in value)
    return f"no {name}" if value is None else f"{name}: {value}"


def read_name(value: object) -> str:
    try:
        return as_name(value, "key")
    except InputError:
        raise ValueError("is not a name") from None


def read_margin(value: object) -> float | str:
    if isinstance(value, str) and value.strip().endswith("%"):
        return f"{positive(value.strip()[:-1]):.15g}%"
    return positive(value)


def read_split(value: object) -> dict[str, float] | list[float]:
    if isinstance(value, str):
        value = (value if "=" in value else value.replace("/", ",").replace(":", ",")).split(",")
    items = [f"{key}={share}" for key, share in value.items()] if isinstance(value, Mapping) else as_list(value)
    arms, _, texts = zip(*(str(item).rpartition("=") for item in items or [""]), strict=True)
    try:
        shares = list(map(positive, texts))
    except ValueError:
        shares = []
    named = dict(zip(map(tidy, arms), shares, strict=False))
    if len(shares) < 2 or (any(arms) and (len(named) < len(shares) or "" in named)):
        raise ValueError("is not a share above 0 for each of two arms or more, such as 50/50 or control=90,b=10")
    return named if any(arms) else shares


def _names(value: object) -> list[str]:
    given = [str(each).replace("_", "-") for each in as_list(value)]
    names = ["direction" if each in ("lower-is-better", "higher-is-better") else each for each in given]
    if not {*names} <= {*NAMES, "all"}:
        raise ValueError(f"is not one of {', '.join(NAMES)} or all")
    return list(NAMES) if "all" in names else names


class ControlOption(TypedDict, total=False):
    control: Annotated[str | None, ReadBy(read_name), Help("KEY", "The arm that the others are set against.")]


class Direction(TypedDict, total=False):
    lower_is_better: Annotated[bool, Help("", "The best arm is the lowest, as with deaths or delays.", bool)]
    higher_is_better: Annotated[bool, Help("", "The best arm is the highest, as with sales or cures.", bool)]


class MarginOption(TypedDict, total=False):
    margin: Annotated[
        float | str | None,
        ReadBy(read_margin),
        Help("X|X%", "The largest difference that doesn't matter, such as 0.002 or 5%."),
    ]


class SplitOption(TypedDict, total=False):
    split: Annotated[
        Mapping[str, float] | Sequence[float] | str | None,
        ReadBy(read_split),
        Help("SHARES", "The intended split, as 50/50 or control=90,b=10; no verdict if the sizes disagree."),
    ]


class SettingOptions(Direction, ControlOption, SplitOption, MarginOption, total=False):
    label: Annotated[str | None, AS_GIVEN, Help("TEXT", "What is measured, in words.")]


class NewOptions(SettingOptions, View, total=False):
    pass


class ConfigureOptions(SettingOptions, total=False):
    clear: Annotated[
        Iterable[str] | str | None,
        ReadBy(_names),
        Help("NAME", f"Unset {', '.join(NAMES)} or all; may be repeated.", list),
    ]
    note: Annotated[str | None, AS_GIVEN, Help("TEXT", "A note to keep with the commit.")]
    as_of: Annotated[int | str | None, AS_GIVEN, Help("COMMIT|TAG|TIME", "Show the settings as they were then.")]
