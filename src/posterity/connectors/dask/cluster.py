"""Feeding on a Dask cluster: workers read and pack the files, and the driver commits them in order.

Packing needs a file's key codes and first number. A file whose keys the stream has already is packed ahead, for the
place that it will get if those before it are added whole; any other is packed once its commit has begun. A file that
may repeat an earlier one, or that is refused, is read by the driver as in any feed.
"""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import cached_property, partial
from itertools import accumulate, islice
from pathlib import Path
from threading import Event
from typing import Any, NamedTuple, cast

import numpy as np
lazy import pyarrow.compute as pc

from posterity.connectors.dask import workers
from posterity.connectors.dask.scheduler import Scheduler
from posterity.connectors.dask.workers import FileSummary, Order
from posterity.core import progress
from posterity.core.arrays import to_numpy
from posterity.core.rows import NO_TIME
from posterity.core.types import Ints
from posterity.engine.ingest.feed import Feed, as_file, remembered
from posterity.engine.ingest.feed_records import fed_paths
from posterity.engine.ingest.intake import Intake
from posterity.engine.ingest.memory import Remembered
from posterity.engine.ledger import Ledger
from posterity.engine.write.commit import SMALL_ROWS, Change, CommitBuilder, Piece
from posterity.engine.write.writer import Writer
from posterity.errors import ConflictError, InputError, printable
from posterity.options.base import only
from posterity.options.feeding import FeedOptions
from posterity.options.reading import ReadOptions
from posterity.readers.rejects import Rejects


def on_cluster(ledger: Ledger, inputs: Sequence[object], options: FeedOptions, stop: Event | None) -> Generator[Change]:
    """Commit each input in turn, giving each change once it is durable."""
    alone = len(inputs) == 1
    with ExitStack() as stack:
        driver = Driver(ledger, Scheduler(options["cluster"] or "", len(inputs), stack), options)
        for data, job in driver.jobs(inputs):
            change = None
            with suppress(InputError, ConflictError):  # reading it here refuses it again, and names the line
                change = _commit(ledger, job, job.summary, options, alone) if job and job.summary else None
            if change:
                yield change
                continue
            yield from Feed(ledger, data, options, alone, stop, remembered(ledger)).commits()
            if job and job.refusal:
                yield Change(notes=[f"{job.order.name} was read here, since a worker couldn't: {job.refusal}"])


def _commit(ledger: Ledger, job: Job, summary: FileSummary, options: FeedOptions, alone: bool) -> Change | None:
    """Commit a file that a worker has read; or nothing, if it is empty or begins with an earlier feed's rows."""
    intake = Intake(job.order.name, summary.record, summary.file, options, alone)
    with Writer(ledger) as writer:
        intake.begin(writer.log)
        may_repeat = intake.may_repeat(None if summary.first_time == NO_TIME else summary.first_time)
        compared = may_repeat or (not summary.record.time_column and intake.earlier)
        intake.survey = job.result(workers.surveyed, intake.survey) if compared else summary.survey
        if not summary.sizes or (may_repeat and (intake.judge_ahead() or intake.half_line)):
            return None
        builder = intake.open_commit(writer)
        if job.packable():
            _add_packed(builder, job, summary, intake)
        else:
            for piece in job.pieces():
                intake.inspect(piece)
                builder.add(piece)
        change = intake.finish(builder, summary.missing, len(summary.bad))
        intake.remember(writer.log, change, lambda: summary.memory)
        if summary.bad:
            cast(Rejects, options["rejects"]).add(job.order.name, summary.bad)
    change.notes += [summary.reused] if summary.reused else []
    return change


def _add_packed(builder: CommitBuilder, job: Job, summary: FileSummary, intake: Intake) -> None:
    codes = builder.codes(summary.names)
    packs = job.packs(codes, builder.base.last_number)
    # A backfill's files mostly have times, or keys, of their own; then no row need come here.
    shares = codes.min() < builder.base.key_count and intake.may_clash(summary.survey.since, summary.survey.until)
    if shares or intake.replacing:
        for piece in job.pieces():
            intake.inspect(piece)
    for done, future in enumerate(packs, 1):
        builder.add_packed(job.scheduler.result(future))
        progress.advance(intake.info.source, done / len(packs))


class Plan(NamedTuple):
    """A file's runs, being packed for a place in the stream."""

    codes: Ints
    last_number: int
    """The stream's, before the file."""
    packs: list[Any]


