"""Nothing is counted twice, or dropped, on a guess: how an input stands to the files fed before it."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np

from posterity.core.rows import NO_TIME, Rows
from posterity.core.totals import distinct
from posterity.engine.ingest.feed_records import Checksum, FeedRecord, File, feeds
from posterity.engine.read.block_index import ALWAYS, Selection
from posterity.engine.read.log import EVERYTHING, Log
from posterity.engine.read.views import check_commit
from posterity.engine.write.commit import CommitBuilder, Where
from posterity.errors import ConflictError, InputError, printable
from posterity.options.feeding import FeedOptions
from posterity.readers.source import Source
from posterity.storage.runs import COLUMNS, IDS, NUMBERS, TIMES

_CHOICES = "Pass --overlap=add if these are further observations, or --overlap=replace if they correct those."
_TELLING = 20  # rows, past which another day's file is unlikely to begin with the same ones


class Overlaps:
    """`resumed` is the earlier feed that this one repeats or continues. `alone` says that no other file was named."""

    def __init__(self, log: Log, source: Source, file: File | None, options: FeedOptions, alone: bool) -> None:
        self.log, self.source, self.file, self.before = log, source, file, log.whole()
        self.overlap = options.get("overlap")
        self.conventions = [options.get("date_format"), options.get("decimal"), options.get("encoding")]
        self.feeds = feeds(log) if file or self.overlap == "replace" else []
        near = self._near(file) if file else []
        if file:
            file.digests(size for fed in near for size in self._sizes_to_compare(file, fed))
        self.resumed = next((fed for fed in near if file and self._resumes(file, fed, alone)), None)
        self.others = [fed for fed in self.feeds if fed is not self.resumed] if self.resumed else self.feeds
        self.named = self._named(options.get("commit"))
        self.alike = [fed for fed in near if file and not self.resumed and self._is_alike(file, fed)]
        if self.alike and not self.overlap:
            how = "begins with the bytes of" if self._begins_with(self.alike[0]) else "has changed since it was"
            earlier = f"the file fed in {self._commits(self.alike[:1])}"
            earlier += " with other options" * (self.alike[0].identity != source.identity)
            raise ConflictError(f"{printable(source.name)} {how} {earlier}. {_CHOICES}")
        self._keys, self._since, self._until = np.empty(0, np.int64), ALWAYS[1], ALWAYS[0]

    def _near(self, file: File) -> list[FeedRecord]:
        """The feeds that this file could repeat or continue, which among thousands are usually none."""
        path, size, digest = file.path, file.size, cache(file.digest)
        timed, identified = self.source.timed, self.source.identified
        return [
            fed
            for fed in self.feeds
            if fed.path == path
            or (fed.size == size and fed.digest == digest())
            or not ((timed and fed.timed) or (identified and fed.identified))
        ]

    def _bytes_tell(self, fed: FeedRecord) -> bool:
        """Whether only their bytes can show that two files hold the same observations."""
        source = self.source
        same_sheet = source.identity.get("sheet") == fed.identity.get("sheet")
        return same_sheet and not (source.timed and fed.timed) and not (source.identified and fed.identified)

    def _sizes_to_compare(self, file: File, fed: FeedRecord) -> Iterator[int]:
        if fed.path == file.path or fed.size == file.size:
            yield fed.size
        if self._bytes_tell(fed):
            yield fed.first_size

    def _repeats(self, fed: FeedRecord) -> bool:
        file = self.file
        return bool(
            file and (fed.size, fed.identity) == (file.size, self.source.identity) and file.digest() == fed.digest
        )

    def _begins_with(self, fed: FeedRecord) -> bool:
        return bool(self.file and self.file.begins_with(fed.first_size, fed.first_digest))

    def _resumes(self, file: File, fed: FeedRecord, alone: bool) -> bool:
        same_path = fed.path == file.path
        if self._repeats(fed):
            untouched = same_path and (fed.modified == file.modified or not fed.finished)
            if self.overlap == "add":  # asked for, a file counts again; but not by being run twice, or in a crowd
                known = untouched and (fed.overlap == "add" or not alone or not fed.finished)
            else:
                known = untouched or fed.timed or (same_path and fed.identified)
        else:
            grown = same_path and fed.identity == self.source.identity and file.size > fed.size
            known = grown and file.begins_with(fed.size, fed.digest) and file.breaks_line_at(fed.size)
        if known and self.overlap == "replace" and self._repeats(fed):
            return not fed.retracted_rows(self.log) and self.conventions in (fed.conventions, [None] * 3)
        return known and fed.live_rows(self.log) > 0

    def confirm_resumed(self, read: Checksum) -> None:
        """A grown file's new rows may change how its old ones read: T among Fs, or dates that prove month first."""
        if not (fed := self.resumed) or fed.identified:
            return
        stored = Checksum()
        for each in fed.selections(self.before):
            for rows in self.log.added(each, [COLUMNS, NUMBERS, TIMES]):
                stored.add(rows.by_number())
        if stored.rows == fed.rows and (read.values != stored.values or (read.timed and read.times != stored.times)):
            first, last = (self.log.commit_of(number) for number in (fed.spans[0][0], fed.spans[-1][1]))
            raise ConflictError(
                f"{printable(self.source.name)} has grown, and its earlier rows now read differently from what commit "
                f"{first}{f' and those up to {last}' * (last > first)} stored. Write the new rows like the old, "
                "or retract the old and feed the file again."
            )

    def _is_alike(self, file: File, fed: FeedRecord) -> bool:
        source = self.source
        changed = fed.path == file.path and not source.timed and not source.identified
        alike = self._bytes_tell(fed) and (changed or self._begins_with(fed))
        misread = self.overlap == "replace" and not source.identified and self._repeats(fed)
        return (alike or misread or self._relabels(file, fed)) and fed.live_rows(self.log) > 0

    def _relabels(self, file: File, fed: FeedRecord) -> bool:
        """Whether an earlier feed took the same cells, but labelled them otherwise.

        Keys, times and ids can then no longer show that the observations are the same. Only a whole file under
        another `as_key` or `as_time` is new: tomorrow's may well have today's bytes.
        """
        now, then = self.source.identity, fed.identity
        changed = {name for name, _ in now["columns"].items() ^ then["columns"].items()}
        for name in ("key", "time"):
            if now[f"as_{name}"] != then[f"as_{name}"]:
                if None not in (now[f"as_{name}"], then[f"as_{name}"]) and (
                    file.size <= fed.size or fed.rows < _TELLING
                ):
                    return False
                changed.add(name)
        return (
            bool(changed & {"id"} if self.source.identified else changed & {"key", "time"})
            and "value" not in changed
            and all(now[name] == then[name] for name in ("where", "sheet"))
            and (fed.path == file.path or fed.size == file.size)
            and file.begins_with(fed.size, fed.digest)
        )

    def _named(self, commits: Any) -> list[FeedRecord]:
        if commits is None or commits in ([], ()):
            return []
        if self.overlap != "replace":
            raise InputError("--commit names what --overlap=replace corrects; give both, or neither.")
        found: list[FeedRecord] = []
        for number in commits if isinstance(commits, list | tuple) else [commits]:
            number = int(number) if isinstance(number, str) and number.isdecimal() else number
            commit = self.log.commit(check_commit(self.log, number))
            if not commit.added:
                raise InputError(f"Commit {commit.number} added no observations, so there are none to replace.")
            if (fed := self._feed_of(commit.last_number)) not in found:
                found.append(fed)
        if self.source.identified and any(fed.identified for fed in found):
            raise InputError("With ids, --overlap=replace corrects those ids alone; leave out --commit.")
        return found

    def _feed_of(self, number: int) -> FeedRecord:
        """The feed that added an observation. A commit that came from no file stands as a feed of its own."""
        if fed := next((fed for fed in self.feeds if fed.holds(number)), None):
            return fed
        commit = self.log.commit(self.log.commit_of(number))
        return FeedRecord(
            [[commit.last_number - commit.added + 1, commit.last_number]], identified=self.source.identified
        )

    def _commits(self, found: Sequence[FeedRecord]) -> str:
        return " and ".join(f"commit {n}" for n in sorted(self.log.commit_of(fed.spans[0][0]) for fed in found))

    def _unnamed(self, rows: Rows) -> Any:
        """A mask of the rows that no id accounts for."""
        if self.source.identified and rows.ids is not None:
            return np.asarray(rows.ids.is_null())
        return np.ones(rows.size, bool)

    def _rows(self, within: Selection, fields: Collection[int] = EVERYTHING) -> Iterator[Rows]:
        """Earlier live rows of the input's keys."""
        for rows in self.log.live(within, fields):
            if (rows := rows.take(np.isin(rows.full(rows.keys), self._keys) & self._unnamed(rows))).size:
                yield rows

    def inspect(self, rows: Rows, where: Where) -> None:
        """Refuse rows with no id and an earlier file's key and time; or, for `replace`, note their keys and span."""
        if not self.source.timed or self.overlap == "add" or not (self.others or self.overlap):
            return
        if not (rows := rows.take(unnamed := self._unnamed(rows))).size:
            return
        times = rows.full(rows.times)
        since, until = int(times.min(where=times != NO_TIME, initial=ALWAYS[1])), int(times.max())
        if self.overlap:
            self._keys = distinct(self._keys, rows.keys)
            self._since, self._until = min(self._since, since), max(self._until, until)
            return
        ours = order = None
        for earlier in self.log.live(self.before._replace(since=since, until=until), [NUMBERS, TIMES]):
            if ours is None:
                order = np.argsort(ours := _pairs(rows))
                ours = ours[order]
            assert order is not None
            at = order[np.minimum(ours.searchsorted(_pairs(earlier)), rows.size - 1)]
            same = (rows.keys_at(at) == earlier.keys) & (times[at] == earlier.times)
            for fed, mine in _by_feed(self.others, earlier.numbers[same]):
                raise ConflictError(
                    f"{where(int(np.flatnonzero(unnamed)[at[same][mine].min()]), 'time')}: a row of the file fed in "
                    f"{self._commits([fed])} has the same key and time. {_CHOICES}"
                )

    def replace(self, draft: CommitBuilder) -> None:
        """Once the input's rows are in the draft, retract those that they correct."""
        span, dated = self.before._replace(since=self._since, until=self._until), len(self._keys) > 0
        found = self.named or self._within(span, self.alike.copy())
        if len(found) > 1 and not self.named:
            raise ConflictError(
                f"{printable(self.source.name)} overlaps several feeds: {self._commits(found)}. "
                "Name each one that it corrects with --commit N."
            )
        for fed in found:
            partly = dated and fed.timed and fed not in self.alike
            for each in fed.selections(span if partly else self.before):
                for rows in self._rows(each) if partly else self.log.live(each):
                    draft.retract(rows)
        if not draft.change.retracted and not self.source.identified:
            draft.change.notes.append(f"{printable(self.source.name)} overlaps nothing, so nothing was replaced.")

    def _within(self, span: Selection, found: list[FeedRecord]) -> list[FeedRecord]:
        """Adds the feeds with rows for the input's keys in its span of time; for a frame, earlier frames too."""
        for rows in self._rows(span, [NUMBERS, IDS]) if len(self._keys) else ():
            numbers = rows.numbers
            found += [fed for fed, _ in _by_feed(self.others, numbers) if fed not in found]
            while not self.file and len(found) < 2 and len(numbers := _outside(found, numbers)):
                found.append(self._feed_of(int(numbers[0])))
        return found


def _pairs(rows: Rows) -> Any:
    """Key and time in one integer. Overflow is harmless: a match is confirmed on the two themselves."""
    return rows.full(rows.times) + rows.full(rows.keys).astype(np.int64) * 0x1E3779B97F4A7C15


def _by_feed(candidates: Sequence[FeedRecord], numbers: Any) -> Iterator[tuple[FeedRecord, Any]]:
    """Each feed that added some of these observations, and a mask of which."""
    low, high = (int(numbers.min()), int(numbers.max())) if len(numbers) else (1, 0)
    for fed in candidates:
        masks = [(numbers >= first) & (numbers <= last) for first, last in fed.spans if first <= high and last >= low]
        if masks and (mask := np.logical_or.reduce(masks)).any():
            yield fed, mask


def _outside(found: Sequence[FeedRecord], numbers: Any) -> Any:
    masks = [mask for _, mask in _by_feed(found, numbers)]
    return numbers[~np.logical_or.reduce(masks)] if masks else numbers
