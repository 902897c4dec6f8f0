"""Which column is which: by the options, by the stream's memory of its last feed, or by name."""

import re
from collections.abc import Mapping
from typing import Any

from posterity.core.names import folded, text_of
from posterity.errors import InputError, listed, quoted
from posterity.models.base import Model
from posterity.models.columns import WORDS, Column
from posterity.models.units import UNIT
from posterity.options.base import only, validated
from posterity.options.reading import ReadOptions
from posterity.readers.header import Wanted, column_number
from posterity.readers.tables import InputTable

_LABELS = ("key", "time", "id")
_OPTIONS = (*_LABELS, "unit", "count", "trials", "failures", "exposure", "event", "sigma")
_CENSORED = re.compile(r"(?<![a-z])(is)?(cens(?!us)|cnsr)")  # CNSR is its name in clinical trials' files
_OUTCOME = re.compile(r"(?<![a-z])(is)?(status|failed|dead|died)(?![a-z])")


def _option(name: str, title: str) -> str:
    """How a column is named for an input."""
    return f"--{name} {quoted(title)}" if name in ("value", *_OPTIONS) else f"--column {quoted(f'{name}={title}')}"


class Choices:
    """`columns` maps inputs to the names given for them; after `resolve`, `positions` has all that are read."""

    def __init__(self, model: Model, given: Mapping[str, object], remembered: Mapping[str, Any] | None) -> None:
        options: dict[str, Any] = dict(validated(ReadOptions, only(ReadOptions, given)))
        self.options, self._inputs = options, {column.name: column for column in model.columns}
        self.by_unit = UNIT in model.columns
        values: list[str] = options.get("value", [])
        self.more_values = values[1:]
        self.columns: dict[str, str] = {"value": values[0]} if values else {}
        self.columns |= {name: options[name] for name in _OPTIONS if name in options}
        known = {folded(name): name for name in self._inputs}
        for name, title in options.get("column", ()):
            if (name := name if name in self._inputs else known.get(folded(name), name)) in self.columns:
                raise InputError(f"Two columns are named for the input {quoted(name)}. Name one.")
            self.columns[name] = str(title)
        self.labels = {"value": text_of(options["success"]) or ""} if "success" in options else {}
        self.uncensored = "event" in self._inputs and self.columns.get("event", "").lower() == "none"
        if self.uncensored:
            del self.columns["event"]
        elif "=" in self.columns.get("event", ""):
            self.columns["event"], _, self.labels["event"] = self.columns["event"].partition("=")
        self.where = [(title, text_of(text) or "") for title, text in options.get("where", ())]
        self.missing = text_of(options.get("missing"))
        self.na: list[str] = options.get("na", [])
        self.constants = {
            name: text_of(options[f"as_{name}"]) or "" for name in ("value", "trials") if f"as_{name}" in options
        }
        self._check(model)
        self.remembered = dict(remembered or {}) if not self.columns else {}
        self.positions: dict[str, int] = {}
        self.found: dict[str, int] = {}
        """The same, without the fields that records may have but haven't shown yet."""
        self.value_positions: list[int] = []
        self.filters: list[tuple[int, str]] = []
        self.reused: list[str] = []
        self.notes: list[str] = []
        self.bypassed: dict[str, str] = {}
        """Remembered columns that an `--as-` option stands in for, this once."""
        self.wanted = self._wanted()

    def _wanted(self) -> Wanted:
        last, value = self.remembered, self._inputs["value"]
        titles = last.get("columns", {}) | self.columns
        names = set(map(folded, (*self._inputs, "key", "time", *titles.values(), *self.more_values, *dict(self.where))))
        values = {folded(self.columns.get("value", "value")), folded(titles.get("value", "value"))}
        words = (*WORDS, "f") if value.kind == "binary" else (*value.labels, *dict(value.aliases))
        success = self.labels.get("value", last.get("labels", {}).get("value"))
        mark = None if last.get("delimiter") else last.get("conventions", {}).get("value", {}).get("decimal")
        return Wanted(
            set() if "value" in self.constants else values,
            names,
            set(map(folded, (*words, *(self.na or last.get("na", ()))))),
            success and folded(success),
            self.options.get("decimal", mark),
            self.options.get("header"),
        )

    def _check(self, model: Model) -> None:
        if "unit" in self.columns and "unit" not in self._inputs:
            raise InputError("--unit needs a stream made with --per-unit.")
        for name in (*self.columns, *self.constants):
            if name not in (*self._inputs, *_LABELS) and not (name == "failures" and "trials" in self._inputs):
                raise InputError(
                    f"The {model.kind} model takes no {quoted(name)}; its inputs are {listed(self._inputs)}."
                )
        if "value" in self.labels and self._inputs["value"].kind != "binary":
            raise InputError(f"--success is for successes and failures, which the {model.kind} model does not take.")
        given = {*self.columns, *(name.replace("_", "-") for name in self.options if name.startswith("as_"))}
        rivals = [(name, f"as-{name}") for name in ("key", "time", "value", "trials")]
        for one, other in rivals + [(name, "failures") for name in ("trials", "as-trials") if self._sums_trials()]:
            if {one, other} <= given:
                raise InputError(f"Give either --{one} or --{other}, not both.")
        if self.more_values and "id" in self.columns:
            raise InputError("An id names one observation, so --id can't go with several columns of values.")

    def _sums_trials(self) -> bool:
        return "failures" in self.columns and "failures" not in self._inputs

    def inputs(self) -> list[Column]:
        """The model's inputs; and the failures, where they stand in for its trials."""
        return [*self._inputs.values(), *([Column("failures")] if self._sums_trials() else [])]

    def _is_replaced(self, name: str) -> bool:
        """Whether an option leaves no place for a column of this input."""
        if name == "failures" and name not in self._inputs:
            return "trials" in self.constants
        others = (name == "event" and self.uncensored) or (name == "trials" and self._sums_trials())
        return others or name in self.constants or f"as_{name}" in self.options

    def _matches(self, table: InputTable, name: str) -> list[int]:
        if (number := column_number(name)) and not table.sparse and (name[0] == "#" or not table.headed):
            return [number - 1] if number <= len(table.header) else []
        return [at for at, title in enumerate(table.header) if folded(title) == folded(name)]

    def _find(self, table: InputTable, name: str) -> int | None:
        if len(found := self._matches(table, name)) > 1:
            numbers = " or ".join(quoted(f"#{at + 1}") for at in found[:5])
            raise InputError(f"{table.name} has {len(found)} columns called {quoted(name)}. Name one as {numbers}.")
        return found[0] if found else None

    def _recall(self, table: InputTable) -> None:
        """Take up the last feed's options, if the table has the columns that they name."""
        last = self.remembered
        columns = {name: title for name, title in last.get("columns", {}).items() if not self._is_replaced(name)}
        if self.by_unit and "key" in columns and not self._matches(table, columns["key"]):
            del columns["key"]  # only a unit's first event needs one
        more = last.get("more_values", []) if "value" in columns else []
        where = [] if self.where else [(name, text) for name, text in last.get("where", ())]
        if lacking := [title for title in (*columns.values(), *more, *dict(where)) if not self._matches(table, title)]:
            self.remembered = {}
            if where or more or set(columns) - {"value"} or last.get("as_trials"):
                self.notes.append(
                    f"{table.name} has no column {quoted(lacking[0])}, so the last feed's options were not reused."
                )
            return
        self.bypassed = {name: title for name, title in last.get("columns", {}).items() if name not in columns}
        labels = {name: text for name, text in last.get("labels", {}).items() if name not in self.labels}
        last["conventions"] = {
            name: kept for name, kept in last.get("conventions", {}).items() if name not in self.labels
        }
        self.columns, self.more_values = columns, more
        self.labels, self.where = self.labels | labels, self.where + where
        for name, title in columns.items():
            if name == "event" and name in labels:
                self.reused.append(_option(name, f"{title}={labels[name]}"))
            elif folded(title) != folded(name) or name not in (*self._inputs, "key", "time"):
                self.reused.append(_option(name, title))
        self.reused += [_option("value", title) for title in more]
        self.reused += [f"--success {quoted(labels['value'])}"] if "value" in labels else []
        self.reused += [f"--where {quoted(f'{name}={text}')}" for name, text in where]
        if self.missing is None and last.get("missing") is not None:
            self.missing = last["missing"]
            self.reused.append(f"--missing {quoted(self.missing)}")
        if not self.na:
            self.na = last.get("na", [])
            self.reused += [f"--na {quoted(word)}" for word in self.na]
        if last.get("uncensored") and not self.uncensored and "event" not in columns:
            self.uncensored = True
            self.reused.append("--event=none")
        has_trials = {"trials", "failures"} & {*columns, *self.constants} or self._matches(table, "trials")
        if last.get("as_trials") and not has_trials:
            self.constants["trials"] = last["as_trials"]
            self.reused.append(f"--as-trials {quoted(last['as_trials'])}")
        if "sheet" not in self.options and table.sheet and table.sheet == last.get("sheet"):
            self.reused.append(f"--sheet {quoted(table.sheet)}")

    def resolve(self, table: InputTable, open_ended: bool) -> None:
        """An `open_ended` table's first records needn't have the ids that later ones have."""
        if "sheet" in self.options and table.sheet is None:
            raise InputError(f"--sheet is for xlsx workbooks, and {table.name} is not one.")
        if "header" in self.options and table.typed:
            raise InputError(f"--header is for delimited text and workbooks, and {table.name} is neither.")
        if self.remembered:
            self._recall(table)
        for name, title in self.columns.items():
            # Records needn't have what is only named by its own name: the field may come in a later one.
            later = table.sparse and title == name != "value" and (open_ended or name != "id")
            if not later or self._matches(table, title):
                self.positions[name] = self._require(table, title, name)
        more = [self._require(table, title, "value") for title in self.more_values]
        self.filters = [(self._require(table, title, "where"), text) for title, text in self.where]
        self._find_unnamed(table, {*self.positions.values(), *more})
        self.value_positions = [self.positions["value"], *more] if "value" in self.positions else []
        if len(set(self.value_positions)) < len(self.value_positions):
            raise InputError("--value names one column twice, which would count it twice.")
        if "event" in self._inputs and not self.uncensored:
            self._check_censoring(table)
        self.found = dict(self.positions)
        for name in (*self._inputs, "key", "time", *self.columns) if table.sparse else ():
            if not (name in self.positions or self._is_replaced(name) or self._matches(table, name)):
                self.positions[name] = len(table.header)
                table.header.append(name)

    def _find_unnamed(self, table: InputTable, taken: set[int]) -> None:
        """Take the columns that no option names: one called after its input, or a table's only one as its values."""
        titled = [at for at, title in enumerate(table.header) if title.strip()]
        labelling = table.sparse and folded(table.header[0]) in _LABELS
        if len(titled) == 1 and not (taken or labelling or self.by_unit or "value" in self.constants):
            self.positions["value"] = titled[0]
            taken.add(titled[0])
        for name in (*self._inputs, "key", "time"):
            if name in self.positions or self._is_replaced(name):
                continue
            if name == "time" and len(found := self._matches(table, name)) > 1:
                first = _option(name, f"#{found[0] + 1}")
                self.notes.append(f'{table.name} has several columns called "time". None is read, unless by {first}.')
            elif (at := self._find(table, name)) is not None and at not in taken:
                self.positions[name] = at
                taken.add(at)
            elif (column := self._inputs.get(name)) and (
                column == UNIT or (column.default is None and column.kind != "text")
            ):
                raise self._lacks(table, name, name)

    def _check_censoring(self, table: InputTable) -> None:
        """Passing over a column of censoring, or reading it upside down, gives a mean life that is far out."""
        if (at := self.positions.get("event")) is not None:
            if _CENSORED.search(folded(title := table.header[at].strip())) and "event" not in self.labels:
                raise InputError(
                    f"In a column called {quoted(title)}, 1 may mean censored or not. Give the label of the rows whose "
                    f"event happened: {_option('event', title + '=0')} if 1 means censored, "
                    f"and otherwise {_option('event', title + '=1')}."
                )
            return
        used = {*self.positions.values(), *self.value_positions, *dict(self.filters)}
        for at, title in enumerate(map(str.strip, table.header)):
            if at not in used and (_CENSORED.search(folded(title)) or _OUTCOME.search(folded(title))):
                raise InputError(
                    f"{table.name} has a column {quoted(title)}, which may say which durations are censored. Pass "
                    f"{_option('event', title + '=LABEL')}, with the label of the rows whose event happened; "
                    "or --event=none, if every duration ended in its event."
                )

    def _require(self, table: InputTable, title: str, name: str) -> int:
        if (at := self._find(table, title)) is None:
            raise self._lacks(table, title, name)
        return at

    def _lacks(self, table: InputTable, title: str, name: str) -> InputError:
        option = f"--{name}" if name in ("value", "where", *_OPTIONS) else f"--column {quoted(name + '=COLUMN')}"
        if not table.headed:
            comma = ' If its commas are decimal marks, pass --decimal ",".' if table.delimiter == "," else ""
            return InputError(
                f"{table.name} has {len(table.header)} columns and no header, so none is called {quoted(title)}. "
                f"Give the column's number with {option}; or, if there is a header, its line with --header.{comma}"
            )
        hints = ""
        if title.isdigit() and not table.sparse:
            hints = f" For the column in that place, write {quoted('#' + title)}."
            if name in ("value", "trials"):
                hints += f" For the same {name} in every row, pass --as-{name} {title}."
        titles = listed((each.strip() for each in table.header if each.strip()), 40)
        return InputError(
            f"{table.name} has no column {quoted(title)}. Name one of its columns with {option}: {titles}.{hints}"
        )
