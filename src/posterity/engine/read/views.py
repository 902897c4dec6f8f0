"""From a view's options to the totals that it stands for. Every reading command comes through here."""

from collections.abc import Collection, Iterator
from itertools import chain
from operator import neg
from typing import Any

import numpy as np

from posterity.core import clock, progress
from posterity.core.keyed import Keyed, Tally
from posterity.core.names import as_name
from posterity.core.rows import NO_KEY, Rows
from posterity.core.totals import starts_of
from posterity.core.types import Ints
from posterity.engine.read.block_index import ALWAYS, Selection
from posterity.engine.read.log import EVERYTHING, Log, summed
from posterity.engine.read.times import decay, latest_time
from posterity.engine.read.units import views as units
from posterity.engine.read.window import Window as Window
from posterity.errors import InputError, NotFoundError, listed, quoted
from posterity.models import Model
from posterity.options.view import View
from posterity.storage.runs import COLUMNS, TIMES


def resolve(log: Log, view: View, key: object = None) -> Window:
    held = log.head if (as_of := view.get("as_of")) is None else log.commit(_commit_named(log, as_of))
    last, commit = held.last_number, held.number
    if (at := view.get("at")) is not None:
        if at > last:
            then = "" if as_of is None else f" as of commit {held.number}"
            raise InputError(f"--at {quoted(at)} is not from 0 to {last}, the last number of {_stream(log)}{then}.")
        last, commit = at, log.commit_of(at) if at else 0
    zone = log.ledger.timezone
    since = ALWAYS[0] if (given := view.get("since")) is None else clock.span(given, zone)[0]
    until = ALWAYS[1] if (given := view.get("until")) is None else clock.span(given, zone)[1]
    if since > until:
        raise InputError(f"--since {quoted(view['since'])} is after --until {quoted(view['until'])}.")
    half_life = None if (span := view.get("half_life")) is None else clock.duration(span)
    if half_life:
        log.model.check_weighting("half-life")
    code = None if key is None else code_of(log, key)
    return Window(Selection(held.number, last, 1, code, since, until), commit, half_life)


def _stream(log: Log) -> str:
    return f"stream {quoted(log.ledger.name)}"


def code_of(log: Log, key: object) -> int:
    if (code := log.code(NO_KEY if key == NO_KEY else as_name(key, "key"))) is None:
        names = [name for name in log.tables.key_names(0, min(log.head.key_count, 14)) if name]
        known = f"Its keys are {listed(names)}." if names else "It has none."
        raise NotFoundError(f"There is no key {quoted(key)} in {_stream(log)}. {known}")
    return code


def check_commit(log: Log, number: Any, least: int = 1) -> int:
    if not isinstance(number, int | np.integer) or not least <= number <= log.head.number:
        raise NotFoundError(f"There is no commit {quoted(number)} in {_stream(log)}; its last is {log.head.number}.")
    return int(number)


def _commit_named(log: Log, name: Any) -> int:
    """A commit's number, a tag or a time."""
    if isinstance(name, str) and name.isascii() and name.strip().isdigit() and len(name) < 30:
        name = int(name)
    if isinstance(name, int | np.integer):
        return check_commit(log, name, least=0)
    tags = log.tables.metadata_of("tag")
    if isinstance(name, str) and (tag := as_name(name, "tag")) in tags:
        return int(tags[tag])
    try:
        moment = clock.span(name, log.ledger.timezone)[1]
    except InputError as error:
        known = f"The tags are {listed(tags)}" if tags else "There are no tags"
        raise NotFoundError(f"--as-of {quoted(name)} is no commit, tag or time. {known}. {error.message}") from None
    return log.first_commit(lambda commit: commit.time > moment) - 1


def totals(log: Log, window: Window, keys: Collection[int] | None = None) -> Keyed:
    """The totals of each key that has something in the view. The rest may be left out if only some `keys` matter.

    With `--per-unit` they have further terms, which `units.outcomes.split` takes off.
    """
    if log.model.per_unit:
        return units.totals(log, window)
    if keys is not None and 100 * len(keys) <= log.head.key_count:
        each = (totals(log, window._replace(selection=window.selection._replace(key=code))) for code in keys)
        return Tally(log.model.layout, each).result()
    if window.half_life:
        parts = _decayed(log, window, window.half_life)
    elif window.selection.timed or window.selection.first > 1:
        parts = chain(_by_blocks(log, window.selection, None), map(neg, _by_blocks(log, window.selection, 0)))
    else:
        parts = _from_snapshots(log, window)
    found = Tally(log.model.layout, parts).result()
    present = found.totals["rows"].ints > 0
    return found if present.all() else found.take(present)


