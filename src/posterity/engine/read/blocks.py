"""Decoding the selected rows of some of a run's blocks."""

from collections.abc import Collection
from typing import Any

import numpy as np
lazy import pyarrow as pa

from posterity.core.rows import Rows
from posterity.core.types import Ints
from posterity.engine.read.block_index import BlockIndex, Selection
from posterity.models import Model
from posterity.storage import checksums, codec
from posterity.storage.runs import COLUMNS, IDS, KEYS, NUMBERS, TIMES
from posterity.storage.tables import Tables


def read_run(
    tables: Tables, model: Model, block_index: BlockIndex, index: Ints, selection: Selection, fields: Collection[int]
) -> Rows:
    """`index` picks blocks of one run. Fields that aren't asked for, or needed to select by, are left unread."""
    number = int(block_index.run[index[0]])
    run = block_index.runs[number]
    what = f"a block of commit {run.commit}"
    sizes = dict(zip(block_index.position[index].tolist(), block_index.blocks["size"][index].tolist(), strict=True))
    parts = {position: slice(0, size) for position, size in sizes.items()}

    def decoded(field: int, positions: Collection[int]) -> dict[int, Any]:
        blobs: dict[int, bytes] = {}
        for first, last in _stretches(positions):
            blobs |= tables.blocks(number + 1, field, first, last, what)
        if blobs.keys() != set(positions):
            raise checksums.damaged(what)
        return {position: codec.decode(blobs[position], sizes[position], parts[position]) for position in positions}

    def column(field: int) -> Any:
        if field in run.constants:
            return run.constants[field]
        cells = list(decoded(field, parts).values())
        join = np.concatenate if isinstance(cells[0], np.ndarray) else pa.concat_arrays
        return cells[0] if len(cells) == 1 else join(cells)

    if selection.numbers is not None and len(parts) > 1:  # a look-up: find the few blocks that have them
        found = [at for at, cells in decoded(NUMBERS, parts).items() if np.isin(cells, selection.numbers).any()]
        parts = {position: parts[position] for position in found or list(parts)[:1]}
    low, high = run.directory["key_lo"], run.directory["key_hi"]
    shared = decoded(KEYS, [position for position in parts if low[position] != high[position]])
    keys: Any = selection.key
    if keys is None:
        keys = np.concatenate([shared[at] if at in shared else np.full(sizes[at], low[at]) for at in parts])
    else:
        parts |= {at: slice(*cells.searchsorted([keys, keys + 1]).tolist()) for at, cells in shared.items()}
    rows = Rows(sum(part.stop - part.start for part in parts.values()), keys=keys)
    if not rows.size:
        return rows
    by_number, by_time = (not inside.all() for inside in block_index.inside(index, selection))
    if NUMBERS in fields or by_number or selection.numbers is not None:
        rows.numbers = column(NUMBERS)
    if TIMES in fields or by_time:
        rows.times = column(TIMES)
    if IDS in fields:
        rows.ids = column(IDS)
    if COLUMNS in fields:
        rows.columns = {name: column(at) for at, name in enumerate(sorted(c.name for c in model.columns), COLUMNS)}
    rows = selection.keeps(rows, by_number, by_time)
    return rows.by_number().by_key() if run.by_time and NUMBERS in fields else rows


def _stretches(positions: Collection[int]) -> list[list[int]]:
    """The first and last of each stretch of consecutive positions."""
    found: list[list[int]] = []
    for position in positions:
        if found and found[-1][1] == position - 1:
            found[-1][1] = position
        else:
            found.append([position, position])
    return found
