"""One event's effect on units, in plain Python numbers: `units.py` would spend most of its time making arrays.

The rule is that of `engine/read/units/outcomes.py`, and the tests hold both to one plain group-by.
"""

import heapq
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from posterity.core import clock
from posterity.core.arrays import strings
from posterity.core.dates import DAY
from posterity.core.exact import Exact
from posterity.core.rows import NO_KEY
from posterity.core.totals import Totals
from posterity.engine.read.block_index import ALWAYS
from posterity.engine.read.log import Log
from posterity.engine.read.times import latest_plausible_time
from posterity.engine.read.units import views
from posterity.engine.read.units.outcomes import layout_of
from posterity.engine.write import erased
from posterity.models.units import DATE, EXCLUSION, TIMING, UNIT, UNTIMED
from posterity.storage import ids, snapshots, unit_events
from posterity.storage.runs import COLUMNS, TIMES

_MOST_EVENTS = 200  # of one unit
_MOST_CLOSING = 16  # events at the start of windows that this one closes
_LOOK_AHEAD = 64  # the starts of windows are read ahead, by this fraction of one


class Event(NamedTuple):
    """In the order that ties go by."""

    time: int
    name: str
    value: float
    key: int
    timing: float


class _TooMuch(Exception):
    """Arrays would be quicker."""


@dataclass
class EventWriter:
    """What a writer knows of a stream's units, for as long as each commit has been its own single event."""

    head: bytes
    """The hash of the commit that this is true of."""
    within: int | None
    latest: int
    left_out: int | None
    totals: dict[int, Totals] = field(default_factory=dict)
    """Some keys', laid out by `layout_of`."""
    opening: list[tuple[int, int]] = field(default_factory=list)
    """A heap of the time and unit of each event that may start a window that is still open, up to `horizon`."""
    horizon: int = ALWAYS[0]

    @staticmethod
    def of(log: Log) -> EventWriter:
        known = log.cache.event_writer
        if not isinstance(known, EventWriter) or known.head != log.head.hash:
            within = None if log.model.within is None else clock.duration(log.model.within)
            latest = latest_plausible_time(log, log.whole()) if within else 0
            known = log.cache.event_writer = EventWriter(
                log.head.hash, within, latest, views.left_out(log, log.whole())
            )
        return known

    def plan(self, log: Log, code: int, time: int, row: dict[str, Any], now: int) -> PlannedEvent | None:
        """What an event would change; None if it needs the general way. Nothing is written yet."""
        no_key, self.head = log.code(NO_KEY), b""  # this is true again only once the plan is stored
        first_with_a_key = no_key not in (None, code) and self.left_out is None
        if first_with_a_key or erased.stored(log) or (self.within and (self.latest == ALWAYS[0] or time > now + DAY)):
            return None
        (unit,), latest = ids.hashes_of(strings([row[UNIT.name]])).tolist(), max(self.latest, time)
        event = Event(time, log.names()[code], row["value"] + 0.0, code, row[TIMING.name])
        changed, key = {code: self._totals(log, code)}, code
        try:
            for each in {*self._closing(log, latest), unit}:
                before = _events_of(log, each)
                after = sorted([*before, event]) if each == unit else before
                for sign, events, moment in ((-1, before, self.latest), (1, after, latest)):
                    if (found := self._share(log, events, moment)) is not None:
                        held = changed.get(found[0]) or self._totals(log, found[0])
                        changed[found[0]] = held + found[1] if sign > 0 else held - found[1]
                        key = found[0] if each == unit and code == no_key else key
        except _TooMuch, OverflowError:
            return None
        if self.within and latest - self.within < time <= self.horizon:
            heapq.heappush(self.opening, (time, unit))
        changed = {at: new for at, new in changed.items() if at == code or _differ(new, self.totals[at])}
        self.totals, self.latest = self.totals | changed, latest
        return PlannedEvent(self, unit, event, changed, key)

    def _totals(self, log: Log, code: int) -> Totals:
        if code not in self.totals:
            self.totals[code] = views.stored(log, log.head, np.array([code])).totals.take(0)
        return self.totals[code]

    def _closing(self, log: Log, latest: int) -> list[int]:
        """The units whose windows may close as the latest time moves on."""
        if not self.within or latest == self.latest:
            return []
        if (until := latest - self.within) > self.horizon:
            since, self.horizon = max(self.horizon, self.latest - self.within), until + self.within // _LOOK_AHEAD
            for rows in log.live(log.whole()._replace(since=since + 1, until=self.horizon), [COLUMNS, TIMES]):
                if ((times := rows.full(rows.times)) <= until).sum() > _MOST_CLOSING:
                    raise _TooMuch
                self.opening += zip(times.tolist(), ids.hashes_of(rows.columns[UNIT.name]).tolist(), strict=True)
            heapq.heapify(self.opening)
        closing: list[int] = []
        while self.opening and self.opening[0][0] <= until:
            closing.append(heapq.heappop(self.opening)[1])
        if len(closing) > _MOST_CLOSING:
            raise _TooMuch
        return closing

    def _share(self, log: Log, events: list[Event], latest: int) -> tuple[int, Totals] | None:
        """A unit's key, and what it adds to that key's totals, given all its events in order."""
        if not events or any(event.timing == EXCLUSION for event in events):
            return None
        model, keyed = log.model, [event for event in events if event.name] or events
        start, key = keyed[0].time, keyed[0].key
        timely = [event for event in events if event.time >= start or _reaches(log, event, start)]
        totals, counts = Totals(layout_of(model)), {"_units": 1, "_too_early": len(events) - len(timely)}
        if any(event.key != key for event in keyed):
            counts["_crossed"] = 1
        elif self.within and latest < start + self.within:
            counts["_pending"] = 1
        else:
            end = start + self.within if self.within else ALWAYS[1]
            value = _value(model.per_unit, [e.value for e in timely if e.time <= end or e.timing == UNTIMED])
            if not self.within and timely[-1].time > start:
                counts["_changed"] = int(value != _value(model.per_unit, [e.value for e in timely if e.time <= start]))
            plain = model.without_units
            totals.terms = plain.total_one(
                {column.name: column.default for column in plain.columns} | {"value": value}
            ).terms
        totals.terms |= {name: Exact(count) for name, count in counts.items() if count}
        return key, totals


