"""The states of an updater's keys in any view: from those stored, stepped on; or else from the rows alone."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from posterity.core import progress
from posterity.core.rows import Rows
from posterity.core.totals import distinct, places_in, starts_of
from posterity.core.types import Ints, Mask
from posterity.engine.read import views
from posterity.engine.read.block_index import ALWAYS, Selection
from posterity.engine.read.log import Log
from posterity.engine.read.times import decay, latest_time
from posterity.engine.read.window import Window
from posterity.errors import InputError
from posterity.models import serialize
from posterity.models.states import States
from posterity.models.updater import Series, Updater
from posterity.storage.commits import Commit
from posterity.storage.runs import COLUMNS, NUMBERS, TIMES

_FEW_KEYS = 4  # are each looked up; more are picked out of one scan
_COMMITS_AT_ONCE = 4096
_MOST_REDONE = 20_000_000  # rows that a history may read again


def series_of(log: Log, window: Window, model: Updater, codes: Ints) -> tuple[Ints, Series | None]:
    """Those of some keys that have rows in the view, and their rows as the model takes them."""
    selection = window.selection
    singly = len(codes) <= (1 if log.model.per_unit else _FEW_KEYS)
    scans = [window._replace(selection=selection._replace(key=code)) for code in codes.tolist()] if singly else [window]
    parts = [rows for scan in scans for rows in views.rows(log, scan, [COLUMNS, NUMBERS, TIMES])]
    if not singly and len(codes) < log.head.key_count:
        parts = [rows.take(np.isin(rows.full(rows.keys), codes)) for rows in parts]
    if not (parts := [rows for rows in parts if rows.size]):
        return codes[:0], None
    rows = Rows.join(parts).by_key()
    if model is not log.model.without_units:
        rows = model.adopt(rows, log.model.without_units)
    series = _series(log, model, rows)
    if window.half_life:
        ages = latest_time(log, selection) - series.rows.times
        series = replace(series, weights=decay(ages, window.half_life))
    return rows.keys_at(series.starts), series


def _series(log: Log, model: Updater, rows: Rows) -> Series:
    """Of rows that are sorted by key, and then by number."""
    series = Series(replace(rows, times=rows.full(rows.times)), rows.key_starts(), timezone=log.ledger.timezone)
    return series.in_order_of_time() if model.ordered else series


class Tracked:
    """Some keys' states, each with the latest time among its rows, by which a state is known to be still valid."""

    def __init__(self, model: Updater, size: int) -> None:
        self.model, self.states, self.latest = model, model.init(size), np.full(size, ALWAYS[0])

    def put(self, places: Ints, states: States, series: Series) -> None:
        self.states = states if len(places) == len(self.latest) else self.states.put(places, states)
        newest: Ints = np.maximum.reduceat(series.rows.times, series.starts)
        self.latest[places] = newest.clip(min=self.latest[places])

    def step(self, places: Ints, series: Series) -> Mask:
        """Step on some keys' states. Gives a mask of those for which that failed, which must be fitted anew."""
        self.put(places, stepped := self.model.step(self.states.take(places), series), series)
        return self.model.stale(stepped)

    def fit(self, places: Ints, series: Series) -> None:
        self.latest[places] = ALWAYS[0]
        self.put(places, self.model.fit(series), series)

    def are_late(self, places: Ints, series: Series) -> Mask:
        """Which keys have a row that should have come before one that their state has seen."""
        late: Mask = (series.rows.times[series.starts] < self.latest[places]) & self.model.ordered
        return late

    def to_blobs(self) -> list[bytes]:
        return States(_latest=self.latest, **self.states).to_blobs()

    def load(self, places: Ints, blobs: Sequence[bytes]) -> None:
        arrays = dict(States(_latest=self.latest, **self.states).from_blobs(blobs))
        self.latest[places] = arrays.pop("_latest")
        self.states = self.states.put(places, States(**arrays))


def in_view(log: Log, window: Window, model: Updater, codes: Ints) -> States:
    """The states of some keys, whose codes ascend."""
    selection = window.selection
    if window.half_life or selection.since != ALWAYS[0] or model is not log.model:
        return fitted(log, window, model, codes)
    commit = window.commit - (log.commit(window.commit).last_number > selection.last)
    return caught_up(log, selection, model, codes, commit).states


