"""Snapshots: a key's totals and posterior after each commit that touched it; and an updater's state beside them.

They are ordered by era, key and commit, so that any key's latest is one seek away. An era is a stretch of commits,
named by its first. Without eras, a commit that touched every key would rewrite every page of the table. An era begins
with a copy of the latest snapshot of each key that its first commit left alone, so no question needs two of them.
"""

from collections.abc import Iterator, Sequence
from operator import gt, itemgetter
from typing import Any
from zlib import crc32

import numpy as np
import sqlalchemy as sa

from posterity.core.totals import starts_of
from posterity.core.types import Ints
from posterity.storage import checksums
from posterity.storage.bulk import insert_columns
from posterity.storage.database import Statement
from posterity.storage.schema import eras, snapshots, states
from posterity.storage.tables import Tables, between, bind, nearest, within

_FEW_KEYS = 256  # a commit that touches fewer can rewrite only so many pages, wherever they lie
_COMMIT = slice(-12, -4)  # of a snapshot's totals, which are followed by the commit's number and a checksum


def _codes() -> sa.CTE:
    codes = sa.select(sa.cast(bind("first"), sa.BigInteger).label("code")).cte("codes", recursive=True, nesting=True)
    return codes.union_all(sa.select(codes.c.code + 1).where(codes.c.code < bind("last")))


def _latest(key: sa.ColumnElement[int], column: sa.Column[Any]) -> sa.ScalarSelect[Any]:
    held = within(snapshots, "era"), snapshots.c.key == key, snapshots.c.commit_number <= bind("commit")
    return sa.select(column).where(*held).order_by(snapshots.c.commit_number.desc()).limit(1).scalar_subquery()


def _latest_of_each() -> sa.Select[Any]:
    """One seek for each key, in the table's own order, however many commits there have been."""
    codes = _codes()
    return sa.select(_latest(codes.c.code, snapshots.c.totals)).select_from(codes)


def _span_of_each() -> sa.Select[Any]:
    """The join is an outer one so that SQLite seeks each key, and doesn't scan the era."""
    codes = _codes()
    span = snapshots.c.commit_number.between(bind("since"), bind("commit"))
    joined = codes.outerjoin(snapshots, sa.and_(within(snapshots, "era"), snapshots.c.key == codes.c.code, span))
    return sa.select(snapshots.c.key, snapshots.c.totals).select_from(joined)


def _carry() -> sa.Insert:
    """Copy each key's last snapshot in an era to the next, unless that one's first commit has stored another."""
    old, new = snapshots.alias("earlier"), snapshots.alias("later")
    place = new.c.era == bind("next"), new.c.key == old.c.key, new.c.commit_number == bind("next")
    # NOT EXISTS would be planned as a join, which PostgreSQL makes quadratic while its statistics lag behind a feed.
    absent = sa.select(new.c.key).where(new.c.stream == old.c.stream, *place).scalar_subquery().is_(None)
    last = old.c.commit_number == _latest(old.c.key, snapshots.c.commit_number)
    copied = sa.select(old.c.stream, sa.cast(bind("next"), sa.BigInteger), *list(old.c)[2:])
    return sa.insert(snapshots).from_select(list(snapshots.c), copied.where(within(old, "era"), absent, last))


def _era_by(table: sa.Table) -> sa.ScalarSelect[int]:
    return sa.select(sa.func.max(table.c.era)).where(within(table), table.c.era <= bind("commit")).scalar_subquery()


def _era_size() -> sa.Select[Any]:
    rows = sa.select(snapshots.c.key).where(within(snapshots, "era")).limit(bind("most"))
    return sa.select(sa.func.count()).select_from(rows.subquery())


def _every_row() -> sa.Select[Any]:
    order = snapshots.c.key, snapshots.c.commit_number, snapshots.c.era
    known = snapshots.c.era.in_(sa.select(eras.c.era).where(within(eras), eras.c.era <= bind("commit")))
    wanted = within(snapshots), known, between(snapshots.c.key), snapshots.c.commit_number <= bind("commit")
    return sa.select(*order, *list(snapshots.c)[4:]).where(*wanted).order_by(*order)


