"""From events to each unit's key, start and value, and from those to totals. This is all of the rule."""

from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np

from posterity.core import clock
from posterity.core.exact import Exact, sum_of_products
from posterity.core.keyed import Keyed
from posterity.core.rows import NO_KEY, Rows
from posterity.core.totals import Layout, Totals, starts_of
from posterity.core.types import Floats, Index, Ints, Mask
from posterity.engine.read.log import Log
from posterity.errors import InputError
from posterity.models import Model
from posterity.models.units import DATE, EXCLUSION, TIMING, UNIT, UNTIMED
from posterity.storage import ids
from posterity.storage.unit_events import RECORD, Events

COUNTED = ("pending", "crossed", "too_early", "changed")
"""Beside a key's totals: units whose window is still open; units seen under two keys; events before their unit's
start; and, without a window, units whose value has changed since their start."""

_NEVER = np.iinfo(np.int64).max


def layout_of(model: Model) -> Layout:
    """The model's terms; `COUNTED`; and the number of units, however they count."""
    return {**model.layout, **{f"_{name}": 0 for name in (*COUNTED, "units")}}


def events_of(rows: Rows) -> Events:
    events = np.empty(rows.size, RECORD)
    events["unit"], events["key"], events["time"] = ids.hashes_of(rows.columns[UNIT.name]), rows.keys, rows.times
    events["value"], events["timing"] = rows.columns["value"] + 0.0, rows.columns[TIMING.name]  # never -0.0
    return events


@dataclass(frozen=True)
class Outcomes:
    """An entry for each unit."""

    groups: Ints
    """Its place among the groups of events that it was worked out from."""
    openers: Ints
    """The position of the event that gave its key and start."""
    keys: Ints
    starts: Ints
    values: Floats
    crossed: Mask
    changed: Mask
    too_early: Ints

    def take(self, index: Index) -> Outcomes:
        return Outcomes(*(getattr(self, field.name)[index] for field in fields(self)))

    def are_due(self, model: Model, latest: int) -> Mask:
        """Which units' windows have closed by a time."""
        if model.within is None:
            return np.ones(len(self.keys), bool)
        return self.starts <= max(latest - clock.duration(model.within), -_NEVER)

    def rows(self, model: Model) -> Rows:
        """As observations of a model without units, each at its unit's start."""
        defaults = {column.name: column.default for column in model.columns}
        return Rows(len(self.keys), defaults | {"value": self.values}, self.keys, times=self.starts)


class UnitRule(NamedTuple):
    """All that the rule needs to know of a stream. Unlike its log, this may go to another thread."""

    model: Model
    timezone: str
    names: list[str]
    no_key: int
    """The code of events without a key, or -1."""

    @staticmethod
    def of(log: Log) -> UnitRule:
        return UnitRule(log.model, log.ledger.timezone, log.names(), -1 if (code := log.code(NO_KEY)) is None else code)


def by_unit(rule: UnitRule, events: Events) -> Outcomes:
    """The outcome of each unit that has events here, which must be all of its events."""
    order = np.argsort(units := events["unit"].copy())
    return of_groups(rule, events, order, starts_of(units[order]))


def of_groups(rule: UnitRule, events: Events, order: Ints, firsts: Ints) -> Outcomes:
    """The outcome of each stretch of `events[order]`, given where the stretches begin. Excluded units have none."""
    model, chosen = rule.model, events.take(order)
    keys, times, values, timings = (chosen[name].copy() for name in ("key", "time", "value", "timing"))
    lengths = np.diff(firsts, append=len(order))

    def each(cells: np.ndarray) -> np.ndarray:
        return np.repeat(cells, lengths)

    # A unit that has no key at all opens with any event, and is kept under no key.
    keyed = keys != rule.no_key
    opens = keyed if keyed.all() else keyed | ~each(np.logical_or.reduceat(keyed, firsts))
    ranks = _ranks_by_name(rule.names, keys)
    opening = _least(opens, [times, ranks], firsts, lengths)
    openers = np.minimum.reduceat(np.where(opening, order, _NEVER), firsts)
    unit_keys, starts = events["key"][openers].astype(np.int64), events["time"][openers]

    began, ends = each(starts), times
    if (dated := timings == DATE).any():
        ends = times.copy()
        ends[dated] = clock.periods(times[dated], "day", rule.timezone)
    early = (ends < began) & (timings != UNTIMED)
    counts = ~early
    if model.within is not None:
        counts &= (times - began <= clock.duration(model.within)) | (timings == UNTIMED)

    def value_of(mask: Mask) -> Floats:
        if model.per_unit == "max":
            return np.maximum.reduceat(np.where(mask, values, -np.inf), firsts)
        if model.per_unit in ("sum", "mean"):
            return _sums(np.where(mask, values, 0.0), firsts, mask if model.per_unit == "mean" else None)
        marks = [times, ranks, values] if model.per_unit == "first" else [-times, -ranks, -values]
        return np.maximum.reduceat(np.where(_least(mask, marks, firsts, lengths), values, -np.inf), firsts)

    final = value_of(counts)
    found = Outcomes(
        groups=np.arange(len(firsts)),
        openers=openers,
        keys=unit_keys,
        starts=starts,
        values=final,
        crossed=np.logical_or.reduceat(keyed & (keys != each(unit_keys)), firsts),
        changed=np.zeros(len(firsts), bool) if model.within else final != value_of(counts & (times <= began)),
        too_early=np.add.reduceat(early, firsts, dtype=np.int64),
    )
    exclusions = timings == EXCLUSION
    return found.take(~np.logical_or.reduceat(exclusions, firsts)) if exclusions.any() else found


