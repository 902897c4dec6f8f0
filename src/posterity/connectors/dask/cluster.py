"""Feeding on a Dask cluster: workers read and pack the files, and the driver commits them in order.

Packing needs a file's key codes and first number, which follow from the files before it. So that workers needn't wait
for those commits, the driver foresees both. It checks them under the stream's lock, and has the file packed again if
it was wrong.
"""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property, partial
from itertools import accumulate, islice
from pathlib import Path
from threading import Event
from typing import Any, NamedTuple, cast

import numpy as np

from posterity.connectors.dask import workers
from posterity.connectors.dask.scheduler import Scheduler
from posterity.connectors.dask.workers import Order, Summary
from posterity.core import progress
from posterity.core.arrays import holds, strings, take, to_numpy
from posterity.core.lazy import pa, pc
from posterity.core.rows import NO_TIME, Rows
from posterity.core.types import Ints
from posterity.engine.ingest import feed as local
from posterity.engine.ingest.feed_records import FeedRecord, File, feeds
from posterity.engine.ingest.overlaps import Overlaps
from posterity.engine.ledger import Ledger
from posterity.engine.write.commit import SMALL_ROWS, Change, CommitBuilder
from posterity.errors import ConflictError, InputError, printable
from posterity.options.feeding import FeedOptions
from posterity.readers.rejects import Rejects
from posterity.readers.source import Chunk, Source
from posterity.storage.runs import TIMES, Packed


def on_cluster(ledger: Ledger, inputs: Sequence[Any], options: FeedOptions, stop: Event | None) -> Generator[Change]:
    """Commit each input in turn, giving each change once it is durable."""
    with ExitStack() as stack:
        driver = Driver(ledger, Scheduler(options["cluster"] or "", len(inputs), stack), options)
        for data, job in driver.jobs(inputs):
            alone, committed = len(inputs) == 1, False
            if job and job.summary:
                remote = RemoteFeed(ledger, job, options, alone)
                try:
                    for change in remote.commits():
                        committed = True
                        yield change
                    continue
                except (InputError, ConflictError):
                    if committed:
                        raise
            # What isn't a file is read here. So is a file that was refused, which names the line as any feed would.
            again = cast(FeedOptions, {**options, "rejects": Rejects()}) if job and job.set_aside else options
            yield from local.Feed(ledger, data, again, alone, stop).commits()
            if job and job.refusal:
                yield Change(notes=[f"{job.order.name} was read here, since a worker couldn't: {job.refusal}"])


class Plan(NamedTuple):
    """A file's runs, being packed for a place in the stream."""

    codes: Ints
    last_number: int
    """The stream's, before the file."""
    packs: list[Any]


class Job:
    """A file that a worker is reading."""

    def __init__(self, scheduler: Scheduler, order: Order, priority: int, whole: bool) -> None:
        self.scheduler, self.order, self.priority, self._whole = scheduler, order, priority, whole
        self._held = scheduler.submit(partial(workers.read, order), priority=priority)
        self._summary = self._ask(workers.summary)
        self.plan: Plan | None = None
        self.foreseen: tuple[tuple[int, int], Any] | None = None
        """The stream's count of keys and last number that the plan starts from, and its keys after this file."""
        self.set_aside = False

    def _ask(self, task: Any, *arguments: Any) -> Any:
        return self.scheduler.submit(partial(task, *arguments), self._held, priority=self.priority)

    def ready(self) -> bool:
        return bool(self._summary.done())

    @cached_property
    def _answer(self) -> Summary | str:
        return cast("Summary | str", self.scheduler.result(self._summary))

    @property
    def summary(self) -> Summary | None:
        return None if isinstance(self._answer, str) else self._answer

    @property
    def refusal(self) -> str | None:
        return self._answer if isinstance(self._answer, str) else None

    def packable(self) -> bool:
        """Ids must be sifted in the store first, and rows that lack a time among others need their commit's."""
        found = self.summary
        if not (found and self._whole) or found.identified or sum(found.sizes) <= SMALL_ROWS:
            return False
        return found.since != NO_TIME or found.until == NO_TIME

    def packs(self, codes: Ints, last_number: int) -> list[Any]:
        """The futures of its runs, packed for this place."""
        assert self.summary
        if not (self.plan and self.plan.last_number == last_number and np.array_equal(self.plan.codes, codes)):
            firsts = accumulate(self.summary.sizes[:-1], initial=last_number + 1)
            packs = [self._ask(workers.pack, at, codes, first, self.order.model) for at, first in enumerate(firsts)]
            self.plan = Plan(codes, last_number, packs)
        return self.plan.packs

    def rows(self) -> Iterator[Rows]:
        assert self.summary
        for at in range(len(self.summary.sizes)):
            yield replace(self.scheduler.result(self._ask(workers.run, at)), names=self.summary.names)


