"""Feeding: an input's chunks become one commit, or a commit for every N rows, or for each arrival on a pipe."""

import os
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from itertools import chain
from threading import Event
from typing import cast

import numpy as np

from posterity.core import progress
from posterity.core.rows import NO_TIME
from posterity.engine.ingest.digests import InputDigests
from posterity.engine.ingest.files import FedFile
from posterity.engine.ingest.intake import Intake
from posterity.engine.ingest.memory import ReadingMemory, Remembered
from posterity.engine.ledger import Ledger
from posterity.engine.write.commit import Change, Piece
from posterity.engine.write.outages import write_once
from posterity.engine.write.writer import Writer, cut
from posterity.errors import ConflictError, InputError, PosterityError, StoreError, counted, in_callers_terms
from posterity.options.base import only
from posterity.options.feeding import FeedOptions
from posterity.options.reading import ReadOptions
from posterity.readers.rejects import Rejects
from posterity.readers.source import Source

Commits = Callable[[Ledger, Sequence[object], FeedOptions, Event | None], Generator[Change]]
"""Commits each input in turn, giving each change once it is durable."""

_HELD_CHUNKS = 8  # kept from a first reading, so that a small file, or a large one's new end, is parsed once
_CHAINED_ROWS = 1 << 15  # in one transaction of --commit-every


def _in_turn(ledger: Ledger, inputs: Sequence[object], options: FeedOptions, stop: Event | None) -> Generator[Change]:
    for data in inputs:
        yield from Feed(ledger, data, options, len(inputs) == 1, stop, remembered(ledger)).commits()


def _dry_run(ledger: Ledger, inputs: Sequence[object], options: FeedOptions, stop: Event | None) -> Generator[Change]:
    """Feed them all in one transaction that is rolled back, so that each input meets those before it."""
    with Writer(ledger) as writer:
        writer.rehearsal = True
        for data in inputs:
            each = Feed(ledger, data, options, len(inputs) == 1, stop, ReadingMemory().recall(writer.log))
            yield replace(each.whole(writer), commit=None, columns=each.source.described())


def feed(
    ledger: Ledger,
    inputs: Sequence[object],
    options: FeedOptions,
    stop: Event | None = None,
    commits: Commits = _in_turn,
) -> Change:
    """Each input in turn, by way of `commits`. A refusal says what was stored before it."""
    _check(inputs, options)
    total, commits = Change(), _dry_run if options.get("dry_run") else commits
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
    return replace(total, notes=[in_callers_terms(note) for note in total.notes])


def _check(inputs: Sequence[object], options: FeedOptions) -> None:
    replacing = options.get("overlap") == "replace"
    if not inputs:
        raise InputError("Name a file to feed, or - for standard input.")
    if options.get("commit_every") and replacing:
        raise InputError("--overlap=replace makes one commit, so it can't go with --commit-every.")
    for name in ("commit", "scope"):
        if options.get(name) and not replacing:
            raise InputError(f"--{name} says what --overlap=replace corrects; give both, or neither.")


def remembered(ledger: Ledger) -> Remembered | None:
    """How the stream's last file was read."""
    if not ledger.made():
        return None
    with ledger.reading() as log:
        return ReadingMemory().recall(log)


def as_file(data: object) -> FedFile | None:
    return FedFile(data) if isinstance(data, str | os.PathLike) and data != "-" and os.path.isfile(data) else None


