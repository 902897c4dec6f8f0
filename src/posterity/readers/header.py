"""Finding the header among the first rows of a text or a sheet, under titles and comments; or that there is none."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from posterity.core.names import folded
from posterity.errors import InputError, quoted
from posterity.models.columns import WORDS
from posterity.options.reading import HEAD_ROWS
from posterity.readers.cells import absent

_FIGURE = re.compile(r'(?!--)([^\w\s#/"=*%]{1,2}\s?[-+]?)?([.,]?[0-9]|inf(inity)?$)', re.I)
_WORDY = re.compile(r"[0-9]+[-_][a-z]|[0-9]+[a-z]+[ _][a-z]")
_NUMERAL = re.compile(r"[0-9][0-9.,]*")
_FRAME = re.compile(
    r"[-=+:|\s\u2500-\u257f]*?[-=─═]{3}[-=+:|\s\u2500-\u257f]*|\(\d+ rows?( affected)?\)|\d+ rows? in set.*"
)
_TITLES = {"outcome", "result", "status", "response", "answer", "flip", "toss"}
"""Words that head a column, and are never its labels unless the model says so."""
_FAMILIES = (
    {"y", "n", "yes", "no"},
    {"h", "t", "heads", "tails", "f"},
    {"success", "failure"},
    {"positive", "negative"},
)


@dataclass
class Wanted:
    """What the options, the model and the stream's memory lead us to expect. All text is folded."""

    values: set[str]
    """The names that the value's column may have; none, if every row has the same value."""
    names: set[str]
    """Those, and the names of the other columns."""
    labels: set[str]
    """Values that aren't numbers."""
    success: str | None = None
    decimal: str | None = None
    header: int | Literal["none"] | None = None

    @property
    def above(self) -> int:
        """How many lines `--header` passes over. They are blanked before the header is looked for."""
        return self.header - 1 if isinstance(self.header, int) else 0

    def is_data(self, cell: str) -> bool:
        text = folded(cell)
        return text in self.labels or text == self.success or absent(text) or bool(_FIGURE.match(text))


class Header(NamedTuple):
    """The columns' names (None if there is no header), the first row of data, and how many wanted names were found."""

    names: list[str] | None
    start: int
    matches: int = 0


def column_number(name: str) -> int | None:
    """The place, from 1, that a name such as 3 or #3 may stand for."""
    return int(name.lstrip("#")) if re.fullmatch("#?[1-9][0-9]{0,4}", name) else None


def is_frame(row: Sequence[str]) -> bool:
    """Whether a row is a rule, or the count that a database's client prints under a table."""
    return len(text := " ".join(row).strip()) < 5000 and bool(_FRAME.fullmatch(text))


def is_content(row: Sequence[str], wanted: Wanted) -> bool:
    """Whether a row is no blank, comment or frame. Data may begin with # too, as in `#12,yes`."""
    start = row[0].strip() if row else ""
    if start.startswith(("#", "//")):
        return start[1:2] not in " #/" and any(cell.strip() and wanted.is_data(cell) for cell in row)
    return (bool(start) or filled(row) > 0) and not is_frame(row)


def filled(row: Sequence[str]) -> int:
    return len(row) - list(map(str.strip, row)).count("")


def commonest(widths: list[int]) -> int:
    return Counter(widths).most_common(1)[0][0] if widths else 0


def trimmed(row: list[str]) -> list[str]:
    """A row without its trailing blank cells."""
    end = len(row)
    while end and not row[end - 1].strip():
        end -= 1
    return row[:end]


def named(rows: Sequence[list[str]], wanted: Wanted) -> Header | None:
    """The row that names the value's column: the first with data under it, else the one with most wanted names."""
    best, anchors = None, wanted.values or wanted.names
    if wanted.header:
        top = next((index for index, row in enumerate(rows) if filled(row)), -1)
        candidates = range(0) if wanted.header == "none" or top < 0 else range(top, top + 1)
    else:
        candidates = range(len(rows))
    for index in candidates:
        row = rows[index]
        if row and folded(row[0]) not in wanted.names and folded(row[0].lstrip("# ")) in wanted.names:
            row = [row[0].lstrip("# "), *row[1:]]  # as numpy's savetxt writes a header
        names = list(map(folded, row))
        position = next((at for at, name in enumerate(names) if name in anchors), None)
        if position is None:
            continue
        if all(map(column_number, wanted.names.intersection(names))) and not wanted.header:
            # Any cell may hold a number. It is a title only at the top, and where it can't be a column's place.
            place = column_number(names[position]) or 0
            if place <= max(map(len, rows)) or any(filled(each) >= min(filled(row), 2) for each in rows[:index]):
                continue
        ruled = any(map(is_frame, rows[index + 1 : index + 2]))
        found = Header(row, index + 1 + ruled, len(wanted.names.intersection(names)))
        below = next((each for each in rows[found.start :] if filled(each)), [])
        best = found if best is None or found.matches > best.matches else best
        if position < len(below) and below[position].strip() and wanted.is_data(below[position]):
            return best if best.matches > found.matches else found
    return best