class Driver:
    """Keeps a few files for each worker under way, so that memory doesn't grow with the input."""

    def __init__(self, ledger: Ledger, scheduler: Scheduler, options: FeedOptions) -> None:
        self.ledger, self.scheduler, self.options = ledger, scheduler, options
        earlier: list[FeedRecord] = []
        if ledger.made():
            with ledger.reading() as log:
                earlier = feeds(log)
        self._paths = {fed.path for fed in earlier}
        self._sizes = {size for fed in earlier for size in (fed.size, fed.first_size)}

    def jobs(self, inputs: Sequence[Any]) -> Iterator[tuple[Any, Job | None]]:
        """Each input, and its job if it is a file. It is to be committed before the next is asked for."""
        waiting = iter(enumerate(inputs))
        window: deque[tuple[Any, Job | None]] = deque()
        for _ in inputs:
            remembered = local.remembered(self.ledger)
            for at, (data, job) in enumerate(list(window)):  # a file is read like the last, which has just changed
                if job and job.order.remembered != remembered:
                    window[at] = data, self._job(data, job.priority, remembered)
            room = 1 if remembered is None else max(2 * self.scheduler.threads(), 2)
            for index, data in islice(waiting, max(room - len(window), 0)):
                window.append((data, self._job(data, -index, remembered)))
            self._foresee([job for _, job in window])
            yield window.popleft()

    def _job(self, data: Any, priority: int, remembered: Any) -> Job | None:
        if not isinstance(data, str | os.PathLike) or data == "-" or not os.path.isfile(data):
            return None
        ledger, file, options = self.ledger, File(data), local.reading_options(self.options)
        if rejects := cast("Rejects | None", options.get("rejects")):
            rejects.protect(Path(data))
            options["rejects"] = "collected"
        self._sizes.add(file.size)
        path, name = str(Path(data).absolute()), printable(os.fsdecode(data))
        order = Order(path, name, file, list(self._sizes), ledger.model, ledger.timezone, options, remembered)
        return Job(self.scheduler, order, priority, whole=not self.options.get("commit_every"))

    def _foresee(self, jobs: list[Job | None]) -> None:
        """Have the first job packed, and the next that are read by now, for the places that they should get."""
        if not jobs[0] or not jobs[0].packable():
            return
        stored: list[str] = []
        last_number, known = 0, None
        if self.ledger.made():
            with self.ledger.reading() as log:
                stored, last_number = log.names(), log.head.last_number
        for job in jobs:
            # A file that was fed before will most likely add nothing.
            if not (job and job.ready() and job.packable() and job.summary) or job.order.file.path in self._paths:
                return
            start = len(stored if known is None else known), last_number
            if not job.foreseen or job.foreseen[0] != start:
                codes, after = _coded(job.summary.names, strings(stored) if known is None else known)
                job.packs(codes, last_number)
                job.foreseen = start, after
            known, last_number = job.foreseen[1], last_number + sum(job.summary.sizes)


