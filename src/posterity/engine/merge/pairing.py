"""Which commits of another store this one already has: by their ids, or because both stores were fed one file."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate

import numpy as np

from posterity.core.rows import Rows
from posterity.core.types import Ints
from posterity.engine.ingest.feed_records import FeedRecord, feeds
from posterity.engine.read.block_index import Selection
from posterity.engine.read.log import EVERYTHING, Log
from posterity.engine.write import dedupe
from posterity.errors import ConflictError, quoted
from posterity.storage.commits import Commit
from posterity.storage.runs import IDS, NUMBERS

Part = tuple[Commit, range]
"""One commit of a feed, and its rows' places in the file."""


class Twins:
    """Pairs off two logs' commits, or refuses where rows would count twice."""

    def __init__(self, theirs: Log, ours: Log) -> None:
        self.theirs, self.ours = theirs, ours
        held = {commit.uid.hex(): commit.number for commit in ours.tables.commits(1, ours.head.number)}
        self._known = held | ours.tables.metadata_of("twin")
        uids = {commit.number: commit.uid.hex() for commit in theirs.tables.commits(1, theirs.head.number)}
        self.held = {number for number, uid in uids.items() if uid in held}
        """Their commits that we have under the same id."""
        self.local = {number: self._known[uid] for number, uid in uids.items() if uid in self._known}
        """Our number for each of their commits whose rows we have."""
        self.names: dict[str, str] = {}
        """Our name for each of their feeds that holds all of one of ours."""
        for uid, number in theirs.tables.metadata_of("twin").items():  # pairs that they found
            if uid in self._known and number not in self.local:
                self._join(theirs.commit(number), self._known[uid])
        self._pair_feeds()
        self._check_consumers()

    def adopt(self) -> None:
        """Once their commits are applied, keep their pairs, for merges with a third store."""
        for uid, number in self.theirs.tables.metadata_of("twin").items():
            if number in self.local and uid not in self._known:
                self.ours.tables.remember("twin", uid, self.local[number])

    def _join(self, commit: Commit, local: int) -> None:
        self.local[commit.number] = local
        self.ours.tables.remember("twin", commit.uid.hex(), local)

    def _pair_feeds(self) -> None:
        """A file that was fed to both stores counts once, as it would had it been fed to one of them twice."""
        theirs, ours = self.theirs, self.ours
        mine, taken = defaultdict(list), set(self.local.values())
        for twin in reversed(feeds(ours)):
            for mark in {twin.digest, twin.first_digest, twin.path}:
                mine[mark].append(twin)
        pairs: list[tuple[FeedRecord, FeedRecord, list[Commit], list[Commit]]] = []
        for fed in reversed(feeds(theirs)):
            there = list(commits_of(theirs, fed))
            if any(commit.number not in self.local for commit in there):
                near = {each.name: each for each in (*mine[fed.digest], *mine[fed.first_digest], *mine[fed.path])}
                twins = (twin for twin in near.values() if _may_be_twins(fed, twin))
                pairs += [(fed, twin, there, list(commits_of(ours, twin))) for twin in twins]
        # A file that was fed, retracted and fed again pairs off in order, so that every store finds the same pairs.
        for fed, twin, there, here in pairs:
            began = self.local.get(there[0].number)
            if began == here[0].number or (began is None and here[0].number not in taken):
                self._pair(fed, twin, there, here)
                taken.add(self.local.get(there[0].number, 0))
        shared = set(self.local.values())
        for pair in pairs:
            self._check(*pair, shared)

    def _pair(self, fed: FeedRecord, twin: FeedRecord, there: list[Commit], here: list[Commit]) -> None:
        """Match two feeds commit by commit, as far as they agree; either may have seen the file grow."""
        same, began_alike = fed.digest == twin.digest, fed.first_digest == twin.first_digest
        for one, other in zip(_parts(there), _parts(here), strict=False):
            commit, local = one[0], other[0]
            if commit.number not in self.local:
                if commit.added != local.added or not (same or (began_alike and self._agree(one, other))):
                    break
                self._join(commit, local.number)

    def _check(
        self, fed: FeedRecord, twin: FeedRecord, there: list[Commit], here: list[Commit], shared: set[int]
    ) -> None:
        theirs, ours = self.theirs, self.ours
        lacked = [(c, part) for c, part in _parts(there) if c.number not in self.local and any_live(theirs, c)]
        own = [(c, part) for c, part in _parts(here) if c.number not in shared and any_live(ours, c)]
        twice, again = _meeting(lacked, own), _meeting(own, lacked)
        if twice and (fed.digest == twin.digest or self._agree(twice[0], again[0])):
            log, fewer = (ours, again) if twin.rows <= fed.rows else (theirs, twice)
            raise ConflictError(
                f"Both stores were fed {quoted(here[0].source)}, cut into different commits, so rows would count "
                f"twice. In stream {quoted(log.ledger.name)} of {quoted(log.ledger.database.name)}, first retract "
                f"{' '.join(f'--commit {commit.number}' for commit, _ in fewer[:20])}."
            )
        if self.local.get(there[0].number) == here[0].number and not own:
            self.names[fed.name] = twin.name

    def _agree(self, one: Part, other: Part) -> bool:
        """Whether a part of theirs and one of ours have the same rows, in the places that they share."""
        start, stop = max(one[1].start, other[1].start), min(one[1].stop, other[1].stop)
        new, old = (
            Rows.join(list(added_by(log, commit))).by_number().take(slice(start - part.start, stop - part.start))
            for log, (commit, part) in ((self.theirs, one), (self.ours, other))
        )
        same_keys = self.theirs.names_of(new.full(new.keys)) == self.ours.names_of(old.full(old.keys))
        return bool(same_keys.all() and not dedupe.differing(self.ours, replace(new, keys=old.keys), old).any())

    def _check_consumers(self) -> None:
        """Refuse entries that each store read for itself from one broker, unless their ids can tell them apart."""
        theirs, ours, shared = self.theirs, self.ours, set(self.local.values())
        names = theirs.tables.metadata_of("position").keys()
        if not (
            urls := tuple(f"{at['url']} " for name, at in ours.tables.metadata_of("position").items() if name in names)
        ):
            return
        own = (each for each in ours.tables.commits(1, ours.head.number) if each.number not in shared)
        sources = {each.source for each in own if each.source.startswith(urls) and any_live(ours, each)}
        for commit in theirs.tables.commits(1, theirs.head.number) if sources else ():
            lacked = commit.source in sources and commit.number not in self.local and any_live(theirs, commit)
            if lacked and len(without_ids(theirs, commit)):
                raise ConflictError(
                    f"Both stores have consumed {quoted(commit.source)}, so entries would count twice. If they are "
                    f"the same entries, first drop stream {quoted(ours.ledger.name)} from the store that has fewer; "
                    "if not, export it there and feed it here."
                )