def rows(log: Log, window: Window, fields: Collection[int] = EVERYTHING) -> Iterator[Rows]:
    """The view's observations, a run at a time, each run sorted by key. With `--per-unit`, each is a unit."""
    return units.rows(log, window.selection) if log.model.per_unit else log.live(window.selection, fields)


class Growing:
    """`totals` for a series of windows that each reach later than the last, reading only what each one adds."""

    def __init__(self) -> None:
        self._before: tuple[Selection, Keyed] | None = None

    def __call__(self, log: Log, window: Window, keys: Collection[int] | None = None) -> Keyed:
        if window.half_life or log.model.per_unit:  # then a later row changes what the earlier ones add
            return totals(log, window)
        added = whole = window.selection
        tally = Tally(log.model.layout)
        if self._before:
            before, found = self._before
            by_number = whole.until == before.until
            added = whole._replace(first=before.last + 1) if by_number else whole._replace(since=before.until + 1)
            tally.add(found)
        tally.add(totals(log, window._replace(selection=added), keys))
        self._before = whole, (found := tally.result())
        return found


def _from_snapshots(log: Log, window: Window) -> Iterator[Keyed]:
    """Stored totals, plus what was added up to the view's last number, less what has been retracted since."""
    selection, base = window.selection, log.commit(window.commit)
    if base.last_number > selection.last:
        base = log.commit(base.number - 1)
    yield log.stored(base, None if selection.key is None else np.array([selection.key]))
    if base.last_number < selection.last:
        yield from _by_blocks(log, selection._replace(first=base.last_number + 1), None)
    if base.number < selection.commit and base.all_retracted < log.head.all_retracted:
        yield from map(neg, _by_blocks(log, selection, base.number))


def _by_blocks(log: Log, selection: Selection, retracted_after: int | None) -> Iterator[Keyed]:
    """A block of one key that lies wholly inside gives its stored totals; only the others are read."""
    block_index = log.block_index
    index = block_index.touched(selection, retracted_after)
    if (whole := block_index.summed(index, selection)).any():
        yield Keyed(block_index.blocks["key_lo"][index[whole]], block_index.totals.take(index[whole]))
    if retracted_after is None:
        yield from (summed(log.model, part) for part in log.added(selection, [COLUMNS], index[~whole]))
    else:
        yield from (summed(log.model, part) for part in log.read(index[~whole], selection, [COLUMNS]))


def _decayed(log: Log, window: Window, half_life: int) -> Iterator[Keyed]:
    """A whole block is weighted once as of its own latest time; any later view of that half-life only scales it."""
    block_index, selection, layout = log.block_index, window.selection, log.model.layout
    index, latest = block_index.touched(selection), block_index.blocks["time_hi"]
    moment = latest_time(log, selection)
    intact = block_index.intact(index, selection) & (latest[index] <= moment)
    yield from scanned(log, window, log.model, index[~intact])
    if not len(whole := index[intact]):
        return
    cached = log.cache.decayed
    known = Tally(layout, [cached[1]] if cached and cached[0] == half_life else [])
    new = whole[~np.isin(whole, known.result().codes)]
    for blocks in np.split(new, starts_of(block_index.run[new])[1:]):
        for part in log.read(blocks, selection, [COLUMNS, TIMES]):
            sizes = block_index.blocks["size"][blocks]
            weights = decay(np.repeat(latest[blocks], sizes) - part.times, half_life)
            known.add(Keyed(blocks, log.model.total(part, np.cumsum(sizes) - sizes, weights)))
            progress.advance("Reading", float(blocks[-1] + 1) / (new[-1] + 1))
    log.cache.decayed = half_life, (found := known.result())
    weights = decay(moment - latest[whole], half_life)
    yield Keyed(block_index.blocks["key_lo"][whole], found.at(whole).scaled(weights))


def scanned(log: Log, window: Window, model: Model, blocks: Ints | None = None) -> Iterator[Keyed]:
    """Sums of the rows themselves, under any model that can take them."""
    selection, half_life = window.selection, window.half_life
    moment, done = latest_time(log, selection) if half_life else 0, 0
    for part in log.live(selection, [COLUMNS, TIMES] if half_life else [COLUMNS], blocks):
        weights = decay(moment - part.full(part.times), half_life) if half_life else None
        yield summed(model, part if model is log.model else model.adopt(part, log.model), weights)
        progress.advance("Reading", (done := done + part.size) / selection.last)