class Feed:
    """One input on its way into a stream. `alone` says that no other was named with it."""

    def __init__(
        self,
        ledger: Ledger,
        data: object,
        options: FeedOptions,
        alone: bool,
        stop: Event | None,
        remembered: Remembered | None,
    ) -> None:
        self.ledger, self.options, self.file = ledger, options, as_file(data)
        self.source = source = Source(
            sys.stdin.buffer if isinstance(data, str) and data == "-" else data,
            ledger.model,
            only(ReadOptions, options),
            timezone=ledger.timezone,
            remembered=remembered,
            size=self.file.size if self.file else None,
            stop=stop,
        )
        self.intake = Intake.of(source, self.file, options, alone)
        self._replacing, self._again = self.intake.replacing, self.intake.intent.again
        self._stop = stop or Event()
        self._missing = self._rejected = 0

    def commits(self) -> Iterator[Change]:
        """Commit the input, giving each change once it is durable."""
        every = self.options.get("commit_every")
        if self.source.live:
            yield from self._arrivals(every or sys.maxsize)
            return
        with Writer(self.ledger) as writer:
            change = self.whole(writer)
            writer.rehearsal = bool(every and change.added > every)  # so that a bad row refuses the whole file
        if every and writer.rehearsal:
            yield from self._in_parts(every)
            change = replace(change, commit=None, added=0, retracted=0, duplicates=0)
        yield change

    def _arrivals(self, every: int) -> Iterator[Change]:
        """A pipe's lines, committed as they come."""
        if self._replacing and (not self.source.identified or self.options.keys() & {"commit", "scope"}):
            self.source.close()
            raise InputError(
                "On a pipe, --overlap=replace corrects by --id alone. Otherwise save the rows, and feed the file."
            )
        for chunk in self.source.chunks():
            for some in cut([Piece(chunk.rows, chunk.where)], every * max(1, _CHAINED_ROWS // every)):
                yield write_once(self.ledger, partial(self._commit_arrival, some, every), self._stop)
            yield Change(missing=chunk.missing, rejected=chunk.rejected)
        yield Change(notes=[self.source.reused] if self.source.reused else [])

    def _commit_arrival(self, pieces: list[Piece], every: int, writer: Writer) -> Change:
        change = writer.commit_each(self.intake.info, pieces, every, self._replacing, self._again)
        self.intake.remember(writer.log, change, self.source.memory)
        return change

    def _pieces(self, survey: InputDigests | None = None) -> Iterator[Piece]:
        """The input from its start."""
        self._missing = self._rejected = 0
        with ThreadPoolExecutor(1) as hashing:
            for chunk in self.source.chunks():
                self._missing += chunk.missing
                self._rejected += chunk.rejected
                surveyed = hashing.submit(survey.add, chunk.rows) if survey else None
                if chunk.rows.size:
                    yield Piece(chunk.rows, chunk.where)
                if surveyed:
                    surveyed.result()
                progress.advance(self.intake.info.source, chunk.done)

    def whole(self, writer: Writer) -> Change:
        """Make one commit of what is new in the input."""
        intake, file = self.intake, self.file
        intake.begin(writer.log)
        if known := intake.untouched():
            if known.rejected and self.options.get("rejects"):  # or the file of rejects would be emptied
                deque(self._pieces(), maxlen=0)
            return intake.nothing_new(known)
        with ThreadPoolExecutor(1) as hashing:
            if file:
                hashing.submit(file.checksums, intake.sizes_to_compare())
            pieces = self._unknown(intake.survey) if file else self._pieces()
            builder = intake.open_commit(writer)
            for piece in pieces:
                intake.inspect(piece)
                builder.add(piece)
        change = intake.finish(builder, self._missing, self._rejected)
        change.notes += [self.source.reused] if self.source.reused else []
        if file and not (intake.survey.digests.rows or self._missing or self._rejected):
            lack = "that pass the filter" if self.source.identity["where"] else "of data"
            change.notes.append(f"{intake.info.source} has no rows {lack}.")
        intake.remember(writer.log, change, self.source.memory)
        return change

    def _unknown(self, survey: InputDigests) -> Iterable[Piece]:
        """A file's rows, less any that it begins with and were fed before. Most files need no reading ahead."""
        pieces = self._pieces(survey)
        if (first := next(pieces, None)) is None:
            return ()
        time = int(np.atleast_1d(first.rows.times)[0])
        if not self.intake.may_repeat(None if time == NO_TIME else time):
            return chain([first], pieces)
        held = deque(chain([first], pieces), maxlen=_HELD_CHUNKS)
        skip, passed = self.intake.judge_ahead(), survey.digests.rows - sum(piece.rows.size for piece in held)
        return _after(held, skip - passed) if skip >= passed else _after(self._pieces(), skip)

    def _in_parts(self, every: int) -> Iterator[Change]:
        """Commit what a rehearsal found new, chaining many commits in each transaction."""
        intake, survey = self.intake, self.intake.record.survey(())
        pieces = _after(self._pieces(), intake.skipped, survey)
        for some in cut(pieces, every * max(1, _CHAINED_ROWS // every)):
            with Writer(self.ledger) as writer:
                if intake.rivalled(writer.log):
                    raise ConflictError(f"Another writer is feeding {intake.info.source}; leave it to that one.")
                first, change, rest = writer.log.head.last_number + 1, Change(), some
                if intake.half_line:
                    builder, rest = intake.open_commit(writer), list(_after(some, every))
                    for piece in next(cut(some, every)):
                        builder.add(piece)
                    change = builder.finish()
                change.absorb(writer.commit_each(intake.info, rest, every, again=self._again))
                for piece in some if self.file else ():
                    survey.add(piece.rows)
                intake.record_part(writer.log, survey, first)
                intake.remember(writer.log, change, self.source.memory)
            yield change


def _after(pieces: Iterable[Piece], skip: int, skipped: InputDigests | None = None) -> Iterator[Piece]:
    """All but the first so many rows."""
    for piece in pieces:
        if skip and skipped:
            skipped.add(piece.rows.take(slice(skip)))
        if skip < piece.rows.size:
            yield piece.part(skip, piece.rows.size) if skip else piece
        skip = max(skip - piece.rows.size, 0)
