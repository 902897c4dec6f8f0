"""The ways in which people write a time.

A pattern finds where each field stands in the text, and plain arithmetic turns the fields into microseconds. The
arithmetic serves one value, and equally a whole column whose cells differ only in their digits.
"""

import re
from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import NDArray

from posterity.core.types import Ints, Mask
from posterity.errors import InputError, quoted

type Field = int | NDArray[np.int32 | np.int64]
"""One time's year, month or the like; or a whole column's."""

SECOND = 10**6
HOUR = 3600 * SECOND
DAY = 24 * HOUR
EARLIEST, LATEST = -719_160 * DAY, 2_932_895 * DAY
"""The years 1 to 9999, less the days at each end that a time zone could carry outside them."""

ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}

UNITS = {
    "years": (1000, 3000),
    "spreadsheet dates": (10_000, 73_051),
    "dates without separators": (10_000_101, 30_000_000),
    "Unix seconds": (10**8, 10**10),
    "dates and hours": (19 * 10**8, 21 * 10**8),
    "dates and minutes": (19 * 10**10, 21 * 10**10),
    "Unix milliseconds": (10**11, 10**13),
    "times without separators": (10**13, 3 * 10**13),
    "Unix microseconds": (10**14, 10**16),
    "Unix nanoseconds": (10**17, 2**63 - 1),
}
"""What a bare number stands for, by its size. One that fits two units, as 2026030109 does, is in doubt."""
RUN_TOGETHER = {"dates and hours": "%Y%m%d%H", "dates and minutes": "%Y%m%d%H%M"}
"""The units that overlap Unix time, and their formats."""
BARE_NUMBER = re.compile(r"-?[0-9]{1,19}([.,][0-9]+)?")

_MONTH_NAMES = (
    "january januar janvier enero jänner|february februar février febrero|march märz mrz mars marzo|april avril abril|"
    "may mai mayo|june juni juin junio|july juli juillet julio|august août agosto|september septembre septiembre|"
    "october oktober octobre octubre|november novembre noviembre|december dezember décembre diciembre"
)
_NAME = r"(?P<name>[^\W\d_]{3,10})\.?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_HALF = r"(?P<half>[ap])\.?m\.?"
_ZONE = r"(?P<zone>z|utc|gmt|(?:utc|gmt)?(?P<sign>[+-])(?P<hours>\d\d?)(?::?(?P<minutes>\d\d))?)"
_FRACTION = r"(?P<fraction>\d{1,6})\d{0,6}"
_CLOCK = (
    rf"(?:(?:t|,? +(?:at )?)(?P<hour>\d\d?)(?::?(?P<minute>\d\d)(?::?(?P<second>\d\d)(?:[.,]{_FRACTION})?)?)?"
    rf"(?:\s?{_HALF})?(?: ?{_ZONE})?)?"
)
_DATES = (
    r"(?P<year>\d{4})(?P<mark>[-/.])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)",
    r"(?P<a>\d\d?)(?P<mark>[-/.]) ?(?P<b>\d\d?)(?P=mark) ?(?P<c>\d{4}|\d\d)",
    rf"{_DAY}(?:\.? |[-/.])?(?:of )?{_NAME}(?:,? |[-/])?{_YEAR}",
    rf"{_NAME}[-/ ]{_DAY}(?:, ?|[-/ ]){_YEAR}",
    rf"(?P<year>\d{{4}})[-/ ]{_NAME}[-/ ]{_DAY}",
    r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)(?=[t ])",
)
_MONTHS = (
    r"(?P<year>\d{4})[-/](?P<month>\d\d?)",
    r"(?P<month>\d\d?)[-/](?P<year>\d{4})",
    rf"{_NAME}[- ](?P<year>\d{{4}})",
)
_DIRECTIVES = {
    "Y": r"(?P<year>\d{4})",
    "y": r"(?P<year>\d\d)",
    "m": r"(?P<month>\d\d?)",
    **dict.fromkeys("de", r"(?P<day>\d\d?)"),
    **dict.fromkeys("bBh", _NAME),
    **dict.fromkeys("aA", r"[^\W\d_]+"),
    **dict.fromkeys("HI", r"(?P<hour>\d\d?)"),
    "M": r"(?P<minute>\d\d?)",
    "S": r"(?P<second>\d\d?)",
    "f": _FRACTION,
    "p": _HALF,
    **dict.fromkeys("zZ", _ZONE),
    "%": "%",
}


@cache
def _patterns(form: str | None) -> list[re.Pattern[str]]:
    if form is None:
        return [re.compile(each, re.I) for each in (*(_WEEKDAY + date + _CLOCK for date in _DATES), *_MONTHS)]

    def part(found: re.Match[str]) -> str:
        return _DIRECTIVES[found[1]] if found[1] else r"\s+" if found[0].isspace() else re.escape(found[0])

    try:
        pattern = re.sub(r"%-?(.)|\s+|.", part, form.replace("%F", "%Y-%m-%d").replace("%T", "%H:%M:%S"))
        if "<year>" in pattern:
            return [re.compile(pattern if "<hour>" in pattern else pattern + _CLOCK, re.I)]
    except KeyError, re.error:
        pass
    raise InputError(
        f"--date-format {quoted(form)} is not a format such as %d/%m/%Y. It needs a year, and may use "
        "%Y %y %m %b %B %d %a %A %H %I %M %S %f %p and %z once each; or it is %s, for Unix seconds."
    )


