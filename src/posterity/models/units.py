"""What `--per-unit` adds to a model: its rows are then events, and each unit's events make one observation."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator

from posterity.core import clock
from posterity.core.dates import DAY, HOUR, SECOND
from posterity.core.rows import varies
from posterity.models.columns import Column, HasRules, Rule

PerUnit = Literal["max", "sum", "mean", "first", "last"]

EXACT, DATE, UNTIMED, EXCLUSION = 0.0, 1.0, 2.0, 3.0
UNIT = Column("unit", "text")
TIMING = Column("timing", "label", default=EXACT, labels=("exact", "date", "none", "exclusion"))
"""How an event's time was given. An exclusion is no event, but the row by which `retract --unit` keeps a unit out."""


def _span(value: Any) -> str:
    """A length of time in its largest whole unit, so that 1w and 7d name the same model."""
    length = clock.duration(value)
    for name, size in (("d", DAY), ("h", HOUR), ("m", 60 * SECOND)):
        if length % size == 0:
            return f"{length // size}{name}"
    return f"{length // SECOND}.{length % SECOND:06}".rstrip("0").rstrip(".") + "s"


Within = Annotated[str, BeforeValidator(_span)]


def timing_of(time: object) -> float:
    """Of one time as a caller gives it."""
    if time is None:
        return UNTIMED
    first, last = clock.span(time)
    return EXACT if first == last else DATE


def event_rules(columns: Sequence[Column], row: Mapping[str, Any]) -> Iterator[Rule]:
    unit = row[UNIT.name]
    named = np.asarray(unit.is_valid()) if varies(unit) and not isinstance(unit, str) else bool(unit)
    yield UNIT.name, named, "is missing: this stream counts units, so each event needs its --unit"
    for column in columns[1:]:
        if column.kind == "number":
            yield column.name, row[column.name] == column.default, "can't be given for an event, which is one value"


def check_fits(model: HasRules, per_unit: PerUnit) -> None:
    """Raise a ValueError unless any events that the model takes give a unit's value that it takes too."""
    value, *others = model.columns
    if needed := [column.name for column in others if column.default is None and column.kind != "text"]:
        raise ValueError(f'--per-unit is for a model of one value, and this one needs "{needed[0]}" too')
    if per_unit in ("first", "last"):
        return
    if value.kind == "label":
        raise ValueError(f"labels have no {per_unit}; use --per-unit=first or --per-unit=last")
    if per_unit != "max" and value.kind == "binary":
        raise ValueError(f"the {per_unit} of a unit's events is not 0 or 1; --per-unit=max asks whether any was 1")
    if per_unit == "mean" and value.is_whole(model):
        raise ValueError("the mean of a unit's counts is no count; use --per-unit=sum, or the normal model")
