"""Columns of times."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import date, datetime
from functools import partial

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
lazy import pyarrow.compute as pc

from posterity.core.arrays import both, parts, present, strings, take, to_numpy
from posterity.core.clock import from_local
from posterity.core.dates import (
    BARE_NUMBER,
    DAY,
    EARLIEST,
    LATEST,
    ORDERS,
    RUN_TOGETHER,
    UNITS,
    counted,
    layout,
    written,
)
from posterity.core.names import text_of
from posterity.core.types import Ints, Mask
from posterity.errors import InputError, quoted
from posterity.readers.cells import Cells, is_number, texts
from posterity.readers.column_readers import ColumnContext, ColumnReader, Reading
from posterity.readers.conventions import Convention, Doubt, Scan
from posterity.readers.tables import Hint

_ZEROED = bytes.maketrans(b"123456789", b"000000000")


def _codes(cells: pa.Array) -> NDArray[np.int32]:
    """The distinct cells, numbered as they first appear."""
    return to_numpy(pc.dictionary_encode(cells, null_encoding="encode").indices, np.int32)


def _shapes(cells: pa.Array) -> Iterator[tuple[slice | Ints, str]]:
    """Arrow strings in groups that differ only in their digits: each group's rows, and its first text.

    A column has few shapes, so its fields are found by a pattern once for each, and then cut out by position.
    """
    starts, data = parts(cells)
    if not len(cells):
        return
    zeroed = data.translate(_ZEROED)
    if not cells.null_count and (np.diff(starts) == starts[1]).all() and zeroed == zeroed[: starts[1]] * len(cells):
        yield slice(None), cells[0].as_py()
        return
    buffers = [None, pa.py_buffer(starts), pa.py_buffer(zeroed)]
    codes = _codes(pa.Array.from_buffers(pa.binary(), len(cells), buffers))
    sizes = np.bincount(codes)
    order = np.argsort(codes.astype(np.uint16) if len(sizes) <= 2**16 else codes, kind="stable")
    for rows in np.split(order, np.cumsum(sizes)[:-1]):
        yield rows, cells[int(rows[0])].as_py() or ""


def _digits(data: NDArray[np.uint8], starts: Ints, text: str, start: int, stop: int) -> NDArray[np.int32]:
    """The number between two positions of `text`, stripped, in each of the cells that have its shape."""
    first = len(text[: start + len(text) - len(text.lstrip())].encode())
    number = np.zeros(len(starts), np.int32)
    for position in range(first, first + stop - start):
        number *= 10
        number += data[position:].take(starts) - np.uint8(48)
    return number


def _bare(cells: pa.Array, unit: str) -> tuple[Ints, Mask, bool]:
    """Arrow numbers, or strings that are bare numbers, counted in a unit."""
    if cells.type == pa.string():
        cells = pc.replace_substring(pc.utf8_trim_whitespace(cells), ",", ".")
        with suppress(pa.ArrowInvalid):
            cells = cells.cast(pa.float64() if b"." in parts(cells)[1] else pa.int64())
    if pa.types.is_integer(cells.type):
        return counted(to_numpy(cells.cast(pa.int64(), safe=False), np.int64), unit)
    return counted(to_numpy(cells.cast(pa.float64()), np.float64), unit)


def _parse(cells: pa.Array, timezone: str, way_of: Callable[[str], str]) -> tuple[Ints, Mask]:
    """Arrow strings as times, and where they are times. `way_of` gives a shape's format, order or unit."""
    starts, data = parts(cells)
    times, fits = np.zeros(len(cells), np.int64), np.zeros(len(cells), bool)
    for rows, text in _shapes(cells):
        way = way_of(text.strip())
        if way in UNITS or way == "%s":
            if not BARE_NUMBER.fullmatch(text.strip()):
                continue
            micros, real, in_utc = _bare(cells if isinstance(rows, slice) else take(cells, rows), way)
        elif found := layout(text.strip(), None if way in ORDERS else way):
            digits = partial(_digits, np.frombuffer(data, np.uint8), starts[:-1][rows].astype(np.intp), text)
            micros, real, in_utc = written(found, digits, way)
        else:
            continue
        times[rows], fits[rows] = micros if in_utc else from_local(micros, timezone), real
    return times, both(fits, present(cells))