def fitted(log: Log, window: Window, model: Updater, codes: Ints) -> States:
    """From the rows alone."""
    found = Tracked(model, len(codes))
    _fit(log, window, found, codes, np.arange(len(codes)))
    return found.states


def _fit(log: Log, window: Window, found: Tracked, codes: Ints, places: Ints) -> None:
    present, series = series_of(log, window, found.model, codes[places])
    if len(empty := places[~np.isin(codes[places], present)]):
        found.states, found.latest[empty] = found.states.put(empty, found.model.init(len(empty))), ALWAYS[0]
    if series:
        found.fit(codes.searchsorted(present), series)


def caught_up(log: Log, selection: Selection, model: Updater, codes: Ints, commit: int) -> Tracked:
    """Each key's state in a selection that begins at the start of the log, given a commit whose rows it all covers.

    A key steps on from the latest stored state that is still valid: none of its rows has been retracted or lies past
    the selection's time, and no later row should have come before them. Earlier commits are tried in doubling steps.
    """
    found, window = Tracked(model, len(codes)), Window(selection, commit, None)
    left, unfit, back = np.arange(len(codes)), [np.empty(0, np.int64)], 1
    while commit > 0 and len(left):
        base = log.commit(commit)
        unfit.append(left[codes[left] >= base.key_count])
        if not len(left := left[codes[left] < base.key_count]):
            break
        found.load(left, log.stored_states(base, codes[left]))
        valid = found.latest[left] <= selection.until
        if base.all_retracted < log.head.all_retracted:
            valid &= ~np.isin(codes[left], _keys_retracted(log, selection._replace(last=base.last_number), commit))
        if base.last_number < selection.last and valid.any():
            later = window._replace(selection=selection._replace(first=base.last_number + 1))
            present, series = series_of(log, later, model, codes[left[valid]])
            if series:
                late = found.are_late(places := codes.searchsorted(present), series)
                valid &= ~np.isin(left, places[late])
                if len(timely := np.flatnonzero(~late)):
                    stale = found.step(places[timely], series.take(timely) if late.any() else series)
                    unfit.append(places[timely][stale])
        left, commit, back = left[~valid], commit - back, 2 * back
    if len(places := distinct(left, *unfit)):
        _fit(log, window, found, codes, places)
    return found


def to_store(log: Log, model: Updater, codes: Ints) -> tuple[list[str], list[bytes]]:
    """For the keys that the head commit touched: each one's `parameters` as JSON, and its state."""
    found = caught_up(log, log.whole(), model, codes, log.head.number - 1)
    return parameters(model, found.states), found.to_blobs()


@np.errstate(all="ignore")
def parameters(model: Updater, states: States) -> list[str]:
    return serialize.texts(model.beliefs(states).digest(), states.size)


def first_wrong(log: Log, model: Updater) -> int | None:
    """The first commit with a stored state that doesn't follow from the one before, or at the head from the rows."""
    for first in range(1, log.head.number + 1, _COMMITS_AT_ONCE):
        commits, stored = log.stored_between(first, min(first + _COMMITS_AT_ONCE - 1, log.head.number))
        for entries in np.split(np.arange(len(commits)), starts_of(commits)[1:]) if len(commits) else ():
            commit, codes = log.commit(int(commits[entries[0]])), stored.codes[entries]
            then = Selection(commit.number, commit.last_number)
            if not _agree(log, commit, codes, caught_up(log, then, model, codes, commit.number - 1)):
                return commit.number
            progress.advance(f"Checking {log.ledger.name}", commit.number / log.head.number)
    if not len(codes := np.arange(log.head.key_count)):
        return None
    _fit(log, Window(log.whole(), log.head.number, None), found := Tracked(model, len(codes)), codes, codes)
    return None if _agree(log, log.head, codes, found) else log.head.number


