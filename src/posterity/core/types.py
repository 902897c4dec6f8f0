"""Names for the types of arrays and of JSON."""

from types import EllipsisType
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Mask: TypeAlias = NDArray[np.bool_]
Objects: TypeAlias = NDArray[np.object_]
Integers: TypeAlias = NDArray[np.int64 | np.object_]
"""Whole numbers: int64 while that is wide enough, or else Python's."""
Bytes: TypeAlias = NDArray[np.uint8]

Real: TypeAlias = float | Floats
"""One key's figure, or an array with one for each key."""
Index: TypeAlias = slice | Ints | Mask
"""Picks entries of an array."""
_Pick: TypeAlias = int | np.integer | Index | list[int] | EllipsisType | None
Picks: TypeAlias = _Pick | tuple[_Pick, ...]
"""What may stand in an array's square brackets, along any number of axes."""
