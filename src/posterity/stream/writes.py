"""Adding observations, and taking them back."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from threading import Event
from typing import Any, Unpack

import numpy as np

from posterity.engine import retraction
from posterity.engine.batch import Batch
from posterity.engine.draft import Change, Draft, Piece, Stamp, commit_few
from posterity.engine.log import Log
from posterity.errors import ConflictError, InputError, PosterityError, quoted
from posterity.models import Posterior
from posterity.options import Feeding, Time
from posterity.reading import clock
from posterity.rows import NO_KEY, NO_TIME, Rows, as_name, checked_text, several
from posterity.stream.core import Core
from posterity.totals import Totals


def _stamp(source: str, note: str | None) -> Stamp:
    return Stamp(source, checked_text(note, "note") if note else "")


def _drafted(log: Log, stamp: Stamp, rows: list[dict[str, Any]], key: Any, time: Time | None, id: str | None) -> Totals:
    """Commit rows of one key the general way, and give its totals."""
    batch, draft = Batch(log.ledger), Draft(log, stamp)
    for row in rows:
        batch.add(row, key, time, id)
    draft.add(batch.close())
    draft.finish()
    code = log.code(NO_KEY if key is None else as_name(key, "key"))
    return Totals(log.model.layout) if code is None else log.stored_one(code)


class Writes(Core):
    def observe(
        self,
        *values: Any,
        key: str | None = None,
        time: Time | None = None,
        id: str | None = None,
        note: str | None = None,
        **inputs: Any,
    ) -> Posterior:
        """Commit one or more values durably, and give their key's posterior.

        `inputs` are the model's own, such as `trials=`, `count=` or a regression's features.
        """
        if "value" in inputs:
            values = (*values, inputs.pop("value"))
        if len(values) == 1 and hasattr(values[0], "__len__") and not isinstance(values[0], str):
            values = tuple(several(values[0]))
        if id is not None and len(values) > 1:
            raise InputError(f"The id {quoted(id)} names one observation, but there are {len(values)} values.")
        row = self._ledger.model.row
        return self._commit(
            [row({"value": value, **inputs}) for value in values], _stamp("observe", note), key, time, id
        )

    def weigh(
        self,
        weights: Mapping[str, Any] | None = None,
        /,
        *,
        key: str | None = None,
        time: Time | None = None,
        id: str | None = None,
        note: str | None = None,
        **named: Any,
    ) -> Posterior:
        """Commit evidence of another kind as one observation: a weight for every hypothesis, by name."""
        given = named if weights is None else {**weights, **named} if isinstance(weights, Mapping) else weights
        return self._commit([self.model.weighing(given)], _stamp("weigh", note), key, time, id)

    def _commit(
        self, rows: list[dict[str, Any]], stamp: Stamp, key: str | None, time: Time | None, id: str | None
    ) -> Posterior:
        ledger, model = self._ledger, self._ledger.model
        name = NO_KEY if key is None else as_name(key, "key")
        moment = NO_TIME if time is None else clock.instant(time, ledger.timezone)
        id = None if id is None else as_name(id, "id")
        session = ledger.database.write()
        try:
            with session:
                log = ledger.claim(session)
                totals = commit_few(log, stamp, name, moment, rows, id) or _drafted(log, stamp, rows, key, time, id)
        except KeyboardInterrupt as interrupt:  # in a loop of these, Ctrl-C now and then lands before `__exit__` begins
            session.end(interrupt)
            raise
        return Posterior(model, totals, ledger.name, name or None, log.head.number)

    @contextmanager
    def batch(self, note: str | None = None) -> Iterator[Batch]:
        """Many calls of `observe` and `weigh` as one commit, made when the block ends. An exception stores none."""
        batch, stamp = Batch(self._ledger), _stamp("batch", note)
        try:
            yield batch
        finally:
            piece = batch.close()
        self._commit_piece(piece, stamp)

    def _commit_piece(self, piece: Piece, stamp: Stamp) -> tuple[int | None, Any]:
        """Gives the commit, and a mask of the rows that were no duplicates."""
        seen: list[Rows] = []
        with self._ledger.database.write() as session:
            draft = Draft(self._ledger.claim(session), stamp)
            draft.inspect = lambda rows, _: seen.append(rows)
            draft.add(piece)
            commit = draft.finish().commit
        return commit, np.concatenate([np.empty(0, bool), *(rows.numbers > 0 for rows in seen)])

    def prepare(self, records: Iterable[Any]) -> Batch:
        """Check observations given as dicts of `observe`'s keywords, for `append`. This touches no store."""
        batch = Batch(self._ledger)
        try:
            for record in records:
                batch.record(record)
        except PosterityError as error:
            raise type(error)(f"Observation {len(batch) + 1}: {error}") from None
        return batch

    def append(self, *batches: Batch, source: str = "append", note: str | None = None) -> list[Change | PosterityError]:
        """Commit several callers' batches together. Each gets its own counts, and one that is refused fails alone."""
        whole = Batch(self._ledger)
        for batch in batches:
            whole.extend(batch)
        try:
            commit, fresh = self._commit_piece(whole.close(), _stamp(source, note))
        except PosterityError as error:
            if len(batches) == 1 or not isinstance(error, InputError | ConflictError):
                return [error] * len(batches)
            halves = batches[: len(batches) // 2], batches[len(batches) // 2 :]
            return [result for half in halves for result in self.append(*half, source=source, note=note)]
        ends = np.cumsum([0, *map(len, batches)])
        added = np.diff(np.append(0, fresh.cumsum())[ends]).tolist()
        return [Change(commit if n else None, n, duplicates=len(b) - n) for b, n in zip(batches, added, strict=True)]

    def feed(self, *inputs: Any, stop: Event | None = None, **options: Unpack[Feeding]) -> Change:
        """Commit each input: a path, a frame, an array, a mapping of columns, or a list of values or records.

        An open file, or "-" for standard input, is read live: lines are committed as they arrive, until it
        ends or `stop` is set.
        """
        from posterity.engine.feed import feed  # with the readers, which nothing else needs

        if options.get("cluster") is None:
            return feed(self._ledger, inputs, options, stop)
        from posterity.connectors.cluster import on_cluster

        return feed(self._ledger, inputs, options, stop, on_cluster)

    def retract(
        self,
        *,
        commit: int | Sequence[int] | None = None,
        number: int | Sequence[int] | None = None,
        id: str | Sequence[str] | None = None,
        key: str | None = None,
        since: Time | None = None,
        until: Time | None = None,
        note: str | None = None,
    ) -> Change:
        """Take back the observations that meet every condition given, in a new commit. `as_of` still shows them."""
        with self._ledger.database.write() as session:
            log = self._ledger.claim(session)
            draft = Draft(log, _stamp("retract", note))
            for rows in retraction.chosen(log, commit, number, id, key, {"since": since, "until": until}):
                draft.retract(rows)
            return draft.finish()

    def tag(self, name: str) -> int:
        """Name the latest commit, for `as_of`, and give its number. A tag never moves."""
        name = as_name(name, "tag")
        if name.isdigit():
            raise InputError(f"The tag {quoted(name)} would be taken for a commit's number. Put a letter in it.")
        with self._ledger.database.write() as session:
            log = self._ledger.claim(session)
            if (held := log.tables.memos("tag").get(name, log.head.number)) != log.head.number:
                raise ConflictError(f"The tag {quoted(name)} already names commit {held}. Choose another name.")
            log.tables.remember("tag", name, log.head.number)
        return log.head.number