def _stamps(cells: pa.Array, timezone: str) -> Reading:
    """Arrow timestamps or dates as times, and where they are in range (None: everywhere)."""
    fits, local = present(cells), not getattr(cells.type, "tz", None)
    if cells.type == pa.date32():
        ticks, length = to_numpy(cells, np.int32).astype(np.int64), DAY
    else:
        ticks = to_numpy(cells, np.int64)
        length = {"s": 10**6, "ms": 1000, "us": 1, "ns": 0}[getattr(cells.type, "unit", "ms")]
    if not length:
        ticks, length = ticks // 1000, 1
    low, high = EARLIEST // length, LATEST // length
    if len(ticks) and (ticks.min() < low or ticks.max() > high):
        fits = both(fits, (ticks >= low) & (ticks <= high))
    times = ticks if fits is None else np.where(fits, ticks, 0)
    times = times if length == 1 else times * length
    return from_local(times, timezone) if local else times, fits


def bare_dates(cells: Cells, form: str | None, typed: bool) -> Mask:
    """Where times have no clock. Unless they are `typed`, as a sheet's are not, a `datetime` at midnight has none."""
    if isinstance(cells, list):
        cells = ["" if typed and isinstance(cell, datetime) else cell for cell in cells]
    elif pa.types.is_temporal(cells.type):
        return np.full(len(cells), pa.types.is_date(cells.type))
    bare = np.zeros(len(cells), bool)
    for rows, text in _shapes(texts(cells)):
        found = layout(text.strip(), None if form in ORDERS or form == "%s" else form) or layout(text.strip())
        day_number = text.strip().isdigit() and len(text.strip()) <= 8 and form != "%s"
        bare[rows] = not found.groupdict().get("hour") if found else day_number
    return bare


def _each_day(scan: Scan) -> Iterator[tuple[pa.Array, Callable[[int], str]]]:
    """The first cell of each date, which shows as much about their order as all of them do."""
    for cells, place in scan():
        codes = _codes(pc.binary_slice(cells.cast(pa.binary()), 0, 12))
        firsts = np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))
        yield take(cells, firsts), partial(lambda place, firsts, row: place(int(firsts[row])), place, firsts)


