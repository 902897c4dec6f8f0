"""The totals that people put under their data, which would count everything twice."""

import re
from typing import Any

import numpy as np

from posterity.models.columns import folded
from posterity.reading.tables import Batch, text_of

_WORD = (
    r"(grand |sub-? ?)?(totals?|totale|totaal|totaux|total général|total general|sum|summe|suma|somme"
    r"|gesamt(summe|ergebnis)?|insgesamt|σ|∑|合计|合計|итого)"
)
_LABEL = re.compile(rf"\W*({_WORD}|average|avg|mean|median|mittelwert)(\W*| ?\(.*\)| all .*)")
_HINT = re.compile(rf"\b({_WORD}|all|overall)\b")
_TAIL, _ABOVE = 4, 200


def summary_rows(batch: Batch, values: Any, key: int | None) -> dict[int, str]:
    """Those of an input's last rows that sum up the others, each with the text that shows it.

    A row does if it begins with a word such as Total that isn't one of its column's usual texts, or if its value is
    the sum of the `values` above it, where that can't well be chance.
    """

    def cells(row: int) -> list[str]:
        return [(text_of(cell) or "").strip() for cell in batch.row(row)]

    rows = {row: cells(row) for row in range(max(batch.size - _ABOVE, 0), batch.size)}
    rows = {row: each for row, each in rows.items() if any(each)}
    found = {}
    for row in list(rows)[-_TAIL:]:
        own, above = rows[row], [each for at, each in rows.items() if at < row and at not in found]
        if not above:
            continue
        first = next(at for at, cell in enumerate(own) if cell)
        for at in (first, key):
            if at is not None and at < len(own) and _LABEL.fullmatch(folded(own[at])):
                usual = [each for other, each in rows.items() if other != row and each[at : at + 1] == [own[at]]]
                if not usual:
                    found[row] = own[at]
        if row in found or row != next(reversed(rows)):
            continue
        with np.errstate(all="ignore"):
            total, parts = values[:row].sum(), np.count_nonzero(values[:row])
            if parts < 2 or not abs(total - values[row]) <= 1e-9 * abs(values[row]):
                continue
        gap = any(
            not cell and all(each[at : at + 1] not in ([], [""]) for each in above) for at, cell in enumerate(own)
        )
        hinted = any(_HINT.search(folded(cell)) and not any(cell in each for each in above) for cell in own)
        if gap or hinted or (parts >= 5 and abs(total) >= 20 and len(set(values[:row].tolist())) > 1):
            found[row] = ", ".join(filter(None, own))
    return found
