"""Adding observations, and taking them back."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Any

import numpy as np

from posterity.core import clock
from posterity.core.lists import as_list
from posterity.core.names import as_name, checked_text, optional_name
from posterity.core.rows import NO_KEY, NO_TIME
from posterity.engine.ledger import Ledger
from posterity.engine.read.units import outcomes
from posterity.engine.write import erased, exclusion, retraction
from posterity.engine.write.batch import Batch
from posterity.engine.write.commit import Change, CommitInfo, Piece
from posterity.engine.write.group_commit import commit_observation
from posterity.engine.write.writer import Observation, Writer, by_halves
from posterity.errors import ConflictError, InputError, PosterityError, quoted
from posterity.models import Model, Posterior, units
from posterity.options.view import Time
from posterity.verbs import views

_NEEDS_ID = "--overlap=replace corrects the observation that has the same id, so it needs --id."


def _info(source: str, note: str | None) -> CommitInfo:
    return CommitInfo(source, checked_text(note, "note") if note else "")


def _replaces(overlap: str | None) -> bool:
    if overlap not in (None, "replace"):
        raise InputError(f"--overlap {quoted(overlap)} is for files. Here there is only --overlap=replace, for ids.")
    return overlap is not None


def observe(
    ledger: Ledger,
    values: Sequence[Any],
    inputs: dict[str, object],
    key: str | None,
    time: Time | None,
    id: str | None,
    note: str | None,
    overlap: str | None = None,
) -> Posterior:
    if "value" in inputs:
        values = (*values, inputs.pop("value"))
    if len(values) == 1 and hasattr(values[0], "__len__") and not isinstance(values[0], str):
        values = tuple(as_list(values[0]))
    if id is not None and len(values) > 1:
        raise InputError(f"The id {quoted(id)} names one observation, but there are {len(values)} values.")
    if ledger.model.per_unit:
        inputs[units.TIMING.name] = units.TIMING.labels[int(units.timing_of(time))]
    if not inputs and len(values) == 1 and type(values[0]) in (int, bool, str):
        rows = [_row_of(ledger.model, values[0])]
    else:
        rows = [ledger.model.row({"value": value, **inputs}) for value in values]
    return _commit(ledger, rows, _info("observe", note), key, time, id, overlap)


@lru_cache(maxsize=256, typed=True)
def _row_of(model: Model, value: int | str) -> dict[str, Any]:
    """An outcome or a count, which is likely to come again."""
    return model.row({"value": value})


def weigh(
    ledger: Ledger,
    weights: Mapping[str, object] | None,
    named: Mapping[str, object],
    key: str | None,
    time: Time | None,
    id: str | None,
    note: str | None,
    overlap: str | None = None,
) -> Posterior:
    given = named if weights is None else {**weights, **named} if isinstance(weights, Mapping) else weights
    return _commit(ledger, [ledger.model.weighing(given)], _info("weigh", note), key, time, id, overlap)


def _commit(
    ledger: Ledger,
    rows: list[dict[str, Any]],
    info: CommitInfo,
    key: str | None,
    time: Time | None,
    id: str | None,
    overlap: str | None = None,
) -> Posterior:
    name = NO_KEY if key is None else optional_name(key, "key") or NO_KEY
    moment = NO_TIME if time is None else clock.instant(time, ledger.timezone)
    id = None if id is None else optional_name(id, "id")
    if (replaces := _replaces(overlap)) and id is None:
        raise InputError(_NEEDS_ID)
    totals, name, commit, of_units = commit_observation(ledger, Observation(info, name, moment, rows, id, replaces))
    if of_units is not None:
        own, counts = outcomes.split_one(ledger.model, of_units)
        posterior = Posterior(ledger.model.without_units, own, ledger.name, name or None, commit)
        posterior.extra = counts
        return posterior
    if ledger.model.per_unit and rows:
        return views.after_event(ledger, rows[0][units.UNIT.name], name, commit)
    if ledger.has_states:
        return views.posterior(ledger, name if totals["rows"].ints else None, {"as_of": commit})
    return Posterior(ledger.model, totals, ledger.name, name or None, commit)


@contextmanager
def batch(ledger: Ledger, note: str | None, overlap: str | None = None) -> Iterator[Batch]:
    batch, info, replaces = Batch(ledger), _info("batch", note), _replaces(overlap)
    try:
        yield batch
    finally:
        piece = batch.close()
    with Writer(ledger) as writer:
        _commit_piece(writer, info, piece, replaces)


def prepare(ledger: Ledger, records: Iterable[object]) -> Batch:
    batch = Batch(ledger)
    try:
        for record in records:
            batch.record(record)
    except PosterityError as error:
        raise error.reworded(before=f"Observation {len(batch) + 1}:") from None
    return batch


def append(
    ledger: Ledger, batches: Sequence[Batch], source: str, note: str | None, overlap: str | None = None
) -> list[Change | PosterityError]:
    results: list[Change | PosterityError] = []
    attempt = partial(_append, ledger, _info(source, note), _replaces(overlap))
    try:
        for _, outcome in by_halves(batches, attempt):
            results += [outcome] if isinstance(outcome, PosterityError) else outcome
    except PosterityError as error:
        results += [error] * (len(batches) - len(results))
    return results


def _append(ledger: Ledger, info: CommitInfo, replaces: bool, batches: Sequence[Batch]) -> list[Change]:
    """One commit of them all; or one for each, where corrections or purged ids would blur each one's counts."""
    piece = _joined(ledger, batches)
    with Writer(ledger) as writer:
        if replaces or erased.stored(writer.log):
            return [_commit_piece(writer, info, _joined(ledger, [batch]), replaces) for batch in batches]
        if piece.rows.ids is None:
            commit, skipped = writer.commit(info, [piece]).commit, []
        else:
            builder = writer.begin(info)
            builder.add(piece)
            commit, skipped = builder.finish().commit, builder.skipped
    ends = np.cumsum([0, *map(len, batches)])
    added = np.diff(ends - np.concatenate([np.empty(0, np.int64), *skipped]).searchsorted(ends)).tolist()
    return [Change(commit if n else None, n, duplicates=len(b) - n) for b, n in zip(batches, added, strict=True)]


