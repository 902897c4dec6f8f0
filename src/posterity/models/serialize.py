"""Results for many keys are trees: dicts and lists whose leaves are arrays, with an entry for each key."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, wraps
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy import pyarrow as pa

from posterity.core import json_text
from posterity.core.totals import Totals

type Tree = "Mapping[str, Tree] | Sequence[Tree] | NDArray[np.generic] | str | float | None"


def entries(tree: object, size: int) -> list[Any]:
    """A plain tree for each key, as JSON has it: what is undefined or infinite is None."""
    if isinstance(tree, dict | list):
        branches = [entries(branch, size) for branch in (tree.values() if isinstance(tree, dict) else tree)]
        rows = zip(*branches, strict=True) if branches else repeat((), size)
        return [dict(zip(tree, row, strict=True)) for row in rows] if isinstance(tree, dict) else list(map(list, rows))
    if not isinstance(tree, np.ndarray):
        return [tree] * size
    if tree.dtype.kind == "f" and not (finite := np.isfinite(tree)).all():
        tree = np.where(finite, tree, np.array(None))
    found: list[Any] = tree.tolist()
    return found


def arrow(tree: Tree, size: int) -> pa.Array:
    """The same as one Arrow array, of structs and lists."""
    if isinstance(tree, dict):
        branches = [arrow(branch, size) for branch in tree.values()]
        return (
            pa.StructArray.from_arrays(branches, list(tree)) if tree else pa.repeat(pa.scalar({}, pa.struct([])), size)
        )
    if isinstance(tree, list):
        order = np.arange(size * len(tree)).reshape(len(tree), size).T.ravel()
        return pa.FixedSizeListArray.from_arrays(
            pa.concat_arrays([arrow(b, size) for b in tree]).take(order), len(tree)
        )
    if not isinstance(tree, np.ndarray):
        return pa.repeat(tree, size)
    if tree.ndim > 1:
        return pa.FixedSizeListArray.from_arrays(arrow(tree.ravel(), tree.size), tree.shape[1])
    return pa.array(tree, mask=~np.isfinite(np.asarray(tree, float)) if tree.dtype.kind == "f" else None)


def by_arrays[M](method: Callable[[M, Totals], dict[str, Any]]) -> Callable[[M, Totals], dict[str, Any]]:
    """For `parameters` that are written for many keys' totals only: one key's are an array of one."""

    @wraps(method)
    def either(self: M, totals: Totals) -> dict[str, Any]:
        with np.errstate(all="ignore"):
            tree = method(self, totals.lifted())
        return entries(tree, 1)[0] if totals.size is None else tree

    return either


def text(tree: Tree) -> str:
    """One key's tree as JSON."""
    if isinstance(tree, float):
        return float.__repr__(tree) if math.isfinite(tree) else "null"
    if type(tree) is dict:
        return _template(tuple(tree)) % tuple(map(text, tree.values()))
    return f"[{','.join(map(text, tree))}]" if type(tree) is list else json.dumps(tree)


@lru_cache(maxsize=256)
def _template(names: tuple[str, ...]) -> str:
    return "{" + ",".join(json.dumps(name).replace("%", "%%") + ":%s" for name in names) + "}"


def texts(tree: Tree, size: int) -> list[str]:
    """`text` of each key's tree."""
    if size < 1000:
        return list(map(text, entries(tree, size)))
    found: list[str] = json_text.of_cells(arrow(tree, size), stored=True).to_numpy(zero_copy_only=False).tolist()
    return found
