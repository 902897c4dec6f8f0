"""JSON text: of a whole result, and of every cell of an Arrow column at once. What is not finite is null."""

import json
import re
from collections.abc import Iterator

import numpy as np
lazy import pyarrow as pa
lazy import pyarrow.compute as pc
lazy from pydantic_core import to_json


def of_result(result: object, indent: int | None = None) -> bytes:
    return to_json(result, indent=indent, inf_nan_mode="null")


def for_terminal(result: object) -> str:
    """Indented, and in ASCII, so that no text in it can command a terminal."""
    return re.sub(r"[^\x00-\x7e]+", lambda found: json.dumps(found[0])[1:-1], of_result(result, indent=2).decode())


def of_cells(cells: pa.Array, stored: bool = False) -> pa.Array:
    """As it is `stored`, it has no spaces, and its floats are written as Python writes them."""
    text = glued(*_pieces(cells, stored))
    return text if isinstance(text, pa.Array) else pa.repeat(text, len(cells))


def large(text: str) -> pa.Scalar:
    return pa.scalar(text, pa.large_string())


def glued(*parts: str | pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(*(large(p) if isinstance(p, str) else p for p in parts), large(""))


def iso(times: pa.Array) -> pa.Array:
    text = times.cast(pa.timestamp("us")).cast(pa.large_string())
    return glued(pc.replace_substring(pc.binary_replace_slice(text, 10, 11, "T"), ".000000", ""), "Z")


def _pieces(cells: pa.Array, stored: bool) -> Iterator[str | pa.Array]:
    """Parts that are glued only once, however deep the structs go."""
    if not pa.types.is_struct(cells.type):
        yield _text(cells, stored).fill_null("null")
        return
    comma, colon = (",", ":") if stored else (", ", ": ")
    pieces: list[str | pa.Array] = ["{"]
    for at, (field, column) in enumerate(zip(cells.type, cells.flatten(), strict=True)):
        pieces += [f"{comma if at else ''}{json.dumps(field.name)}{colon}", *_pieces(column, stored)]
    pieces.append("}")
    yield from [pc.if_else(cells.is_valid(), glued(*pieces), large("null"))] if cells.null_count else pieces


def _text(cells: pa.Array, stored: bool) -> pa.Array:
    kind = cells.type
    if pa.types.is_nested(kind):
        lists = cells.cast(pa.large_list(kind.value_type))
        items = pa.LargeListArray.from_arrays(lists.offsets, of_cells(lists.values, stored))
        return glued("[", pc.binary_join(items, large("," if stored else ", ")), "]")
    if pa.types.is_timestamp(kind):
        return glued('"', iso(cells), '"')
    if pa.types.is_floating(kind):
        finite = pc.if_else(pc.is_finite(cells), cells, None)
        return _as_python_writes(finite) if stored else finite.cast(pa.large_string())
    text = cells.cast(pa.large_string())
    if pa.types.is_primitive(kind):
        return text
    if not pc.any(pc.match_substring_regex(text, r'["\\\pC]')).as_py():
        return glued('"', text, '"')
    distinct = text.dictionary_encode()
    return pa.array(map(json.dumps, distinct.dictionary.to_pylist()), text.type).take(distinct.indices)


def _as_python_writes(floats: pa.Array) -> pa.Array:
    """Arrow writes the same digits, but for exponents and the `.0` that keeps SQL from dividing integers."""
    values = floats.to_numpy(zero_copy_only=False)
    odd = (np.abs(values) >= 1e10) | ((np.abs(values) < 1e-4) & (values != 0))
    whole = ~odd & (values == np.rint(values))
    if whole.all():
        return glued(floats.cast(pa.int64()).cast(pa.large_string()), ".0")
    digits = floats.cast(pa.large_string())
    if odd.any():
        digits = pc.replace_with_mask(digits, pa.array(odd), pa.array(map(repr, values[odd].tolist()), digits.type))
    return glued(digits, pc.if_else(pa.array(whole), large(".0"), large(""))) if whole.any() else digits
