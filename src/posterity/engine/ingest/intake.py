"""One input, as the rules of counting once see it: what is skipped, refused or replaced, and the record that is kept.

Whoever reads the rows (feed.py, or a cluster) calls `begin`, `open_commit`, `inspect` for each piece, and `finish`.
"""

import os
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from posterity.core.names import checked_text
from posterity.engine.ingest.digests import InputDigests, row_hashes
from posterity.engine.ingest.feed_records import FeedRecord, Feeds, Spans, rows_in, within
from posterity.engine.ingest.files import FedFile
from posterity.engine.ingest.memory import ReadingMemory, Remembered
from posterity.engine.ingest.overlaps import CHOICES, Overlaps
from posterity.engine.ingest.rules import FeedMatch, Intent, PrefixMatches, judge, without_last
from posterity.engine.read.log import Log
from posterity.engine.write.chain import CommitInfo
from posterity.engine.write.commit import Change, CommitBuilder, Piece
from posterity.engine.write.writer import Writer
from posterity.errors import ConflictError, counted, printable
from posterity.options.feeding import FeedOptions
from posterity.options.reading import ReadOptions
from posterity.readers.source import Source
from posterity.storage.runs import NUMBERS

_THIS_ONCE = {"as_key", "as_time", "as_value", "as_trials", "rejects", "encoding"}
_CONVENTIONS = ("date_format", "decimal", "encoding")


