"""The one way to write to a stream: a transaction, and the commits that are chained in it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from types import TracebackType
from typing import Any, NamedTuple, Self

import numpy as np

from posterity.core.arrays import strings
from posterity.core.rows import NO_KEY, NO_TIME, Rows
from posterity.core.totals import Totals
from posterity.engine.ledger import Ledger
from posterity.engine.read.log import Log
from posterity.engine.write import chain, commit, dedupe, erased, many_commits
from posterity.engine.write.chain import MOST_OBSERVATIONS, CommitInfo
from posterity.engine.write.commit import Change, CommitBuilder, Piece
from posterity.engine.write.one_event import EventWriter
from posterity.errors import ConflictError, InputError, PosterityError, quoted
from posterity.models import Model
from posterity.models.units import UNIT
from posterity.options.settings import described
from posterity.storage import ids, settings
from posterity.storage.commits import PLAIN_ROWS
from posterity.storage.database import Session

_RUNNING_FROM = 8  # commits; fewer are quicker one at a time
_RUNNING_MOST = 1 << 21  # totals held at once


class Observation(NamedTuple):
    """One call of `observe`: rows of one key that the model has checked, as plain values by name."""

    info: CommitInfo
    key: str
    time: int
    rows: Sequence[dict[str, Any]]
    id: str | None = None
    replace_id: bool = False


class KeyAfterCommit(NamedTuple):
    """A key's totals after a commit."""

    totals: Totals
    key: str
    commit: int
    units: Totals | None = None
    """With `--per-unit`, the totals of its units, if they were at hand."""


class _Rehearsal(Exception):
    """Rolls a transaction back."""


