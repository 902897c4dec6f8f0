"""`verify` for a stream of events: the index of units and the latest stored totals, against the log."""

import numpy as np

from posterity.core.keyed import Tally
from posterity.engine.read.log import Log
from posterity.engine.read.times import latest_row_time
from posterity.engine.read.units import views
from posterity.engine.read.units.outcomes import UnitRule, by_unit, layout_of, summed
from posterity.errors import quoted
from posterity.storage import checksums, unit_events


def first_wrong(log: Log) -> int | None:
    """The head commit, if its totals are not what the events give. Each commit's are built on the one's before."""
    model, codes, logged = log.model, np.arange(log.head.key_count), 0
    tally, latest = Tally(layout_of(model)), latest_row_time(log, log.whole())
    for events, _ in views.in_groups(log, log.whole()):
        units, logged = by_unit(UnitRule.of(log), events), logged + _mixed(events)
        tally.add(summed(model, units, units.are_due(model, latest), units.keys))
    ranges = unit_events.ranges(np.arange(1 << unit_events.BITS), log.head.last_number)
    if (logged - sum(_mixed(unit_events.events_in(unit_events.pieces(log.tables, *each))) for each in ranges)) % 2**64:
        raise checksums.damaged(f"the index of units of stream {quoted(log.ledger.name)}")
    wrong = len(codes) and tally.result().at(codes).differs(views.stored(log, log.head, codes).totals).any()
    return log.head.number if wrong else None


def _mixed(events: unit_events.Events) -> int:
    """A sum that any change to an event alters, whatever their order."""
    mixed = events["unit"].copy()
    for cells in (events["time"], events["value"].copy().view(np.int64), events["key"], events["timing"]):
        mixed = (mixed ^ mixed >> np.uint64(29)) * np.uint64(0xBF58476D1CE4E5B9) + cells.astype(np.uint64)
    return int((mixed * (mixed >> np.uint64(32) | np.uint64(1))).sum())
