"""Cells as text, keys and ids, and the cells that are missing."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc  # now, so that a pipe's first line doesn't wait for it

from posterity.core.arrays import both, holds, parts, present, strings, to_numpy
from posterity.core.names import LONGEST_NAME, folded, tidy
from posterity.readers.tables import text_of

MISSING = ("", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "None", "#N/A", "\\N", "-", ".", "?")
"""The commonest spellings, which pyarrow is told of."""
_ABSENT = {folded(word) for word in MISSING} | {"n.a.", "n.a", "#na", "<na>", "nat", "nil", "missing", "(null)"}
_ABSENT |= {"(blank)", "--", "---", "–", "—", "..", "-nan"}
_ABSENT_PATTERN = r"(?i)^[\s\pZ]*(?:{})[\s\pZ]*$".format("|".join(map(re.escape, sorted(_ABSENT))))


def absent(text: str) -> bool:
    return folded(text) in _ABSENT


def texts(cells: Any) -> Any:
    """Any column as Arrow strings."""
    if isinstance(cells, list):
        return strings(cells if set(map(type, cells)) <= {str} else list(map(text_of, cells)))
    if pa.types.is_dictionary(cells.type):
        return texts(cells.dictionary).take(cells.indices)
    if cells.type in (pa.string(), pa.large_string(), pa.string_view(), pa.null()) or pa.types.is_integer(cells.type):
        return cells.cast(pa.string())
    return texts(values(cells))


def values(cells: Any) -> list[Any]:
    """Any column as Python's values."""
    if isinstance(cells, list):
        return cells
    try:
        return list(cells.to_pylist())
    except (ValueError, OverflowError, pa.ArrowException):  # a time that Python's types can't hold
        return list(cells.cast(pa.string()).to_pylist())


def coded(cells: Any) -> tuple[Any, Any]:
    """Each cell's position among the column's distinct texts, and those texts; a null is one of them."""
    if isinstance(cells, list) or not (pa.types.is_dictionary(cells.type) or pa.types.is_primitive(cells.type)):
        cells = texts(cells)
    if cells.type in (pa.null(), pa.float16()):
        cells = texts(cells)
    cells = pc.dictionary_encode(cells)
    codes, names = to_numpy(cells.indices.cast(pa.int32()), np.int32), texts(cells.dictionary)
    if cells.indices.null_count:
        return np.where(present(cells.indices), codes, len(names)), pa.concat_arrays([names, strings([None])])
    return codes, names


def blanks(cells: Any) -> Any:
    """Where a column is null, empty, or some spelling of NA."""
    codes, names = coded(cells)
    return (holds(pc.match_substring_regex(names, _ABSENT_PATTERN)) | holds(names.is_null()))[codes]


def tidied(names: Any, nullable: bool) -> tuple[Any, Any]:
    """Arrow strings as keys or ids are stored, and where they are fit to be (None: everywhere)."""
    starts, data = parts(names)
    # Printable ASCII without spaces is nearly every column, and needs no more than this look.
    if data and np.frombuffer(data, np.int8).min() <= 32:
        if data.isascii() or names.equals(pc.utf8_normalize(names, "NFC")):
            names = pc.utf8_trim_whitespace(names)
        else:
            names = strings([name and tidy(name) for name in names.to_pylist()])
        starts, data = parts(names)
    lengths = np.diff(starts)
    if not len(names) or (lengths.min() > 0 and lengths.max() <= LONGEST_NAME and b"\0" not in data):
        return names, None if nullable else present(names)
    fit = (lengths > 0) & (to_numpy(pc.utf8_length(names), np.int32) <= LONGEST_NAME)
    fit = both(fit & ~holds(pc.match_substring(names, "\0")), present(names))
    return names, fit | holds(names.is_null()) if nullable else fit