class TimeReader(ColumnReader):
    native = (date, np.datetime64)

    def __init__(self, context: ColumnContext, form: str | None, timezone: str) -> None:
        super().__init__()
        self._timezone, self._form, self._sample = timezone, None if form == "%s" else form, strings([])
        layout("", self._form)  # a bad format is refused even where there are no rows
        scan, order, unit = self._scan(context), context.remembered.get("order"), context.remembered.get("unit")
        self._odd = order if order and order not in ORDERS and not form else None
        orders = [*ORDERS, self._odd] if self._odd else list(ORDERS)
        units = [*UNITS, "%s"] if unit == "%s" else list(UNITS)
        days = scan if self._odd else partial(_each_day, scan)
        self._order = Convention(orders, self._under, days, self._unproved, order, self._form, context.live)
        self._unit = Convention(units, self._in_unit, scan, self._unit_unproved, unit, form, context.live)
        self.conventions = {"order": self._order, "unit": self._unit}
        if self._form:
            del self.conventions["unit"]

    def _under(self, cells: pa.Array, choice: str) -> tuple[Ints, Mask]:
        """The times under one order, format or unit."""
        return _parse(cells, "UTC", lambda _: choice)

    def _in_unit(self, cells: pa.Array, unit: str) -> tuple[Ints, Mask]:
        """The same, but a mistyped cell among dates and hours is no proof that they are all Unix time."""
        times, fits = self._under(cells, unit)
        for rival in RUN_TOGETHER if fits.any() and unit not in RUN_TOGETHER else ():
            if 2 * (shared := fits & self._under(cells, rival)[1]).sum() > fits.sum():
                return times, shared
        return times, fits

    def _unit_unproved(self, doubt: Doubt) -> str:
        form = next(RUN_TOGETHER[unit] for unit in doubt.choices if unit in RUN_TOGETHER)
        seconds = ", or --date-format=%s for Unix seconds" if "Unix seconds" in doubt.choices else ""
        raise InputError(
            f"{doubt.place} may be a date and a time run together, or Unix time. "
            f"Pass --date-format={form} for the first{seconds}."
        )

    def _unproved(self, doubt: Doubt) -> str:
        mark = next((mark for mark in "/.-" if mark in doubt.text), "/")
        year = "Y" if (found := layout(doubt.text.strip())) and len(found.groupdict().get("c", "")) == 4 else "y"
        forms = [mark.join("%" + letter.replace("y", year) for letter in order) for order in doubt.choices]
        raise InputError(
            f"{doubt.place} may be {' or '.join(ORDERS.get(order, order) for order in doubt.choices)}, "
            f"and no other row shows which. Pass --date-format={' or --date-format='.join(forms)}."
        )

    def _way(self, text: str) -> str:
        """The format, order or unit for the cells of one shape. Only those that depend on a convention ask for it."""
        if self._form:
            return self._form
        if self._odd and layout(text, self._odd) and self._order.choice() == self._odd:
            return self._odd
        if BARE_NUMBER.fullmatch(text):
            return self._unit.choice()
        return self._order.choice() if (found := layout(text)) and found.groupdict().get("a") else "dmy"

    def _typed(self, cells: pa.Array) -> Reading | None:
        if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
            return _stamps(cells, self._timezone)
        if not is_number(cells.type) or self._form or self._odd:
            return None
        micros, fits, in_utc = _bare(cells, self._unit.choice())
        return micros if in_utc else from_local(micros, self._timezone), both(fits, present(cells))

    def _natives(self, cells: list[object]) -> Reading:
        written = strings([text_of(cell) for cell in cells])
        return _parse(written, self._timezone, lambda _: "dmy")

    def _iso(self, cells: pa.Array) -> pa.DataType | None:
        """The type as which pyarrow parses these cells, to judge by the first few."""
        for kind in () if self._form or self._odd else (pa.timestamp("us"), pa.timestamp("us", "UTC")):
            with suppress(pa.ArrowInvalid):
                cells[:100].cast(kind)
                return kind
        return None

    def _text(self, cells: pa.Array) -> Reading:
        if self._form and not len(self._sample):
            self._sample = cells[:1000]
        if kind := self._iso(cells):
            with suppress(pa.ArrowInvalid):
                return _stamps(cells.cast(kind), self._timezone)
        return _parse(cells, self._timezone, self._way)

    def _suggest(self, cells: pa.Array) -> Hint | None:
        return Hint(kind) if (kind := self._iso(cells)) else None

    def memory(self) -> dict[str, str]:
        kept = super().memory()
        if self._form:  # as an order, where that says as much, since it then covers other separators and clocks
            order = "".join(letter for letter in self._form.lower().split("%h")[0].split("%i")[0] if letter in "dmy")
            if order in ORDERS:
                (stated, fits), (general, known) = (self._under(self._sample, way) for way in (self._form, order))
                if (known & (general == stated))[fits].all():
                    kept["order"] = order
        return kept

    def why(self, text: str) -> str:
        if self._form:
            return f"is not a time in the --date-format {quoted(self._form)}."
        for convention in self.conventions.values():
            if convention.chosen and any(self._under(strings([text]), each)[1][0] for each in convention.choices):
                return f"does not fit this column's other times, which are {self.described()} (see --date-format)."
        example = "%s for Unix seconds" if BARE_NUMBER.fullmatch(text.strip()) else "%d/%m/%Y"
        return f"is not a time. If it is one, say how it is written with --date-format, such as {example}."

    def described(self) -> str:
        chosen = [ORDERS.get(each.chosen, each.chosen) for each in self.conventions.values() if each.chosen]
        return " or ".join(chosen).replace("%s", "Unix seconds") or "times"
