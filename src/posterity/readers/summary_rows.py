"""The totals that people put under their data, which would count everything twice."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from posterity.core.names import folded
from posterity.readers.tables import Batch, text_of

_WORD = (
    r"(grand |sub-? ?)?(totals?|totale|totaal|totaux|total général|total general|sum|summe|suma|somme"
    r"|gesamt(summe|ergebnis)?|insgesamt|σ|∑|合计|合計|итого)"
)
_LABEL = re.compile(rf"\W*({_WORD}|average|avg|mean|median|mittelwert)(\W*| ?\(.*\)| all .*)")
_HINT = re.compile(rf"\b({_WORD}|all|overall)\b")
_JOINT = re.compile(r"both|combined|together")
_SIZES = {"trials", "exposure"}
_TAIL, _ABOVE = 4, 200


def begins_as_totals(cells: Iterable[Any]) -> str | None:
    """A row's first text, if it is a word such as Total."""
    first = next(filter(None, ((text_of(cell) or "").strip() for cell in cells)), "")
    return first if _LABEL.fullmatch(folded(first)) else None


def _is_a_name(text: str, values: Any, at: int, earlier: float) -> bool:
    """With data under it, and nowhere near the sum of what is above, Total is a name, such as the company's."""
    if not len(values) or not re.fullmatch(_WORD, folded(text)):
        return False
    return bool(abs(earlier + values[:at].sum() - values[at]) > 0.1 * abs(values[at]))


def _adds_up(texts: list[list[str]], at: int) -> bool:
    cells = ["".join(row[at : at + 1]) for row in texts]
    return all(cell.isdecimal() and len(cell) < 19 for cell in cells) and sum(map(int, cells[:-1])) == int(cells[-1])


def _set_apart(batch: Batch, rows: list[int]) -> bool:
    """Whether blank lines come before the last row, and before no other."""
    first, before, last = map(batch.line, (rows[0], *rows[-2:]))
    between = (cell for row in range(rows[-2] + 1, rows[-1]) for cell in batch.row(row))
    return before - first == len(rows) - 2 and last - before > 1 and not any(map(text_of, between))


def summary_rows(batch: Batch, rows: Any, values: Any, earlier: float, columns: Mapping[str, int]) -> dict[int, str]:
    """Those of an input's last good `rows` that sum up the others, each with the text that shows it.

    A row does if it begins with a word such as Total that isn't one of its column's usual texts; or if its value is
    the sum of those above it (`earlier` batches' included), where that can't well be chance.
    """
    near = rows[-_ABOVE:].tolist()
    texts = [[(text_of(cell) or "").strip() for cell in batch.row(row)] for row in near]
    found = {}
    for index in range(max(len(near) - _TAIL, 1), len(near)):
        own = texts[index]
        first = next((at for at, cell in enumerate(own) if cell), 0)
        for at in {first, columns.get("key", first)} - {columns["value"]}:
            if at < len(own) and _LABEL.fullmatch(folded(own[at])):
                column = ["".join(each[at : at + 1]) for each in texts]
                while len(column) > 1 and _LABEL.fullmatch(folded(column[-1])):
                    column.pop()
                if own[at] in column[:index] + column[index + 1 :]:
                    continue
                if index >= len(column) or not _is_a_name(own[at], values, index - len(near), earlier):
                    found[near[index]] = own[at]
    if found or len(near) < 2:
        return found
    *above, own = texts
    total, parts = earlier + values[:-1].sum(), np.count_nonzero(values[:-1])
    if parts < 2 or not abs(total - values[-1]) <= 1e-9 * abs(values[-1]):
        return {}
    gap = any(not cell and all(any(each[at : at + 1]) for each in above) for at, cell in enumerate(own))
    hinted = any(_HINT.search(folded(cell)) and not any(cell in each for each in above) for cell in own)
    # With nothing else to mark it, the sum alone must be beyond chance, and the row unlike an observation.
    ordinary = "time" in columns or ("key" in columns and any(own[columns["key"]] in each for each in above))
    spread = parts >= 5 and abs(total) >= 20 and np.abs(values[:-1]).max() < 0.9 * abs(total)
    sized = any(_adds_up(texts, columns[name]) for name in _SIZES & columns.keys())
    hinted = hinted or (sized and any(_JOINT.fullmatch(folded(cell)) for cell in own))
    spread = spread or (parts >= 3 and abs(total) >= 20 and _set_apart(batch, near))
    if gap or hinted or (spread and not ordinary):
        return {near[-1]: ", ".join(filter(None, own))}
    return {}
