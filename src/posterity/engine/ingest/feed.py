"""Feeding: an input's chunks become one commit, or a commit for every N rows, or for each arrival on a pipe."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, nullcontext, suppress
from dataclasses import replace
from threading import Event
from typing import Any, cast

from posterity.core import progress
from posterity.core.names import checked_text
from posterity.core.rows import Rows
from posterity.engine.ingest.feed_records import Checksum, FeedRecord, File
from posterity.engine.ingest.overlaps import Overlaps
from posterity.engine.ledger import Ledger
from posterity.engine.read.log import Log
from posterity.engine.write.commit import Change, CommitBuilder, CommitInfo, Piece
from posterity.errors import ConflictError, InputError, PosterityError, StoreError, counted, printable
from posterity.options.feeding import FeedOptions
from posterity.options.reading import ReadOptions
from posterity.readers.rejects import Rejects
from posterity.readers.source import Source
from posterity.storage.database import Session

_THIS_ONCE = {"as_key", "as_time", "rejects", "encoding"}


class _Rehearsed(Exception):
    """Rolls a transaction back."""


def _here(ledger: Ledger, inputs: Sequence[Any], options: FeedOptions, stop: Event | None) -> Generator[Change]:
    for data in inputs:
        yield from Feed(ledger, data, options, len(inputs) == 1, stop).commits()


def _dry(ledger: Ledger, inputs: Sequence[Any], options: FeedOptions, stop: Event | None) -> Generator[Change]:
    """Feed them all in one transaction that is rolled back, so that each input meets those before it."""
    with suppress(_Rehearsed), ledger.database.write() as session:
        for data in inputs:
            yield Feed(ledger, data, options, len(inputs) == 1, stop, session).tried()
        raise _Rehearsed


def feed(
    ledger: Ledger,
    inputs: Sequence[Any],
    options: FeedOptions,
    stop: Event | None = None,
    commits: Callable[[Ledger, Sequence[Any], FeedOptions, Event | None], Generator[Change]] = _here,
) -> Change:
    """Each input in turn, by way of `commits`. A refusal says what was stored before it."""
    _check(inputs, options)
    total, commits = Change(), _dry if options.get("dry_run") else commits
    try:
        with ExitStack() as stack:
            if (path := options.get("rejects")) is not None and not isinstance(path, Rejects):
                rejects = stack.enter_context(Rejects(None if options.get("dry_run") else path))
                options = cast(FeedOptions, {**options, "rejects": rejects})
            for change in stack.enter_context(closing(commits(ledger, inputs, options, stop))):
                total.absorb(change)
    except (PosterityError, KeyboardInterrupt) as error:
        kept = f"What came before that is kept: {counted(total.added, 'observation')}, up to commit {total.commit}."
        if isinstance(error, StoreError) and not total.commit:  # a lost connection leaves the last commit in doubt
            raise
        if isinstance(error, PosterityError):
            raise error.reworded(after=kept if total.commit else "Nothing was stored.") from None
        if total.commit:
            error.add_note(kept)
        raise
    return total


def _check(inputs: Sequence[Any], options: FeedOptions) -> None:
    every, overlap = options.get("commit_every"), options.get("overlap")
    if not inputs:
        raise InputError("Name a file to feed, or - for standard input.")
    if every and overlap == "replace":
        raise InputError("--overlap=replace makes one commit, so it can't go with --commit-every.")


def remembered(ledger: Ledger) -> Any:
    """How the stream's last file was read."""
    if not ledger.made():
        return None
    with ledger.reading() as log:
        return log.tables.metadata_of("reading").get("last")


def reading_options(options: FeedOptions) -> ReadOptions:
    return cast(ReadOptions, {name: value for name, value in options.items() if name in ReadOptions.__annotations__})


