"""Copying commits from one log to another: `merge` between stores, `replay --into` another model, and `purge`."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
lazy import pyarrow as pa
lazy import pyarrow.compute as pc

from posterity.core import progress
from posterity.core.arrays import holds
from posterity.core.rows import Rows
from posterity.core.types import Ints, Mask
from posterity.engine.ingest.feed_records import as_spans, numbers_in, rows_in
from posterity.engine.ledger import Ledger
from posterity.engine.merge import conflicts
from posterity.engine.merge.pairing import Pairing, is_live
from posterity.engine.read.block_index import Selection
from posterity.engine.read.log import Log
from posterity.engine.write import dedupe, erased
from posterity.engine.write.chain import CommitInfo
from posterity.engine.write.commit import Change, Piece
from posterity.engine.write.writer import Writer
from posterity.errors import PosterityError, quoted
from posterity.models import Model
from posterity.storage import streams
from posterity.storage.commits import Commit
from posterity.storage.database import Database


class Copy:
    """Applies the commits of `theirs` that a writer's stream lacks, each without the rows that it has already.

    Commits are known by their ids; numbers are each log's own. Given `is_kept`, only those rows are copied.
    """

    def __init__(self, theirs: Log, writer: Writer, is_kept: Callable[[Rows], Mask] | None = None) -> None:
        self.theirs, self.ours, self._writer, self._is_kept = theirs, writer.log, writer, is_kept
        self._fresh = self.ours.head.number == 0
        self._pairing = Pairing(theirs, self.ours)
        self.local, self._commits = self._pairing.local, self._pairing.held

    def run(self, through: int) -> Change:
        theirs, total = self.theirs, Change()
        conflicts.check(self._pairing)
        for commit in theirs.tables.commits(1, through):
            if commit.number not in self._commits:
                total.absorb(self._apply(commit))
                self._commits[commit.number] = self.ours.head.number
                progress.advance(f"Copying {theirs.ledger.name}", commit.number / through)
        total.notes += self._copy_bookkeeping(theirs.commit(through).last_number)
        return total

    def gather(self, selection: Selection, info: CommitInfo) -> Change:
        """Copy a view's live rows to a new stream as one commit. What was left out is still known, and stays out."""
        builder, added = self._writer.begin(info), [np.empty(0, np.int64)]
        for rows in self.theirs.live(selection):
            builder.add(piece_of(self.theirs, rows, self.ours.model))
            added.append(np.sort(rows.numbers))
        change = builder.finish()
        self._place(np.concatenate(added), 1, change)
        self._commits[selection.commit] = self.ours.head.number
        change.notes += self._copy_bookkeeping(selection.last)
        return change

    def _copy_bookkeeping(self, last_number: int) -> list[str]:
        """What keeps their observations up to a number from being counted again, and their tags. Gives any notes."""
        self._copy_feeds(last_number)
        for kind in ("reading", erased.KIND):
            held = self.ours.tables.metadata_of(kind)
            for name, value in self.theirs.tables.metadata_of(kind).items():
                if name not in held:
                    self.ours.tables.remember(kind, name, value)
        self.ours.cache.erased = None
        return [*self._copy_tags(), *self._copy_positions(last_number)]

    def _apply(self, commit: Commit) -> Change:
        theirs, ours, local = self.theirs, self.ours, self.local
        # A stream that starts as a copy keeps its times; otherwise --as-of must still tell what this store held when.
        info, first = CommitInfo.of(commit, keep_time=self._fresh), ours.head.last_number + 1
        gone, added = local[conflicts.retracted_by(theirs, commit)], [np.empty(0, np.int64)]
        known = int(np.count_nonzero(local[commit.last_number - commit.added + 1 : commit.last_number + 1] > 0))

        def lacking() -> Iterator[Piece]:
            for rows in theirs.rows_of(commit):
                if (rows := rows.take(self._is_lacking(rows, gone))).size:
                    added.append(np.sort(rows.numbers))
                    yield piece_of(theirs, rows, ours.model)

        if commit.added == 1 and not commit.retracted:  # which the writer can commit without arrays
            change = self._writer.commit(info, list(lacking()), again=True)
        else:
            builder = self._writer.begin(info, again=True)
            for rows in ours.numbered(gone[gone > 0]):
                builder.retract(rows)
            for piece in lacking():
                builder.add(piece)
            change = builder.finish()
        self._place(np.concatenate(added), first, change)
        change.duplicates += known
        return change

    def _is_lacking(self, rows: Rows, leaving: Ints) -> Mask:
        """Which of their rows to add, in a commit that retracts some of ours."""
        theirs, ours = self.theirs, self.ours
        lacking: Mask = self.local[rows.numbers] == 0
        if self._fresh:
            return self._is_kept(rows) if self._is_kept else lacking
        # What we purged stays out. But if they know of that purge and have the row anyway, it was fed with --again.
        lacking &= ~erased.is_erased(ours, rows) | erased.is_erased(theirs, rows)
        if rows.ids is None:
            return lacking
        if (dead := lacking & ~is_live(theirs, rows.numbers)).any():  # what they took back can't conflict with ours
            holders = dedupe.holding(ours, rows.take(dead).ids.drop_null())
            taken = [rows.ids[:0], *(each.take(~np.isin(each.numbers, leaving)).ids for each in holders)]
            lacking &= ~(dead & holds(pc.is_in(rows.ids, value_set=pa.concat_arrays(taken), skip_nulls=True)))
        return lacking

    def _place(self, numbers: Ints, first: int, change: Change) -> None:
        """Note where their rows went. Those that were skipped for their ids are where those ids are."""
        if change.duplicates:
            for rows in rows_in(self.theirs, as_spans(numbers)):
                for held in dedupe.holding(self.ours, rows.ids.drop_null()) if rows.ids is not None else ():
                    held = held.take(held.numbers < first)
                    self.local[rows.numbers[np.asarray(pc.index_in(held.ids, value_set=rows.ids))]] = held.numbers
            numbers = numbers[self.local[numbers] == 0]
        self.local[numbers] = np.arange(first, first + change.added)

    def _copy_feeds(self, last_number: int) -> None:
        feeds = self._pairing.our_feeds
        for record in self._pairing.their_feeds:
            begun = not record.spans or record.spans[0][0] <= last_number
            if begun and (not record.parent or record.parent in feeds.records) and record.name not in feeds.records:
                numbers = self.local[numbers_in(record.spans)]
                spans, merged = as_spans(numbers[numbers > 0]), record.merged or not self._fresh
                erased_rows = record.erased + int((numbers <= 0).sum()) * (not record.id_column)
                feeds.save(replace(record, spans=spans, merged=merged, erased=erased_rows))

    def _copy_tags(self) -> Iterator[str]:
        ours, tags = self.ours, self.ours.tables.metadata_of("tag")
        for name, number in self.theirs.tables.metadata_of("tag").items():
            if (local := self._commits.get(number) if number else 0) is None:
                continue
            if name not in tags:
                ours.tables.remember("tag", name, local)
            elif tags[name] != local:
                yield f"Both stores have a tag {quoted(name)} in stream {quoted(ours.ledger.name)}; this one's is kept."

    def _copy_positions(self, last_number: int) -> Iterator[str]:
        """A consumer goes on from the further of two places at one broker, with what was set aside after ours."""
        ours, stream = self.ours.tables, quoted(self.ours.ledger.name)
        held, rejects = ours.metadata_of("position"), self.theirs.tables.metadata_of("rejected")
        uncopied = {
            each.source for each in self._pairing.their_commits if each.added and each.last_number > last_number
        }
        for name, position in self.theirs.tables.metadata_of("position").items():
            mine = held.get(name, position | {"id": []})
            if any(source.startswith(f"{position['url']} ") for source in uncopied):
                yield (
                    f"Stream {stream} lacks the later entries of {quoted(name)}, so it has no place there: "
                    "consuming into it would read the earlier ones again."
                )
            elif mine["url"] != position["url"]:
                yield f"The stores consumed {quoted(name)} at different addresses; stream {stream} keeps its own place."
            else:
                if position["id"] > mine["id"]:
                    ours.remember("position", name, position)
                for label, (source, entry, *rest) in rejects.items():
                    if source == name and [int(part) for part in entry.split("-")] > mine["id"]:
                        ours.remember("rejected", label, [source, entry, *rest])


