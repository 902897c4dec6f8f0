"""Between numpy, Arrow and lists. pyarrow's own conversions import pandas wherever it is installed, which is slow."""

from collections.abc import Sequence
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray
lazy import pyarrow as pa

from posterity.core.types import Mask


@overload
def to_numpy(cells: pa.Array, dtype: type[bool]) -> Mask: ...
@overload
def to_numpy[Scalar: np.generic](cells: pa.Array, dtype: type[Scalar]) -> NDArray[Scalar]: ...
def to_numpy(cells: pa.Array, dtype: type) -> NDArray[np.generic]:
    """A view of an Arrow array's values, which must be of this type. Under a null, the value is arbitrary."""
    if not len(cells):
        return np.empty(0, dtype)
    data, stop = cells.buffers()[1], cells.offset + len(cells)
    if dtype is bool:
        return np.unpackbits(np.frombuffer(data, np.uint8), count=stop, bitorder="little")[cells.offset :].view(bool)
    return np.frombuffer(data, dtype, stop)[cells.offset :]


def to_arrow(values: ArrayLike) -> pa.Array:
    """Numbers or booleans as an Arrow array."""
    values = np.ascontiguousarray(values)
    if values.dtype == bool:
        return to_arrow(values.view(np.uint8)).cast(pa.bool_())
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, pa.py_buffer(values)])


def present(cells: pa.Array) -> Mask | None:
    """Where an Arrow array isn't null; None if it is nowhere null."""
    return to_numpy(cells.is_valid(), bool) if cells.null_count else None


def holds(answers: pa.Array) -> Mask:
    """Where Arrow booleans are true."""
    return both(to_numpy(answers, bool), present(answers))


@overload
def both(one: Mask, other: Mask | None) -> Mask: ...
@overload
def both(one: Mask | None, other: Mask | None) -> Mask | None: ...
def both(one: Mask | None, other: Mask | None) -> Mask | None:
    """Where two masks hold. None is a mask that holds everywhere."""
    return other if one is None else one if other is None else one & other


def strings(texts: Sequence[str | None]) -> pa.Array:
    """Text as Arrow strings. A lone surrogate, which UTF-8 can't hold, becomes a NUL, which no cell may."""
    validity = None
    filled: Any = texts
    if None in texts:
        validity = pa.py_buffer(np.packbits([text is not None for text in texts], bitorder="little"))
        filled = [text or "" for text in texts]
    whole = "".join(filled)
    if whole.isascii():
        data = whole.encode()
    else:
        filled = list(map(_encoded, filled))
        data = b"".join(filled)
    ends = np.zeros(len(texts) + 1, np.int32)
    np.cumsum(np.fromiter(map(len, filled), np.int32, len(texts)), out=ends[1:])
    return pa.Array.from_buffers(pa.string(), len(texts), [validity, pa.py_buffer(ends), pa.py_buffer(data)])


def _encoded(text: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError:
        return b"\0"


def parts(cells: pa.Array) -> tuple[NDArray[np.int32], bytes]:
    """Where each of some Arrow strings starts (and the last one ends), and all their bytes."""
    if not len(cells):
        return np.zeros(1, np.int32), b""
    _, offsets, data = cells.buffers()
    starts = np.frombuffer(offsets, np.int32, len(cells) + 1, 4 * cells.offset)
    return starts - starts[0], data[int(starts[0]) : int(starts[-1])].to_pybytes() if data else b""


def take(cells: pa.Array, index: ArrayLike) -> pa.Array:
    return cells.take(to_arrow(index))
