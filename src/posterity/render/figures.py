"""Numbers and small pictures, as text."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, Self

_BLOCKS = " ▁▂▃▄▅▆▇█"
_ENDS = 3  # letters kept at each end of a name that is cut around its differences


class Figure(float):
    """A number that prints to four digits, or to enough more to show a difference of `scale`."""

    text: str

    def __new__(cls, value: float | None, scale: float | None = None) -> Self:
        self = super().__new__(cls, math.nan if value is None else value)
        if not math.isfinite(self):
            self.text = "undefined"
            return self
        size = math.floor(math.log10(abs(self))) if self else 0
        digits = max(4, size - math.floor(math.log10(scale)) + 3) if scale and 0 < scale < math.inf else 4
        self.text = f"{self + 0.0:.{min(max(digits, size + 1 if size < 9 else 0), 16)}g}"
        return self

    def __str__(self) -> str:
        return self.text


def chance(value: float | None) -> Figure:
    """A probability, with the digits to tell 0.99999 from 1."""
    return Figure(value, 100 * (1 - value) if value and value < 1 - 1e-12 else None)


def width(ends: Mapping[str, Any]) -> float | None:
    return None if ends["lower"] is None or ends["upper"] is None else ends["upper"] - ends["lower"]


def interval(ends: Mapping[str, Any]) -> str:
    if ends["lower"] is None and ends["upper"] is None:
        return "undefined"
    return " to ".join(str(Figure(ends[end], width(ends))) for end in ("lower", "upper"))


def percent(level: float) -> str:
    return f"{100 * level:.10g}%"


def bar(share: float | None, length: int = 30) -> str:
    whole, eighths = divmod(round(share * length * 8) if share and share > 0 else 0, 8)
    return "█" * whole + " ▏▎▍▌▋▊▉"[eighths].strip()


def heights(shares: Iterable[float], floor: int = 0) -> str:
    """Shares from 0 to 1 as a row of blocks, at least `floor` high; blank where there is no share."""
    return "".join(_BLOCKS[floor + round(share * (8 - floor))] if 0 <= share <= 1 else " " for share in shares)


class Name(str):
    """A name as a narrow column shows it. A page has room for the `whole`."""

    whole: str

    def __new__(cls, short: str, whole: str) -> Self:
        self = super().__new__(cls, short)
        self.whole = whole
        return self


def clipped(text: str | None, length: int = 24) -> Name | None:
    """A long name without its middle, since names often differ only at their ends."""
    if text is None:
        return None
    return Name(text if len(text) <= length else f"{text[: length // 2]}…{text[1 - length // 2 :]}", text)


def clipped_apart(names: Iterable[str | None], length: int = 24) -> dict[str | None, Name | None]:
    """`clipped` of each name, except that those which would look alike keep the places where they differ."""
    found = {name: clipped(name, length) for name in names}
    alike: dict[str, list[str]] = {}
    for short in filter(None, found.values()):
        alike.setdefault(short, []).append(short.whole)
    for group in alike.values():
        if len(group) > 1:
            found.update(zip(group, _around_differences(group, length), strict=True))
    counts = Counter(found.values())
    return {name: Name(name, name) if name and counts[short] > 1 else short for name, short in found.items()}


def _first_difference(one: str, other: str) -> int:
    shorter = min(len(one), len(other))
    return next((at for at in range(shorter) if one[at] != other[at]), shorter)


def _around_differences(names: Sequence[str], length: int) -> Iterator[Name]:
    """Any two names first differ at a place where two neighbours in sorted order do."""
    places = {_first_difference(*pair) for pair in pairwise(sorted(names))}
    reach = max((length - 2 * _ENDS - 3) // (2 * len(places)), 1)
    kept = {at for place in places for at in range(place - reach, place + reach + 1)}
    for name in names:
        shown = kept | {*range(_ENDS), *range(len(name) - _ENDS, len(name))}
        letters = (letter if at in shown else "…" * (at - 1 in shown) for at, letter in enumerate(name))
        yield Name("".join(letters), name)


def clipped_all(names: Iterable[str | None], length: int = 24) -> list[Name | None]:
    """`clipped_apart`, for a column."""
    return list(map(clipped_apart(names := list(names), length).get, names))
