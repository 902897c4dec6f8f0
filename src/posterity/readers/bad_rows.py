"""What to say of a bad row; and the bad rows that show only when batches are taken in order."""

from collections.abc import Iterable, Iterator

from posterity.core.names import LONGEST_NAME, comparable, folded, text_of
from posterity.core.rows import varies
from posterity.errors import InputError, quoted
from posterity.models.base import Model
from posterity.readers.cells import absent
from posterity.readers.checking import CheckedBatch, Checker
from posterity.readers.choices import Choices
from posterity.readers.extra_rows import looks_like_header, row_texts, set_apart, totals_label
from posterity.readers.header import filled
from posterity.readers.sheets import UNCALCULATED
from posterity.readers.tables import InputTable

_TOTALS = "{} looks like a row of totals, which would count the data twice. If it is data, pass --keep-totals."
_RARE = 0.02
"""Past this share of bad rows, it is likelier that the file is misread than that they are slips."""


class BadRows:
    def __init__(self, checker: Checker, table: InputTable, model: Model, choices: Choices) -> None:
        self._checker, self._table, self._model, self._choices = checker, table, model, choices

    def of_one_table(self, batches: Iterable[CheckedBatch]) -> Iterator[CheckedBatch]:
        """The batches, unless good rows follow a second header. Setting that aside would feed another table's rows."""
        before, heading, begun = None, None, False
        for checked in batches:
            batch, good, start = checked.batch, checked.good, 0
            if not self._table.typed and good is not None and not heading:
                # A filter hides a header too; but where it leaves out many unfit rows, they are of another kind.
                suspects = checked.unfit if len(checked.unfit) <= len(checked.bad) + 100 else checked.bad
                for row in set_apart(batch, suspects, before, self._table.header):
                    if (begun or good[:row].any()) and row not in checked.totals and looks_like_header(batch, row):
                        heading, start = self._checker.place(batch, row), row
                        break
            any_good = bool(batch.size if good is None else good[start:].any())
            if heading and any_good:
                raise InputError(
                    f"{heading}: this looks like the header of a second table. Save each table in a file of its own."
                )
            before, begun = batch if batch.size else before, begun or any_good
            yield checked

    def _unfit(self, text: str, name: str) -> str:
        if not text:
            return f"is blank, and every row needs its {name}."
        if name in self._checker.readers:
            if absent(text) or comparable(text) in map(comparable, self._choices.na):
                return f"is missing, and every row needs its {name}."
            why = self._checker.readers[name].why(text)
            is_word = name == "value" and text.replace(" ", "").isalpha()
            return f"{why} If it means missing, pass --na {quoted(text)}." if is_word else why
        if len(text) > LONGEST_NAME:
            return f"is longer than the limit of {LONGEST_NAME:,} characters."
        return f"has a character that no {name} may hold."

    def _totals(self, checked: CheckedBatch, row: int) -> str | None:
        return checked.totals.get(row) or (totals_label(checked.batch, row) if self._checker.finds_totals else None)

    def _reason(self, checked: CheckedBatch, row: int) -> str:
        batch = checked.batch
        if label := self._totals(checked, row):
            return _TOTALS.format(quoted(label))
        if row in batch.broken:
            return batch.broken[row]
        turns = range(row, row + batch.repeats)
        row, (name, _, complaint) = next((at, each) for at in turns for each in checked.faults if not each.fit[at])
        subject, text = f"its {name}", ""
        if name in self._choices.positions:
            title, text = self._checker.cell(batch, row, name)
            subject = f"column {quoted(title)}: {quoted(text)}"
        if complaint is None:
            return f"{subject} {self._unfit(text, name)}"
        one = {each: cells[row] if varies(cells) else cells for each, cells in checked.rows.columns.items()}
        return f"{subject} {self._model.complaint(complaint, one)}."

    def refusal(self, checked: CheckedBatch) -> InputError:
        """For a batch's first bad row."""
        reason = self._reason(checked, row := int(checked.bad[0]))
        advice = " Fix the row, or pass --rejects FILE to leave such rows out." * self._only_slips(checked)
        place = self._checker.place(checked.batch, row)
        return InputError(f"{place}{',' if reason.startswith('column') else ':'} {reason}{advice}")

    def _only_slips(self, checked: CheckedBatch) -> bool:
        """Whether the rest is right without the bad rows: they are totals or rare, and none heads another table."""
        batch, header = checked.batch, list(map(folded, self._table.header))
        if self._table.in_memory or (checked.good is not None and not checked.good.any()):
            return False
        slips = 0
        for row in checked.bad[:: batch.repeats].tolist():
            repeated = list(map(folded, row_texts(batch, row))) == header
            if not (repeated or self._totals(checked, row)):
                slips += 1
                if slips > max(1, _RARE * batch.size / batch.repeats) or UNCALCULATED in batch.broken.get(row, ""):
                    return False
                if slips < 20 and not self._table.typed and filled(header) > 1 and looks_like_header(batch, row):
                    return False
        return True

    def rejects(self, checked: CheckedBatch) -> Iterator[tuple[int, str, str]]:
        """The bad rows as they are set aside: each one's line, the reason, and its text."""
        batch = checked.batch
        for row in checked.bad[:: batch.repeats].tolist():
            text = batch.raw(row) if batch.raw else ",".join(text_of(cell) or "" for cell in batch.row(row))
            yield batch.line(row), self._reason(checked, row), text
