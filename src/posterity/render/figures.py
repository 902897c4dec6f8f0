"""Numbers and small pictures, as text."""

import math
import os
from collections.abc import Iterable, Mapping
from typing import Any, Self

_BLOCKS = " ▁▂▃▄▅▆▇█"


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


def clipped_apart(names: Iterable[str | None], length: int = 24) -> dict[str | None, str | None]:
    """`clipped` of each name, except that those which would look alike show where they differ."""
    alike: dict[str | None, list[Any]] = {}
    for name in dict.fromkeys(names):
        alike.setdefault(clipped(name, length), []).append(name)
    found: dict[str | None, str | None] = {}
    for short, group in alike.items():
        if len(group) == 1:
            found[group[0]] = short
            continue
        start = max(len(os.path.commonprefix(group)) - length // 3, 0)  # noqa: RUF071 (these are no paths)
        parts = [f"…{name[start : start + length - 2]}…" for name in group]
        numbered = [f"{part[:-3]}…{at}" for at, part in enumerate(parts, 1)]
        found |= zip(group, parts if len(set(parts)) == len(parts) else numbered, strict=True)
    return found


def clipped_all(names: Iterable[str | None], length: int = 24) -> list[str | None]:
    """`clipped_apart`, for a column."""
    return list(map(clipped_apart(names := list(names), length).get, names))


def clipped(text: str | None, length: int = 24) -> str | None:
    """A long name without its middle, since names often differ only at their ends."""
    return text if text is None or len(text) <= length else f"{text[: length // 2]}…{text[1 - length // 2 :]}"