class Writer:
    """A transaction with one stream locked. Its commits are durable together when the `with` block ends.

    Given a `session`, it joins that transaction instead, and leaves the ending to its owner.
    """

    log: Log

    def __init__(self, ledger: Ledger, session: Session | None = None) -> None:
        self._ledger, self._owns = ledger, session is None
        self.session = session or ledger.database.write()
        self.rehearsal = False
        """If this is set, the transaction is rolled back at its end."""

    def __enter__(self) -> Self:
        try:
            if self._owns:
                self.session.__enter__()
            self.log = self._ledger.lock_for_write(self.session)
            return self
        except BaseException as error:
            self.__exit__(type(error), error, None)
            raise

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        if error is None and self.rehearsal:
            kind, error = _Rehearsal, _Rehearsal()
        if self._owns:
            self.session.__exit__(kind, error, trace)

    def begin(self, info: CommitInfo, replace_ids: bool = False, again: bool = False) -> CommitBuilder:
        """A commit to `add` to and `retract` from. It must be finished before the next begins."""
        return CommitBuilder(self.log, info, replace_ids, again)

    def commit(
        self, info: CommitInfo, pieces: Sequence[Piece], replace_ids: bool = False, again: bool = False
    ) -> Change:
        """Commit these rows."""
        if (single := self._as_observation(info, pieces)) and self._commit_plainly(single):
            return Change(self.log.head.number, added=1)
        return self._build(info, pieces, replace_ids, again)

    def commit_each(
        self, info: CommitInfo, pieces: Sequence[Piece], every: int, replace_ids: bool = False, again: bool = False
    ) -> Change:
        """Make a commit of each `every` of these rows, and one of any that are left over."""
        size, total = sum(piece.rows.size for piece in pieces), Change()
        count = -(-size // every)
        if count < _RUNNING_FROM or every > commit.SMALL_ROWS or self._ledger.has_states:
            for some in cut(pieces, every):
                total.absorb(self.commit(info, some, replace_ids, again))
            return total
        # The last is made alone, so that it packs the others' rows into a run if enough have piled up.
        most, last = cut(pieces, (count - 1) * every)
        fits = count * sum(width or 1 for width in self.log.model.layout.values()) <= _RUNNING_MOST
        if fits and (made := many_commits.commit_all(self.log, info, most, every)):
            made.absorb(self.commit(info, last, replace_ids, again))
            return made
        for half in cut(pieces, -(-count // 2) * every):
            total.absorb(self.commit_each(info, half, every, replace_ids, again))
        return total

    def observe(self, observation: Observation) -> KeyAfterCommit:
        log, key = self.log, observation.key
        if after := self._commit_plainly(observation):
            return after
        self._build(observation.info, [self._as_piece(observation)], observation.replace_id)
        if observation.id is not None and key == NO_KEY:  # a correction keeps the key that it leaves out
            for rows in dedupe.holding(log, strings([observation.id])):
                key = log.names()[rows.full(rows.keys)[0]] if rows.size else key
        code = log.code(key)
        return KeyAfterCommit(Totals(log.model.layout) if code is None else log.stored_one(code), key, log.head.number)

    def configure(self, changes: Mapping[str, object], note: str = "") -> None:
        """Commit those of some settings that differ from what is stored. None clears one."""
        held = self.log.settings()
        if changes := {name: value for name, value in changes.items() if held.get(name) != value}:
            words = "; ".join(filter(None, [*map(described, changes, changes.values(), strict=True), note]))
            encoded = settings.encoded(self.log.tables, changes, chain.now())
            self.begin(CommitInfo("configure", words, settings=encoded)).finish()

    def _build(self, info: CommitInfo, pieces: Sequence[Piece], replace_ids: bool, again: bool = False) -> Change:
        builder = self.begin(info, replace_ids, again)
        for piece in pieces:
            builder.add(piece)
        return builder.finish()

    def _commit_plainly(self, observation: Observation) -> KeyAfterCommit | None:
        """The commonest commit, without arrays: a few plain rows of a known key. None if it needs a builder."""
        log, (info, key, time, rows, id, _) = self.log, observation
        head, model, layout = log.head, log.model, log.ledger.format
        if not 0 < len(rows) <= PLAIN_ROWS or chain.tail_is_full(head) or self._ledger.is_updater:
            return None
        if (code := log.code(key)) is None or (layout.text and len(rows) > 1):
            return None
        totals = log.cache.totals.get(code) or log.stored_one(code)
        for row in rows:
            totals += _total_of(model, *(row | {UNIT.name: None} if model.per_unit else row).items())
        if model.impossible(totals) or totals["observations"].whole() > MOST_OBSERVATIONS:
            return None
        if id is not None:
            hashes = ids.hashes_of(strings([id]))
            if erased.stored(log) or len(ids.find(log.tables, hashes)[1]):
                return None
        moment, event = chain.next_time(log, info), None
        time = moment if time == NO_TIME else time
        if model.per_unit:
            if (event := EventWriter.of(log).plan(log, code, time, rows[0], moment)) is None:
                return None
            logged = {each: log.cache.totals.get(each) or log.stored_one(each) for each in event.changed}
        if id is not None:
            ids.add(log.tables, hashes, np.array([head.last_number + 1]))
        chain.append(log, info, moment, len(rows), 0, b"", layout.pack_few(code, time, rows, id))
        if event is None:
            chain.store_posterior(log, code, totals, totals)
            return KeyAfterCommit(totals, key, log.head.number)
        event.store(log)
        for each, of_rows in (logged | {code: totals}).items():
            chain.store_posterior(log, each, of_rows, event.shown(each))
        return KeyAfterCommit(totals, log.names()[event.key], log.head.number, event.shown(event.key))

    def _as_observation(self, info: CommitInfo, pieces: Sequence[Piece]) -> Observation | None:
        """A single row as plain values."""
        if len(pieces) != 1 or (rows := pieces[0].rows).size != 1:
            return None
        layout = self.log.ledger.format
        key, time = rows.names[int(rows.full(rows.keys)[0])], int(rows.full(rows.times)[0])
        row: dict[str, Any] = {name: float(rows.full(rows.columns[name])[0]) for name in layout.numeric}
        row |= {name: None if (cells := rows.columns[name]) is None else cells[0].as_py() for name in layout.text}
        id = None if rows.ids is None else rows.ids[0].as_py()
        return Observation(info, key if type(key) is str else key.as_py(), time, [row], id)

    def _as_piece(self, observation: Observation) -> Piece:
        _, key, time, rows, id, _ = observation
        columns: dict[str, Any] = {}
        for column in self.log.model.columns:
            cells = [row[column.name] for row in rows]
            if all(cell == column.default for cell in cells):  # it needn't be summed or stored
                columns[column.name] = column.default
            else:
                columns[column.name] = strings(cells) if column.kind == "text" else np.array(cells, float)

        def where(at: int, name: str) -> str:
            return f"The {name} {quoted(id if name == 'id' else self.log.model.columns[0].show(rows[at]['value']))}"

        return Piece(Rows(len(rows), columns, 0, [key], time, None if id is None else strings([id])), where)


@lru_cache(maxsize=256, typed=True)
def _total_of(model: Model, *cells: tuple[str, float | None]) -> Totals:
    """Most streams see the same few rows again and again."""
    return model.total_one(dict(cells))


def cut(pieces: Iterable[Piece], every: int) -> Iterator[list[Piece]]:
    """The same rows, `every` at a time."""
    held: list[Piece] = []
    room = every
    for piece in pieces:
        start = 0
        while start < piece.rows.size:
            end = min(start + room, piece.rows.size)
            held.append(piece.part(start, end))
            room, start = room - (end - start), end
            if not room:
                yield held
                held, room = [], every
    if held:
        yield held


def by_halves[Item, Result](
    items: Sequence[Item], attempt: Callable[[Sequence[Item]], Result]
) -> Iterator[tuple[Sequence[Item], Result | PosterityError]]:
    """Attempt to write items together, and where that is refused, each half in turn.

    Gives each stretch with its result, or a single item with its refusal. Any other error is raised.
    """
    if not items:
        return
    outcome: Result | PosterityError
    try:
        outcome = attempt(items)
    except (InputError, ConflictError) as error:
        if len(items) > 1:
            yield from by_halves(items[: len(items) // 2], attempt)
            yield from by_halves(items[len(items) // 2 :], attempt)
            return
        outcome = error
    yield items, outcome
