"""A first or last row that sums up the rest without saying Total. It shows only once the whole input has been added."""

import re
from collections.abc import Iterable, Iterator

import numpy as np

from posterity.core.names import folded
from posterity.core.rows import varies
from posterity.core.types import Ints
from posterity.errors import InputError, quoted
from posterity.readers.checking import CheckedBatch, Checker
from posterity.readers.extra_rows import NEARBY, TOTAL, row_texts

_WHOLE = re.compile(rf"\b({TOTAL}|all|overall)\b")
_JOINT = re.compile(r"both|combined|together")
_SIZES = ("trials", "exposure")
_FEWEST_NONZERO = 3
"""A sum and two of its terms. A value that equals the only other one is no sum."""


def with_unlabelled_totals(batches: Iterable[CheckedBatch], checker: Checker, live: bool) -> Iterator[CheckedBatch]:
    """The batches, with such a row marked as bad. If its batch has gone by, the input is refused."""
    sums = _Sums()
    for checked in batches:
        sums.add(checked)
        if checked.batch.last or checked.trailing:
            sums.set_aside_in(checked)
        yield checked
    if found := next(sums.rows_of_totals(), None):
        checked, row, text = found
        advice = "It has been counted, so retract it." if live else "Take it out of the file."
        raise InputError(
            f"{checker.place(checked.batch, row)}: {quoted(text)} looks like a row of totals, which counts the data "
            f"twice. {advice} If it is data, pass --keep-totals."
        )


class _Sums:
    """The good rows so far: what their values and sizes add up to, and the batches at their two ends."""

    def __init__(self) -> None:
        self._sums = dict.fromkeys(("value", *_SIZES), 0.0)
        self._nonzero = 0  # of the values; counted only until there are enough
        self._ends: list[CheckedBatch] = []  # the first batch with a good row, then the latest if that is another

    def add(self, checked: CheckedBatch) -> None:
        rows, good = checked.rows, checked.good
        if not checked.batch.size or checked.batch.repeats > 1 or (good is not None and not good.any()):
            return
        self._ends = [*self._ends[:1], checked]
        for name in self._sums:
            if name == "value" or varies(rows.columns.get(name)):
                cells = rows.full(rows.columns[name])[slice(None) if good is None else good]
                with np.errstate(all="ignore"):
                    self._sums[name] += float(cells.sum())
                if name == "value" and self._nonzero < _FEWEST_NONZERO:
                    self._nonzero += int(np.count_nonzero(cells))

    def set_aside_in(self, checked: CheckedBatch) -> None:
        """If this batch holds the row of totals, mark it as bad and take it out of the sums."""
        found = [(row, text) for holder, row, text in self.rows_of_totals() if holder is checked]
        if not found:
            return
        row, text = found[0]
        checked.good = np.ones(checked.batch.size, bool) if checked.good is None else checked.good
        checked.good[row] = False
        checked.totals[row], checked.bad = text, np.union1d(checked.bad, [row])
        self._sums = {name: total - _cell(checked, name, row) for name, total in self._sums.items()}
        self._ends = [each for each in self._ends if len(_good_rows(each))]

    def rows_of_totals(self) -> Iterator[tuple[CheckedBatch, int, str]]:
        """The last and the first good row, with its batch and its text, if it is the sum of the rest and stands out."""
        if self._nonzero < _FEWEST_NONZERO or not self._ends:
            return
        for checked, end in (self._ends[-1], -1), (self._ends[0], 0):
            row = int(_good_rows(checked)[end])
            if self._is_sum(checked, "value", row) and self._stands_out(checked, row):
                yield checked, row, ", ".join(filter(None, row_texts(checked.batch, row)))

    def _is_sum(self, checked: CheckedBatch, name: str, row: int) -> bool:
        own = _cell(checked, name, row)
        rest = self._sums[name] - own
        return bool(own) and abs(rest - own) <= 1e-9 * abs(own)

    def _stands_out(self, checked: CheckedBatch, row: int) -> bool:
        """By a blank where its neighbours have text, a word such as All, or Both where the sizes add up too."""
        own, others = row_texts(checked.batch, row), self._neighbours(checked, row)
        gap = any(not cell and all(any(each[at : at + 1]) for each in others) for at, cell in enumerate(own))
        unique = [folded(cell) for cell in own if not any(cell in each for each in others)]
        sized = any(self._is_sum(checked, name, row) for name in _SIZES)
        return gap or any(_WHOLE.search(cell) or (sized and _JOINT.fullmatch(cell)) for cell in unique)

    def _neighbours(self, checked: CheckedBatch, row: int) -> list[list[str]]:
        """The texts of the good rows nearest an end row; or, if it is alone in its batch, of some at the other end."""
        good = _good_rows(checked)
        near = good[:NEARBY] if row == good[0] else good[-NEARBY:]
        if len(near) > 1:
            return [row_texts(checked.batch, other) for other in near.tolist() if other != row]
        opposite = self._ends[-1] if checked is self._ends[0] else self._ends[0]
        return [row_texts(opposite.batch, other) for other in _good_rows(opposite)[:NEARBY].tolist()]


def _good_rows(checked: CheckedBatch) -> Ints:
    return np.arange(checked.batch.size) if checked.good is None else np.flatnonzero(checked.good)


def _cell(checked: CheckedBatch, name: str, row: int) -> float:
    """A row's number for an input; 0 if the model has none such."""
    cells = checked.rows.columns.get(name, 0.0)
    return float(cells[row] if varies(cells) else cells)
