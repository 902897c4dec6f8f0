"""One commit in the making. Rows go in; runs, keys, snapshots and the commit's own row come out."""

import hashlib
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np
lazy import pyarrow as pa

from posterity.core.keyed import Keyed, Tally
from posterity.core.rows import NO_TIME, Rows, varies
from posterity.core.totals import Totals
from posterity.core.types import Ints
from posterity.engine.read.log import Log, summed
from posterity.engine.write import chain, dedupe, keys
from posterity.engine.write.chain import MOST_OBSERVATIONS
from posterity.engine.write.chain import CommitInfo as CommitInfo
from posterity.engine.write.change import Change as Change
from posterity.errors import InputError, quoted
from posterity.storage import ids
from posterity.storage.commits import joint_digest, key_bytes
from posterity.storage.runs import RUN_ROWS, TIMES, Packed, pack

Where = Callable[[int, str], str]

SMALL_ROWS = 1024
"""A commit of no more rows keeps them in its own row, which costs a single page."""


class Piece(NamedTuple):
    """Rows on their way in, and how a message names one of their cells."""

    rows: Rows
    where: Where

    def part(self, start: int, end: int) -> Piece:
        return Piece(self.rows.take(slice(start, end)), lambda at, name: self.where(start + at, name))


def _where_among(where: Where, kept: Ints, at: int, name: str) -> str:
    return where(int(kept[at]), name)


