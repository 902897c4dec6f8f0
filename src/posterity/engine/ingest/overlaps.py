"""An input's rows beside the log's: which have a key and time in common, and which `--overlap=replace` retracts."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from posterity.core import clock
from posterity.core.lists import as_list
from posterity.core.rows import NO_TIME, Rows
from posterity.core.totals import distinct
from posterity.core.types import Ints, Mask
from posterity.engine.ingest.digests import as_read, row_hashes, span_of
from posterity.engine.ingest.feed_records import FeedRecord, Feeds, Spans, within
from posterity.engine.ingest.rules import FeedMatch
from posterity.engine.read.block_index import ALWAYS
from posterity.engine.read.log import Log
from posterity.engine.read.views import check_commit
from posterity.engine.write.commit import Piece
from posterity.engine.write.dedupe import has_id
from posterity.errors import ConflictError, InputError, counted
from posterity.models.units import UNIT
from posterity.options.feeding import FeedOptions
from posterity.storage import ids
from posterity.storage.commits import Commit
from posterity.storage.runs import COLUMNS, IDS, NUMBERS, TIMES

CHOICES = "Pass --overlap=add if these are further observations, or --overlap=replace if they correct those."
_NONE: Ints = np.empty(0, np.int64)


class ReplaceCandidate(NamedTuple):
    """A feed that may be corrected: its latest record, the numbers of its live rows, and which are in each scope."""

    record: FeedRecord
    numbers: Ints
    scopes: dict[str, Mask]
    named_by_ids: bool
    """Whether it holds any of the input's ids."""