def _joined(ledger: Ledger, batches: Sequence[Batch]) -> Piece:
    whole = Batch(ledger)
    for batch in batches:
        whole.extend(batch)
    return whole.close()


def _commit_piece(writer: Writer, info: CommitInfo, piece: Piece, replaces: bool) -> Change:
    if replaces and piece.rows.size and piece.rows.ids is None:
        raise InputError(_NEEDS_ID)
    return writer.commit(info, [piece], replaces)


def retract(
    ledger: Ledger,
    commit: int | Sequence[int] | None,
    number: int | Sequence[int] | None,
    id: str | Sequence[str] | None,
    key: str | None,
    since: Time | None,
    until: Time | None,
    note: str | None,
    unit: object = None,
) -> Change:
    if unit is not None and any(each is not None for each in (commit, number, id, key, since, until)):
        raise InputError("--unit takes back the whole of a unit, so it goes with no other condition.")
    with Writer(ledger) as writer:
        if unit is not None:
            return exclusion.exclude(writer, _info("retract", note), unit)
        log = writer.log
        builder = writer.begin(_info("retract", note))
        for rows in retraction.chosen(log, commit, number, id, key, {"since": since, "until": until}):
            builder.retract(rows)
        return builder.finish()


def tag(ledger: Ledger, name: str) -> int:
    name = as_name(name, "tag")
    if name.isdigit():
        raise InputError(f"The tag {quoted(name)} would be taken for a commit's number. Put a letter in it.")
    with Writer(ledger) as writer:
        log = writer.log
        if (held := log.tables.metadata_of("tag").get(name, log.head.number)) != log.head.number:
            raise ConflictError(f"The tag {quoted(name)} already names commit {held}. Choose another name.")
        log.tables.remember("tag", name, log.head.number)
    return log.head.number