class PlannedEvent(NamedTuple):
    writer: EventWriter
    unit: int
    event: Event
    changed: dict[int, Totals]
    """The new totals of each key whose posterior the commit stores."""
    key: int
    """The event's own, or else its unit's."""

    def shown(self, code: int) -> Totals:
        """A key's totals as they count: not at all, for units without a key among those with one."""
        totals = self.writer.totals[code]
        return Totals(totals.layout) if code == self.writer.left_out else totals

    def store(self, log: Log) -> None:
        """Once its commit is the head: index the event, and store the keys' totals."""
        event = self.event
        unit_events.add_one(
            log.tables, (self.unit, event.time, event.value, event.key, int(event.timing)), log.head.last_number
        )
        for code, totals in self.changed.items():
            snapshots.add_state(log.tables, code, log.head.number, totals.to_bytes())
        self.writer.head = log.head.hash


def _events_of(log: Log, unit: int) -> list[Event]:
    records, pieces = unit_events.of_unit(log.tables, unit)
    unit_events.join_small(log.tables, pieces)
    if len(records) > _MOST_EVENTS:
        raise _TooMuch
    return sorted(Event(time, log.names()[key], value, key, timing) for _, time, value, key, timing in records.tolist())


def _reaches(log: Log, event: Event, start: int) -> bool:
    """Whether an event that is timed before its unit's start counts all the same."""
    if event.timing == DATE:
        return bool(clock.periods(np.array([event.time]), "day", log.ledger.timezone)[0] >= start)
    return event.timing == UNTIMED


def _value(per_unit: str | None, values: list[float]) -> float:
    if per_unit in ("sum", "mean"):
        return float(sum(map(Fraction, values)) / (len(values) if per_unit == "mean" else 1))
    return max(values) if per_unit == "max" else values[0 if per_unit == "first" else -1]


def _differ(one: Totals, other: Totals) -> bool:
    return any(np.any(term.ints) if one.layout[name] else term.ints for name, term in (one - other).terms.items())
