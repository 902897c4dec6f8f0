"""Adding observations, and taking them back."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from posterity.core import clock
from posterity.core.names import as_name, checked_text
from posterity.core.rows import NO_KEY, NO_TIME, Rows, several
from posterity.core.totals import Totals
from posterity.engine.ledger import Ledger
from posterity.engine.read.log import Log
from posterity.engine.write import retraction
from posterity.engine.write.batch import Batch
from posterity.engine.write.commit import Change, CommitBuilder, CommitInfo, Piece, commit_few
from posterity.errors import ConflictError, InputError, PosterityError, quoted
from posterity.models import Posterior
from posterity.options.view import Time


def _stamp(source: str, note: str | None) -> CommitInfo:
    return CommitInfo(source, checked_text(note, "note") if note else "")


def _drafted(
    log: Log, stamp: CommitInfo, rows: list[dict[str, Any]], key: Any, time: Time | None, id: str | None
) -> Totals:
    """Commit rows of one key the general way, and give its totals."""
    batch, draft = Batch(log.ledger), CommitBuilder(log, stamp)
    for row in rows:
        batch.add(row, key, time, id)
    draft.add(batch.close())
    draft.finish()
    code = log.code(NO_KEY if key is None else as_name(key, "key"))
    return Totals(log.model.layout) if code is None else log.stored_one(code)


def observe(
    ledger: Ledger,
    values: Sequence[Any],
    inputs: dict[str, object],
    key: str | None,
    time: Time | None,
    id: str | None,
    note: str | None,
) -> Posterior:
    if "value" in inputs:
        values = (*values, inputs.pop("value"))
    if len(values) == 1 and hasattr(values[0], "__len__") and not isinstance(values[0], str):
        values = tuple(several(values[0]))
    if id is not None and len(values) > 1:
        raise InputError(f"The id {quoted(id)} names one observation, but there are {len(values)} values.")
    row = ledger.model.row
    return _commit(
        ledger, [row({"value": value, **inputs}) for value in values], _stamp("observe", note), key, time, id
    )


def weigh(
    ledger: Ledger,
    weights: Mapping[str, object] | None,
    named: Mapping[str, object],
    key: str | None,
    time: Time | None,
    id: str | None,
    note: str | None,
) -> Posterior:
    given = named if weights is None else {**weights, **named} if isinstance(weights, Mapping) else weights
    return _commit(ledger, [ledger.model.weighing(given)], _stamp("weigh", note), key, time, id)


def _commit(
    ledger: Ledger, rows: list[dict[str, Any]], stamp: CommitInfo, key: str | None, time: Time | None, id: str | None
) -> Posterior:
    model = ledger.model
    name = NO_KEY if key is None else as_name(key, "key")
    moment = NO_TIME if time is None else clock.instant(time, ledger.timezone)
    id = None if id is None else as_name(id, "id")
    session = ledger.database.write()
    try:
        with session:
            log = ledger.lock_for_write(session)
            totals = commit_few(log, stamp, name, moment, rows, id) or _drafted(log, stamp, rows, key, time, id)
    except KeyboardInterrupt as interrupt:  # in a loop of these, Ctrl-C now and then lands before `__exit__` begins
        session.end(interrupt)
        raise
    return Posterior(model, totals, ledger.name, name or None, log.head.number)


@contextmanager
def batch(ledger: Ledger, note: str | None) -> Iterator[Batch]:
    batch, stamp = Batch(ledger), _stamp("batch", note)
    try:
        yield batch
    finally:
        piece = batch.close()
    _commit_piece(ledger, piece, stamp)


def _commit_piece(ledger: Ledger, piece: Piece, stamp: CommitInfo) -> tuple[int | None, Any]:
    """Gives the commit, and a mask of the rows that were no duplicates."""
    seen: list[Rows] = []
    with ledger.database.write() as session:
        draft = CommitBuilder(ledger.lock_for_write(session), stamp)
        draft.inspect = lambda rows, _: seen.append(rows)
        draft.add(piece)
        commit = draft.finish().commit
    return commit, np.concatenate([np.empty(0, bool), *(rows.numbers > 0 for rows in seen)])


def prepare(ledger: Ledger, records: Iterable[object]) -> Batch:
    batch = Batch(ledger)
    try:
        for record in records:
            batch.record(record)
    except PosterityError as error:
        raise error.reworded(before=f"Observation {len(batch) + 1}:") from None
    return batch


def append(ledger: Ledger, batches: Sequence[Batch], source: str, note: str | None) -> list[Change | PosterityError]:
    whole = Batch(ledger)
    for batch in batches:
        whole.extend(batch)
    try:
        commit, fresh = _commit_piece(ledger, whole.close(), _stamp(source, note))
    except PosterityError as error:
        if len(batches) == 1 or not isinstance(error, InputError | ConflictError):
            return [error] * len(batches)
        halves = batches[: len(batches) // 2], batches[len(batches) // 2 :]
        return [result for half in halves for result in append(ledger, half, source, note)]
    ends = np.cumsum([0, *map(len, batches)])
    added = np.diff(np.append(0, fresh.cumsum())[ends]).tolist()
    return [Change(commit if n else None, n, duplicates=len(b) - n) for b, n in zip(batches, added, strict=True)]


def retract(
    ledger: Ledger,
    commit: int | Sequence[int] | None,
    number: int | Sequence[int] | None,
    id: str | Sequence[str] | None,
    key: str | None,
    since: Time | None,
    until: Time | None,
    note: str | None,
) -> Change:
    with ledger.database.write() as session:
        log = ledger.lock_for_write(session)
        draft = CommitBuilder(log, _stamp("retract", note))
        for rows in retraction.chosen(log, commit, number, id, key, {"since": since, "until": until}):
            draft.retract(rows)
        return draft.finish()


def tag(ledger: Ledger, name: str) -> int:
    name = as_name(name, "tag")
    if name.isdigit():
        raise InputError(f"The tag {quoted(name)} would be taken for a commit's number. Put a letter in it.")
    with ledger.database.write() as session:
        log = ledger.lock_for_write(session)
        if (held := log.tables.metadata_of("tag").get(name, log.head.number)) != log.head.number:
            raise ConflictError(f"The tag {quoted(name)} already names commit {held}. Choose another name.")
        log.tables.remember("tag", name, log.head.number)
    return log.head.number
