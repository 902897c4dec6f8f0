"""One column of one block as bytes: narrowed, differenced and compressed wherever that pays."""

import struct

import numpy as np
lazy import pyarrow as pa

from posterity.core.arrays import parts, present
from posterity.core.types import Floats, Ints

_HEAD = struct.Struct("<BBIqq")  # flags, bytes in an entry, bytes before compression, base, step
_ASCENDING, _COMPRESSED, _FLOATS, _WHOLE_FLOATS, _TEXT = 1, 2, 4, 8, 16
_SAMPLE = 2048  # bytes on which compression is tried first


def encode(cells: Ints | Floats | pa.Array) -> bytes:
    """An int64 or float64 array, or Arrow strings."""
    if not isinstance(cells, np.ndarray):
        return _framed(_TEXT, 1, _text_bytes(cells))
    if cells.dtype.kind != "f":
        return _integers(np.asarray(cells, np.int64), 0)
    if cells[0].is_integer():
        with np.errstate(invalid="ignore"):
            ints = cells.astype(np.int32)
        if (ints == cells).all():
            return _integers(ints.astype(np.int64), _WHOLE_FLOATS)
    return _framed(_FLOATS, 8, cells.astype("<f8", copy=False).tobytes())


def _integers(values: Ints, flags: int) -> bytes:
    sample = values[:: max(len(values) // 16, 1)]
    if (sample[1:] >= sample[:-1]).all() and (offsets := np.diff(values, prepend=values[0])).min() >= 0:
        flags, base = flags | _ASCENDING, int(values[0])
    else:
        base = int(values.min())
        offsets = values - base
    step = max(int(np.gcd.reduce(offsets[:256])), 1)  # times are often whole seconds or days
    if step > 1:
        steps = offsets // step
        offsets, step = (steps, step) if (steps * step == offsets).all() else (offsets, 1)
    narrow = np.min_scalar_type(int(offsets.max())).newbyteorder("<")
    return _framed(flags, narrow.itemsize, offsets.astype(narrow).tobytes(), base, step)


def _text_bytes(cells: pa.Array) -> bytes:
    """Each string's length, inverted for a null, and then all their bytes."""
    ends, data = parts(cells)
    lengths = np.diff(ends)
    if (valid := present(cells)) is not None:
        lengths = np.where(valid, lengths, ~lengths)
    return bytes(lengths.astype("<i4").tobytes() + data)


def _framed(flags: int, width: int, data: bytes, base: int = 0, step: int = 1) -> bytes:
    size = len(data)
    if size > _SAMPLE and len(pa.compress(data[:_SAMPLE], "zstd")) < 0.6 * _SAMPLE:
        flags, data = flags | _COMPRESSED, pa.compress(data, "zstd", asbytes=True)
    return _HEAD.pack(flags, width, size, base, step) + data


def decode(blob: bytes, count: int, part: slice) -> Ints | Floats | pa.Array:
    """A stretch of the `count` entries that `encode` was given. `blob` still has its checksum."""
    flags, width, size, base, step = _HEAD.unpack_from(blob)
    data = memoryview(blob)[_HEAD.size : -4]
    if flags & _COMPRESSED:
        data = pa.decompress(data, size, "zstd")
    if flags & _TEXT:
        lengths = np.frombuffer(data, "<i4", count)
        ends = np.concatenate([[0], np.maximum(lengths, ~lengths).cumsum()]).astype(np.int32)
        valid = np.packbits(lengths >= 0, bitorder="little")
        return pa.Array.from_buffers(pa.string(), count, [*map(pa.py_buffer, (valid, ends, data[4 * count :]))])[part]
    if flags & _FLOATS:
        return np.frombuffer(data, "<f8")[part]
    offsets = np.frombuffer(data, f"<u{width}")
    values = offsets[: part.stop].astype(np.int64).cumsum()[part] if flags & _ASCENDING else offsets[part]
    values = values.astype(np.float64 if flags & _WHOLE_FLOATS else np.int64, copy=False)
    if step != 1:
        values *= step
    if base:
        values += base
    return values