class Job:
    """A file that a worker is reading."""

    def __init__(self, scheduler: Scheduler, order: Order, priority: int) -> None:
        self.scheduler, self.order, self.priority = scheduler, order, priority
        self._held = scheduler.submit(partial(workers.read, order), priority=priority)
        self._summary = self._ask(workers.summary)
        self.plan: Plan | None = None

    def _ask(self, task: Callable[..., object], *arguments: object) -> Any:
        return self.scheduler.submit(partial(task, *arguments), self._held, priority=self.priority)

    def result(self, task: Callable[..., object], *arguments: object) -> Any:
        """Of a task of workers.py, run where the rows are."""
        return self.scheduler.result(self._ask(task, *arguments))

    def ready(self) -> bool:
        return bool(self._summary.done())

    @cached_property
    def _answer(self) -> FileSummary | str:
        return cast("FileSummary | str", self.scheduler.result(self._summary))

    @property
    def summary(self) -> FileSummary | None:
        return None if isinstance(self._answer, str) else self._answer

    @property
    def refusal(self) -> str | None:
        return self._answer if isinstance(self._answer, str) else None

    def packable(self) -> bool:
        """Ids and units are sorted out in the store, and rows that lack a time among others need their commit's."""
        if not (found := self.summary) or found.record.id_column or self.order.model.per_unit:
            return False
        return found.whole_times and sum(found.sizes) > SMALL_ROWS

    def packs(self, codes: Ints, last_number: int) -> list[Any]:
        """The futures of its runs, packed for this place."""
        assert self.summary
        if not (self.plan and self.plan.last_number == last_number and np.array_equal(self.plan.codes, codes)):
            firsts = accumulate(self.summary.sizes[:-1], initial=last_number + 1)
            packs = [self._ask(workers.pack, at, codes, first, self.order.model) for at, first in enumerate(firsts)]
            self.plan = Plan(codes, last_number, packs)
        return self.plan.packs

    def pieces(self) -> Iterator[Piece]:
        assert self.summary
        for at in range(len(self.summary.sizes)):
            yield Piece(self.result(workers.run, at), lambda _, name: f"{self.order.name}: one {name}")


class Driver:
    """Keeps a few files for each worker under way, so that memory doesn't grow with the input."""

    def __init__(self, ledger: Ledger, scheduler: Scheduler, options: FeedOptions) -> None:
        self.ledger, self.scheduler, self.options = ledger, scheduler, options
        self._fed: set[str] = set()
        if ledger.made():
            with ledger.reading() as log:
                self._fed = fed_paths(log)

    def jobs(self, inputs: Sequence[object]) -> Iterator[tuple[object, Job | None]]:
        """Each input, and its job if it has one. It is to be committed before the next is asked for."""
        waiting = iter(enumerate(inputs))
        window: deque[tuple[object, Job | None]] = deque()
        for _ in inputs:
            memory = remembered(self.ledger)
            for at, (data, job) in enumerate(list(window)):  # a file is read like the last, which has just changed
                if job and job.order.remembered != memory:
                    window[at] = data, self._job(data, job.priority, memory)
            room = 1 if memory is None else max(2 * self.scheduler.threads(), 2)
            for index, data in islice(waiting, max(room - len(window), 0)):
                window.append((data, self._job(data, -index, memory)))
            self._pack_ahead([job for _, job in window])
            yield window.popleft()

    def _job(self, data: object, priority: int, memory: Remembered | None) -> Job | None:
        """None for what the driver reads: all but files; a path fed before, which is likely known; and many commits."""
        if not (file := as_file(data)) or file.path in self._fed or self.options.get("commit_every"):
            return None
        ledger, path, options = self.ledger, Path(cast(str, data)), only(ReadOptions, self.options)
        if rejects := cast("Rejects | None", options.get("rejects")):
            rejects.protect(path)
            options["rejects"] = "collected"
        name = printable(os.fsdecode(cast(str, data)))
        order = Order(str(path.absolute()), name, file, ledger.model, ledger.timezone, options, memory)
        return Job(self.scheduler, order, priority)

    def _pack_ahead(self, jobs: list[Job | None]) -> None:
        """Start packing those of the next files that have been read, and have no key that is new to the stream."""
        if not (jobs[0] and jobs[0].packable() and self.ledger.made()):
            return
        with self.ledger.reading() as log:
            known, last_number = log.arrow_names(), log.head.last_number
        for job in jobs:
            if not (job and job.ready() and job.packable() and job.summary):
                return
            unplanned = not job.plan or job.plan.last_number != last_number
            if unplanned and not (codes := pc.index_in(job.summary.names, value_set=known)).null_count:
                job.packs(to_numpy(codes, np.int32).astype(np.int64), last_number)
            last_number += sum(job.summary.sizes)
