"""Counted once: how an input stands to the feeds before it. docs/repeats.md has the rules by these numbers.

Nothing here reads a file or the store. Rule 3 (ids) is in write/dedupe.py, and the half of rule 5 that compares rows
one by one is in overlaps.py.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from posterity.engine.ingest.digests import InputDigests
from posterity.engine.ingest.feed_records import FeedRecord


class Intent(NamedTuple):
    """What the caller's options say of the input."""

    add: bool = False
    alone: bool = True
    """Whether no other file was named with it."""
    again: bool = False
    scoped: bool = False
    """Whether rows are to be replaced, ids or not."""


class PrefixMatches(NamedTuple):
    """The names of the records whose bytes a file begins with, and of those whose last line it goes on with."""

    begun: Collection[str] = ()
    continued: Collection[str] = ()


class FeedMatch(NamedTuple):
    """An input is the `same` as a feed; or it has grown from one, or is new, and in either case may be in doubt."""

    same: bool = False
    prefix_feed: FeedRecord | None = None
    """The earlier feed whose rows the input begins with."""
    shared: int = 0
    """How many: all of them, or all but a half-written last line."""
    ambiguous_feeds: Sequence[FeedRecord] = ()
    """The feeds that the other rows may repeat, oldest first."""


def judge(
    new: FeedRecord, survey: InputDigests, earlier: Sequence[FeedRecord], intent: Intent, seen: PrefixMatches
) -> FeedMatch:
    """Judge an input, given as its record and the survey of its rows, against earlier feeds, oldest first."""
    history = [old for old in earlier if old.path == new.path and old.shares_values(new)]
    matches = [(shared, old) for old in earlier if (shared := _shared_rows(new, survey, old, seen)) is not None]
    matches.sort(key=lambda match: (match[0], match[1].rows, match[1].path == new.path, match[1].serial), reverse=True)
    shared, prefix_feed = next(
        (match for match in matches if _are_same_observations(new, match[1], history, intent, seen)), (0, None)
    )
    if prefix_feed and shared == prefix_feed.rows == new.rows:
        return FeedMatch(True, prefix_feed, shared)
    if prefix_feed and prefix_feed.path == new.path:  # whatever else the path has held was settled back then
        return FeedMatch(False, prefix_feed, shared)
    ambiguous_feeds = [
        old
        for old in earlier
        if not (prefix_feed and old.rows <= prefix_feed.rows and survey.digests.at.get(old.rows) == old.digest)
        and _in_doubt(new, survey, old, intent, seen, bool(prefix_feed))
    ]
    return FeedMatch(False, prefix_feed, shared, ambiguous_feeds)


def _shared_rows(new: FeedRecord, survey: InputDigests, old: FeedRecord, seen: PrefixMatches) -> int | None:
    """Rules 1 and 2 (same or grown): how many of the old feed's rows the input begins with, if all that were whole."""
    if new.plain and new.path != old.path:
        return None
    if survey.digests.at.get(old.rows) == old.digest:
        return old.rows
    if old.name in seen.continued and survey.digests.at.get(old.rows - 1) == without_last(old):
        return old.rows - 1
    return None


def without_last(old: FeedRecord) -> int:
    """The digest of all its rows but the last."""
    return (old.digest - old.last_hash * (2 * old.rows - 1 if old.plain else 1)) % 2**64


def _are_same_observations(
    new: FeedRecord, old: FeedRecord, history: list[FeedRecord], intent: Intent, seen: PrefixMatches
) -> bool:
    """Whether the rows that the input shares with the old feed are the same observations."""
    same = (new.rows, new.digest) == (old.rows, old.digest)
    if same and intent.add and not new.id_column:  # once for each path and set of rows
        if old.path != new.path or (old.copy and intent.alone):
            return False
        if old.added or not new.plain:
            return True
    if same and new.plain and not intent.again:
        appended = old.name in seen.begun and new.size > old.size
        if new.modified != old.modified and not appended:  # today's export may well equal yesterday's
            return False
    held = [each.serial for each in history if (each.rows, each.digest) == (old.rows, old.digest)]
    since = (each for each in history if held and each.serial > held[-1] and not each.merged)
    since = (each for each in since if each.labels == old.labels)
    return not any(_may_meet(each, old) for each in since)  # the path has since held other rows


def _may_meet(one: FeedRecord, other: FeedRecord) -> bool:
    return not (one.timed and other.timed) or one.meets(other.since, other.until)


def _in_doubt(
    new: FeedRecord, survey: InputDigests, old: FeedRecord, intent: Intent, seen: PrefixMatches, grown: bool
) -> bool:
    relabelled = any(ours and theirs and ours != theirs for ours, theirs in zip(new.labels, old.labels, strict=True))
    reread = old.name in seen.begun and old.shares_values(new) and not relabelled and not grown
    if new.id_column and old.id_column and not intent.scoped:  # rule 3: ids alone decide
        return reread and new.id_column != old.id_column
    if reread or (old.path == new.path and old.shares_values(new) and _may_meet(new, old)):  # rule 4: a path fed before
        return True
    if grown or not survey.sequences or old.sequence is None:
        return False
    # Rule 5: with no time column, it begins with an earlier file's rows.
    return survey.sequences.at.get(old.rows) == old.sequence and (new.rows > old.rows or not relabelled)
