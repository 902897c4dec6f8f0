"""What the options do to cells before they are read: stacking several columns of values, and blanking `--na` words."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
lazy import pyarrow as pa
lazy import pyarrow.compute as pc

from posterity.core.arrays import holds, strings, take, to_arrow
from posterity.core.names import comparable, text_of
from posterity.core.numerals import under_mark
from posterity.readers.cells import Cells, any_of, is_number, pick, texts, values
from posterity.readers.numbers import floats
from posterity.readers.tables import CellBatch


def stacked(batch: CellBatch, columns: Sequence[int]) -> CellBatch:
    """Each row once for each of these columns, whose cells take turns in the first one's place."""
    count, own = len(columns), [batch.cells[at] for at in columns]
    rows, turns = np.divmod(np.arange(batch.size * count), count)
    cells = {at: pick(each, rows) for at, each in batch.cells.items() if at not in columns[1:]}
    if isinstance(first := own[0], list) or any(isinstance(each, list) or each.type != first.type for each in own):
        cells[columns[0]] = [cell for row in zip(*map(values, own), strict=True) for cell in row]
    else:
        cells[columns[0]] = take(pa.concat_arrays(own), turns * batch.size + rows)
    raw = batch.raw
    return replace(
        batch,
        size=len(rows),
        cells=cells,
        line=lambda row: batch.line(row // count),
        row=lambda row: batch.row(row // count),
        raw=raw and (lambda row: raw(row // count)),
        broken={row * count + turn: why for row, why in batch.broken.items() for turn in range(count)},
        repeats=count,
    )


def blanked(cells: Cells, words: Sequence[str]) -> Cells:
    """A column with these words blank. One that is a number, such as -999, stands for that number however typed."""
    if isinstance(cells, list):
        unwanted = set(map(comparable, words))
        return ["" if comparable(text_of(cell) or "") in unwanted else cell for cell in cells]
    if is_number(cells.type) or cells.type == pa.bool_():
        found = [under_mark(word, mark) for word in words for mark in (".," if "," in word else ".")]
        hit = np.isin(floats(cells)[0], [number for number in found if number is not None])
        blank, cells = to_arrow([np.nan])[0], cells.cast(pa.float64(), safe=False) if hit.any() else cells
    else:
        cells, blank = texts(cells), strings([""])[0]
        hit = holds(pc.match_substring_regex(cells, any_of(map(comparable, words), "(?:[.,]0+)?")))
    return pc.if_else(to_arrow(hit), blank, cells) if hit.any() else cells