def piece_of(log: Log, rows: Rows, model: Model) -> Piece:
    """A log's rows in order of arrival, as a stream with this model takes them."""
    rows = rows.by_number()
    if rows.size > log.head.key_count // 4 > 100:
        keys, names = rows.keys, log.arrow_names()
    elif rows.size == 1:
        keys, names = 0, [log.names()[rows.full(rows.keys)[0]]]
    else:
        codes, keys = np.unique(rows.full(rows.keys), return_inverse=True)
        names = list(map(log.names().__getitem__, codes.tolist()))
    adopted = rows if model == log.model else model.adopt(rows, log.model)

    def where(at: int, name: str) -> str:
        text = rows.ids[at].as_py() if name == "id" else log.model.columns[0].show(rows.full(rows.columns["value"])[at])
        place = f"{quoted(log.ledger.database.name)}, stream {quoted(log.ledger.name)}"
        return f"{place}, observation {rows.numbers[at]}: the {name} {quoted(text)}"

    return Piece(replace(adopted, keys=keys, names=names, times=rows.times, ids=rows.ids), where)


def merge(ours: Database, theirs: Database) -> Change:
    """Apply the commits of every stream of another store that this one lacks: all of them, or none."""
    total = Change()
    try:
        with theirs.read() as there, ours.write() as here:
            for row in sorted(streams.everything(there), key=lambda row: row.name):  # one order of locks for all
                log = Ledger.of(theirs, row).log(there)
                ours.lock(here, row.name)
                zone = None if streams.named(here, row.name) else row.timezone
                with Writer(Ledger(ours, row.name, log.model, zone), here) as writer:
                    total.absorb(Copy(log, writer).run(log.head.number))
    except PosterityError as error:
        raise error.reworded(after="Nothing was merged.") from None
    return total