class Overlaps:
    """Show it the rows that an input adds. `repeated_spans` hold the rows that the input is known to repeat."""

    def __init__(self, log: Log, feeds: Feeds, new: FeedRecord, repeated_spans: Spans, options: FeedOptions) -> None:
        self.log, self.feeds, self.new, self.repeated_spans, self.options = log, feeds, new, repeated_spans, options
        self.before = log.whole()
        self._until, self._since = ALWAYS
        self._keys = self._ids = np.empty(0, np.uint64)
        self._clashes = _NONE
        self.notes: list[str] = []

    def overlapping_spans(self, since: int, until: int, all_named: bool) -> Spans:
        """Where the files' rows are that could share a time with some rows, which may all have ids."""
        if self.options.get("overlap") == "add" or not (self.new.timed and self.new.path):
            return []
        found = (old for old in self.feeds if old.timed and old.meets(since, until))
        spans = (span for old in found if not (all_named and old.id_column) for span in old.spans)
        known = set(map(tuple, self.repeated_spans))
        return [span for span in spans if tuple(span) not in known]

    def inspect(self, piece: Piece) -> None:
        """Rule 5: refuse a row with the key, time and unit of an earlier file's, unless both have ids."""
        if not (rows := piece.rows).size:
            return
        since, until = span_of(rows)
        if replacing := self.options.get("overlap") == "replace":
            self._since, self._until = min(self._since, since), max(self._until, until)
            self._keys = distinct(self._keys, _key_hashes(rows))
            if rows.ids is not None and self.options.get("scope"):
                self._ids = distinct(self._ids, ids.hashes_of(rows.ids.drop_null()))
        named = has_id(rows)
        if spans := self.overlapping_spans(since, until, bool(named.all())):
            for at, numbers in self._clashing(rows, named, spans):
                if not replacing:
                    earlier = f"a row of the file fed in commit {self.log.commit_of(int(numbers[at.argmin()]))}"
                    cell = piece.where(int(at.min()), "time")
                    raise ConflictError(f"{cell}: {earlier} has the same key and time. {CHOICES}")
                self._clashes = np.append(self._clashes, numbers)

    def _clashing(self, rows: Rows, named: Mask, spans: Spans) -> Iterator[tuple[Ints, Ints]]:
        """The positions of some of these rows, and the numbers of live rows in the spans that they clash with."""
        since, until = span_of(rows)
        near = self.before._replace(first=min(spans)[0], since=since, until=until)
        ours = order = None
        for stored in self.log.live(near, [NUMBERS, TIMES, IDS, *([COLUMNS] if UNIT.name in rows.columns else [])]):
            stored = stored.take(within(spans, stored.numbers) & ~within(self.repeated_spans, stored.numbers))
            if ours is None or order is None:
                ours = _event_hashes(rows)
                ours = ours[order := np.lexsort((named, ours))]  # of equal rows, one without an id is found first
            theirs = _event_hashes(as_read(self.log, stored))
            at = np.minimum(ours.searchsorted(theirs), rows.size - 1)
            if (clash := (ours[at] == theirs) & ~(named[order[at]] & has_id(stored))).any():
                yield order[at[clash]], stored.numbers[clash]

    def replaced(self, name: str, new: FeedRecord, match: FeedMatch, reread: Sequence[FeedRecord]) -> Ints:
        """Once all the rows have been shown, the numbers of those that they correct. `name` is for messages."""
        if (
            (prefix_feed := match.prefix_feed)
            and self.repeated_spans
            and prefix_feed.until < self._since <= self._until
        ):
            self._since = prefix_feed.until + 1  # a row that is gone from just after those skipped is in the span too
        targets = self._named() or self._overlapped(name, match.ambiguous_feeds, reread)
        scopes = [self.options.get("scope") or self._default_scope(new, target, reread) for target in targets]
        if None in scopes:
            counts = {each: self._in_scope(targets, [each] * len(targets)) for each in ("keys", "span", "all")}
            raise ConflictError(
                f"{name} could replace more or fewer rows of {self._commits(targets)}. Pass --scope=keys for those of "
                f"its own keys in its span of time ({len(counts['keys']):,}), --scope=span for every key's in that "
                f"span ({len(counts['span']):,}), or --scope=all for all of them ({len(counts['all']):,})."
            )
        numbers = self._in_scope(targets, scopes)
        elsewhere = [each for each in targets if each.record.path != new.path and not each.named_by_ids]
        left = np.setdiff1d(self._in_scope(elsewhere, ["all"] * len(elsewhere)), numbers)
        if len(left) and not self.options.get("scope"):
            self.notes.append(
                f"Outside the span of time of {name}, and so still counted: {counted(len(left), 'row')} of "
                f"{self._commits(elsewhere)}. If it replaces all of that feed, `retract --commit` takes those back."
            )
        if prefix_feed and self.repeated_spans and len(numbers):
            skipped = self.before._replace(numbers=numbers, since=prefix_feed.since, until=prefix_feed.until)
            if sum(rows.size for rows in self._live(self.repeated_spans)) < match.shared and any(
                self.log.live(skipped, ())
            ):
                raise ConflictError(
                    f"{name} begins with rows that were fed before and have since been retracted or replaced, so it "
                    f"would leave a gap in {self._commits(targets)}. Pass --again too, to feed all of its rows."
                )
        return numbers

    @staticmethod
    def _in_scope(targets: list[ReplaceCandidate], scopes: Sequence[str | None]) -> Ints:
        chosen = (each.numbers[each.scopes[scope or ""]] for each, scope in zip(targets, scopes, strict=True))
        return np.asarray(distinct(_NONE, *chosen), np.int64)

    def _default_scope(self, new: FeedRecord, target: ReplaceCandidate, reread: Sequence[FeedRecord]) -> str | None:
        """The first case that fits; None asks the user.

        no times, the same bytes, or a --commit with no row in the span   all
        another path                                                      keys, if span would be the same rows
        the same path, reaching a later time (a moving window)            span
        the same path, beginning on the same date (a mended file)         all; also if every scope is the same rows
        """
        old, (keys, span, _) = target.record, (mask.sum() for mask in target.scopes.values())
        if not (new.timed and old.timed) or old in reread or (self.options.get("commit") and not span):
            return "all"
        if not new.path or old.path != new.path:
            return "keys" if keys == span else None
        if new.until > old.until:
            return "span"
        first_days = clock.periods(np.array([old.since, new.since]), "day", self.log.ledger.timezone)
        return "all" if first_days[0] == first_days[1] or keys == len(target.numbers) else None

    def _named(self) -> list[ReplaceCandidate]:
        """The feeds that `--commit` names. A commit that came from no file stands as a feed of its own."""
        targets: list[ReplaceCandidate] = []
        for number in as_list(self.options.get("commit") or []):
            commit = self._stored_commit(check_commit(self.log, number))
            if not commit.added:
                raise InputError(f"Commit {commit.number} added no observations, so there are none to replace.")
            last = np.array([commit.last_number])
            holders = [old for old in self._latest() if within(self.feeds.spans(old), last)[0]]
            if self.new.id_column and any(old.id_column for old in holders) and not self.options.get("scope"):
                raise InputError(
                    "With ids, --overlap=replace corrects those ids alone. Leave out --commit, or add --scope."
                )
            here = [old for old in holders if old.path == self.new.path]
            targets += map(self._target, here[-1:] or holders or [self._unrecorded(commit.number)])
        return targets

    def _overlapped(
        self, name: str, ambiguous_feeds: Sequence[FeedRecord], reread: Sequence[FeedRecord]
    ) -> list[ReplaceCandidate]:
        """The one feed that the input overlaps; with ids, also each feed that holds some of them.

        if the input                                    the candidates are the feeds
        is in doubt by its path or first rows           that it is in doubt of, and those whose rows it clashes with
        has ids that feeds hold, or ids and no --scope  whose rows it clashes with
        is any other                                    with its keys in its span; else, by --scope, with any rows there
        """
        suspects = [target for old in ambiguous_feeds if len((target := self._target(old)).numbers)]
        found = [each for each in suspects if each.scopes["span"].any() or each.record in reread] or suspects[-1:]
        near = [old for old in self._latest() if old not in ambiguous_feeds and self._is_near(old)]
        others = [*map(self._target, near), *(() if self.new.path else self._frames())]
        by_ids = [target for target in (*found, *others) if target.named_by_ids]
        if found or by_ids or (self.new.id_column and not self.options.get("scope")):  # a span alone is not enough
            clashes = np.setdiff1d(self._clashes, self._in_scope(found, ["all"] * len(found)))
            found += [target for target in others if np.isin(clashes, target.numbers).any()]
        else:
            others = [target for target in others if self.new.timed and target.record.timed]
            found = [target for target in others if target.scopes["keys"].any()]
            if not found and self.options.get("scope") in ("span", "all"):
                found = [target for target in others if target.scopes["span"].any()]
        # Records of one file that grew, or that two stores were given, hold the same rows.
        found = [target for target in found if not target.named_by_ids]
        found.sort(key=lambda target: (target.scopes["span"].sum(), target.record.serial), reverse=True)
        if any(not np.isin(each.numbers[each.scopes["span"]], found[0].numbers).all() for each in found[1:]):
            raise ConflictError(
                f"{name} overlaps several feeds: {self._commits(found)}. Name each that it corrects with --commit N."
            )
        return found[:1] + by_ids

    def _is_near(self, old: FeedRecord) -> bool:
        if self.new.id_column and old.id_column and self.options.get("scope") and not (self.new.timed and old.timed):
            return True
        return self.new.timed and old.timed and old.meets(self._since, self._until)

    def _latest(self) -> list[FeedRecord]:
        """The records that no later one at their path has grown from."""
        grown = {(old.parent, old.path) for old in self.feeds}
        return [old for old in self.feeds if (old.name, old.path) not in grown]

    def _frames(self) -> Iterator[ReplaceCandidate]:
        """The first few commits that came from no file, and have rows for the input's keys in its span."""
        filed, numbers = [span for old in self.feeds for span in old.spans], _NONE
        for rows in self.log.live(self.before._replace(since=self._since, until=self._until), [NUMBERS, IDS]):
            keyed = np.isin(_key_hashes(as_read(self.log, rows)), self._keys) & self._is_replaceable(rows)
            numbers = np.append(numbers, rows.numbers[keyed & ~within(filed, rows.numbers)])
        return (self._target(self._unrecorded(each)) for each in distinct(self.log.commits_of(numbers))[:12].tolist())

    def _stored_commit(self, number: int) -> Commit:
        """Not `log.commit`, whose head by now counts the input's rows too."""
        return next(self.log.tables.commits(number, number))

    def _unrecorded(self, number: int) -> FeedRecord:
        commit = self._stored_commit(number)
        return FeedRecord(spans=[[commit.last_number - commit.added + 1, commit.last_number]], timed=True)

    def _live(self, spans: Spans) -> Iterator[Rows]:
        if spans:
            hull = self.before._replace(first=min(spans)[0], last=max(last for _, last in spans))
            for rows in self.log.live(hull, [NUMBERS, TIMES, IDS]):
                yield rows.take(within(spans, rows.numbers))

    def _is_replaceable(self, rows: Rows) -> Mask:
        """Where both have ids, those alone decide; but `--scope` takes the rows whose ids the input lacks."""
        if rows.ids is None or not self.new.id_column:
            return np.ones(rows.size, bool)
        spared = np.isin(ids.hashes_of(rows.ids), self._ids) if self.options.get("scope") else True
        return ~(has_id(rows) & spared)

    def _target(self, record: FeedRecord) -> ReplaceCandidate:
        numbers, in_span, keyed, named_by_ids = [_NONE], [_NONE > 0], [_NONE > 0], False
        for rows in self._live(self.feeds.spans(record)):
            replaceable = self._is_replaceable(rows)
            named_by_ids |= bool(self.options.get("scope")) and not replaceable.all()
            rows = rows.take(replaceable & ~within(self.repeated_spans, rows.numbers))
            times = rows.full(rows.times)
            numbers.append(rows.numbers)
            in_span.append((times >= self._since) & (times <= self._until) | (not (self.new.timed and record.timed)))
            keyed.append(np.isin(_key_hashes(as_read(self.log, rows)), self._keys))
        span = np.concatenate(in_span)
        scopes = {"keys": span & np.concatenate(keyed), "span": span, "all": np.ones(len(span), bool)}
        return ReplaceCandidate(record, np.concatenate(numbers), scopes, named_by_ids)

    def _commits(self, targets: Sequence[ReplaceCandidate]) -> str:
        numbers = {self.log.commit_of(int(each.numbers.max())) for each in targets if len(each.numbers)}
        return " and ".join(f"commit {number}" for number in sorted(numbers))


def _key_hashes(rows: Rows) -> ids.Hashes:
    return row_hashes(replace(rows, columns={}, ids=None, times=NO_TIME))


def _event_hashes(rows: Rows) -> ids.Hashes:
    return row_hashes(replace(rows, columns={UNIT.name: rows.columns.get(UNIT.name)}, ids=None))
