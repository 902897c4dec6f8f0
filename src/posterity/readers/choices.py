"""Which column is which: by the options, by the stream's memory of its last feed, or by name."""

from collections.abc import Mapping
from typing import Any

from posterity.core.names import folded
from posterity.errors import InputError, listed, quoted
from posterity.models.base import Model
from posterity.models.columns import WORDS
from posterity.readers.header import Wanted
from posterity.readers.tables import Table, text_of

_NAMING = ("value", "key", "time", "id", "count", "trials", "exposure", "event", "sigma")


def _pairs(given: Any, option: str, form: str) -> list[tuple[str, str]]:
    """An option that is a mapping, or any number of NAME=TEXT."""
    if isinstance(given, Mapping):
        return [(str(name), text_of(text) or "") for name, text in given.items()]
    pairs = [str(each).partition("=") for each in (given if isinstance(given, list | tuple) else [given])]
    for name, equals, _ in pairs:
        if not equals:
            raise InputError(f"{option} {quoted(name)} must be written {form}.")
    return [(name, text) for name, _, text in pairs]


class Choices:
    """`columns` maps inputs to the names given for them; after `resolve`, `positions` has all that are read."""

    def __init__(self, model: Model, options: Mapping[str, Any], remembered: Mapping[str, Any] | None) -> None:
        self.options = options = {name: value for name, value in options.items() if value is not None}
        self._inputs = {column.name: column for column in model.columns}
        self.columns = {name: str(options[name]) for name in _NAMING if name in options}
        self.labels = {"value": text_of(options["success"]) or ""} if "success" in options else {}
        if "event" in options and "=" in self.columns["event"]:
            self.columns["event"], _, self.labels["event"] = self.columns["event"].partition("=")
        known = {folded(name): name for name in self._inputs}
        for name, column in _pairs(options.get("column") or (), "--column", "NAME=COLUMN"):
            self.columns[name if name in self._inputs else known.get(folded(name), name)] = column
        self.where = _pairs(options.get("where") or (), "--where", "COLUMN=TEXT")
        self.missing = text_of(options.get("missing"))
        self._check(model)
        self.remembered = dict(remembered or {}) if not self.columns else {}
        self.positions: dict[str, int] = {}
        self.found: dict[str, int] = {}
        """The same, without the fields that records may have but haven't shown yet."""
        self.filters: list[tuple[int, str]] = []
        self.reused: list[str] = []
        self.dropped: str | None = None
        """Says why the remembered options don't apply, where they did more than name the values."""
        self.bypassed: dict[str, str] = {}
        """Remembered columns that an `--as-` option stands in for, this once."""

        names = [self.columns, self.remembered.get("columns", {})]
        values = {folded(names[0].get("value", "value")), folded(names[1].get("value", names[0].get("value", "value")))}
        value = self._inputs["value"]
        success = self.labels.get("value", self.remembered.get("labels", {}).get("value"))
        recalled = self.remembered.get("conventions", {}).get("value", {})
        self.wanted = Wanted(
            values,
            {folded(name) for name in (*known, "key", "time", *names[0].values(), *names[1].values())},
            {*WORDS, "f"} if value.kind == "binary" else set(map(folded, (*value.labels, *dict(value.aliases)))),
            success and folded(success),
            options.get("decimal") or (None if self.remembered.get("delimiter") else recalled.get("decimal")),
        )

    def _check(self, model: Model) -> None:
        for name in self.columns:
            if name not in self._inputs and name not in ("key", "time", "id"):
                raise InputError(
                    f"The {model.kind} model takes no {quoted(name)}; its inputs are {listed(self._inputs)}."
                )
        if "value" in self.labels and self._inputs["value"].kind != "binary":
            raise InputError(f"--success is for successes and failures, which the {model.kind} model does not take.")
        for name in ("key", "time"):
            if name in self.columns and f"as_{name}" in self.options:
                raise InputError(f"Give either --{name} or --as-{name}, not both.")
        if self.options.get("decimal", ".") not in (".", ","):
            raise InputError(f"--decimal is . or , and not {quoted(self.options['decimal'])}.")

    def _find(self, table: Table, name: str) -> int | None:
        """A column by its name, or else by its number from 1."""
        found = [at for at, title in enumerate(table.header) if folded(title) == folded(name)]
        if len(found) > 1:
            raise InputError(f"{table.name} has {len(found)} columns called {quoted(name)}. Rename all but one.")
        if not found and name.isascii() and name.isdigit() and len(name) < 6 and not table.sparse:
            return int(name) - 1 if 0 < int(name) <= len(table.header) else None
        return found[0] if found else None

    def _recall(self, table: Table) -> None:
        """Take up the last feed's options, if the table has the columns that they name."""
        last = self.remembered
        columns = {name: title for name, title in last.get("columns", {}).items() if f"as_{name}" not in self.options}
        where = [] if self.where else [(name, text) for name, text in last.get("where", ())]
        titles = {folded(title) for title in table.header}
        if lacking := [title for title in (*columns.values(), *dict(where)) if folded(title) not in titles]:
            self.remembered = {}
            if where or set(columns) - {"value"}:
                self.dropped = (
                    f"{table.name} has no column {quoted(lacking[0])}, so the last feed's options were not reused."
                )
            return
        self.bypassed = {name: title for name, title in last.get("columns", {}).items() if name not in columns}
        labels = {name: label for name, label in last.get("labels", {}).items() if name not in self.labels}
        self.remembered["conventions"] = {
            name: kept for name, kept in last.get("conventions", {}).items() if name not in self.labels
        }
        self.columns, self.labels, self.where = columns, self.labels | labels, self.where + where
        for name, title in columns.items():
            if name == "event" and name in labels:
                self.reused.append(f"--event {quoted(f'{title}={labels[name]}')}")
            elif folded(title) != folded(name) or name == "id":
                self.reused.append(
                    f"--{name} {quoted(title)}" if name in _NAMING else f"--column {quoted(f'{name}={title}')}"
                )
        self.reused += [f"--success {quoted(labels['value'])}"] if "value" in labels else []
        self.reused += [f"--where {quoted(f'{name}={text}')}" for name, text in where]
        if self.missing is None and last.get("missing") is not None:
            self.missing = last["missing"]
            self.reused.append(f"--missing {quoted(self.missing)}")
        if "sheet" not in self.options and table.sheet and table.sheet == last.get("sheet"):
            self.reused.append(f"--sheet {quoted(table.sheet)}")

    def resolve(self, table: Table, open_ended: bool) -> None:
        """An `open_ended` table's first records needn't have the ids that later ones have."""
        if "sheet" in self.options and table.sheet is None:
            raise InputError(f"--sheet is for xlsx workbooks, and {table.name} is not one.")
        if self.remembered:
            self._recall(table)
        for name, title in self.columns.items():
            # Records needn't have what is only named by its own name: the field may come in a later one.
            at = self._find(table, title)
            if at is not None:
                self.positions[name] = at
            elif not (table.sparse and title == name != "value" and (open_ended or name != "id")):
                raise self._lacks(table, title, f"--{name}" if name in _NAMING else "--column")
        for title, text in self.where:
            if (at := self._find(table, title)) is None:
                raise self._lacks(table, title, "--where")
            self.filters.append((at, text))
        titled = [at for at, title in enumerate(table.header) if title.strip()]
        taken = set(self.positions.values())
        labelling = table.sparse and folded(table.header[0]) in ("key", "time", "id")
        if len(titled) == 1 and not taken and not labelling:
            self.positions["value"] = titled[0]
            taken.add(titled[0])
        free = [name for name in (*self._inputs, "key", "time") if name not in self.positions]
        for name in free:
            if f"as_{name}" not in self.options and (at := self._find(table, name)) is not None and at not in taken:
                self.positions[name] = at
                taken.add(at)
        for name, column in self._inputs.items():
            if name not in self.positions and column.default is None and column.kind != "text":
                raise self._lacks(table, name, f"--{name}" if name in _NAMING else f"--column {name}=COLUMN")
        self.found = dict(self.positions)
        for name in (*free, *self.columns) if table.sparse else ():
            if name not in self.positions and f"as_{name}" not in self.options and self._find(table, name) is None:
                self.positions[name] = len(table.header)
                table.header.append(name)

    def _lacks(self, table: Table, title: str, option: str) -> InputError:
        if table.headed:
            titles = listed((each.strip() for each in table.header if each.strip()), 40)
            return InputError(
                f"{table.name} has no column {quoted(title)}. Name one of its columns with {option}: {titles}."
            )
        comma = ' If its commas are decimal marks, pass --decimal ",".' if table.delimiter == "," else ""
        return InputError(
            f"{table.name} has {len(table.header)} columns and no header, so none is called {quoted(title)}. "
            f"Add a header, or give the column's number with {option}.{comma}"
        )
