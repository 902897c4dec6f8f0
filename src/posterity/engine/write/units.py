"""A commit's effect on units: each one that it touches, or whose window it closes, is worked out before and after."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from posterity.core import clock
from posterity.core.keyed import Keyed, Tally
from posterity.core.rows import NO_KEY, Rows
from posterity.core.totals import Totals, distinct, places_in, starts_of
from posterity.core.types import Ints, Mask
from posterity.engine.read import states
from posterity.engine.read.block_index import ALWAYS, Selection
from posterity.engine.read.log import Log
from posterity.engine.read.times import latest_row_time
from posterity.engine.read.units import views
from posterity.engine.read.units.outcomes import UnitRule, by_unit, events_of, layout_of, split, summed
from posterity.engine.read.window import Window
from posterity.models.units import UNIT
from posterity.models.updater import Updater
from posterity.storage import ids, unit_events
from posterity.storage.commits import Commit
from posterity.storage.runs import COLUMNS, TIMES
from posterity.storage.unit_events import BITS, RECORD, Events

_SIEVE_BITS = 24


class _Touched:
    """A set of units by their hashes' first bits. One that is in it by chance is redone, and changes nothing."""

    def __init__(self) -> None:
        self._sieve, self.buckets = np.zeros(1 << _SIEVE_BITS, bool), np.zeros(1 << BITS, bool)

    def add(self, units: ids.Hashes) -> None:
        self._sieve[(units >> np.uint64(64 - _SIEVE_BITS)).view(np.int64)] = True
        self.buckets[unit_events.buckets_of(units)] = True

    def among(self, events: Events) -> Events:
        return events.compress(self._sieve[(events["unit"] >> np.uint64(64 - _SIEVE_BITS)).view(np.int64)])


def to_store(log: Log, base: Commit, codes: Ints) -> tuple[Ints, Ints, list[str], list[bytes]]:
    """Once the head commit has touched some keys' events: every key whose posterior it stores, with its count of
    units, its `parameters` as JSON, and its totals as a state."""
    model, whole, changed = log.model, log.whole(), _changes(log, base)
    no_key = log.code(NO_KEY)
    if no_key is not None and (log.head.retracted or log.head.key_count > base.key_count):
        codes = np.append(codes, no_key)  # units without a key may have begun or ceased to count
    codes = distinct(codes, changed.codes[changed.totals.differs(Totals(layout_of(model)))[: len(changed.codes)]])
    totals = Tally(layout_of(model), [views.stored(log, base, codes), changed]).result().at(codes)
    shown = split(model, totals)[0]
    if no_key is not None and no_key in codes and _has_keyed_events(log, base, no_key):
        shown = Keyed(codes, shown).take(codes != no_key).at(codes)
    if isinstance(plain := model.without_units, Updater):
        parameters = states.parameters(plain, states.fitted(log, Window(whole, whole.commit, None), plain, codes))
    else:
        parameters = plain.stored(shown)
    return codes, shown["observations"].whole(), parameters, totals.to_blobs()


def _has_keyed_events(log: Log, base: Commit, no_key: int) -> bool:
    def keyed(parts: Iterator[Rows]) -> int:
        return sum(int((rows.full(rows.keys) != no_key).sum()) for rows in parts)

    keyless = int(log.stored(base, np.array([no_key])).totals["rows"].whole().sum())
    before = base.last_number - base.all_retracted - keyless
    return before > log.head.retracted or before + keyed(log.rows_of(log.head)) > keyed(_retracted(log, base))


def _changes(log: Log, base: Commit) -> Keyed:
    """Index the head commit's events, and give what it adds to each key's totals, laid out by `layout_of`."""
    touched = _Touched()
    for rows in log.rows_of(log.head):
        unit_events.add(log.tables, events := events_of(rows), int(rows.numbers.min()))
        touched.add(events["unit"])
    gone = np.concatenate([np.empty(0, RECORD), *map(events_of, _retracted(log, base))])
    touched.add(gone["unit"])
    then, now = _close_windows(log, base, touched)

    rule, tally = UnitRule.of(log), Tally(layout_of(log.model))

    def totals_of(events: Events, latest: int) -> Keyed:
        units = by_unit(rule, events)
        return summed(rule.model, units, units.are_due(rule.model, latest), units.keys)

    def differences(pair: tuple[Events, Events]) -> list[Keyed]:
        before, after = pair
        return ([-totals_of(before, then)] if len(before) else []) + ([totals_of(after, now)] if len(after) else [])

    with ThreadPoolExecutor(2) as pool:
        for parts in pool.map(differences, _before_and_after(log, base, touched, gone), buffersize=2):
            for part in parts:
                tally.add(part)
    return tally.result()


def _before_and_after(log: Log, base: Commit, touched: _Touched, gone: Events) -> Iterator[tuple[Events, Events]]:
    """The touched units' events, some units at a time. Those that are `gone` leave the index on the way."""
    tables, gone_buckets = log.tables, unit_events.buckets_of(gone["unit"])
    for first, last in unit_events.ranges(np.flatnonzero(touched.buckets), log.head.last_number):
        pieces = unit_events.pieces(tables, first, last)
        old = unit_events.events_in([piece for piece in pieces if piece.first_number <= base.last_number])
        new = unit_events.events_in([piece for piece in pieces if piece.first_number > base.last_number])
        before = kept = touched.among(old)
        if len(leaving := gone[(gone_buckets >= first) & (gone_buckets <= last)]):
            kept = touched.among(old := old[~_matched(old, leaving)])
            unit_events.replace(tables, first, last, np.concatenate([old, new]))
        else:
            unit_events.join_small(tables, pieces)
        yield before, np.concatenate([kept, new]) if len(kept) else new


def _retracted(log: Log, base: Commit) -> Iterator[Rows]:
    if log.head.retracted:
        yield from log.read(log.block_index.touched(log.whole(), base.number), log.whole(), [COLUMNS, TIMES])


def _close_windows(log: Log, base: Commit, touched: _Touched) -> tuple[int, int]:
    """The latest time before the commit and after it. Units whose windows end in between are touched too."""
    if log.model.within is None:
        return ALWAYS[0], ALWAYS[0]
    earlier, within = Selection(base.number, base.last_number), clock.duration(log.model.within)
    then, now = latest_row_time(log, earlier), latest_row_time(log, log.whole())
    if then != now and base.last_number:
        since, until = (max(end - within, ALWAYS[0]) for end in sorted([then, now]))
        for rows in log.live(earlier._replace(since=since + 1, until=until), [COLUMNS]):
            touched.add(ids.hashes_of(rows.columns[UNIT.name]))
    return then, now


def _matched(events: Events, leaving: Events) -> Mask:
    """One of `events` for each of `leaving`. Equal events are interchangeable, so any will do."""
    near = np.flatnonzero(np.isin(events["unit"], leaving["unit"]))
    texts, wanted = (each.view(f"S{RECORD.itemsize}") for each in (events[near], leaving))
    order, wanted = np.argsort(texts), np.sort(wanted)
    repeats = places_in(starts_of(wanted), len(wanted))
    found = np.zeros(len(events), bool)
    found[near[order[texts[order].searchsorted(wanted) + repeats]]] = True
    return found
