"""The end of every write: its commit joins the hash chain, and the posteriors that it changed are stored."""

import getpass
import os
import time
from functools import cache
from random import Random
from typing import NamedTuple

import numpy as np

from posterity.core.keyed import Keyed, Tally
from posterity.core.totals import Totals, starts_of
from posterity.core.types import Ints
from posterity.engine.read import states
from posterity.engine.read.log import TAIL_COMMITS, Log
from posterity.engine.write import units
from posterity.models.updater import Updater
from posterity.storage import settings, snapshots
from posterity.storage.commits import Commit, chained, hashed

MOST_OBSERVATIONS = 2**62
"""Of one key."""
_TAIL_ROWS = 1 << 15  # so many rows of small commits are copied to a run too
_UIDS = Random()  # seeded by the system, which is too slow to ask at every commit
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_UIDS.seed)


class CommitInfo(NamedTuple):
    """What a commit says of itself. `author`, `uid` and `time` are given only for a copy of another store's."""

    source: str
    note: str = ""
    author: str = ""
    uid: bytes = b""
    time: int = 0
    settings: bytes = b""
    """A change of settings, for a commit that adds no rows."""

    @staticmethod
    def of(commit: Commit, keep_time: bool) -> CommitInfo:
        """For a copy of a commit."""
        copied = commit.time if keep_time else 0
        return CommitInfo(commit.source, commit.note, commit.author, commit.uid, copied, commit.settings)


def now() -> int:
    return time.time_ns() // 1000


def next_time(log: Log, info: CommitInfo) -> int:
    """Commits' times never go back, even if the clock does."""
    return max(info.time or now(), log.head.time)


def tail_is_full(head: Commit) -> bool:
    return head.number - head.packed_commit >= TAIL_COMMITS or head.last_number - head.packed_number >= _TAIL_ROWS


@cache
def _user() -> str:
    try:
        name = os.environ.get("POSTERITY_AUTHOR") or getpass.getuser()
    except KeyError, OSError:  # a user id with no name, as in some containers
        name = "unknown"
    return name.encode(errors="replace").decode()


def following(
    head: Commit, info: CommitInfo, time: int, added: int, retracted: int, digest: bytes, rows: bytes
) -> Commit:
    """The commit after `head`, which must already count the keys and runs that were written for it."""
    fields = (
        head.stream,
        head.number + 1,
        time,
        added,
        retracted,
        head.last_number + added,
        head.all_retracted + retracted,
        head.key_count,
        head.run_count,
        head.packed_commit,
        head.packed_number,
        info.author or _user(),
        info.source,
        info.note,
        info.uid or _UIDS.randbytes(16),
        head.hash,
        digest,
        rows or info.settings,
    )
    return Commit(*fields, hashed(fields))


def append(log: Log, info: CommitInfo, time: int, added: int, retracted: int, digest: bytes, rows: bytes) -> None:
    log.head = log.cache.head = commit = following(log.head, info, time, added, retracted, digest, rows)
    log.tables.add_commit(commit)
    log.cache.made.append(commit)
    if info.settings:
        settings.add(log.tables, commit.number, info.settings)


def append_many(
    log: Log, info: CommitInfo, time: int, added: int, key_counts: Ints, digests: list[bytes] | None, rows: list[bytes]
) -> None:
    """`append` for a series of small commits that each add so many rows. Those that bring in keys have digests."""
    first, steps = following(log.head, info, time, added, 0, b"", b""), np.arange(len(rows))
    uids = np.frombuffer(_UIDS.randbytes(16 * len(rows)), "V16")
    varying = {
        "number": first.number + steps,
        "last_number": first.last_number + added * steps,
        "key_count": key_counts if digests else first.key_count,
        "uid": uids,
        "digest": digests or b"",
        "rows": rows,
    }
    log.tables.add_commits(**chained(first._asdict() | varying))
    log.head = log.cache.head = next(log.tables.commits(last := log.head.number + len(rows), last))


def store_posteriors(log: Log, base: Commit, after: Keyed, commits: Ints | None = None) -> None:
    """Store the posteriors of the keys that were touched since `base`, given their totals in order of key.

    They are the head commit's, unless `commits` gives each one's own.
    """
    log.cache.totals.clear()
    (codes, totals), tables, model = after, log.tables, log.model
    if not len(codes):
        return
    if model.per_unit:  # an event may change the units of other keys than its own
        codes, observations, parameters, blobs = units.to_store(log, base, codes)
        others = log.stored(base, np.setdiff1d(codes, after.codes))
        totals = Tally(model.layout, [after, others]).result().at(codes)
    elif isinstance(model, Updater):
        observations, (parameters, blobs) = totals["observations"].whole(), states.to_store(log, model, codes)
    else:
        observations, parameters, blobs = totals["observations"].whole(), model.stored(totals), []
    if blobs:
        snapshots.add_states(tables, codes, log.head.number, blobs)
    first, keys = base.number + 1, base.key_count
    era = earlier = log.era(base.number) if keys else 0
    if not keys or snapshots.era_is_over(tables, earlier, keys, len(starts_of(codes[codes < keys]))):
        snapshots.add_era(tables, era := first)
    numbers = log.head.number if commits is None else commits
    snapshots.add(tables, era, codes, numbers, observations, totals.to_blobs(), parameters)
    if era != earlier and np.count_nonzero((codes < keys) & (numbers == first)) < keys:
        snapshots.carry(tables, earlier, era)
    log.cache.era = era, log.head.number


def store_posterior(log: Log, code: int, totals: Totals, believed: Totals) -> None:
    """`store_posteriors` without arrays, for one key that the head commit did not bring in.

    `believed` are the totals that its posterior comes from: those of its rows, or else of its units.
    """
    cache, commit = log.cache, log.head.number
    era, observations = log.era(commit - 1), believed["observations"].whole()
    snapshots.add_one(log.tables, era, code, commit, observations, totals.to_bytes(), log.model.stored(believed)[0])
    cache.totals[code], cache.era = totals, (era, commit)
