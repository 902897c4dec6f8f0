"""Which rows of another store this one has too: by a commit that both hold, by the files fed, or by their ids.

A row stands for at most one of the other store's. Equal rows pair off in order, so every store finds the same pairs.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from posterity.core.rows import NO_TIME, Rows
from posterity.core.totals import distinct, starts_of
from posterity.core.types import Ints, Mask
from posterity.engine.ingest.digests import InputDigests, row_hashes
from posterity.engine.ingest.feed_records import FeedRecord, Feeds, Spans, as_spans, numbers_in, rows_in
from posterity.engine.ingest.rules import Intent, PrefixMatches, judge, without_last
from posterity.engine.read.log import Log
from posterity.engine.write.dedupe import has_id
from posterity.errors import ConflictError, quoted
from posterity.storage import ids
from posterity.storage.commits import Commit
from posterity.storage.runs import NUMBERS


class Hashed(NamedTuple):
    """Rows in order of number."""

    numbers: Ints
    hashes: ids.Hashes

    def take(self, index: Mask) -> Hashed:
        return Hashed(self.numbers[index], self.hashes[index])


class Relative(NamedTuple):
    """One of our feeds that begins with one of theirs, or that it begins with."""

    record: FeedRecord
    shared: int
    cut_short: FeedRecord | None
    """Either of the two, if its last line is all that the other lacks, and may have been half written."""


def added_span(commit: Commit) -> Spans:
    return [[commit.last_number - commit.added + 1, commit.last_number]] if commit.added else []


def is_live(log: Log, numbers: Ints) -> Mask:
    """Which of some observations have not been retracted."""
    if not (len(numbers) and log.head.all_retracted):
        return np.ones(len(numbers), bool)
    near = log.whole()._replace(first=int(numbers.min()), last=int(numbers.max()))
    gone = [rows.numbers for rows in log.read(log.block_index.touched(near, retracted_after=0), near, [NUMBERS])]
    return ~np.isin(numbers, np.concatenate([numbers[:0], *gone]))


class Pairing:
    """`local` has our number for each of their rows that a merge must add or retract.

    It is 0 for a row that we lack, and -1 for one that we have purged.
    """

    def __init__(self, theirs: Log, ours: Log) -> None:
        self.theirs, self.ours = theirs, ours
        self.their_feeds, self.our_feeds = Feeds(theirs, writing=False), Feeds(ours)
        self.their_commits = [each._replace(rows=b"") for each in theirs.tables.commits(1, theirs.head.number)]
        self.our_commits = [each._replace(rows=b"") for each in ours.tables.commits(1, ours.head.number)]
        by_uid = {commit.uid: commit.number for commit in self.our_commits}
        self.held = {commit.number: by_uid[commit.uid] for commit in self.their_commits if commit.uid in by_uid}
        """Our number for each of their commits that we have."""
        self.local: Ints = np.zeros(theirs.head.last_number + 1, np.int64)
        self.paired: Mask = np.zeros(ours.head.last_number + 1, bool)
        """Our rows that stand for one of theirs."""
        lacking = [commit for commit in self.their_commits if commit.number not in self.held]
        unknown = [record for record in self.their_feeds if record.name not in self.our_feeds.records]
        if ours.head.number and (lacking or unknown):
            wanted = self._wanted(lacking, unknown)
            self._pair_ids(wanted)
            self._pair_shared(wanted)
            self._pair_feeds(unknown)

    def _wanted(self, lacking: list[Commit], unknown: list[FeedRecord]) -> Mask:
        """Their rows that are in the commits and records that we lack, or that those commits retract."""
        theirs, wanted = self.theirs, np.zeros(len(self.local), bool)
        for first, last in (
            span for spans in (*map(added_span, lacking), *(r.spans for r in unknown)) for span in spans
        ):
            wanted[first : last + 1] = True
        blocks = theirs.block_index.touched(theirs.whole(), retracted_after=0)
        are_lacking = np.isin(theirs.block_index.commit[blocks], [commit.number for commit in lacking])
        for rows in theirs.read(blocks[are_lacking], theirs.whole(), [NUMBERS]):
            wanted[rows.numbers] = True
        return wanted

    def _pairs(self, there: Hashed, here: Hashed) -> tuple[Ints, Ints]:
        """The numbers of equal rows, among those that have no pair yet."""
        there, here = there.take(self.local[there.numbers] == 0), here.take(~self.paired[here.numbers])
        _, theirs, ours = np.intersect1d(_ranked(there.hashes), _ranked(here.hashes), True, return_indices=True)
        return there.numbers[theirs], here.numbers[ours]

    def _pair(self, theirs: Ints, ours: Ints) -> None:
        self.local[theirs], self.paired[ours] = ours, True

    def _commits_of(self, commits: list[Commit], numbers: Ints) -> Ints:
        return np.searchsorted([commit.last_number for commit in commits], numbers) + 1

    def _pair_by_commit(self, there: Hashed, here: Hashed) -> None:
        held = np.zeros(len(self.their_commits) + 1, np.int64)
        held[list(self.held)] = list(self.held.values())
        commits = (
            held[self._commits_of(self.their_commits, there.numbers)],
            self._commits_of(self.our_commits, here.numbers),
        )
        there, here = (
            Hashed(each.numbers, each.hashes ^ at.view(np.uint64))
            for each, at in zip((there, here), commits, strict=True)
        )
        self._pair(*self._pairs(there, here))

    def _pair_ids(self, wanted: Mask) -> None:
        """Rule 3. Every row that either store ever had under an id is looked at, since a retracted one may return."""
        theirs, ours = self.theirs, self.ours
        for rows in rows_in(theirs, as_spans(np.flatnonzero(wanted))) if ids.any_stored(ours.tables) else ():
            if rows.ids is None:
                continue
            hashes = distinct(ids.hashes_of(rows.ids.drop_null()))
            at, numbers = ids.find(ours.tables, hashes) if len(hashes) else (hashes, hashes)
            if not len(at):
                continue
            history = ids.find(theirs.tables, hashes[distinct(at)], tidy=False)[1]
            there, here = list(rows_in(theirs, as_spans(history))), list(rows_in(ours, as_spans(numbers)))
            self._pair_by_commit(*(exact := (_hashed(there), _hashed(here))))
            self._pair(*self._pairs(*exact))
            # A time that was only its commit's can't make two rows differ.
            loose = self._pairs(*(_hashed(replace(each, times=NO_TIME) for each in side) for side in (there, here)))
            alike = np.isin(self._commits_of(self.their_commits, loose[0]), list(self.held))
            alike |= np.isin(loose[0], self._timeless(self.their_commits, there))
            alike |= np.isin(loose[1], self._timeless(self.our_commits, here))
            self._pair(loose[0][alike], loose[1][alike])

    def _timeless(self, commits: list[Commit], parts: list[Rows]) -> Ints:
        times = np.array([0, *(commit.time for commit in commits)])
        return np.concatenate([r.numbers[r.times == times[self._commits_of(commits, r.numbers)]] for r in parts])

    def _pair_shared(self, wanted: Mask) -> None:
        """Rows without ids, of the records and commits that both stores hold."""
        theirs, ours = self.theirs, self.ours
        shared = [
            (old, self.our_feeds.records[old.name]) for old in self.their_feeds if old.name in self.our_feeds.records
        ]
        for there, here in shared:
            if any(wanted[first : last + 1].any() for first, last in there.spans):
                self._pair(
                    *self._pairs(_unnamed(theirs, there.spans, there.timed), _unnamed(ours, here.spans, here.timed))
                )
        left = distinct(self._commits_of(self.their_commits, np.flatnonzero(wanted & (self.local == 0)))).tolist()
        left = [number for number in left if number in self.held]
        self._pair_by_commit(
            _unnamed(theirs, [span for number in left for span in added_span(self.their_commits[number - 1])]),
            _unnamed(ours, [span for number in left for span in added_span(self.our_commits[self.held[number] - 1])]),
        )
        spans = [span for _, here in shared for span in here.spans]
        for first, last in spans + [span for n in self.held.values() for span in added_span(self.our_commits[n - 1])]:
            self.paired[first : last + 1] = True

    def _pair_feeds(self, unknown: list[FeedRecord]) -> None:
        """Rules 1 and 2: a file that both stores were fed counts once, as if one of them had been fed it twice."""
        relatives = self._relatives(unknown)
        for in_doubt in (False, True):
            for new in unknown:
                if found := [each for each in relatives[new.name] if bool(each.cut_short) == in_doubt]:
                    self._pair_feed(new, found)

    def _pair_feed(self, new: FeedRecord, relatives: list[Relative]) -> None:
        lacking = int((self.local[numbers_in(new.spans)] == 0).sum())

        def fitness(relative: Relative) -> tuple[int, bool, bool, int]:
            old = relative.record
            free = sum(int((~self.paired[first : last + 1]).sum()) for first, last in self.our_feeds.spans(old))
            return min(free + self._erased(old), lacking), old.digest == new.digest, old.path == new.path, -old.serial

        old, shared, cut_short = best = max(relatives, key=fitness)
        if not fitness(best)[0]:
            return
        there, here = (
            _unnamed(self.theirs, new.spans, new.timed),
            _unnamed(self.ours, self.our_feeds.spans(old), old.timed),
        )
        self._pair(*self._pairs(there, here))
        repeated = there.numbers[: shared - new.inherited]
        self.local[repeated[self.local[repeated] == 0][: self._erased(old)]] = -1
        if cut_short:
            log, rows, free = (
                (self.theirs, there, self.local == 0) if cut_short is new else (self.ours, here, ~self.paired)
            )
            if is_live(log, rows.numbers[(rows.hashes == cut_short.last_hash) & free[rows.numbers]]).any():
                raise ConflictError(
                    f"{quoted(log.ledger.database.name)} was fed {quoted(cut_short.path)} when its last line had no "
                    "line end, and the other store has that line otherwise. First feed the finished file to its "
                    f"stream {quoted(log.ledger.name)}."
                )

    def _erased(self, record: FeedRecord) -> int:
        return sum(each.erased for each in self.our_feeds.lineage(record))

    def _relatives(self, unknown: list[FeedRecord]) -> dict[str, list[Relative]]:
        own = [old for old in self.our_feeds if old.name not in self.their_feeds.records and (old.spans or old.erased)]
        found: dict[str, list[Relative]] = {new.name: [] for new in unknown}
        unknown = [new for new in unknown if new.spans]
        for new, old, shared in _beginning_with(self.theirs, self.their_feeds, unknown, own):
            found[new.name].append(Relative(old, shared, old if shared < old.rows else None))
        for old, new, shared in _beginning_with(self.ours, self.our_feeds, own, unknown):
            found[new.name].append(Relative(old, shared, new if shared < new.rows else None))
        return found


def _beginning_with(
    log: Log, feeds: Feeds, records: list[FeedRecord], others: list[FeedRecord]
) -> Iterable[tuple[FeedRecord, FeedRecord, int]]:
    """Each of a log's records with each other one that it repeats or continues, and how many rows they share."""
    rows, since, until = np.array([(old.rows, old.since, old.until) for old in others], np.int64).reshape(-1, 3).T
    for new in records:
        near = (rows > new.inherited) & (rows <= new.rows)
        if new.timed:
            near &= (since <= new.until) & (until >= new.since)
        olds = [old for at in np.flatnonzero(near) if not (old := others[at]).plain or old.path == new.path]
        survey = _surveyed(log, feeds, new, olds)
        for old in olds:
            seen = PrefixMatches(continued=[old.name] if old.open_line and old.rows > 1 else [])
            if (match := judge(new, survey, [old], Intent(), seen)).prefix_feed:
                yield new, old, match.shared


