"""Cells as text, keys and ids, and the cells that are missing."""

import re
import unicodedata
from collections.abc import Iterable
from typing import cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc  # now, so that a pipe's first line doesn't wait for it
from numpy.typing import NDArray

from posterity.core.arrays import both, holds, parts, present, strings, take, to_numpy
from posterity.core.names import LONGEST_NAME, folded, text_of, tidy
from posterity.core.types import Ints, Mask

type Cells = pa.Array | list[object]
"""Part of one column."""

MISSING = ("", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "None", "#N/A", "\\N", "-", ".", "?")
"""The commonest spellings, which pyarrow is told of."""
_ABSENT = {folded(word) for word in MISSING} | {"n.a.", "n.a", "#na", "<na>", "nat", "nil", "missing", "(null)"}
_ABSENT |= {"(blank)", "--", "---", "–", "—", "..", "-nan"}
_WHITESPACE = "".join(filter(str.isspace, map(chr, range(0x3001))))
"""What `str.strip` removes."""


def any_of(words: Iterable[str], suffix: str = "") -> str:
    """A pattern for Arrow: a cell that is one of these words, whatever its case and outer spaces."""
    return rf"(?i)^[\s\pZ]*(?:{'|'.join(map(re.escape, sorted(words)))}){suffix}[\s\pZ]*$"


def is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind))


def is_text(cells: Cells) -> bool:
    """Whether a column may hold text."""
    if isinstance(cells, list) or pa.types.is_dictionary(cells.type):
        return True
    return cells.type in (pa.string(), pa.large_string(), pa.string_view())


def pick(cells: Cells, rows: Ints) -> Cells:
    if isinstance(cells, list):
        return [cells[row] for row in rows.tolist()]
    return take(cells.cast(pa.string()) if cells.type == pa.string_view() else cells, rows)


def nulls(cells: Cells) -> Mask:
    return np.array([cell is None for cell in cells], bool) if isinstance(cells, list) else holds(cells.is_null())


def nested(cells: Cells) -> list[tuple[int, object]]:
    """The rows that hold a list or a record, and those cells."""
    if not ({dict, list} & set(map(type, cells)) if isinstance(cells, list) else pa.types.is_nested(cells.type)):
        return []
    return [(row, cell) for row, cell in enumerate(values(cells)) if isinstance(cell, dict | list)]


def absent(text: str) -> bool:
    return folded(text) in _ABSENT


def texts(cells: Cells) -> pa.Array:
    """Any column as Arrow strings."""
    if isinstance(cells, list):
        return strings(cast(list[str], cells) if set(map(type, cells)) <= {str} else list(map(text_of, cells)))
    if pa.types.is_dictionary(cells.type):
        return texts(cells.dictionary).take(cells.indices)
    if is_text(cells) or cells.type == pa.null() or pa.types.is_integer(cells.type):
        return cells.cast(pa.string())
    return texts(values(cells))


def values(cells: Cells) -> list[object]:
    """Any column as Python's values."""
    if isinstance(cells, list):
        return cells
    try:
        return list(cells.to_pylist())
    except ValueError, OverflowError, pa.ArrowException:  # a time that Python's types can't hold
        return list(cells.cast(pa.string()).to_pylist())


def coded(cells: Cells) -> tuple[NDArray[np.int32], pa.Array]:
    """Each cell's position among the column's distinct texts, and those texts; a null is one of them."""
    if isinstance(cells, list) or not (pa.types.is_dictionary(cells.type) or pa.types.is_primitive(cells.type)):
        cells = texts(cells)
    if cells.type in (pa.null(), pa.float16()):
        cells = texts(cells)
    cells = pc.dictionary_encode(cells)
    codes, names = to_numpy(cells.indices.cast(pa.int32()), np.int32), texts(cells.dictionary)
    if (given := present(cells.indices)) is not None:
        return np.where(given, codes, len(names)), pa.concat_arrays([names, strings([None])])
    return codes, names


def blanks(cells: Cells) -> Mask:
    """Where a column is null, empty, or some spelling of NA."""
    codes, names = coded(cells)
    return (holds(pc.match_substring_regex(names, any_of(_ABSENT))) | holds(names.is_null()))[codes]


def tidied(names: pa.Array, nullable: bool) -> tuple[pa.Array, Mask | None]:
    """Arrow strings as `optional_name` gives each of them, and where it accepts them (None: everywhere)."""
    starts, data = parts(names)
    # Printable ASCII without spaces is nearly every column, and needs no more than this look.
    if data and np.frombuffer(data, np.int8).min() <= 32:
        if unicodedata.is_normalized("NFC", data.decode()):
            names = pc.utf8_trim(names, _WHITESPACE)
        else:  # by Python's Unicode tables, as one name alone is
            names = strings([name and tidy(name) for name in names.to_pylist()])
        starts, data = parts(names)
    lengths = np.diff(starts)
    if not len(names) or (lengths.min() > 0 and lengths.max() <= LONGEST_NAME and b"\0" not in data):
        return names, None if nullable else present(names)
    fit = (lengths > 0) & (to_numpy(pc.utf8_length(names), np.int32) <= LONGEST_NAME)
    fit = both(fit & ~holds(pc.match_substring(names, "\0")), present(names))
    return names, fit | holds(names.is_null()) if nullable else fit
