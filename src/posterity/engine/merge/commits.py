"""Copying commits from one log to another: `merge` between stores, and `replay --into` under another model."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from posterity.core import progress
from posterity.core.lazy import pc
from posterity.core.rows import NO_TIME, Rows
from posterity.core.totals import distinct
from posterity.core.types import Ints
from posterity.engine.ingest.feed_records import FeedRecord, feeds
from posterity.engine.merge.pairing import Twins, added_by, any_live, commits_of, without_ids
from posterity.engine.read.block_index import Selection
from posterity.engine.read.log import EVERYTHING, Log
from posterity.engine.write import dedupe
from posterity.engine.write.commit import Change, CommitBuilder, CommitInfo, Piece
from posterity.errors import ConflictError, quoted
from posterity.models import Model
from posterity.storage.commits import Commit
from posterity.storage.runs import NUMBERS


class Copy:
    """Applies the commits of `theirs` that `ours` lacks. Commits are known by their ids; numbers are each log's own."""

    def __init__(self, theirs: Log, ours: Log) -> None:
        self.theirs, self.ours = theirs, ours
        self.fresh, self.before = ours.head.number == 0, ours.whole()
        self.twins = Twins(theirs, ours)
        self.local = self.twins.local

    def run(self, through: int) -> Change:
        theirs, total, dead = self.theirs, Change(), self._retracted_already()
        for commit in theirs.tables.commits(1, through):
            if commit.number not in self.local:
                total.absorb(self._apply(commit, dead))
                self.local[commit.number] = self.ours.head.number
                progress.advance(f"Copying {theirs.ledger.name}", commit.number / through)
            elif commit.number not in self.twins.held and self._retracts_ours(commit):  # a twin's rows are here already
                total.absorb(self._apply(commit._replace(added=0, rows=b""), dead))
        self.twins.adopt()
        total.notes += self._copy_memos()
        return total

    def _retracts_ours(self, commit: Commit) -> bool:
        return any(any(self.ours.numbered(self._counterparts(gone))) for gone in _retracted_by(self.theirs, commit))

    def _retracted_already(self) -> Ints:
        """Their rows that a commit which we have took back. Where two stores had one id, both then end without it."""
        theirs, whole = self.theirs, self.theirs.whole()
        lacking = next((number for number in range(1, whole.commit + 1) if number not in self.local), whole.commit)
        index = theirs.block_index.touched(whole, retracted_after=lacking)
        index = index[np.isin(theirs.block_index.commit[index], list(self.twins.held))]
        return np.concatenate([np.empty(0, np.int64), *(rows.numbers for rows in theirs.read(index, whole, [NUMBERS]))])

    def _apply(self, commit: Commit, dead: Ints) -> Change:
        theirs, ours = self.theirs, self.ours
        # A stream that starts as a copy keeps its times; otherwise --as-of must still tell what this store held when.
        draft = CommitBuilder(
            ours, CommitInfo(commit.source, commit.note, commit.author, commit.uid, commit.time * self.fresh)
        )
        draft.default_time = commit.time
        for gone in _retracted_by(theirs, commit):
            for rows in ours.numbered(numbers := self._counterparts(gone)):
                draft.retract(rows)
            if commit.added and gone.ids is None and len(numbers):
                self._check_unrivalled(commit, np.sort(numbers))
        for rows in added_by(theirs, commit):
            if (rows := rows.take(~np.isin(rows.numbers, dead)) if len(dead) else rows).size:
                if rows.ids is not None:  # a time that was only its commit's can't make an id conflict
                    rows = replace(rows, times=np.where(rows.full(rows.times) == commit.time, NO_TIME, rows.times))
                draft.add(piece_of(theirs, rows, ours.model))
        return draft.finish()

    def _check_unrivalled(self, commit: Commit, numbers: Ints) -> None:
        """Refuse their correction of these rows, if one of our own has already put other rows in their place."""
        ours, wanted = self.ours, self.before._replace(numbers=numbers)
        for block in ours.block_index.touched(wanted, retracted_after=0).tolist():
            rival = ours.commit(int(ours.block_index.commit[block]))
            own = rival.added and rival.number not in self.local.values() and any_live(ours, rival)
            if own and any(ours.read(np.array([block]), wanted, ())) and any_live(self.theirs, commit):
                raise ConflictError(
                    f"The stores corrected the same rows of stream {quoted(ours.ledger.name)} in different ways: "
                    f"this one in commit {rival.number}, the other in its commit {commit.number}. First retract one."
                )

    def _counterparts(self, gone: Rows) -> Ints:
        """The numbers of our copies of rows that they retracted."""
        theirs, ours = self.theirs, self.ours
        origins, wanted = theirs.commits_of(gone.numbers), []
        for origin in distinct(origins).tolist():
            rows, there, here = gone.take(origins == origin), theirs.commit(origin), ours.commit(self.local[origin])
            plain = np.full(rows.size, True) if rows.ids is None else np.asarray(rows.ids.is_null())
            if there.added == here.added:
                wanted.append(rows.numbers[plain] + (here.last_number - there.last_number))
            elif plain.any() and here.added:  # some ids were duplicates in one store, so count the rows without
                ranks = without_ids(theirs, there).searchsorted(rows.numbers[plain])
                wanted.append(without_ids(ours, here)[ranks])
            if plain.all():
                continue
            for found in dedupe.holding(ours, rows.ids.drop_null()):
                mine = (found.numbers > here.last_number - here.added) & (found.numbers <= here.last_number)
                if not mine.all():  # if an earlier commit gave it to us, theirs was skipped as its duplicate
                    match = rows.take(np.asarray(pc.index_in(found.ids, value_set=rows.ids)))
                    keys = [ours.code(theirs.names()[code]) for code in match.full(match.keys).tolist()]
                    match = replace(match, keys=np.array([-1 if k is None else k for k in keys]), times=NO_TIME)
                    mine |= ~dedupe.differing(ours, match, found) & (found.numbers <= here.last_number - here.added)
                wanted.append(found.numbers[mine])
        return np.concatenate([np.empty(0, np.int64), *wanted])

    def _copy_memos(self) -> Iterator[str]:
        theirs, ours = self.theirs, self.ours
        tags = ours.tables.metadata_of("tag")
        for name, number in theirs.tables.metadata_of("tag").items():
            if (local := self.local.get(number) if number else 0) is None:
                continue
            if name not in tags:
                ours.tables.remember("tag", name, local)
            elif tags[name] != local:
                yield f"Both stores have a tag {quoted(name)} in stream {quoted(ours.ledger.name)}; this one's is kept."
        mine = {fed.name: fed for fed in feeds(ours)}
        twins = ours.tables.metadata_of("twin")
        for fed in feeds(theirs):
            numbers = [self.local.get(commit.number) for commit in commits_of(theirs, fed)]
            name = self.twins.names.get(fed.name, fed.name)
            if (
                None not in numbers
                and (fed.name in self.twins.names or name not in twins)
                and fed.rows > mine.get(name, FeedRecord()).rows
            ):
                copy = replace(fed, name=name, spans=[])
                for commit in map(ours.commit, filter(None, numbers)):
                    copy.extend(commit.last_number - commit.added + 1, commit.last_number)
                if copy.spans:
                    copy.save(ours)
        if not ours.tables.metadata_of("reading"):
            for name, value in theirs.tables.metadata_of("reading").items():
                ours.tables.remember("reading", name, value)
        self._copy_positions()

    def _copy_positions(self) -> None:
        """A consumer goes on from the further of the two places. What was set aside before ours, we have dealt with."""
        theirs, ours = self.theirs.tables, self.ours.tables
        held = {name: position["id"] for name, position in ours.metadata_of("position").items()}
        for name, position in theirs.metadata_of("position").items():
            if name not in held or position["id"] > held[name]:
                ours.remember("position", name, position)
        for name, reject in theirs.metadata_of("rejected").items():
            source, entry = reject[:2]
            if source not in held or [int(part) for part in entry.split("-")] > held[source]:
                ours.remember("rejected", name, reject)


def piece_of(log: Log, rows: Rows, model: Model) -> Piece:
    """A log's rows in order of arrival, as a stream with this model takes them."""
    rows = rows.by_number()
    if rows.size > log.head.key_count // 4 > 100:
        keys, names = rows.keys, log.arrow_names()
    else:
        codes, keys = np.unique(rows.full(rows.keys), return_inverse=True)
        names = list(map(log.names().__getitem__, codes.tolist()))
    adopted = rows if model == log.model else model.adopt(rows, log.model)

    def where(at: int, name: str) -> str:
        text = rows.ids[at].as_py() if name == "id" else log.model.columns[0].show(rows.full(rows.columns["value"])[at])
        place = f"{quoted(log.ledger.database.name)}, stream {quoted(log.ledger.name)}"
        return f"{place}, observation {rows.numbers[at]}: the {name} {quoted(text)}"

    return Piece(replace(adopted, keys=keys, names=names, times=rows.times, ids=rows.ids), where)


def _retracted_by(log: Log, commit: Commit) -> Iterator[Rows]:
    if commit.retracted:
        upto = Selection(commit.number, commit.last_number)
        yield from log.read(log.block_index.touched(upto, commit.number - 1), upto, EVERYTHING)