@np.errstate(all="ignore")
def _agree(log: Log, commit: Commit, codes: Ints, fresh: Tracked) -> bool:
    """Whether stored states say what these do, within the model's tolerance and a logarithm's last bits."""
    model = fresh.model
    if (blobs := log.stored_states(commit, codes)) == fresh.to_blobs():
        return True
    stored = Tracked(model, len(codes))
    stored.load(np.arange(len(codes)), blobs)
    ours, theirs = model.beliefs(fresh.states), model.beliefs(stored.states)
    tolerance = max(2 * model.tolerance, 1e-9)
    if not (marginals := ours.marginals()):
        mine, others = (np.array(list(each.parameters().values())) for each in (ours, theirs))
        return bool(np.allclose(mine, others, rtol=0, atol=tolerance, equal_nan=True))
    for pair in zip(marginals.values(), theirs.marginals().values(), strict=True):
        mine, others = (np.array([each.ppf(q) for q in (0.25, 0.5, 0.75)]) for each in pair)
        allowed = np.nan_to_num(tolerance * (mine[2] - mine[0]))
        if not np.allclose(mine, others, rtol=1e-12, atol=allowed, equal_nan=True):
            return False
    return True


def as_stored(log: Log, model: Updater, codes: Ints, commits: Ints) -> States:
    """The states that these commits stored for these keys."""
    found = Tracked(model, len(codes))
    found.load(np.arange(len(codes)), log.states_at(codes, commits))
    return found.states


def _keys_retracted(log: Log, selection: Selection, after: int) -> Ints:
    """The keys that a commit later than `after` took a row from, among the rows numbered as in the selection."""
    selection = selection._replace(since=ALWAYS[0], until=ALWAYS[1])
    gone = log.read(log.block_index.touched(selection, retracted_after=after), selection, ())
    return np.concatenate([np.empty(0, np.int64), *(rows.full(rows.keys) for rows in gone)])


def through(log: Log, window: Window, model: Updater, codes: Ints, ends: Ints, moments: Ints, by_time: bool) -> States:
    """A history's states. Each entry has its key's rows up to an end: a number, or a time if `by_time`.

    A key's entries are in order. Under a half-life, each is weighted as of its moment.
    """
    present, series = series_of(log, window._replace(half_life=None), model, distinct(codes))
    if series is None:
        return model.init(0)
    keys = np.repeat(np.arange(len(present)), series.lengths)
    marks = series.rows.times if by_time else series.rows.numbers
    order = np.lexsort((series.rows.numbers, marks, keys))
    series, places = replace(series, rows=series.rows.take(order)), present.searchsorted(codes)
    stops = _stops(keys, marks[order], places, ends)
    by_key = np.argsort(places, kind="stable")
    turns = np.empty(len(codes), np.int64)
    turns[by_key] = places_in(starts_of(places[by_key]), len(codes))
    by_turn = np.lexsort((places, turns))
    found, reached, redone = Tracked(model, len(present)), series.starts.copy(), 0
    parts: list[States] = []

    def between(firsts: Ints, stops: Ints) -> Series:
        part = series.stretches(firsts, stops - firsts)
        return part.in_order_of_time() if model.ordered else part

    for entries in np.split(by_turn, starts_of(turns[by_turn])[1:]):  # every key's first entry, then its second, ...
        mine, stop = places[entries], stops[entries]
        anew = (reached[mine] == series.starts[mine]) | bool(window.half_life)
        if not anew.all():
            anew = found.are_late(mine, more := between(reached[mine], stop))
            if len(timely := np.flatnonzero(~anew)):
                anew[timely] = found.step(mine[timely], more.take(timely) if anew.any() else more)
        if anew.any():
            whole = between(series.starts[mine[anew]], stop[anew])
            if window.half_life:
                ages = np.repeat(moments[entries[anew]], whole.lengths) - whole.rows.times
                whole = replace(whole, weights=decay(ages, window.half_life))
            if parts and (redone := redone + whole.rows.size) > _MOST_REDONE + 4 * series.rows.size:
                raise InputError(
                    f"Each step of this history must be worked out afresh, and {len(codes):,} are too many. "
                    "Thin it with --every."
                )
            found.fit(mine[anew], whole)
        reached[mine] = stop
        parts.append(found.states.take(mine))
        progress.advance("Updating", len(parts) / (turns[by_turn[-1]] + 1))
    return States.join(parts).take(np.argsort(by_turn))


def _stops(keys: Ints, marks: Ints, places: Ints, ends: Ints) -> Ints:
    """For each place and end, the position after the last row of that key whose mark is at most the end."""
    values = distinct(marks, ends)
    stops: Ints = np.searchsorted(
        keys * len(values) + values.searchsorted(marks), places * len(values) + values.searchsorted(ends), "right"
    )
    return stops
