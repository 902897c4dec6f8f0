"""Entries as observations. A file's readers check them, a batch at a time."""

import re
from collections.abc import Mapping, Sequence
from itertools import chain
from operator import itemgetter
from typing import Any, NamedTuple, cast

from posterity.connectors.redis.positions import Entry
from posterity.core.names import folded
from posterity.engine.write.commit import Piece
from posterity.errors import PosterityError, quoted
from posterity.models import Model
from posterity.options.reading import ReadOptions
from posterity.readers.choices import Choices
from posterity.readers.rejects import Rejects
from posterity.readers.source import Source

_NOT_REMEMBERED = ("as_key", "date_format", "decimal")


class CheckedEntries(NamedTuple):
    pieces: list[Piece]
    missing: int
    bad: dict[int, str]
    """What is wrong with some entries, by position."""


def reason_of(error: PosterityError) -> str:
    """A refusal of one entry, without its place in a batch."""
    return re.sub(r"^the (records, record|data, row) 1[,:] ", "", error.message)


class Entries:
    def __init__(self, model: Model, timezone: str, options: Mapping[str, Any]) -> None:
        self._model, self._timezone = model, timezone
        options = {"value": "value", **options}
        choices = Choices(model, options, None)
        needed = {each.name: each.name for each in model.columns if each.default is None and each.kind != "text"}
        self._fields = {folded(name): name for name in (*(needed | choices.columns).values(), *dict(choices.where))}
        # Other kinds of event, and blanks, are expected to lack fields; otherwise a name has been mistyped.
        self._required = None if choices.where or choices.missing is not None else choices.columns["value"]
        self._value = folded(choices.columns["value"])
        self._labels = {
            name: title for name in ("key", "time", "id") if (title := choices.columns.get(name, name)) != name
        }
        # A bad option is refused here, or it would pass for a fault of every entry.
        probe = Source([dict.fromkeys(self._fields.values())], model, cast(ReadOptions, options), timezone=timezone)
        # Each batch is then read like the last, as files are, so that an order of dates or a label stays settled.
        self._memory = probe.memory()
        self._options = {name: options[name] for name in _NOT_REMEMBERED if name in options}

    def check(self, entries: Sequence[Entry]) -> CheckedEntries:
        """Raises `InputError` where the fault can't be laid on single entries."""
        data, places, bad = self._table(list(map(itemgetter(1), entries)))
        if not places:
            return CheckedEntries([], 0, bad)
        options = cast(ReadOptions, self._options | {"rejects": (rejects := Rejects())})
        source = Source(data, self._model, options, timezone=self._timezone, remembered=self._memory)
        chunks = list(source.chunks())
        self._memory["conventions"] |= source.memory()["conventions"]
        bad |= {places[position - 1]: reason for position, reason in rejects.rows}
        return CheckedEntries(
            [Piece(each.rows, each.where) for each in chunks], sum(each.missing for each in chunks), bad
        )

    def _table(self, lists: list[list[str]]) -> tuple[Any, Sequence[int], dict[int, str]]:
        """Columns or records; which entry each row is; and the entries whose names alone make them bad."""
        names, size = lists[0][::2], len(lists)
        if set(map(len, lists)) == {width := 2 * len(names)} and not self._fault(names):
            flat = list(chain.from_iterable(lists))
            if flat[::2] == names * size and self._fields.keys() <= set(map(folded, names)):
                return {name: flat[2 * at + 1 :: width] for at, name in enumerate(names)}, range(size), {}
        shapes = [tuple(fields[::2]) for fields in lists]
        faults = {shape: self._fault(shape) for shape in set(shapes)}
        bad = {at: fault for at, shape in enumerate(shapes) if (fault := faults[shape])}
        places = [at for at in range(size) if at not in bad]
        records: list[dict[str, Any]] = [dict(zip(shapes[at], lists[at][1::2], strict=True)) for at in places]
        if records:  # so that what an entry lacks means the same whichever others come with it
            held = set(map(folded, records[0]))
            records[0] |= {name: None for fold, name in self._fields.items() if fold not in held}
        return records, places, bad

    def _fault(self, names: Sequence[str]) -> str | None:
        distinct = set(map(folded, names))
        if len(distinct) < len(names):
            return "it gives a field twice."
        if self._required and folded(self._required) not in distinct:
            return f"it has no field {quoted(self._required)}. Name the field of values with --value."
        for name, title in self._labels.items():
            if self._value in distinct and folded(title) not in distinct:
                return f"it has no field {quoted(title)}, which --{name} names."
        return None