class CommitBuilder:
    """`add` and `retract` rows, then `finish`. Meanwhile `log.head` counts the keys and runs written so far."""

    def __init__(self, log: Log, info: CommitInfo, replace_ids: bool = False, again: bool = False) -> None:
        self.log, self.info, self.base = log, info, log.head
        self.time = chain.next_time(log, info)
        self.change = Change()
        self.skipped: list[Ints] = []
        """The positions of the rows whose ids were known, among those that were not kept out by a purge."""
        self._flushed = 0
        self._correctable = self.base.last_number if replace_ids else 0
        self._again = again  # whether to take back in ids that were retracted or purged
        self._waiting: list[Piece] = []
        self._leaving: list[Rows] = []
        self._packing: deque[Future[Packed]] = deque()
        self._workers = ThreadPoolExecutor(2)
        self._small: Rows | None = None
        self._latest: Piece | None = None
        self._tally = Tally(log.model.layout)
        self._keys, self._runs = hashlib.sha256(), hashlib.sha256()
        log.cache.head = None  # the cache is not to be trusted unless this commit is finished

    def add(self, piece: Piece) -> None:
        if piece.rows.ids is not None or self.log.model.per_unit:
            rows, kept = dedupe.admitted(self.log, piece.rows, self._correctable, self._again)
            self.change.duplicates += piece.rows.size - rows.size
            piece = Piece(rows, piece.where if kept is None else partial(_where_among, piece.where, kept))
        for start in range(0, piece.rows.size, RUN_ROWS):
            self._waiting.append(piece.part(start, start + RUN_ROWS))
            if sum(part.size for part, _ in self._waiting) >= RUN_ROWS * 0.8:
                self.flush()

    def retract(self, rows: Rows) -> None:
        """Take back live rows of earlier commits, as `log.live` gives them."""
        if rows.size:
            self._leaving.append(rows)
            self.change.retracted += rows.size
        if sum(part.size for part in self._leaving) >= RUN_ROWS * 0.8:
            self._flush_retractions()

    def flush(self) -> None:
        """Number the waiting rows, and send them on to be stored. No rows may be added after a small batch."""
        if not self._waiting:
            return
        log, (parts, wheres), self._waiting = self.log, zip(*self._waiting, strict=True), []
        starts = np.cumsum([0, *(part.size for part in parts)]).tolist()

        def where(at: int, name: str) -> str:
            part = bisect_right(starts, at) - 1
            return str(wheres[part](at - starts[part], name))

        rows = self._coded(parts)
        self._latest = Piece(rows, where)
        first = log.head.last_number + 1
        rows.numbers = np.arange(first, first + rows.size)
        if rows.ids is not None:
            rows = self._deduped(rows, where)
        self._flushed += starts[-1]
        if not varies(rows.times):
            rows.times = self.time if rows.times == NO_TIME else rows.times
        elif rows.times.min(initial=0) == NO_TIME:
            rows.times = np.where(rows.times == NO_TIME, self.time, rows.times)
        if not rows.size:
            return
        if rows.size <= SMALL_ROWS and starts[-1] < RUN_ROWS * 0.8 and not self.change.added:
            self._small = rows
            self._tally.add(summed(log.model, rows.by_key()))
            self.change.added = rows.size
        else:
            self._add_run(self._workers.submit(pack, rows, log.model.total), rows.size)

    def _coded(self, parts: Sequence[Rows]) -> Rows:
        """Rows with codes for keys. New keys are stored."""
        log = self.log
        parts, new = keys.coded(log, parts)
        if new:
            log.tables.add_keys(new, log.head.key_count)
            log.head = log.head._replace(key_count=log.head.key_count + len(new))
            self._keys.update(key_bytes(new))
            self.change.notes += keys.lookalikes(log, new)
        return Rows.join(parts)

    def codes(self, names: pa.Array) -> Ints:
        """The codes of distinct keys, given in the order first seen, for runs that are packed elsewhere."""
        blank = {column.name: None for column in self.log.model.columns}
        return np.asarray(self._coded([Rows(len(names), blank, np.arange(len(names)), names)]).keys)

    def add_packed(self, packed: Packed) -> None:
        """Add a run that was packed elsewhere, with `codes` for keys, and numbered on from `log.head.last_number`."""
        run, done = packed.run, Future[Packed]()
        if run.directory["time_hi"][0] == NO_TIME:
            run.constants[TIMES], run.directory = self.time, run.directory.copy()
            run.directory["time_lo"] = run.directory["time_hi"] = self.time
        done.set_result(packed)
        self._add_run(done, int(run.directory["size"].sum()))

    def _add_run(self, packed: Future[Packed], size: int) -> None:
        """Add a run of the next `size` numbers, which another thread or machine is packing."""
        self._pack_tail()
        self._packing.append(packed)
        self.change.added += size
        self.log.head = self.log.head._replace(last_number=self.log.head.last_number + size)
        self._drain(leave=2)

    def _deduped(self, rows: Rows, where: Where) -> Rows:
        self._flush_retractions()  # their ids are free again
        deduped = dedupe.dedupe(self.log, rows, where, self._correctable, self._drain, self._again)
        if deduped.replaced:
            self.retract(deduped.replaced)
        rows.numbers = np.where(deduped.fresh, rows.numbers[0] - 1 + np.cumsum(deduped.fresh), 0)
        if len(deduped.hashes):
            ids.add(self.log.tables, deduped.hashes, rows.numbers[deduped.positions])
        self.change.duplicates += rows.size - int(deduped.fresh.sum())
        if not deduped.fresh.all():
            self.skipped.append(self._flushed + np.flatnonzero(~deduped.fresh))
        return rows.take(deduped.fresh)

    def _drain(self, leave: int = 0) -> None:
        while self._packing and (len(self._packing) > leave or self._packing[0].done()):
            self._tally.add(self._store(self._packing.popleft().result()))

    def _flush_retractions(self) -> None:
        if self._leaving:
            rows, self._leaving = Rows.join(self._leaving), []
            self._tally.add(-self._store(pack(rows, self.log.model.total, retracts=True)))

    def _pack_tail(self) -> None:
        """Copy the latest small commits' rows into a run, so that views skip them as they skip any others."""
        log = self.log
        if log.head.packed_commit < log.head.number:
            if (rows := log.tail()).size:
                self._store(pack(rows, log.model.total))
            log.head = log.head._replace(packed_commit=log.head.number)

    def _store(self, packed: Packed) -> Keyed:
        head, run = self.log.head, packed.run
        run.commit = head.number + 1
        directory = run.to_bytes()
        self.log.tables.add_run(head.run_count + 1, directory, packed.blocks)
        self._runs.update(directory + packed.digest)
        packed_number = head.packed_number if run.retracts else int(run.directory["number_hi"].max())
        self.log.head = head._replace(run_count=head.run_count + 1, packed_number=packed_number)
        return packed.by_key

    def finish(self) -> Change:
        """Store the commit, and each touched key's posterior. One that would change nothing is left out."""
        log, base, change = self.log, self.base, self.change
        self.flush()
        self._drain()
        self._workers.shutdown()
        self._flush_retractions()
        if not (change.added or change.retracted or self.info.uid or self.info.settings):
            log.cache.head = log.head
            return change
        if chain.tail_is_full(base):
            self._pack_tail()
        touched = self._tally.result()
        after = Tally(log.model.layout, [log.stored(base, touched.codes), touched]).result()
        self._check(after)
        if change.added and not self._small:
            log.head = log.head._replace(packed_commit=base.number + 1)
        log.head = log.head._replace(last_number=base.last_number)
        wrote = (log.head.key_count, log.head.run_count) != (base.key_count, base.run_count)
        digest = joint_digest(self._keys.digest(), self._runs.digest()) if wrote else b""
        rows = log.ledger.format.pack(self._small) if self._small else b""
        chain.append(log, self.info, self.time, change.added, change.retracted, digest, rows)
        chain.store_posteriors(log, base, after)
        change.commit = log.head.number
        return change

    def _check(self, after: Keyed) -> None:
        """Refuse evidence that rules out every hypothesis, naming the observation that left none."""
        log = self.log
        if after.totals["observations"].rounded().max(initial=0) > MOST_OBSERVATIONS:
            raise InputError(f"A key can't hold more than {MOST_OBSERVATIONS:,} observations; check the counts.")
        if not len(after.codes) or not np.any(impossible := log.model.impossible(after.totals)):
            return
        code, totals = after.take(impossible).codes[0], after.take(impossible).totals.take(0)
        culprit = f"An observation of key {quoted(log.names()[code])}" if log.names()[code] else "An observation"
        if self._latest:
            rows, where = self._latest
            mine = np.flatnonzero((rows.keys == code) & (rows.numbers > 0))

            def fails(kept: int) -> bool:
                rest = (
                    summed(log.model, rows.take(mine[kept:])).totals.take(0)
                    if kept < len(mine)
                    else Totals(totals.layout)
                )
                return bool(log.model.impossible(totals - rest))

            if kept := bisect_left(range(len(mine) + 1), True, key=fails):
                culprit = where(int(mine[kept - 1]), "value")
        raise InputError(f"{culprit} rules out every hypothesis that is left. Fix it, or retract an earlier one.")
