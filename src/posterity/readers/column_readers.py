"""One reader for each kind of column. It turns cells into values, and says which cells it can't read, and why."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import ClassVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from posterity.core.arrays import both, parts, to_arrow
from posterity.core.names import comparable, folded
from posterity.core.numerals import MARKS, either_reading, presumed_mark, under_mark
from posterity.core.types import Floats, Mask
from posterity.errors import InputError, quoted
from posterity.models.columns import OUTCOMES, WORDS, Column
from posterity.readers.cells import Cells, absent, coded, is_number, texts
from posterity.readers.conventions import Convention, Doubt, Scan, Values
from posterity.readers.numbers import floats, numbers
from posterity.readers.tables import Hint

type Reading = tuple[Values, Mask | None]
"""A column's values, and a mask of the cells that could be read (None: all of them)."""

FEW = Hint(pa.dictionary(pa.int32(), pa.string()))
"""For a column with few distinct cells, each of which is then read only once."""


@dataclass
class ColumnContext:
    """What a reader knows of its column, beyond one batch's cells."""

    scan: Callable[..., Iterable[tuple[Cells, Callable[[int], str]]]]
    delimiter: str | None
    live: bool
    remembered: dict[str, str]


class ColumnReader:
    native: ClassVar[tuple[type, ...]] = ()
    """The Python types that need no convention, and so are read apart from any text among them."""

    def __init__(self) -> None:
        self.hint = Hint()
        self.conventions: dict[str, Convention] = {}

    def read(self, cells: Cells) -> Reading:
        if isinstance(cells, list):
            return self._list(cells)
        if pa.types.is_dictionary(cells.type):
            codes, names = coded(cells)
            return _spread(self._text(names), codes)
        if (found := self._typed(cells)) is not None:
            return found
        cells = texts(cells)
        found = self._text(cells)
        self.hint = self._suggest(cells) or (FEW if len(cells[:2000].unique()) < 500 else Hint())
        return found

    def _list(self, cells: list[object]) -> Reading:
        kinds = [issubclass(kind, self.native) for kind in set(map(type, cells))]
        if not any(kinds):
            return self.read(texts(cells))
        if all(kinds):
            return self._natives(cells)
        natives = np.array([isinstance(cell, self.native) for cell in cells])
        values, fits = self.read(self.written(cells))
        values, fits = values.copy(), both(np.ones(len(cells), bool), fits).copy()
        values[natives], known = self._natives([cell for cell in cells if isinstance(cell, self.native)])
        fits[natives] = True if known is None else known
        return values, fits

    def written(self, cells: Cells) -> pa.Array:
        """The cells that a convention bears on, as Arrow strings."""
        if isinstance(cells, list):
            return texts([None if isinstance(cell, self.native) else cell for cell in cells])
        return texts(cells)

    def _scan(self, context: ColumnContext, **how: bool) -> Scan:
        return lambda: ((self.written(cells), place) for cells, place in context.scan(**how))

    def memory(self) -> dict[str, str]:
        kept = {name: each.chosen or each.remembered for name, each in self.conventions.items()}
        return {name: choice for name, choice in kept.items() if choice}

    def _typed(self, cells: pa.Array) -> Reading | None:
        return None

    def _suggest(self, cells: pa.Array) -> Hint | None:
        return None

    def _natives(self, cells: list[object]) -> Reading:
        raise NotImplementedError

    def _text(self, cells: pa.Array) -> Reading:
        raise NotImplementedError

    def why(self, text: str) -> str:
        """What is wrong with a cell, to follow its quoted text; and any advice."""
        raise NotImplementedError

    def described(self) -> str:
        raise NotImplementedError


def _spread(found: Reading, codes: NDArray[np.int32]) -> Reading:
    values, fits = found
    return values.take(codes), None if fits is None or fits.all() else fits.take(codes)


