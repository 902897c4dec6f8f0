"""Times, spans and time zones, as microseconds since 1970 in UTC. Nothing here loads pyarrow.

A local time that the clocks repeat or skip is read with the offset that held before they changed.
"""

import re
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta, tzinfo
from datetime import timezone as fixed_zone
from functools import lru_cache
from zoneinfo import ZoneInfo

import numpy as np

from posterity.core.dates import (
    BARE_NUMBER,
    DAY,
    EARLIEST,
    HOUR,
    LATEST,
    ORDERS,
    SECOND,
    UNITS,
    counted,
    layout,
    written,
)
from posterity.core.names import text_of
from posterity.core.types import Ints
from posterity.errors import InputError, quoted

_EPOCH = datetime(1970, 1, 1)
_MICROSECOND = timedelta(microseconds=1)
_ISO = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:[0-5]\d)?", re.ASCII)
_LENGTHS = {
    **dict.fromkeys(("ms", "millisecond", "milliseconds"), 1000),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), SECOND),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60 * SECOND),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), HOUR),
    **dict.fromkeys(("d", "day", "days"), DAY),
    **dict.fromkeys(("w", "week", "weeks"), 7 * DAY),
    **dict.fromkeys(("y", "year", "years"), 365 * DAY + 6 * HOUR),
}


@lru_cache(maxsize=64)
def zone(name: str) -> tzinfo:
    """A time zone by its IANA name, or a fixed offset such as +02:00."""
    if name.upper() in ("UTC", "Z"):
        return UTC
    if found := re.fullmatch(r"([+-])([01]\d|2[0-3]):?([0-5]\d)", name):
        return fixed_zone(timedelta(hours=int(found[1] + found[2]), minutes=int(found[1] + found[3])))
    try:
        return ZoneInfo(name)
    except KeyError, ValueError, OSError:
        raise InputError(f"{quoted(name)} is not a time zone. Give a name such as Europe/Berlin, or UTC.") from None


