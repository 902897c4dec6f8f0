"""The units in a view: as a commit stored their totals, or else from the view's events."""

from collections.abc import Iterator

import numpy as np

from posterity.core import progress
from posterity.core.arrays import strings
from posterity.core.keyed import Keyed, Tally
from posterity.core.rows import NO_KEY, Rows
from posterity.core.totals import Totals
from posterity.core.types import Ints
from posterity.engine.read.block_index import ALWAYS, Selection
from posterity.engine.read.log import Log
from posterity.engine.read.times import decay, latest_row_time, latest_time
from posterity.engine.read.units.outcomes import Outcomes, UnitRule, by_unit, events_of, layout_of, summed
from posterity.engine.read.window import Window
from posterity.models import Model
from posterity.storage import ids, unit_events
from posterity.storage.commits import Commit
from posterity.storage.runs import COLUMNS, NUMBERS, TIMES
from posterity.storage.unit_events import Events

_AT_ONCE = 8_000_000  # events in memory; a longer log is read once for each such share of its units
_GROUPED = 1 << 19  # events that are sorted together


def stored(log: Log, commit: Commit, codes: Ints) -> Keyed:
    """Some keys' totals after a commit, laid out by `layout_of`; none for a key that came later."""
    codes = codes[codes < commit.key_count]
    return Keyed(codes, Totals.from_blobs(layout_of(log.model), log.stored_states(commit, codes) if len(codes) else []))


def stored_by(log: Log, commits: Ints, codes: Ints) -> tuple[Ints, Keyed]:
    """The totals that these commits stored for these keys, with the commits, but for units that are left out."""
    kept = np.ones(len(codes), bool)
    for at in np.flatnonzero(codes == log.code(NO_KEY)).tolist():
        commit = log.commit(int(commits[at]))
        kept[at] = left_out(log, Selection(commit.number, commit.last_number)) is None
    commits, codes = commits[kept], codes[kept]
    return commits, Keyed(codes, Totals.from_blobs(layout_of(log.model), log.states_at(codes, commits)))


def left_out(log: Log, selection: Selection, from_events: bool = False) -> int | None:
    """The code that units without a key are kept under, if they don't count: as soon as any event has a key."""
    if (code := log.code(NO_KEY)) is None or log.head.key_count == 1:
        return None
    if not from_events and (commit := _commit_of(log, selection)) is not None:
        without = log.stored(commit, np.array([code])).totals["rows"].whole().sum()
        return code if without < commit.last_number - commit.all_retracted else None
    return code if any((rows.full(rows.keys) != code).any() for rows in log.live(events_in(selection), ())) else None


def events_in(selection: Selection) -> Selection:
    """`since` and `key` pick units, so neither picks events."""
    return selection._replace(since=ALWAYS[0], key=None)


def _commit_of(log: Log, selection: Selection) -> Commit | None:
    """The commit that held just the selection's events, if one did."""
    commit = log.commit(selection.commit)
    return commit if (selection.last, selection.until) == (commit.last_number, ALWAYS[1]) else None


def totals(log: Log, window: Window, replay: Model | None = None) -> Keyed:
    """The totals, laid out by `layout_of`, of each key that has a unit in the view.

    Given a model to `replay` them under, they come from the events alone.
    """
    found = _totals(log, window, replay)
    return found.take((found.totals["_units"].ints > 0) & (found.codes != left_out(log, window.selection)))


def keyless(log: Log, window: Window) -> int:
    """How many of the view's units are left out because they have no key."""
    if (code := left_out(log, window.selection)) is None:
        return 0
    found = _totals(log, window._replace(selection=window.selection._replace(key=code), half_life=None))
    return int(found.totals["_units"].whole().sum())


def _totals(log: Log, window: Window, replay: Model | None = None) -> Keyed:
    selection, model = window.selection, log.model
    commit = None if replay or window.half_life or selection.since != ALWAYS[0] else _commit_of(log, selection)
    if commit is not None:
        return stored(log, commit, np.arange(commit.key_count) if selection.key is None else np.array([selection.key]))
    latest = latest_row_time(log, events_in(selection))
    moment, tally = latest_time(log, selection) if window.half_life else 0, Tally(layout_of(replay or model))
    for units, _ in _outcomes(log, selection):
        weights = decay(moment - units.starts, window.half_life) if window.half_life else None
        tally.add(summed(model, units, units.are_due(model, latest), units.keys, weights, replay))
    return tally.result()


def rows(log: Log, selection: Selection) -> Iterator[Rows]:
    """The units that count, each as an observation with the time and number of its first event; sorted by key."""
    model, latest = log.model, latest_row_time(log, events_in(selection))
    hidden = left_out(log, selection, from_events=True)  # a commit may ask, before it has stored its totals
    parts = []
    for units, numbers in _outcomes(log, selection):
        counted = units.are_due(model, latest) & ~units.crossed & (units.keys != hidden)
        parts.append(part := units.take(counted).rows(model.without_units))
        part.numbers = numbers[counted]
    if parts and (whole := Rows.join(parts)).size:
        yield whole.by_number().by_key()


def key_of(log: Log, unit: str) -> str | None:
    """A unit's key: that of its earliest live event that has one."""
    events, _ = unit_events.of_unit(log.tables, int(ids.hashes_of(strings([unit]))[0]))
    if not len(events) or not len(keys := by_unit(UnitRule.of(log), events).keys):
        return None
    return None if keys[0] == log.code(NO_KEY) else str(log.names_of(keys)[0])


def _outcomes(log: Log, selection: Selection) -> Iterator[tuple[Outcomes, Ints]]:
    """The selection's units, some at a time, with the numbers of the events that opened them."""
    for events, numbers in in_groups(log, selection):
        units = chosen(by_unit(UnitRule.of(log), events), selection)
        yield units, numbers[units.openers]


def chosen(units: Outcomes, selection: Selection) -> Outcomes:
    started = units.starts >= selection.since
    return units.take(started if selection.key is None else started & (units.keys == selection.key))


def in_groups(log: Log, selection: Selection) -> Iterator[tuple[Events, Ints]]:
    """The selection's events and their numbers, in groups that each have all the events of their units."""
    passes = -(-selection.last // _AT_ONCE)
    groups = -(-selection.last // (max(passes, 1) * _GROUPED))
    for turn in range(passes):
        held: list[list[tuple[Events, Ints]]] = [[] for _ in range(groups)]
        for part in log.live(events_in(selection), [COLUMNS, NUMBERS, TIMES]):
            events = events_of(part)
            shares = (events["unit"] % np.uint64(passes * groups)).astype(np.int64) - turn * groups
            for share, group in enumerate(held):
                index = np.flatnonzero(shares == share)
                group.append((events.take(index), part.numbers[index]))
            progress.advance("Reading", (turn + int(part.numbers.max()) / selection.last) / passes)
        while held:
            if sum(len(numbers) for _, numbers in held[-1]):
                yield np.concatenate([each for each, _ in held[-1]]), np.concatenate([each for _, each in held[-1]])
            held.pop()