def _each(cells: pa.Array, read: Callable[[str], float]) -> tuple[Floats, Mask]:
    """Read each distinct text in Python; NaN marks one that can't be read."""
    codes, names = coded(cells)
    values = np.array([np.nan if name is None else read(name) for name in names.to_pylist()], np.float64)
    return values.take(codes), ~np.isnan(values).take(codes)


class NumberReader(ColumnReader):
    """`whole` says whether the model takes only whole numbers here, so that 1,234 can't be a fraction."""

    native = (float, int, Real, Decimal, np.bool_)

    def __init__(self, context: ColumnContext, decimal: str | None, whole: Callable[[], bool]) -> None:
        super().__init__()
        self._whole, self._usual = whole, "," if context.delimiter == ";" else "."
        scan, remembered = self._scan(context, commas=True), context.remembered.get("decimal")
        self._mark = Convention(list(MARKS), numbers, scan, self._unproved, remembered, decimal, context.live)
        self.conventions["decimal"] = self._mark

    def _unproved(self, doubt: Doubt) -> str:
        if mark := presumed_mark(doubt.text, self._usual, self._whole):
            return mark
        raise InputError(
            f"{doubt.place} may be {either_reading(doubt.text)}, and no other row shows which. "
            'Pass --decimal "." for the first, or --decimal "," for the second.'
        )

    def _typed(self, cells: pa.Array) -> Reading | None:
        if pa.types.is_decimal(cells.type):  # through text, since Arrow's own cast isn't correctly rounded
            return numbers(cells.cast(pa.string()), ".")
        return floats(cells) if is_number(cells.type) or cells.type == pa.bool_() else None

    def _natives(self, cells: list[object]) -> Reading:
        try:
            return floats(to_arrow(np.array(cells, np.float64)))
        except OverflowError, ValueError:
            return numbers(texts([int(cell) if isinstance(cell, bool) else cell for cell in cells]), ".")

    def _text(self, cells: pa.Array) -> Reading:
        data = parts(cells)[1]
        return numbers(cells, self._mark.choice() if b"." in data or b"," in data else ".")

    def _suggest(self, cells: pa.Array) -> Hint | None:
        starts, data = parts(cells)
        if not data.strip(b"01") and np.diff(starts).max(initial=0) == 1:
            return Hint(pa.bool_())
        mark = self._mark.chosen
        if mark and not data.translate(None, b"0123456789+-eE NA" + mark.encode()):
            return Hint(pa.float64(), mark)
        return None

    def why(self, text: str) -> str:
        for mark in MARKS:
            if self._mark.chosen not in (None, mark) and under_mark(text, mark) is not None:
                return f"has {MARKS[mark]}, but this column is read with {MARKS[self._mark.choice()]} (see --decimal)."
        return "is not a finite number."

    def described(self) -> str:
        return f"numbers with {MARKS[self._mark.chosen]}" if self._mark.chosen else "numbers"


class OutcomeReader(NumberReader):
    """Numbers, or words for 0 and 1. T is tails and F is no outcome, unless the column has both."""

    def __init__(self, context: ColumnContext, decimal: str | None, option: str) -> None:
        super().__init__(context, decimal, lambda: True)
        self._option = option
        scan, remembered = self._scan(context), context.remembered.get("T")
        self._tee = Convention(["tails", "true"], self._words, scan, self._lone_t, remembered, live=context.live)
        self.conventions["T"] = self._tee

    def _lone_t(self, doubt: Doubt) -> str:
        if doubt.text.strip() == "t":  # as PostgreSQL writes true
            raise InputError(
                f"{doubt.place} may be true or tails, and no other row shows which. "
                'If it is true, pass --success "t"; if tails, write it as T.'
            )
        return "tails"

    def _words(self, cells: pa.Array, tee: str | None = None) -> tuple[Floats, Mask]:
        if (
            tee == "true"
            and self._tee.remembered != tee
            and "t" not in map(folded, filter(None, cells.unique().to_pylist()))
        ):
            tee = "tails"

        def read(text: str) -> float:
            word = folded(text)
            if word in ("t", "f", "h") and (tee or self._tee.choice()) == "true":
                return {"t": 1.0, "f": 0.0}.get(word, np.nan)
            return WORDS.get(word, np.nan)

        return _each(cells, read)

    def _text(self, cells: pa.Array) -> Reading:
        codes, names = coded(cells)
        values, fits = super()._text(names)
        if fits is not None and not fits.all():
            words, known = self._words(names)
            values, fits = np.where(fits, values, words), fits | known
        return _spread((values, fits), codes)

    def why(self, text: str) -> str:
        if text.strip()[:1].isdigit() and (reason := super().why(text)).startswith("has"):
            return reason
        return f"is not {OUTCOMES}. For other labels, pass {self._option}."

    def described(self) -> str:
        return "0/1, words such as yes/no, or whole numbers"