class Feed:
    """One input on its way into a stream."""

    def __init__(
        self,
        ledger: Ledger,
        data: Any,
        options: FeedOptions,
        alone: bool,
        stop: Event | None,
        dry: Session | None = None,
    ) -> None:
        """`dry` is the transaction of a dry run."""
        self.ledger, self.options, self.alone, self.dry = ledger, options, alone, dry
        self.remembered = (
            ledger.lock_for_write(dry).tables.metadata_of("reading").get("last") if dry else remembered(ledger)
        )
        self.file, self.source = self._open(data, stop)
        self.stamp = CommitInfo(printable(self.source.name), checked_text(options.get("note") or "", "note"))
        self.read = FeedRecord()
        """Counts the rows read so far."""
        self.fed = FeedRecord()
        """The file's record, as last stored."""

    def _open(self, data: Any, stop: Event | None) -> tuple[File | None, Source]:
        if isinstance(data, str) and data == "-":
            data = sys.stdin.buffer
        file = File(data) if isinstance(data, str | os.PathLike) and os.path.isfile(data) else None
        return file, Source(
            data,
            self.ledger.model,
            reading_options(self.options),
            timezone=self.ledger.timezone,
            remembered=self.remembered,
            size=file.size if file else None,
            stop=stop,
        )

    def tried(self) -> Change:
        return replace(self._whole(), commit=None, columns=self.source.described())

    def commits(self) -> Iterator[Change]:
        """Commit the input, giving each change once it is durable."""
        every = self.options.get("commit_every")
        if self.source.live:
            if self.options.get("overlap") == "replace" and not self.source.identified:
                self.source.close()
                raise InputError("On a pipe, --overlap=replace needs --id. Otherwise save the rows, and feed the file.")
            for chunk in self.source.chunks():
                yield from map(self._part, _cut([Piece(chunk.rows, chunk.where)], every or sys.maxsize))
                yield Change(missing=chunk.missing, rejected=chunk.rejected)
            yield Change(notes=[self.source.reused] if self.source.reused else [])
        elif every:
            rehearsal = self._whole(rehearse=True)  # so that a bad row refuses the whole file
            if self.read.rows:
                yield from map(self._part, _cut(self._pieces(skip=self.fed.rows), every))
                self._conclude()
            yield replace(rehearsal, commit=None, added=0, duplicates=0) if self.read.rows else rehearsal
        else:
            yield self._whole()

    def _pieces(self, skip: int, skipped: Callable[[Rows], None] | None = None) -> Iterator[Piece]:
        read = self.read = FeedRecord()
        for chunk in self.source.chunks():
            start = min(max(skip - read.rows, 0), chunk.rows.size)
            if start and skipped:
                skipped(chunk.rows.take(slice(start)))
            read.rows += chunk.rows.size
            read.missing += chunk.missing
            read.rejected += chunk.rejected
            yield Piece(chunk.rows, chunk.where).part(start, chunk.rows.size)
            progress.advance(self.stamp.source, chunk.done)

    def _whole(self, rehearse: bool = False) -> Change:
        transaction = nullcontext(self.dry) if self.dry else self.ledger.database.write()
        with suppress(_Rehearsed), transaction as session, ThreadPoolExecutor(1) as hashing:
            log = self.ledger.lock_for_write(session)
            overlaps = Overlaps(log, self.source, self.file, self.options, self.alone)
            fresh = FeedRecord(overlap=overlaps.overlap, conventions=overlaps.conventions)
            self.fed = fed = overlaps.resumed.copy() if overlaps.resumed else fresh
            skipped = fed.rows if self.source.identified else 0
            if self.file and fed.finished and fed.size == self.file.size:
                commit = log.commit_of(fed.spans[-1][1])
                note = f"{self.stamp.source} was fed before, in commit {commit}, so nothing was added."
                if overlaps.conventions not in (fed.conventions, [None] * 3):
                    note += " To read it again another way, pass --overlap=replace."
                if fed.rejected and self.options.get("rejects"):  # or the file of rejects would be emptied
                    for _ in self.source.chunks():
                        pass
                return Change(duplicates=skipped, notes=[note])
            digest = hashing.submit(self.file.digest) if self.file else None
            draft = CommitBuilder(log, self.stamp, replace_ids=overlaps.overlap == "replace")
            if self.file or overlaps.overlap:
                draft.inspect = overlaps.inspect
            self._fill(draft, overlaps)
            if overlaps.overlap == "replace":
                overlaps.replace(draft)
            change = draft.finish()
            change.duplicates += skipped
            change.missing = max(self.read.missing - fed.missing, 0)
            change.rejected = max(self.read.rejected - fed.rejected, 0)
            change.notes += [self.source.reused] if self.source.reused else []
            if self.file and not (self.read.rows or self.read.missing or self.read.rejected):
                lack = "that match --where" if self.source.identity["where"] else "of data"
                change.notes.append(f"{self.stamp.source} has no rows {lack}.")
            if self.file and digest:
                digest.result()
                self.file.confirm()
            if rehearse:
                raise _Rehearsed
            self._record(log, change, self.read.rows - fed.rows, finished=True)
        return change

    def _fill(self, draft: CommitBuilder, overlaps: Overlaps) -> None:
        earlier = Checksum()
        for piece in self._pieces(self.fed.rows, earlier.add):
            draft.add(piece)
        overlaps.confirm_resumed(earlier)
        draft.flush()

    def _part(self, pieces: list[Piece]) -> Change:
        with self.ledger.database.write() as session:
            known = self.ledger.write_cache.head
            log = self.ledger.lock_for_write(session)
            if self.file and log.head is not known:
                self._check_unrivalled(log)
            draft = CommitBuilder(log, self.stamp, replace_ids=self.options.get("overlap") == "replace")
            for piece in pieces:
                draft.add(piece)
            change = draft.finish()
            self._record(log, change, sum(rows.size for rows, _ in pieces), finished=False)
        return change

    def _check_unrivalled(self, log: Log) -> None:
        """Someone else has written since our last commit; they must not have fed this file."""
        latest = Overlaps(
            log, self.source, self.file, cast(FeedOptions, {"overlap": self.fed.overlap}), self.alone
        ).resumed
        if latest and (latest.name, latest.rows) != (self.fed.name, self.fed.rows):
            raise ConflictError(f"Another writer is feeding {self.stamp.source}; leave it to that one.")

    def _conclude(self) -> None:
        with self.ledger.database.write() as session:
            self._record(self.ledger.lock_for_write(session), Change(), 0, finished=True)

    def _record(self, log: Log, change: Change, rows: int, finished: bool) -> None:
        """Note how far the file has been fed, in the transaction that feeds it."""
        fed, file, source = self.fed, self.file, self.source
        named = self.options.keys() & ReadOptions.__annotations__.keys()
        sets_options = named - _THIS_ONCE or (change.commit and (file or named))
        if sets_options and (memory := source.memory()) and memory != self.remembered:
            log.tables.remember("reading", "last", memory)
            self.remembered = memory
        if not file:
            return
        fed.extend(log.head.last_number - change.added + 1, log.head.last_number)
        fed.path, fed.size, fed.modified, fed.digest = file.path, file.size, file.modified, file.digest()
        fed.identity, fed.timed, fed.identified = source.identity, source.timed, source.identified
        fed.rows, fed.finished = fed.rows + rows, finished
        if finished:
            fed.missing, fed.rejected = self.read.missing, self.read.rejected
        if fed.spans:
            if not fed.name:
                fed.name, fed.first_size, fed.first_digest = log.head.uid.hex(), fed.size, fed.digest
            fed.save(log)


def _cut(pieces: Iterable[Piece], every: int) -> Iterator[list[Piece]]:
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