def _offsets(times: Ints, offset: Callable[[datetime], timedelta | None]) -> Ints:
    """A zone's offset at each time: looked up once a day, and by the second only on the days when it changes."""

    def at(ticks: Ints, length: int) -> Ints:
        moments = np.clip(ticks * length, EARLIEST, LATEST).astype("M8[us]").tolist()
        return np.array([(offset(moment) or timedelta()) // _MICROSECOND for moment in moments], np.int64)

    days = times // DAY
    first, last = days.min(), days.max()
    if last - first < min(len(days), 1000):
        distinct, index = np.arange(first, last + 1), days - first
    else:
        distinct, index = np.unique(days, return_inverse=True)
    mornings = at(distinct, DAY)
    offsets: Ints = mornings[index]
    if (changes := mornings != at(distinct + 1, DAY)).any():
        changing = changes[index]
        seconds, index = np.unique(times[changing] // SECOND, return_inverse=True)
        offsets[changing] = at(seconds, SECOND)[index]
    return offsets


def from_local(times: Ints, timezone: str) -> Ints:
    """An array of readings of a local clock, in UTC."""
    local = zone(timezone)
    return times if local is UTC or not len(times) else times - _offsets(times, local.utcoffset)


def periods(times: Ints, unit: str, timezone: str) -> Ints:
    """The last microsecond of each time's local hour, day, week, month or year. Weeks start on Monday."""
    local, wall = zone(timezone), times
    if local is not UTC and len(times):
        wall = times + _offsets(times, lambda moment: moment.replace(tzinfo=UTC).astimezone(local).utcoffset())
    if unit == "hour":  # an hour that the clocks repeat is two periods
        return times + (HOUR - 1 - wall % HOUR)
    if unit in ("month", "year"):
        kind = "M8[M]" if unit == "month" else "M8[Y]"
        following = (wall.astype("M8[us]").astype(kind).view(np.int64) + 1).view(kind)
        return from_local(following.astype("M8[us]").astype(np.int64), timezone) - 1
    length = {"day": DAY, "week": 7 * DAY}[unit]
    return from_local(wall + (length - (wall + 3 * DAY) % length), timezone) - 1  # 1970 began on a Thursday


def _utc(moment: datetime, timezone: str) -> int:
    wall = moment.replace(tzinfo=None)
    offset = moment.utcoffset() if moment.tzinfo else zone(timezone).utcoffset(wall)
    return (wall - _EPOCH - (offset or timedelta())) // _MICROSECOND


def _number(text: str) -> tuple[datetime, str]:
    value = int(text) if text.lstrip("-").isdigit() else float(text.replace(",", "."))
    readings = {unit: counted(np.array([value]), unit) for unit, (low, high) in UNITS.items() if low <= value < high}
    units = [unit for unit, (_, real, _) in readings.items() if real[0]]
    if len(units) > 1:
        raise InputError(f"The time {quoted(text)} fits both {' and '.join(units)}. Write it as 2026-03-14T09:30.")
    micros, _, in_utc = readings[unit := units[0]]
    moment = (_EPOCH + int(micros[0]) * _MICROSECOND).replace(tzinfo=UTC if in_utc else None)
    return moment, "Y" if unit == "years" else "D" if "dates" in unit and value % 1 == 0 else ""


def _text(text: str) -> tuple[datetime, str]:
    if _ISO.fullmatch(text):
        return datetime.fromisoformat(text), ""
    if re.fullmatch(r"\d{4}-\d\d-\d\d", text, re.ASCII):  # 9999-12-31 too, which people write for "no end"
        return datetime.fromisoformat(text), "D"
    if BARE_NUMBER.fullmatch(text):
        return _number(text)
    if not (found := layout(text)):
        raise ValueError(text)
    readings = [written(found, lambda start, stop: int(text[start:stop]), order) for order in ORDERS]
    moments = {int(micros) for micros, real, _ in readings if real}
    if len(moments) > 1:
        raise InputError(f"The date {quoted(text)} could be read in more than one order. Write it as YYYY-MM-DD.")
    fields = {name for name, part in found.groupdict().items() if part}
    moment = (_EPOCH + moments.pop() * _MICROSECOND).replace(tzinfo=UTC if "zone" in fields else None)
    return moment, "" if "hour" in fields else "D" if fields & {"day", "a"} else "M"


def _read(value: object) -> tuple[datetime, str]:
    """When a time starts, and numpy's letter for the day, month or year that it names, if it has no clock."""
    try:
        if isinstance(value, datetime) and value == value:  # pandas' NaT is a datetime too
            return value, ""
        if isinstance(value, date) and value == value:
            return datetime(value.year, value.month, value.day), "D"
        if isinstance(value, np.datetime64) and isinstance(moment := value.astype("M8[us]").item(), datetime):
            unit = np.datetime_data(value.dtype)[0]
            return moment, unit if unit in ("D", "M", "Y") else ""
        return _text((text_of(value) or "").strip())
    except InputError:
        raise
    except ValueError, LookupError, OverflowError:
        pass
    raise InputError(f"{quoted(value)} is not a time. Write it as 2026-03-14, or 2026-03-14T09:30:00+01:00.")


def instant(value: object, timezone: str = "UTC") -> int:
    """A time given as text, a number or a date of any type, read as a column of that cell is. A day is its start."""
    micros = _utc(_read(value)[0], timezone)
    if not EARLIEST <= micros <= LATEST:
        raise InputError(f"The time {quoted(value)} is not between 0001-01-03 and 9999-12-30.")
    return micros


def span(value: object, timezone: str = "UTC") -> tuple[int, int]:
    """The first and the last microsecond that a time stands for: all of a bare day, month or year."""
    moment, unit = _read(value)
    first = _utc(moment, timezone)
    if not unit:
        return first, first
    after = (np.array([moment], f"M8[{unit}]") + np.array(1, f"m8[{unit}]")).astype("M8[us]").astype(np.int64)
    return first, int(from_local(after, timezone)[0]) - 1


def as_datetime(microseconds: int) -> datetime:
    return (_EPOCH + microseconds * _MICROSECOND).replace(tzinfo=UTC)


def duration(value: str | timedelta | np.timedelta64) -> int:
    """A length of time such as 7d, 1.5h or 1h30m, in microseconds."""
    micros = 0.0
    part = r"([0-9]{1,15}(?:\.[0-9]+)?|\.[0-9]+) *([A-Za-z]+) *"
    if isinstance(value, np.timedelta64):
        value = value.astype("m8[us]").item()
    if isinstance(value, timedelta):
        micros = value // _MICROSECOND
    elif isinstance(value, str) and re.fullmatch(f"(?:{part})+", value.strip()):
        # A capital M is refused, since it may be meant as months.
        parts = [(float(n), _LENGTHS.get(unit.lower(), 0) * (unit != "M")) for n, unit in re.findall(part, value)]
        micros = sum(n * length for n, length in parts) if all(length for _, length in parts) else 0
    if not 1 <= micros < 2**63:
        raise InputError(f"{quoted(value)} is not a positive length of time, such as 30m, 12h, 7d or 2w.")
    return round(micros)