_ERA = Statement(lambda: sa.select(_era_by(eras), _era_by(snapshots)))
_ERAS = Statement(lambda: sa.select(eras.c.era).where(within(eras), between(eras.c.era)).order_by(eras.c.era))
_ERA_SIZE, _CARRY, _EVERY_ROW = Statement(_era_size), Statement(_carry), Statement(_every_row)
_ONE = Statement(lambda: sa.select(_latest(bind("key"), snapshots.c.totals)))
_NEXT = nearest(snapshots, gt, "stream", "era", "key", "commit")
_LATEST, _SPAN = Statement(_latest_of_each), Statement(_span_of_each)
_SPAN_OF_ONE = Statement(
    lambda: sa.select(snapshots.c.key, snapshots.c.totals).where(
        within(snapshots, "era", "key"), snapshots.c.commit_number.between(bind("since"), bind("commit"))
    )
)
_STATES = Statement(
    lambda: sa.select(states.c.key, states.c.data).where(within(states, "commit_number"), between(states.c.key))
)

# Eras


def era_of(tables: Tables, commit: int) -> int:
    """The era of a commit by which the stream had keys. Both tables are asked, lest damage to one hide an era."""
    ((listed, held),) = tables.run(_ERA, commit=commit).fetchall()
    if not isinstance(listed, int) or listed != held:
        raise checksums.damaged(f"a posterior up to commit {commit}")
    return listed


def eras_between(tables: Tables, first: int, last: int) -> list[int]:
    return [era for (era,) in tables.run(_ERAS, first=first, last=last).fetchall()]