def layout(text: str, form: str | None = None) -> re.Match[str] | None:
    """Where the fields stand in a time, written in a `strftime` format or else in any usual way."""
    patterns = _patterns(form)
    if len(text) > 80 or any(c.isdigit() and not c.isascii() for c in text):
        return None
    return next(filter(None, (pattern.fullmatch(text) for pattern in patterns)), None)


def _month(name: str) -> int:
    months = enumerate(_MONTH_NAMES.split("|"), 1)
    fitting = [month for month, names in months if any(each.startswith(name.lower()) for each in names.split())]
    return fitting[0] if len(fitting) == 1 else 0


def _civil(
    year: Field, month: Field, day: Field, hour: Field = 0, minute: Field = 0, second: Field = 0
) -> tuple[Ints, Mask]:
    """Microseconds since 1970 on a clock without a zone, and whether there is such a time."""
    months = np.asarray((year - 1970) * 12 + month - 1, np.int64)
    first = int(months.min())
    starts = np.arange(first, int(months.max()) + 2).astype("M8[M]").astype("M8[D]").astype(np.int64)
    days = starts[months - first] + (day - 1)
    real = (month >= 1) & (month <= 12) & (day >= 1) & (days < starts[1:][months - first])
    real &= (hour < 24) & (minute < 60) & (second < 60)
    return np.asarray(days * 86_400 + ((hour * 60 + minute) * 60 + second), np.int64) * SECOND, real


def written(found: re.Match[str], digits: Callable[[int, int], Field], order: str = "dmy") -> tuple[Ints, Mask, bool]:
    """Microseconds, whether the time exists, and whether it is in UTC already rather than on a local clock.

    `digits` gives the number that stands between two positions. `order` says how to take a date such as 01/02/03.
    """
    texts = {name: text for name, text in found.groupdict().items() if text}
    spans = {name: found.span(name) for name in texts}
    possible: bool | Mask = True
    if "a" in texts:
        names = {"d": "day", "m": "month", "y": "year"}
        spans |= {names[letter]: spans[place] for letter, place in zip(order, "abc", strict=True)}
        # Nobody puts a two-digit year first unless with hyphens, as a shortened ISO date.
        possible = order != "ymd" or (texts["mark"] == "-" and len(texts["a"]) == len(texts["c"]) == 2)

    def field(name: str, default: int = 0) -> Field:
        return digits(*spans[name]) if name in spans else default

    year, hour = field("year"), field("hour")
    if spans["year"][1] - spans["year"][0] <= 2:
        year = year + 1900 + 100 * (year < 69)
    if "half" in texts:
        possible = possible & (hour >= 1) & (hour <= 12)
        hour = hour % 12 + 12 * (texts["half"] in "pP")
    month = _month(texts["name"]) if "name" in texts else field("month", 1)
    micros, real = _civil(year, month, field("day", 1), hour, field("minute"), field("second"))
    if "fraction" in texts:
        micros = micros + field("fraction") * 10 ** (6 - len(texts["fraction"]))
    if "sign" in texts:
        hours, minutes = field("hours"), field("minutes")
        possible = possible & (hours < 24) & (minutes < 60)
        micros = micros - (hours * 60 + minutes) * np.int64(60 * SECOND if texts["sign"] == "+" else -60 * SECOND)
    return micros, real & possible & (micros >= EARLIEST) & (micros <= LATEST), "zone" in texts


def counted(numbers: NDArray[np.int64 | np.float64], unit: str) -> tuple[Ints, Mask, bool]:
    """The same for an array of bare numbers, in one of the `UNITS`, or in "%s": Unix seconds of any size."""
    low, high = (EARLIEST // SECOND, LATEST // SECOND) if unit == "%s" else UNITS[unit]
    fits = (numbers >= low) & (numbers < high)
    numbers = np.where(fits, numbers, low)
    whole = numbers.astype(np.int64)
    part = numbers - whole
    if unit == "Unix nanoseconds":
        return whole // 1000, fits, True
    if unit == "spreadsheet dates":  # days since 1899-12-30, whose fractions are good to a millisecond
        return (whole - 25_569) * DAY + np.rint(part * (DAY // 1000)).astype(np.int64) * 1000, fits, False
    if scale := {"%s": SECOND, "Unix seconds": SECOND, "Unix milliseconds": 1000, "Unix microseconds": 1}.get(unit):
        return whole * scale + np.rint(part * scale).astype(np.int64), fits, True
    if unit == "years":
        micros, real = _civil(whole, 1, 1)
    else:
        day, clock = np.divmod(whole * 10 ** (14 - len(str(low))), 10**6)  # filled out to YYYYMMDDhhmmss
        calendar = day // 10**4, day // 100 % 100, day % 100
        micros, real = _civil(*calendar, clock // 10**4, clock // 100 % 100, clock % 100)
    return micros, fits & real & (part == 0), False