class Intake:
    """`record` says how the input is read. Only a `file` is known again; a frame may still replace rows."""

    def __init__(self, name: str, record: FeedRecord, file: FedFile | None, options: FeedOptions, alone: bool) -> None:
        self.info = CommitInfo(printable(name), checked_text(options.get("note") or "", "note"))
        self.file, self.options, overlap = file, options, options.get("overlap")
        self.replacing = overlap == "replace"
        self.intent = Intent(overlap == "add", alone, options.get("again", False), bool(options.get("scope")))
        conventions = [None if (each := options.get(name)) is None else str(each) for name in _CONVENTIONS]
        self.record = replace(record, added=self.intent.add, conventions=conventions)
        if file:
            self.record = replace(self.record, path=file.path, size=file.size, modified=file.modified)
        self.prefix_feed: FeedRecord | None = None
        """The feed whose rows are the input's first, which are `skipped`."""
        self.skipped = 0
        self._match: FeedMatch | None = None
        self._begun: set[str] = set()
        """The names of the records whose bytes the file begins with."""

    @staticmethod
    def of(source: Source, file: FedFile | None, options: FeedOptions, alone: bool) -> Intake:
        record = FeedRecord.read_by(source.identity, source.timed, source.identified)
        return Intake(source.name, record, file, options, alone)

    def begin(self, log: Log) -> None:
        self._log, self._feeds = log, Feeds(log) if self.file or self.options.get("overlap") else None
        self.earlier = list(self._feeds or ()) if self.file else []
        self.survey = self.record.survey(self.earlier)
        self._last_here = self._latest_at_path(self.earlier)
        self.overlaps = self._overlaps([])

    def _overlaps(self, known: Spans) -> Overlaps | None:
        return Overlaps(self._log, self._feeds, self.record, known, self.options) if self._feeds else None

    def _latest_at_path(self, records: list[FeedRecord]) -> FeedRecord | None:
        new = self.record
        here = (old for old in reversed(records) if old.path == new.path)
        return next((old for old in here if old.shares_values(new) and old.labels == new.labels), None)

    # Before the rows are added

    def untouched(self) -> FeedRecord | None:
        """The path's last feed, if the same bytes read the same way must give its rows. Nothing is parsed."""
        old, new = self._last_here, self.record
        if not (self.file and old) or self.intent.again or (old.size, old.reading) != (new.size, new.reading):
            return None
        if any(new.conventions) and new.conventions != old.conventions:
            return None
        if (new.plain and old.modified != new.modified) or (self.intent.add and self.intent.alone and old.copy):
            return None
        return old if self.file.begins_with(old.size, old.checksum) else None

    def sizes_to_compare(self) -> list[int]:
        return [self.record.size, *(old.size for old in self.earlier if old.path == self.record.path)]

    def may_repeat(self, first_time: int | None) -> bool:
        """Whether a file whose first row has this time could begin with an earlier feed's rows."""
        new = self.record
        if first_time is None:
            return any(old.path == new.path or (not new.plain and old.id_column) or new.timed for old in self.earlier)
        return any(old.meets(first_time, first_time) or (old.path, old.rows) == (new.path, 1) for old in self.earlier)

    def judge_ahead(self) -> int:
        """Once the whole file has been surveyed, and before any row is added: how many to skip."""
        assert self._feeds
        match = self._match = self._judge(surveyed_ahead=True)
        known = self._feeds.spans(match.prefix_feed)
        snapshot = self.intent.scoped and self.record.id_column and not match.same  # each id must be seen
        if not (self.intent.again or snapshot):
            self.prefix_feed, self.skipped = match.prefix_feed, match.shared
        elif self.replacing:
            known = []
            if match.prefix_feed:
                self._match = match._replace(ambiguous_feeds=[*match.ambiguous_feeds, match.prefix_feed])
        else:
            repeated = (old for old in self.earlier if self.survey.digests.at.get(old.rows) == old.digest)
            known += [span for old in repeated for span in old.spans]
        self.overlaps = self._overlaps(known)
        return self.skipped

    def _judge(self, surveyed_ahead: bool) -> FeedMatch:
        """Apply the rules, and refuse an input that is in doubt unless the options say what it is."""
        file, new, digests = self.file, self.record.surveyed(self.survey), self.survey.digests.at
        if not (file and new.rows):
            return FeedMatch()
        cut_short = [
            old
            for old in self.earlier
            if surveyed_ahead and old.open_line and old.size < new.size and old.reading == new.reading
            if digests.get(old.rows - 1) == without_last(old)
        ]
        near = [old for old in self.earlier if old.path == new.path or old.size == new.size] + cut_short
        file.checksums(old.size for old in near)
        self._begun = {old.name for old in near if old.size and file.begins_with(old.size, old.checksum)}
        continued = {old.name for old in cut_short if old.name in self._begun and file.in_mid_line(old.size)}
        earlier = self.earlier if surveyed_ahead or not new.time_column else near  # of thousands, few can matter
        match = judge(new, self.survey, earlier, self.intent, PrefixMatches(self._begun, continued))
        if match.ambiguous_feeds and not self.options.get("overlap"):
            raise ConflictError(self._refusal(new, match.ambiguous_feeds[-1]))
        return match

    def _refusal(self, new: FeedRecord, old: FeedRecord) -> str:
        name, earlier = self.info.source, f"the file fed in {self._commit_of(old)}"
        begun, alike = old.name in self._begun, old.reading == new.reading
        if begun and alike and old.size < new.size and old.path == new.path:
            advice = "Write the new rows like the old, or pass --overlap=replace to read them all the new way."
            return f"{name} has grown, and its earlier rows now read differently from {earlier}. {advice}"
        if begun and not (alike and old.conventions == new.conventions):
            return f"{name} {'is' if old.size == new.size else 'goes on from'} {earlier} with other options. {CHOICES}"
        if old.path != new.path:
            return f"{name} begins with the rows of {earlier}. {CHOICES}"
        if (old.rows, old.digest, old.added) == (new.rows, new.digest, True):
            advice = "Pass --again if these are further observations, or --overlap=add if they are the same."
            return f"{name} has been written again, with the rows of {earlier}. {advice}"
        return f"{name} has changed since it was {earlier}. {CHOICES}"

    def _commit_of(self, record: FeedRecord) -> str:
        """Names the last commit that added rows of a feed."""
        spans = self._feeds.spans(record) if self._feeds else []
        return f"commit {self._log.commit_of(max(spans)[1])}" if spans else "an earlier commit"

    @property
    def half_line(self) -> bool:
        """Whether the last row of the prefix feed was read from a line that was still being written."""
        return bool(self.prefix_feed and self.skipped < self.prefix_feed.rows)

    def open_commit(self, writer: Writer) -> CommitBuilder:
        """The commit for the input's rows, which starts by retracting any half-written line that they correct."""
        builder = writer.begin(self.info, self.replacing, self.intent.again)
        if not (self.half_line and self.prefix_feed and self._feeds):
            return builder
        spans = next((old.spans for old in self._feeds.lineage(self.prefix_feed) if old.spans), [])
        for last in rows_in(builder.log, [[end, end] for _, end in spans[-1:]], self.prefix_feed.timed):
            if (
                int(row_hashes(last)[0]) == self.prefix_feed.last_hash
            ):  # else it was skipped for its id, or has been purged
                for rows in builder.log.numbered(np.asarray(last.numbers)):
                    builder.retract(rows)
        return builder

    # As they are added, and after

    def may_clash(self, since: int, until: int) -> bool:
        return bool(self.overlaps and self.overlaps.overlapping_spans(since, until, all_named=False))

    def inspect(self, piece: Piece) -> None:
        if self.overlaps and (self.file or self.replacing):
            self.overlaps.inspect(piece)

    def finish(self, builder: CommitBuilder, missing: int, rejected: int) -> Change:
        """Retract what the input replaces, finish its commit, and keep its record."""
        log, first, name = self._log, builder.base.last_number + 1, self.info.source
        match = self._match or self._judge(surveyed_ahead=False)
        new = self.record = replace(self.record.surveyed(self.survey), missing=missing, rejected=rejected)
        same = match.same and not self.intent.again
        replacing = self.replacing and not same
        if self.overlaps and replacing:
            builder.flush()
            reread = [old for old in match.ambiguous_feeds if old.name in self._begun]
            for rows in log.numbered(self.overlaps.replaced(name, new, match, reread)):
                builder.retract(rows)
            builder.change.notes += self.overlaps.notes
        change, prefix_feed = builder.finish(), self.prefix_feed
        if same and prefix_feed:
            change = self.nothing_new(prefix_feed)
        elif prefix_feed:
            change.duplicates += self.skipped if new.id_column else 0
            if prefix_feed.path != new.path:
                skipped = f"{counted(self.skipped, 'row')} of {self._commit_of(prefix_feed)}"
                change.notes.append(f"{name} begins with the {skipped}, so only the rest were added.")
        if replacing and not (change.retracted or new.id_column):
            change.notes.append(f"{name} overlaps nothing, so nothing was replaced.")
        change.missing = max(missing - (prefix_feed.missing if prefix_feed else 0), 0)
        change.rejected = max(rejected - (prefix_feed.rejected if prefix_feed else 0), 0)
        if self.file and new.rows:
            self.file.confirm()
            self.record = replace(new, checksum=self.file.checksum(), open_line=self.file.in_mid_line(new.size))
            self._save(log, self.record, first)
        return change

    def nothing_new(self, old: FeedRecord) -> Change:
        """For an input with the rows of an earlier feed (rule 1)."""
        assert self._feeds
        log, spans, note = self._log, self._feeds.spans(old), f"{self.info.source} was fed before"
        note += f", in {self._commit_of(old)}, so nothing was added."
        if spans and log.head.all_retracted:
            hull = log.whole()._replace(first=min(spans)[0], last=max(spans)[1])
            copies = log.read(log.block_index.touched(hull, retracted_after=0), hull, [NUMBERS])
            if gone := sum(int(within(spans, rows.numbers).sum()) for rows in copies):
                advice = "--again" if old.id_column or gone >= old.rows else "--again and --overlap=replace"
                note += f" Of its rows, {gone:,} have since been retracted or replaced. To restore them, pass {advice}."
        return Change(duplicates=old.rows if old.id_column else 0, notes=[note])

    def _save(self, log: Log, new: FeedRecord, first: int) -> FeedRecord:
        """Keep the record of an input whose own rows are those from the number `first` on."""
        prefix_feed, last = self.prefix_feed, log.head.last_number
        if prefix_feed and new.rows == self.skipped:
            new = replace(
                new, copy=prefix_feed.copy or prefix_feed.path != new.path, added=new.added or prefix_feed.added
            )
        spans = [[first, last]] if first <= last else []
        return Feeds(log).save(
            replace(new, spans=spans, parent=prefix_feed.name if prefix_feed else None, inherited=self.skipped)
        )

    def record_part(self, log: Log, survey: InputDigests, first: int) -> None:
        """After a rehearsal: record the rows surveyed so far as a file that will grow, so that the feed can resume."""
        if self.file:
            part = replace(self.record.surveyed(survey), name=os.urandom(12).hex())
            if part.rows < self.record.rows:
                part = replace(part, size=0, checksum="", open_line=False, missing=0, rejected=0)
            self.prefix_feed = self._last_here = self._save(log, part, first)
            self.skipped = part.rows

    def rivalled(self, log: Log) -> bool:
        """Whether someone else has fed this file since this feed last wrote."""
        self._feeds = Feeds(log) if self.file else None
        return self._latest_at_path(list(self._feeds or ())) != self._last_here

    def remember(self, log: Log, change: Change, memory: Callable[[], Remembered]) -> None:
        """Keep the reading options for the next feed, if this one named any that last, or stored a file."""
        named = self.options.keys() & ReadOptions.__annotations__.keys()
        if named - _THIS_ONCE or (change.commit and (self.file or named)):
            ReadingMemory().keep(log, memory())
