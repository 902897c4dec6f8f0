"""The end of every write: its commit joins the hash chain, and the posteriors that it changed are stored."""

from __future__ import annotations

import getpass
import os
import time
from functools import cache
from random import Random
from typing import NamedTuple

from posterity.core.keyed import Keyed
from posterity.engine.read.log import Log
from posterity.storage import settings
from posterity.storage.commits import Commit, hashed

MOST_OBSERVATIONS = 2**62
"""Of one key."""
_TAIL_COMMITS, _TAIL_ROWS = 1024, 1 << 15  # when so many small commits or rows have piled up, they are copied to a run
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
    return head.number - head.packed_commit >= _TAIL_COMMITS or head.last_number - head.packed_number >= _TAIL_ROWS


@cache
def _user() -> str:
    try:
        name = os.environ.get("POSTERITY_AUTHOR") or getpass.getuser()
    except (KeyError, OSError):  # a user id with no name, as in some containers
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
    if info.settings:
        settings.add(log.tables, commit.number, info.settings)


def store_posteriors(log: Log, base: Commit, after: Keyed) -> None:
    """Store the posteriors of the keys that the head commit touched, given their totals. `base` is its parent."""
    log.cache.totals.clear()
    codes, totals = after
    if len(codes):
        observations = totals["observations"].whole().tolist()
        log.tables.add_snapshots(codes, log.head.number, observations, totals.to_blobs(), log.model.stored(totals))