def _coded(names: Any, known: Any) -> tuple[Ints, Any]:
    """The codes that distinct names will get in a stream with these keys, and its keys then."""
    found = pc.index_in(names, value_set=known)
    codes, new = to_numpy(found, np.int32).astype(np.int64), np.flatnonzero(holds(found.is_null()))
    codes[new] = len(known) + np.arange(len(new))
    return codes, pa.concat_arrays([known, take(names, new)]) if len(new) else known


class RemoteSource:
    """Stands in for the `Source` that a worker read."""

    live = False

    def __init__(self, job: Job, summary: Summary) -> None:
        self._job, self._summary, self.name = job, summary, job.order.name
        self.timed, self.identified = summary.timed, summary.identified
        self.identity, self.reused = summary.identity, summary.reused

    def memory(self) -> dict[str, Any]:
        return self._summary.memory

    def described(self) -> list[dict[str, str]]:
        return self._summary.described

    def where(self, at: int, name: str) -> str:
        return f"{self.name}: one {name}"

    def chunks(self) -> Iterator[Chunk]:
        summary = self._summary
        yield Chunk(Rows(0), summary.missing, len(summary.bad), self.where, 0)
        for count, rows in enumerate(self._job.rows(), 1):
            yield Chunk(rows, 0, 0, self.where, count / len(summary.sizes))


class RemoteFeed(local.Feed):
    def __init__(self, ledger: Ledger, job: Job, options: FeedOptions, alone: bool) -> None:
        assert job.summary
        self.job, self.summary = job, job.summary
        super().__init__(ledger, None, options, alone, None)

    def _open(self, data: Any, stop: Event | None) -> tuple[File | None, Source]:
        self.remote = RemoteSource(self.job, self.summary)
        return self.summary.file, cast(Source, self.remote)

    def _fill(self, draft: CommitBuilder, overlaps: Overlaps) -> None:
        job, summary = self.job, self.summary
        if job.packable() and not self.fed.rows:
            self._append(draft, overlaps)
        else:
            super()._fill(draft, overlaps)
        if summary.bad and not job.set_aside:
            cast(Rejects, self.options["rejects"]).add(job.order.name, summary.bad)
            job.set_aside = True

    def _append(self, draft: CommitBuilder, overlaps: Overlaps) -> None:
        job, summary, count = self.job, self.summary, len(self.summary.names)
        blank = {column.name: None for column in self.ledger.model.columns}
        codes = draft.coded([Rows(count, blank, np.arange(count), summary.names)]).keys
        packs = job.packs(codes, draft.base.last_number)
        if self._may_overlap(draft, overlaps, codes):
            for rows in job.rows():
                overlaps.inspect(replace(rows, keys=codes[rows.keys]), self.remote.where)
        for done, (future, size) in enumerate(zip(packs, summary.sizes, strict=True), 1):
            fetched: Future[Packed] = Future()
            fetched.set_result(_timed(job.scheduler.result(future), draft.default_time))
            draft.append(fetched, size)
            progress.advance(self.stamp.source, done / len(packs))
        self.read = FeedRecord(rows=sum(summary.sizes), missing=summary.missing, rejected=len(summary.bad))

    def _may_overlap(self, draft: CommitBuilder, overlaps: Overlaps, codes: Ints) -> bool:
        """Whether the rows must be seen here. A backfill's files mostly have times, or keys, of their own."""
        if not self.summary.timed or overlaps.overlap:
            return self.summary.timed and overlaps.overlap == "replace"
        span = overlaps.before._replace(since=self.summary.since, until=self.summary.until)
        return codes.min() < draft.base.key_count and next(draft.log.live(span, ()), None) is not None


def _timed(packed: Packed, time: int) -> Packed:
    """Give a run without times its commit's, which was not known when it was packed."""
    run = packed.run
    if run.directory["time_hi"][0] == NO_TIME:
        run.constants[TIMES], run.directory = time, run.directory.copy()
        run.directory["time_lo"] = run.directory["time_hi"] = time
    return packed