def era_is_over(tables: Tables, era: int, keys: int, touched: int) -> bool:
    """Whether a commit that touches so many of a stream's keys should begin the next era.

    It should if it would rewrite most of this era's pages, and the era would then hold half as many snapshots again as
    there are keys. So what a commit writes doesn't grow with the history, and at most two rows in three are copies.
    """
    if touched < max(_FEW_KEYS, keys // 32):
        return False
    enough = 3 * keys // 2 - touched
    return enough <= keys or tables.run(_ERA_SIZE, era=era, most=enough).fetchall()[0][0] >= enough


def add_era(tables: Tables, era: int) -> None:
    tables.session.insert(eras, (tables.stream, era))


def carry(tables: Tables, earlier: int, era: int) -> None:
    """Complete a new era, once its first commit's own snapshots are in it."""
    tables.run(_CARRY, era=earlier, next=era, commit=era)


# Reading. Totals are given as stored, with their commit's number and checksum after them.


def latest_of_one(tables: Tables, era: int, key: int, commit: int) -> bytes:
    """The totals as of a commit, of a key that existed then."""
    ((blob,),) = tables.run(_ONE, era=era, key=key, commit=commit).fetchall()
    after = tables.run(_NEXT, era=era, key=key, commit=commit).fetchall()
    beside = all(is_sound(row[0], row[2], row[3], row[5]) for row in after)
    if not (beside and checksums.hold([blob], [checksums.seed(tables.stream, key)])) or _commit_in(blob) > commit:
        raise checksums.damaged(f"a posterior up to commit {commit}")
    return bytes(blob)


def latest(tables: Tables, era: int, keys: int, commit: int) -> list[bytes]:
    """`latest_of_one` for each of the first so many keys."""
    blobs = [blob for (blob,) in tables.run(_LATEST, era=era, first=0, last=keys - 1, commit=commit)]
    checksums.check(blobs, checksums.seed(tables.stream, np.arange(keys)).tolist(), "a stored posterior")
    return blobs


def stored_between(tables: Tables, first: int, last: int, keys: Sequence[range]) -> tuple[list[int], list[bytes]]:
    """The keys and totals that some commits stored, for some ranges of keys, in no order."""
    found: list[tuple[int, bytes]] = []
    earlier, _ = tables.run(_ERA, commit=first).fetchall()[0]
    for era in eras_between(tables, earlier or first, last):
        for codes in keys:
            span = {"first": codes.start, "last": codes.stop - 1, "since": max(first, era), "commit": last}
            statement = _SPAN_OF_ONE if len(codes) == 1 else _SPAN
            found += filter(
                itemgetter(1), tables.run(statement, era=era, key=codes.start, **span)
            )  # a key with no snapshot has None
    stored, blobs = list(map(itemgetter(0), found)), list(map(itemgetter(1), found))
    checksums.check(blobs, checksums.seed(tables.stream, np.array(stored, np.int64)).tolist(), "a stored posterior")
    return stored, blobs


def commits_in(blobs: Sequence[bytes]) -> Ints:
    """The commits that stored these totals."""
    return np.frombuffer(b"".join(map(itemgetter(_COMMIT), blobs)), "<i8")


def _commit_in(blob: bytes) -> int:
    return int.from_bytes(blob[_COMMIT], "little")


def is_sound(stream: object, key: object, commit: object, blob: object) -> bool:
    if not (type(stream) is type(key) is int and type(blob) is bytes):
        return False
    return checksums.hold([blob], [checksums.seed(stream, key)]) and _commit_in(blob) == commit


def are_sound(stream: int, keys: Ints, commits: Ints, blobs: Sequence[bytes]) -> bool:
    return checksums.hold(blobs, checksums.seed(stream, keys).tolist()) and np.array_equal(commits_in(blobs), commits)


def rows(tables: Tables, first: int, last: int, commit: int) -> list[tuple[Any, ...]]:
    """Unchecked rows for some keys, copies included, in order: key, commit, era, observations, totals, parameters."""
    return list(tables.run(_EVERY_ROW, first=first, last=last, commit=commit).fetchall())


def states_of(tables: Tables, keys: Ints, commits: Ints) -> list[bytes]:
    """The states that these commits stored for these keys."""
    found: list[Any] = [None] * len(keys)
    for index in _neighbours(keys, commits):
        wanted = keys[index].tolist()
        span = {"commit_number": int(commits[index[0]]), "first": wanted[0], "last": wanted[-1]}
        held = {row[0]: row[1] for row in tables.run(_STATES, **span)}
        for at, key in zip(index.tolist(), wanted, strict=True):
            found[at] = held.get(key)
    checksums.check(found, checksums.seed(tables.stream, commits, keys).tolist(), "a stored state")
    return [blob[:-4] for blob in found]


def _neighbours(keys: Ints, commits: Ints) -> Iterator[Ints]:
    """Positions in groups that one query reads with little waste: those of one commit, and of keys close together."""
    if len(keys):
        order = np.lexsort((keys, commits))
        gaps = np.cumsum(np.diff(keys[order], prepend=0) > 8)
        yield from np.split(order, starts_of(commits[order], gaps)[1:])


# Writing


def add_one(tables: Tables, era: int, key: int, commit: int, observations: int, totals: bytes, parameters: str) -> None:
    blob = checksums.sealed(totals + commit.to_bytes(8, "little"), checksums.seed(tables.stream, key))
    tables.session.insert(snapshots, (tables.stream, era, key, commit, observations, blob, parameters))


def add(
    tables: Tables,
    era: int,
    keys: Ints,
    commits: int | Ints,
    observations: Ints,
    totals: list[bytes],
    parameters: list[str],
) -> None:
    """Snapshots in order of key, of one commit or each of its own. Their totals are all of one length."""
    body = np.frombuffer(b"".join(totals), np.uint8).reshape(len(keys), -1)
    sealed = np.empty(len(keys), [("totals", np.uint8, body.shape[1:]), ("commit", "<i8"), ("crc", "<u4")])
    sealed["totals"], sealed["commit"] = body, commits
    partial = map(crc32, totals, checksums.seed(tables.stream, keys).tolist(), strict=True)
    sealed["crc"] = np.fromiter(
        map(crc32, sealed["commit"].copy().view("V8").tolist(), partial, strict=True), np.uint32, len(keys)
    )
    insert_columns(
        tables.session,
        snapshots,
        stream=tables.stream,
        era=era,
        key=keys,
        commit_number=commits,
        observations=observations,
        totals=sealed.view(f"V{sealed.itemsize}"),
        parameters=parameters,
    )


def add_states(tables: Tables, keys: Ints, commit: int, blobs: Sequence[bytes]) -> None:
    data = list(map(checksums.sealed, blobs, checksums.seed(tables.stream, commit, keys).tolist(), strict=True))
    insert_columns(tables.session, states, stream=tables.stream, commit_number=commit, key=keys.tolist(), data=data)


def add_state(tables: Tables, key: int, commit: int, blob: bytes) -> None:
    data = checksums.sealed(blob, checksums.seed(tables.stream, commit, key))
    tables.session.insert(states, (tables.stream, commit, key, data))