class IndicatorReader(ColumnReader):
    """1 for one label. With `strict`, 0 is for one other label alone: the commonest where others first appear."""

    def __init__(self, context: ColumnContext, label: str, strict: bool) -> None:
        super().__init__()
        self._label, self._strict, self._context = label, strict, context
        self._other = context.remembered.get("failure")
        self._looked = False

    def _others(self, cells: Cells) -> tuple[dict[str, int], bool]:
        """How often each other label occurs, and whether ours does."""
        codes, names = coded(cells)
        counts: dict[str, int] = {}
        for name, count in zip(names.to_pylist(), np.bincount(codes, minlength=len(names)).tolist(), strict=True):
            if count and name is not None:
                counts[comparable(name)] = counts.get(comparable(name), 0) + count
        found = counts.pop(comparable(self._label), 0) > 0
        return {name: count for name, count in counts.items() if not absent(name)}, found

    def _look(self) -> None:
        """Find the failures' label; or, for events, make sure that the label isn't a slip of the keyboard."""
        seen: dict[str, int] = {}
        for cells, _ in self._context.scan(filtered=True):
            counts, found = self._others(cells)
            seen |= counts
            if self._strict and counts:
                self._other = max(counts, key=counts.__getitem__)
            if self._other or (found and not self._strict):
                break
        else:
            if len(seen) > 1 and not self._context.live:
                some = ", ".join(map(quoted, list(seen)[:5]))
                raise InputError(f"No row has the --event label {quoted(self._label)}. The labels include {some}.")
        self._looked = not self._context.live

    def _text(self, cells: pa.Array) -> Reading:
        label = comparable(self._label)

        def read(text: str) -> float:
            if (text := comparable(text)) == label:
                return 1.0
            if absent(text):
                return np.nan
            if not (self._other or self._looked):
                self._look()
            return 0.0 if text == self._other or not self._strict else np.nan

        return _each(cells, read)

    def _typed(self, cells: pa.Array) -> Reading:
        self.hint = FEW
        return self._text(cells)

    def memory(self) -> dict[str, str]:
        return {"failure": self._other} if self._other else {}

    def why(self, text: str) -> str:
        return f"is a third label, beside {quoted(self._label)} (--success) and {quoted(self._other)} (failure)."

    def described(self) -> str:
        other = quoted(self._other) if self._other else "any other label"
        return f"{quoted(self._label)} as 1, {other} as 0"


class LabelReader(ColumnReader):
    """The model's own outcomes, as their positions."""

    def __init__(self, column: Column) -> None:
        super().__init__()
        self._column, self.hint = column, FEW

    def _one(self, text: str) -> float:
        try:
            return float(self._column.read(text))
        except InputError:
            return np.nan

    def _typed(self, cells: pa.Array) -> Reading:
        return _each(cells, self._one)

    _text = _typed

    def why(self, text: str) -> str:
        try:
            self._column.read(text)
        except InputError as error:
            return error.message.removeprefix(quoted(text) + " ") + "."
        return "is not a label."

    def described(self) -> str:
        return "the model's labels"
