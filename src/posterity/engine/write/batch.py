"""Observations given one at a time, gathered into columns."""

from array import array
from collections.abc import Mapping
from typing import Any

import numpy as np
lazy import pyarrow as pa

from posterity.core import clock
from posterity.core.names import optional_name
from posterity.core.rows import NO_KEY, NO_TIME, Rows
from posterity.engine.ledger import Ledger
from posterity.engine.write.commit import Piece
from posterity.errors import InputError, PosterityError, listed, quoted
from posterity.models import units
from posterity.options.view import Time


class Batch:
    """Each call is checked at once. Nothing is stored until the batch ends, and then all of it is."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._model = ledger, ledger.model
        self._numbers, self._keys, self._times = array("d"), array("q"), array("q")
        self._codes: dict[str | None, int] = {}
        self._names: list[str] = []
        self._texts: dict[str, dict[int, str]] = {name: {} for name in (*ledger.format.text, "id")}
        self._known: dict[object, array[float]] = {}
        self._known_bools: dict[object, array[float]] = {}
        self._open, self._by_unit = True, units.UNIT in self._model.columns

    def __len__(self) -> int:
        return len(self._keys)

    def observe(
        self,
        /,
        value: object,
        *,
        key: str | None = None,
        time: Time | None = None,
        id: str | None = None,
        **inputs: object,
    ) -> None:
        """Add one observation, as `Stream.observe` would."""
        repeatable = not inputs and type(value) in (int, bool, str)
        known = self._known_bools if type(value) is bool else self._known  # to a dict True is 1, but not to a label
        if not repeatable or (numbers := known.get(value)) is None:
            row = self._model.row({"value": value, **inputs})
            if self._ledger.format.text:
                return self.add(row, key, time, id)
            numbers = array("d", row.values())
            if repeatable and len(known) < 1000:
                known[value] = numbers
        return self._append(numbers, key, time, id)

    def weigh(
        self, weights: Mapping[str, object], *, key: str | None = None, time: Time | None = None, id: str | None = None
    ) -> None:
        """Add evidence of another kind, as `Stream.weigh` would."""
        self.add(self._model.weighing(weights), key, time, id)

    def record(self, fields: object) -> None:
        """Add an observation given as JSON has it: its `value` or `weights`, and any of the other keywords."""
        if not isinstance(fields, dict) or ("value" not in fields and "weights" not in fields):
            raise InputError(f"{quoted(fields)} is not an object with a value.")
        if isinstance(fields.get("weights"), dict):
            labels = {name: value for name, value in fields.items() if name != "weights"}
            if odd := labels.keys() - {"key", "time", "id"}:
                raise InputError(f"Weights don't go with {listed(odd)}.")
            self.weigh(fields["weights"], **labels)
        else:
            self.observe(**{"value": None, **fields})

    def add(self, row: Mapping[str, Any], key: str | None, time: Time | None, id: str | None) -> None:
        """Add a row that the model has checked."""
        if self._by_unit:
            row = {**row, "timing": row["timing"] or units.timing_of(time)}
            key = None if isinstance(key, str) and not key.strip() else key
        self._append(array("d", [row[name] for name in self._ledger.format.numeric]), key, time, id)
        for name in self._ledger.format.text:
            if row[name] is not None:
                self._texts[name][len(self) - 1] = row[name]

    def _append(self, numbers: array[float], key: object, time: Time | None, id: str | None) -> None:
        if not self._open:
            raise PosterityError("This batch has ended. Start another with `with stream.batch() as batch:`.")
        moment = NO_TIME if time is None else clock.instant(time, self._ledger.timezone)
        if type(key) is not str and key is not None:  # so that True, 1 and 1.0 are looked up by their own texts
            key = optional_name(key, "key")
        if id is not None:
            id = optional_name(id, "id")
        if (code := self._codes.get(key)) is None:
            self._names.append(optional_name(key, "key") or NO_KEY)
            code = self._codes[key] = len(self._names) - 1
        if id is not None:
            self._texts["id"][len(self)] = id
        self._numbers += numbers
        self._keys.append(code)
        self._times.append(moment)

    def extend(self, other: Batch) -> None:
        if other._model != self._model:
            raise InputError(f"A batch was prepared for the model {quoted(other._model)}, not {quoted(self._model)}.")
        if other._ledger.timezone != self._ledger.timezone:
            raise InputError(
                f"A batch was prepared in the time zone {other._ledger.timezone}, not {self._ledger.timezone}."
            )
        for name, cells in other._texts.items():
            self._texts[name].update((len(self) + at, text) for at, text in cells.items())
        self._keys.extend([len(self._names) + code for code in other._keys])
        self._names += other._names
        self._numbers += other._numbers
        self._times += other._times

    def close(self) -> Piece:
        self._open = False
        size, layout = len(self), self._ledger.format
        texts = {
            name: pa.array(map(cells.get, range(size)), pa.string()) if cells else None
            for name, cells in self._texts.items()
        }
        ids = texts.pop("id")
        numbers = np.frombuffer(self._numbers).reshape(size, len(layout.numeric)).T.copy()
        columns = dict(zip(layout.numeric, numbers, strict=True)) | texts
        for column in self._model.columns:  # a column left at its default needn't be summed or stored
            if column.default is not None and np.all(columns[column.name] == column.default):
                columns[column.name] = column.default
        keys, times = np.frombuffer(self._keys, np.int64), np.frombuffer(self._times, np.int64)

        def where(at: int, name: str) -> str:
            text = self._texts["id"][at] if name == "id" else self._model.columns[0].show(numbers[0, at])
            return f"The {name} {quoted(text)}"

        return Piece(Rows(size, columns, keys, self._names, times, ids), where)
