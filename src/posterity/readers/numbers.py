"""Whole columns of numbers, by the patterns in `core.numerals`."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
lazy import pyarrow.compute as pc

from posterity.core.arrays import both, holds, parts, present, take, to_numpy
from posterity.core.numerals import MINUS, ORNAMENTS, PATTERNS
from posterity.core.types import Floats, Mask


def floats(cells: pa.Array) -> tuple[Floats, Mask | None]:
    """Arrow numbers or booleans as floats, and where they are finite (None: everywhere)."""
    if cells.type == pa.bool_():
        return to_numpy(cells, bool).astype(np.float64), present(cells)
    values = to_numpy(cells.cast(pa.float64(), safe=False), np.float64)
    finite = np.isfinite(values)
    return values, both(None if finite.all() else finite, present(cells))


def _pointed(cells: pa.Array, mark: str) -> pa.Array:
    return cells if mark == "." else pc.replace_substring(cells, ",", ".")


def numbers(cells: pa.Array, mark: str) -> tuple[Floats, Mask]:
    """Arrow strings as floats under a decimal mark, and where they are finite numbers."""
    other = "," if mark == "." else "."
    values, fits = np.zeros(len(cells)), np.ones(len(cells), bool)
    if other.encode() not in parts(cells)[1]:
        with suppress(pa.ArrowInvalid):
            _pointed(cells[:100], mark).cast(pa.float64())  # a cast is slow to fail, since it goes on to the end
            values, finite = floats(_pointed(cells, mark).cast(pa.float64()))
            return values, both(fits, finite)
    fits = holds(pc.match_substring_regex(cells, PATTERNS[mark]))
    good = _pointed(pc.replace_substring(cells if fits.all() else take(cells, np.flatnonzero(fits)), other, ""), mark)
    if parts(good)[1].translate(None, b"0123456789.+-"):
        good = pc.replace_substring_regex(pc.replace_substring_regex(good, ORNAMENTS, ""), MINUS, "-")
    values[fits] = floats(good.cast(pa.float64()))[0]
    return values, fits & np.isfinite(values)
