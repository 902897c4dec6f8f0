"""Names for the types of arrays and of JSON."""

from types import EllipsisType

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Ints = NDArray[np.int64]
type Mask = NDArray[np.bool_]
type Objects = NDArray[np.object_]
type Integers = NDArray[np.int64 | np.object_]
"""Whole numbers: int64 while that is wide enough, or else Python's."""
type Bytes = NDArray[np.uint8]

type Real = float | Floats
"""One key's figure, or an array with one for each key."""
type Index = slice | Ints | Mask
"""Picks entries of an array."""
type _Pick = int | np.integer | Index | list[int] | EllipsisType | None
type Picks = _Pick | tuple[_Pick, ...]
"""What may stand in an array's square brackets, along any number of axes."""