def unnamed(rows: Sequence[list[str]], wanted: Wanted, name: str) -> Header:
    """Where no row names the value's column. Only what can't be data is passed over."""
    content = [index for index, row in enumerate(rows) if is_content(row, wanted)]
    if not content:
        if len(rows) == HEAD_ROWS:
            raise InputError(
                f"{name} has no header or data in its first {HEAD_ROWS:,} rows. Remove what is above them."
            )
        return Header(None, len(rows))
    if wanted.header:
        return Header(None, content[0]) if wanted.header == "none" else Header(rows[content[0]], content[0] + 1)
    if not wanted.values:
        raise InputError(f"Nothing shows whether {name} has a header. Pass --header 1 (its line), or --header=none.")
    width = commonest([filled(rows[index]) for index in content[len(content) // 2 :]])
    if width == 1:
        return _by_values(rows, {index: " ".join(rows[index]) for index in content}, wanted, name)
    top, below = (rows[index] for index in (content * 2)[:2])
    indexed = len(top) == filled(below) == len(below) == 2 and not top[0].strip()
    if indexed and not wanted.is_data(top[1]) and wanted.is_data(below[1]):
        return Header(top, content[0] + 1)  # one column beside its rows' names, as pandas and R write it
    while filled(rows[content[0]]) == 1 and not wanted.is_data("".join(rows[content[0]])):
        del content[0]
    for number in filter(None, map(column_number, wanted.values)):
        return _by_values(rows, {index: "".join(rows[index][number - 1 : number]) for index in content}, wanted, name)
    # No column of values can be found now, so this only decides which titles the refusal offers.
    wide = [index for index in content if len(trimmed(rows[index])) >= width]
    data = [[wanted.is_data(cell) for cell in rows[index]] for index in wide]
    start = next(
        (at for at, flags in enumerate(data) if sum(flags) >= max(min(map(sum, data[len(data) // 2 :])), 1)), 1
    )
    return Header(rows[wide[start - 1]], wide[start - 1] + 1) if start else Header(None, content[0])


def _by_values(rows: Sequence[list[str]], column: dict[int, str], wanted: Wanted, name: str) -> Header:
    """Tell a header from the first of the values, given their column's cells by row."""
    content, cells = list(column), list(map(folded, column.values()))
    worded = any(map(_WORDY.match, cells[len(cells) // 2 :]))

    def is_data(cell: str) -> bool:
        """Above plain figures, "7-day retention" is none."""
        return wanted.is_data(cell) and (worded or cell in wanted.labels or not _WORDY.match(cell))

    at = 0
    while at + 1 < len(cells) and not is_data(cells[at]):
        titled = content[at + 1] > content[at] + 1 or cells[at].count(" ") > 1 or ":" in cells[at]
        titled = titled or cells[at + 1] in _TITLES
        if not titled or wanted.is_data(cells[at + 1]) or cells[at + 1] in cells[at + 2 :]:
            break
        at += 1
    first, rest = cells[at], set(cells[at + 1 :])
    shape = _NUMERAL.sub("0", first)
    data = is_data(first) or any(_NUMERAL.sub("0", each) == shape for each in rest)  # as in "kr 12" and "kr 7.5"
    family = next((each for each in _FAMILIES if first in each - {"yes", "no"}), None)
    others = {each for each in rest if not absent(each)}
    if family and others and not others & family and others & wanted.labels <= {*WORDS, "0", "1"}:
        data = False  # a column of ones and zeros may well be called y, n or success
    unusual = wanted.success and wanted.success not in wanted.labels and first not in _TITLES
    if not data and unusual and others <= {wanted.success}:
        raise InputError(
            f"{name} begins with {quoted(first)}, which may be its header or a failure. "
            f"Pass --header {content[at] + 1} if it is the header, and otherwise --header=none."
        )
    return Header(None, content[at]) if data else Header(rows[content[at]], content[at] + 1)