def _surveyed(log: Log, feeds: Feeds, record: FeedRecord, others: list[FeedRecord]) -> InputDigests:
    """What feeding found out about a file, for comparing it with other feeds. The log is read only if need be."""
    survey = record.survey(others)
    digests, parent = survey.digests, feeds.records.get(record.parent or "")
    if parent:
        digests.rows = record.inherited
        digests.total = digests.at[digests.rows] = (
            parent.digest if parent.rows == digests.rows else without_last(parent)
        )
    if any(old.rows < record.rows or (old.open_line and old.digest != record.digest) for old in others):
        for rows in rows_in(log, record.spans, record.timed):
            digests.add(row_hashes(rows))
    digests.at[record.rows] = record.digest
    return survey


def _hashed(parts: Iterable[Rows]) -> Hashed:
    found = [(np.empty(0, np.int64), np.empty(0, np.uint64)), *((rows.numbers, row_hashes(rows)) for rows in parts)]
    return Hashed(np.concatenate([numbers for numbers, _ in found]), np.concatenate([hashes for _, hashes in found]))


def _unnamed(log: Log, spans: Spans, timed: bool = True) -> Hashed:
    return _hashed(rows.take(~has_id(rows)) for rows in rows_in(log, spans, timed))


def _ranked(hashes: ids.Hashes) -> ids.Hashes:
    """The same hashes, made distinct by how many equal ones come before each."""
    order = np.argsort(hashes, kind="stable")
    starts, ranks = starts_of(hashes[order]), np.empty(len(hashes), np.int64)
    ranks[order] = np.arange(len(hashes)) - np.repeat(starts, np.diff(starts, append=len(hashes)))
    return hashes + ranks.view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