def _parts(commits: list[Commit]) -> Iterator[Part]:
    ends = accumulate(commit.added for commit in commits)
    return ((commit, range(end - commit.added, end)) for commit, end in zip(commits, ends, strict=True))


def _meeting(some: list[Part], others: list[Part]) -> list[Part]:
    """Those of some parts of a file that share rows with one of the others. Both are in order."""
    stops = [part.stop for _, part in others]
    nexts = ((commit, part, bisect_right(stops, part.start)) for commit, part in some)
    return [(commit, part) for commit, part, at in nexts if at < len(others) and others[at][1].start < part.stop]


def _may_be_twins(fed: FeedRecord, twin: FeedRecord) -> bool:
    if fed.identified or twin.identity != fed.identity:
        return False
    untouched = (fed.path, fed.modified) == (twin.path, twin.modified)
    return (fed.timed or untouched) and (fed.name == twin.name or "add" not in (fed.overlap, twin.overlap))


def added_by(log: Log, commit: Commit, fields: tuple[int, ...] = EVERYTHING) -> Iterator[Rows]:
    if commit.rows:
        yield log.ledger.format.unpack([commit])
    elif commit.added:
        yield from log.added(
            Selection(commit.number, commit.last_number, commit.last_number - commit.added + 1), fields
        )


def any_live(log: Log, commit: Commit) -> bool:
    return FeedRecord([[commit.last_number - commit.added + 1, commit.last_number]]).live_rows(log) > 0


def without_ids(log: Log, commit: Commit) -> Ints:
    found = [
        r.numbers if r.ids is None else r.numbers[np.asarray(r.ids.is_null())]
        for r in added_by(log, commit, (NUMBERS, IDS))
    ]
    return np.sort(np.concatenate([np.empty(0, np.int64), *found]))


def commits_of(log: Log, fed: FeedRecord) -> Iterator[Commit]:
    for first, last in fed.spans:
        yield from (commit for commit in log.tables.commits(log.commit_of(first), log.commit_of(last)) if commit.added)