def _ranks_by_name(names: list[str], keys: Ints) -> Ints:
    """Ties go by the keys' names, since their codes depend on the order of arrival."""
    codes = np.flatnonzero(np.bincount(keys))
    ranks = np.zeros(len(names), np.int64)
    ranks[sorted(codes.tolist(), key=names.__getitem__)] = np.arange(len(codes))
    return ranks[keys]


def _least(mask: Mask, marks: list[np.ndarray], firsts: Ints, lengths: Ints) -> Mask:
    """Each stretch has masked entries. Gives those that come first by one mark, and then by the next."""
    for mark in marks:
        masked = np.where(mask, mark, np.inf if mark.dtype.kind == "f" else _NEVER)
        mask = mask & (masked == np.repeat(np.minimum.reduceat(masked, firsts), lengths))
        if np.count_nonzero(mask) == len(firsts):  # no ties are left
            break
    return mask


def _sums(values: Floats, firsts: Ints, averaged: Mask | None) -> Floats:
    """Each is rounded once, so that the order of a unit's events can't matter."""
    sums = sum_of_products([values], lambda part: np.add.reduceat(part, firsts))
    if sums is None:
        return np.zeros(len(firsts))
    found: Floats = sums.rounded() if averaged is None else sums / np.add.reduceat(averaged, firsts, dtype=np.int64)
    if not np.isfinite(found).all():
        raise InputError("The sum of a unit's events is too large for a number. Check their values.")
    return found


def summed(
    model: Model, units: Outcomes, due: Mask, places: Ints, weights: Floats | None = None, replay: Model | None = None
) -> Keyed:
    """The totals, laid out by `layout_of`, of the units at each place: each key, say; perhaps under another model."""
    order = np.argsort(places, kind="stable")
    plain, under = model.without_units, (replay or model).without_units
    starts, layout = starts_of(places := places[order]), layout_of(under)
    units, due = units.take(order), due[order]
    counted = due & ~units.crossed
    counts: dict[str, Mask | Ints] = {
        "_pending": ~due & ~units.crossed,
        "_crossed": units.crossed,
        "_too_early": units.too_early,
        "_changed": units.changed & counted,
        "_units": np.ones(len(places), bool),
    }
    if not len(places):
        return Keyed.join(layout, [])
    terms = {name: Exact(np.add.reduceat(cells, starts, dtype=np.int64)) for name, cells in counts.items()}
    if counted.any():
        inner, rows = starts_of(places[counted]), units.take(counted).rows(plain)
        rows = rows if under == plain else under.adopt(rows, plain)
        totals = under.total(rows, inner, None if weights is None else weights[order][counted])
        terms |= Keyed(places[counted][inner], totals).at(places[starts]).terms
    return Keyed(places[starts], Totals(layout, len(starts), terms))


def split(model: Model, totals: Totals) -> tuple[Totals, dict[str, Ints]]:
    """Totals laid out by `layout_of`, as the model's own, and `COUNTED` by name."""
    own = {name: term for name, term in totals.terms.items() if name in model.layout}
    whole = Totals(layout_of(model), totals.size, totals.terms)
    counts = {name: whole[f"_{name}"].whole().astype(np.int64) for name in COUNTED}
    return Totals(model.layout, totals.size, own), counts


def split_one(model: Model, totals: Totals) -> tuple[Totals, dict[str, int]]:
    """`split` for one key."""
    own = {name: term for name, term in totals.terms.items() if name in model.layout}
    return Totals(model.layout, None, own), {name: totals[f"_{name}"].whole() for name in COUNTED}
