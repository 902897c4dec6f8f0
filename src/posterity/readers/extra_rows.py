"""What people put among their data: totals, which would count everything twice, and the header of another table."""

import re
from collections.abc import Iterator

import numpy as np
lazy import pyarrow as pa
lazy import pyarrow.compute as pc

from posterity.core.arrays import holds, parts, take
from posterity.core.names import folded, text_of
from posterity.core.types import Ints
from posterity.readers.cells import Cells, coded, is_text, texts
from posterity.readers.header import filled
from posterity.readers.tables import CellBatch

TOTAL = (
    r"(?:grand |sub-? ?)?(?:totals?|totale|totaal|totaux|total général|total general|sum|summe|suma|somme"
    r"|zwischensumme|gesamt(?:summe|ergebnis)?|insgesamt|σ|∑|合计|合計|итого)"
)
_AVERAGE = "average|avg|mean|median|mittelwert"
_STEMS = f"(?i)tota|sum|somme|gesamt|σ|∑|合计|合計|итого|{_AVERAGE}"
_LABEL = re.compile(rf"\W*(?:{TOTAL}|(?P<average>{_AVERAGE}))(?:\W*| ?\(.*\)| all .*|: .*)")
_SUBTOTAL = re.compile(rf"(.+?)\W+{TOTAL}\W*|{TOTAL}(?: for| of)?\W+(.+)")
_FIGURE = re.compile(r"(?!.*[^\W\d]{3})\W*\d")
NEARBY = 200


def row_texts(batch: CellBatch, row: int) -> list[str]:
    return [(text_of(cell) or "").strip() for cell in batch.row(row)]


def totals_label(batch: CellBatch, row: int) -> str | None:
    """A row's first text, if it is a word such as Total."""
    first = next(filter(None, row_texts(batch, row)), "")
    return first if _LABEL.fullmatch(folded(first)) else None


def labelled_totals(cells: Cells, averages: bool) -> dict[int, str]:
    """The rows of a column that say Total, or North Total where others say North; and their texts.

    With `averages`, also a row that says Average or the like, unless others do too: then it is a category.
    """
    if not is_text(cells):
        return {}
    if isinstance(cells, list) or not pa.types.is_dictionary(cells.type):
        # One search of all its bytes clears most columns.
        data = parts(cells := texts(cells))[1]
        buffers = [None, pa.py_buffer(np.array([0, len(data)], np.int32)), pa.py_buffer(data)]
        whole = pa.Array.from_buffers(pa.string(), 1, buffers)
        if not holds(pc.match_substring_regex(whole, _STEMS))[0]:
            return {}
    codes, names = coded(cells)
    suspects, found = np.flatnonzero(holds(pc.match_substring_regex(names, _STEMS))), {}
    counts = np.bincount(codes, minlength=len(names)) if len(suspects) else codes
    groups: set[str] = set()
    for code, text in zip(suspects.tolist(), take(names, suspects).to_pylist(), strict=True):
        if label := _LABEL.fullmatch(folded(text)):
            if not label["average"] or (averages and counts[code] == 1):
                found[code] = text.strip()
        elif group := _SUBTOTAL.fullmatch(folded(text)):
            groups = groups or {folded(name or "") for name in names.to_pylist()}
            found |= {code: text.strip()} if (group[1] or group[2]) in groups else {}
    rows = np.flatnonzero(np.isin(codes, list(found))).tolist() if found else []
    return {row: found[codes[row]] for row in rows}


def looks_like_header(batch: CellBatch, row: int) -> bool:
    """Whether a row is all words, and none of them stands in its column in the rows above."""
    own = row_texts(batch, row)
    if any(map(_FIGURE.match, own)):
        return False
    above = (row_texts(batch, other) for other in range(max(row - NEARBY, 0), row))
    return not any(one and one == other for cells in above for one, other in zip(own, cells, strict=False))


def set_apart(batch: CellBatch, rows: Ints, before: CellBatch | None, header: list[str]) -> Iterator[int]:
    """Those of some rows that follow a blank line, a comment or a title, or have words under several figures.

    `before` is the previous batch.
    """
    width = filled(header)
    for row in rows[:: batch.repeats].tolist():
        source, above = (batch, row - 1) if row or not before else (before, before.size - 1)
        if above >= 0 and filled(own := row_texts(batch, row)) >= min(width, 2):
            upper, lines = row_texts(source, above), 1 + (source.raw(above).count("\n") if source.raw else 0)
            worded = sum(bool(_FIGURE.match(one) and other) for one, other in zip(upper, own, strict=False))
            repeated = own == [title.strip() for title in header]  # as where files were joined end to end
            gap = batch.line(row) > source.line(above) + lines or filled(upper) < min(width, 2)
            if gap or (worded > 1 and not repeated):
                yield row
