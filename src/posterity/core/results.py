"""What every verb's result can do: print as its table, show in a notebook, and give its JSON or a DataFrame."""

import html
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import asdict, is_dataclass
from typing import Any, Self, SupportsIndex, dataclass_transform, get_type_hints, overload

lazy import pyarrow as pa
lazy from pydantic_core import to_jsonable_python

lazy from posterity.render.text import results as _text

# The one call upward through the layers: a posterior is made far below `render`, even with no store, and must print.


class Result:
    """A subclass gives `to_json`, and `to_arrow` too unless the JSON's entries are its rows.

    Its table is in `render/text/results.py`, or else in its own `__str__`.
    """

    @property
    def arrow_is_json(self) -> bool:
        """Whether the rows of `to_arrow` are exactly the JSON's entries, and a quicker way to write many."""
        return False

    def to_json(self) -> Any:
        """What `--format json` prints."""
        raise NotImplementedError

    def to_arrow(self) -> pa.Table:
        """What `--format csv` prints, with nested fields as struct columns."""
        return table_of(self.to_json())

    def to_pandas(self) -> Any:
        """A pandas DataFrame, with a column for each nested field, such as "summary.p.mean"."""
        return flattened(self.to_arrow()).to_pandas()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.to_arrow().__arrow_c_stream__(requested_schema)

    def __str__(self) -> str:
        return str(_text.table(self))

    def _repr_html_(self) -> str:
        return f'<pre class="posterity" style="white-space: pre; overflow-x: auto">{html.escape(str(self))}</pre>'


class ResultList[T](Result, list[T]):
    """A result that is a list. So is a slice of it."""

    @overload
    def __getitem__(self, index: SupportsIndex) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> Self: ...
    def __getitem__(self, index: SupportsIndex | slice) -> T | Self:
        if not isinstance(index, slice):
            return super().__getitem__(index)
        part = copy(self)
        part[:] = super().__getitem__(index)
        return part


class Results[T](ResultList[T]):
    """A list of one `kind` of record, dataclass or named tuple, with the function that makes its table."""

    def __init__(self, kind: type[T], entries: Iterable[T], table: Callable[[list[T]], str]) -> None:
        super().__init__(entries)
        self._kind, self._table = kind, table

    def __str__(self) -> str:
        return self._table(self)

    def to_json(self) -> list[dict[str, Any]]:
        return list(to_jsonable_python(list(map(_fields, self)), inf_nan_mode="null"))

    def to_arrow(self) -> pa.Table:
        if not self:
            return pa.table({name: pa.nulls(0) for name in get_type_hints(self._kind)})
        return table_of(list(map(_fields, self)))


@dataclass_transform(kw_only_default=True)
class Record(dict[str, Any]):
    """A JSON object whose fields are also attributes. A subclass declares them; one that doesn't apply is absent."""

    def __init__(self, **fields: object) -> None:
        super().__init__(fields)
        vars(self).update(fields)


class ByName[T](dict[str, T]):
    """A dict by names that the model gives, such as those of its parameters. They are also attributes."""

    def __getattr__(self, name: str) -> T:
        if name not in self:
            raise AttributeError(name)
        return self[name]


def by_name(tree: Any) -> Any:
    """A JSON value with each of its objects as a `ByName`."""
    if isinstance(tree, dict):
        return ByName({name: by_name(branch) for name, branch in tree.items()})
    return [by_name(branch) for branch in tree] if isinstance(tree, list) else tree


def table_of(entries: Mapping[str, object] | Sequence[Mapping[str, object]]) -> pa.Table:
    """JSON entries, or one, as a table with a column for every field that any of them has."""
    rows = [entries] if isinstance(entries, Mapping) else entries
    names = list(dict.fromkeys(name for entry in rows for name in entry))

    def column(cells: list[object]) -> pa.Array:
        try:
            return pa.array(cells)
        except pa.ArrowException, OverflowError:  # of mixed types, as several models' specs are
            return pa.array([json.dumps(cell) for cell in cells])

    return pa.table({name: column([entry.get(name) for entry in rows]) for name in names})


def flattened(table: pa.Table) -> pa.Table:
    while any(pa.types.is_struct(field.type) for field in table.schema):
        table = table.flatten()
    return table


def _fields(entry: Any) -> Mapping[str, object]:
    if isinstance(entry, dict):
        return entry
    return asdict(entry) if is_dataclass(type(entry)) else dict(entry._asdict())
