"""What an updater knows of some keys: a few named arrays, with an entry for each key."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from posterity.core.types import Index

Array = NDArray[Any]


class States(Mapping[str, Array]):
    """Each array's first axis is the keys. It holds numbers; or objects, where each key has an array of its own shape.

    They are never changed in place, since views and caches share them.
    """

    def __init__(self, **arrays: Array) -> None:
        self._arrays = arrays
        self.size = len(next(iter(arrays.values())))

    def __getitem__(self, name: str) -> Array:
        return self._arrays[name]

    def __iter__(self) -> Any:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)

    def take(self, index: Index) -> States:
        return States(**{name: cells[index] for name, cells in self.items()})

    def put(self, index: Index, others: States) -> States:
        """These, with some entries replaced."""
        arrays = {name: cells.copy() for name, cells in self.items()}
        for name, cells in arrays.items():
            cells[index] = others[name]
        return States(**arrays)

    @staticmethod
    def join(parts: Sequence[States]) -> States:
        return States(**{name: np.concatenate([part[name] for part in parts]) for name in parts[0]})

    def to_blobs(self) -> list[bytes]:
        """Each key's entries as bytes: its numbers, and then the type, shape and contents of each array of its own."""
        fixed = [cells.astype(cells.dtype.newbyteorder("<")) for cells in self.values() if cells.dtype != object]
        columns = [cells.reshape(self.size, -1).view(np.uint8) for cells in fixed]
        blobs = list(map(bytes, np.hstack([np.empty((self.size, 0), np.uint8), *columns])))
        if not (ragged := [cells for cells in self.values() if cells.dtype == object]):
            return blobs
        return [blob + _packed(arrays) for blob, *arrays in zip(blobs, *ragged, strict=True)]

    def from_blobs(self, blobs: Sequence[bytes]) -> States:
        """The reverse of `to_blobs`, for states with the same names and shapes as these."""
        fields = [(name, a.dtype.newbyteorder("<"), a.shape[1:]) for name, a in self.items() if a.dtype != object]
        record = np.dtype(fields)
        records = np.frombuffer(b"".join([blob[: record.itemsize] for blob in blobs]), record, len(blobs))
        arrays = {name: records[name].copy() for name, *_ in fields}
        ragged = {name: np.empty(len(blobs), object) for name in self if name not in arrays}
        for at, blob in enumerate(blobs if ragged else ()):
            for cells, array in zip(ragged.values(), _unpacked(blob[record.itemsize :]), strict=True):
                cells[at] = array
        return States(**{name: (arrays | ragged)[name] for name in self})


def _packed(arrays: Sequence[Array]) -> bytes:
    head = json.dumps([(array.dtype.str, array.shape) for array in arrays])
    return b"".join([head.encode(), b"\n", *(array.tobytes() for array in arrays)])


def _unpacked(data: bytes) -> list[Array]:
    head, _, body = data.partition(b"\n")
    arrays, offset = [], 0
    for kind, shape in json.loads(head):
        arrays.append(np.frombuffer(body, kind, int(np.prod(shape)), offset).reshape(shape))
        offset += arrays[-1].nbytes
    return arrays
