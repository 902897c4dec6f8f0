"""Names for the types of arrays and of JSON."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Mask: TypeAlias = NDArray[np.bool_]
Objects: TypeAlias = NDArray[np.object_]

Real: TypeAlias = float | Floats
"""One key's figure, or an array with one for each key."""
Index: TypeAlias = slice | Ints | Mask
"""Picks entries of an array."""

Json: TypeAlias = "bool | int | float | str | list[Json] | dict[str, Json] | None"
