"""One stream's rows in the tables, within one transaction. Everything read is checked against its seal."""

import json
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, repeat
from operator import gt, itemgetter, lt
from typing import Any
from zlib import crc32

import numpy as np
import sqlalchemy as sa

from posterity.core.types import Ints
from posterity.storage import checksums
from posterity.storage.commits import Commit, checked
from posterity.storage.database import Session, Statement
from posterity.storage.schema import blocks, commits, keys, memos, runs, snapshots

bind = sa.bindparam


def within(table: sa.Table, *equal: str) -> Any:
    """The rows of one stream, and of one value of each other column named."""
    return sa.and_(*(table.c[name] == bind(name) for name in ("stream", *equal)))


def _between(column: Any) -> Any:
    return column.between(bind("first"), bind("last"))


def _nearest(table: sa.Table, side: Callable[[Any, Any], Any], *place: str) -> Statement:
    """The row nearest to a place in the table's order, on one side of it. Damage that misleads a search, and so
    would hide a row, lies next to where the search ends."""

    def build() -> Any:
        key = list(table.primary_key)
        beyond = side(sa.tuple_(*key[: len(place)]), sa.tuple_(*map(bind, place)))
        return sa.select(table).where(beyond).order_by(*(c if side is gt else c.desc() for c in key)).limit(1)

    return Statement(build)


def _latest(key: Any, *columns: Any) -> Any:
    held = snapshots.c.key == key, snapshots.c.commit_number <= bind("commit")
    return sa.select(*columns).where(within(snapshots), *held).order_by(snapshots.c.commit_number.desc()).limit(1)


def _latest_of_each() -> Any:
    """One seek for each key, in the table's own order, however many commits there have been."""
    codes = sa.select(sa.cast(bind("first"), sa.BigInteger).label("code")).cte("codes", recursive=True)
    codes = codes.union_all(sa.select(codes.c.code + 1).where(codes.c.code < bind("last")))
    return sa.select(_latest(codes.c.code, snapshots.c.totals).scalar_subquery()).select_from(codes)


_HEAD = Statement(lambda: sa.select(commits).where(within(commits)).order_by(commits.c.number.desc()).limit(1))
_HEAD_HASH = Statement(lambda: _HEAD.build().with_only_columns(commits.c.hash))
_NEXT_STREAM = _nearest(commits, gt, "stream")
_COMMITS = Statement(
    lambda: sa.select(commits).where(within(commits), _between(commits.c.number)).order_by(commits.c.number)
)
_KEY = Statement(lambda: sa.select(keys.c.code, keys.c.crc).where(within(keys, "name")))
_KEYS = Statement(lambda: sa.select(keys.c.code, keys.c.name, keys.c.crc).where(within(keys), _between(keys.c.code)))
_SNAPSHOT = Statement(lambda: _latest(bind("key"), snapshots.c.commit_number, snapshots.c.totals))
_NEXT_SNAPSHOT = _nearest(snapshots, gt, "stream", "key", "commit")
_LATEST = Statement(_latest_of_each)
_SNAPSHOTS = Statement(
    lambda: (
        sa.select(*list(snapshots.c)[1:])
        .where(within(snapshots), _between(snapshots.c.key))
        .where(snapshots.c.commit_number <= bind("commit"))
        .order_by(snapshots.c.key, snapshots.c.commit_number)
    )
)
_RUNS = Statement(lambda: sa.select(runs.c.data).where(within(runs), _between(runs.c.number)).order_by(runs.c.number))
_BLOCKS = Statement(
    lambda: (
        sa.select(blocks.c.position, blocks.c.data)
        .where(within(blocks, "run", "field"), _between(blocks.c.position))
        .order_by(blocks.c.position)
    )
)
_MEMOS = Statement(lambda: sa.select(memos).where(within(memos, "kind")))
_MEMO_SUMS = Statement(lambda: sa.select(sa.func.count(), sa.func.sum(memos.c.crc)).where(within(memos, "kind")))
_BESIDE_MEMOS = [_nearest(memos, side, "stream", "kind") for side in (lt, gt)]
_FORGET = Statement(lambda: sa.delete(memos).where(within(memos, "kind", "name")))


class Tables:
    def __init__(self, session: Session, stream: int) -> None:
        self.session, self.stream = session, stream

    def run(self, statement: Statement, **values: Any) -> Any:
        return self.session.run(statement, stream=self.stream, **values)

    # Commits

    def head_hash(self) -> bytes | None:
        rows = self.run(_HEAD_HASH).fetchall()
        return rows[0][0] if rows else None

    def last_commit(self) -> int:
        """The highest number among the commits, unchecked."""
        number = next((row[1] for row in self.run(_HEAD).fetchall()), 0)
        return number if isinstance(number, int) else 2**62

    def head(self) -> Commit | None:
        for row in self.run(_NEXT_STREAM).fetchall():
            checked(row)
        rows = self.run(_HEAD).fetchall()
        return checked(rows[0]) if rows else None

    def commits(self, first: int, last: int) -> Iterator[Commit]:
        for start in range(first, last + 1, 4096):
            end = min(start + 4095, last)
            rows = iter(self.run(_COMMITS, first=start, last=end).fetchall())
            for number in range(start, end + 1):
                if (row := next(rows, None)) is None or row[1] != number:
                    raise checksums.damaged(f"commit {number}")
                yield checked(row)

    def add_commit(self, commit: Commit) -> None:
        self.session.insert(commits, commit)

    # Keys

    def key_code(self, name: str) -> int | None:
        for code, crc in self.run(_KEY, name=name).fetchall():
            if not isinstance(code, int) or crc != crc32(name.encode(), code):
                raise checksums.damaged("a key")
            return code
        return None

    def key_names(self, first: int, end: int) -> list[str]:
        """The names of the codes in a range."""
        names: list[Any] = [None] * (end - first)
        try:
            for code, name, crc in self.run(_KEYS, first=first, last=end - 1):  # rows die young, and cost no collection
                names[code - first] = name if crc == crc32(name.encode(), code) else None
        except (TypeError, AttributeError, IndexError):
            names = [None]
        if None in names:
            raise checksums.damaged("the list of keys")
        return names

    def add_keys(self, names: Sequence[str], first: int) -> None:
        order = sorted(range(len(names)), key=names.__getitem__)  # as the table is, which halves the time
        names, codes = [names[at] for at in order], [first + at for at in order]
        crcs = map(crc32, map(str.encode, names), codes)
        self.session.insert_many(keys, zip(repeat(self.stream), names, codes, crcs))

    # Snapshots: a key's totals and posterior after a commit. The totals are sealed with the commit's number.

    def snapshot(self, key: int, commit: int) -> bytes:
        """The latest totals as of a commit, of a key that existed then."""
        number, blob = next(iter(self.run(_SNAPSHOT, key=key, commit=commit).fetchall()), (None, b""))
        after = self.run(_NEXT_SNAPSHOT, key=key, commit=commit).fetchall()
        beside = all(Tables(self.session, row[0]).is_sound(row[1], row[2], row[4]) for row in after)
        if not (beside and self.is_sound(key, number, blob)):
            raise checksums.damaged(f"a posterior up to commit {commit}")
        return blob

    def is_sound(self, key: Any, commit: Any, blob: Any) -> bool:
        if not (type(self.stream) is type(key) is type(commit) is int and type(blob) is bytes):
            return False
        return blob == checksums.sealed(
            blob[:-12] + commit.to_bytes(8, "little", signed=True), checksums.seed(self.stream, key)
        )

    def are_sound(self, keys: Ints, commits: Ints, blobs: list[Any]) -> bool:
        """`is_sound` of many at once."""
        sealed = checksums.hold(blobs, checksums.seed(self.stream, keys).tolist())
        return sealed and b"".join(map(itemgetter(slice(-12, -4)), blobs)) == commits.astype("<i8").tobytes()

    def snapshots(self, first: int, end: int, commit: int) -> list[bytes]:
        """`snapshot` for a range of keys, all of which existed then."""
        blobs = [blob for (blob,) in self.run(_LATEST, first=first, last=end - 1, commit=commit)]
        checksums.check(blobs, checksums.seed(self.stream, np.arange(first, end)).tolist(), "a stored posterior")
        return blobs

    def snapshot_rows(self, first: int, last: int, commit: int) -> list[tuple[Any, ...]]:
        """Unchecked rows for a range of keys, up to a commit: key, commit, observations, totals and parameters."""
        return list(self.run(_SNAPSHOTS, first=first, last=last, commit=commit).fetchall())

    def add_snapshot(self, key: int, commit: int, observations: int, totals: bytes, parameters: str) -> None:
        blob = checksums.sealed(totals + commit.to_bytes(8, "little"), checksums.seed(self.stream, key))
        self.session.insert(snapshots, (self.stream, key, commit, observations, blob, parameters))

    def add_snapshots(
        self, codes: Ints, commit: int, observations: list[int], totals: list[bytes], parameters: list[str]
    ) -> None:
        suffix = commit.to_bytes(8, "little")
        blobs = map(checksums.sealed, [blob + suffix for blob in totals], checksums.seed(self.stream, codes).tolist())
        rows = zip(repeat(self.stream), codes.tolist(), repeat(commit), observations, blobs, parameters)
        self.session.insert_many(snapshots, rows)

    # Runs and their blocks

    def runs(self, first: int, last: int) -> list[bytes]:
        blobs = [blob for (blob,) in self.run(_RUNS, first=first, last=last).fetchall()]
        places = [checksums.seed(self.stream, number) for number in range(first, last + 1)]
        checksums.check(blobs + [b""] * (len(places) - len(blobs)), places, "a run's directory")
        return [blob[:-4] for blob in blobs]

    def blocks(self, run: int, field: int, first: int, last: int, what: str) -> dict[int, bytes]:
        """A field's blocks by position, seals included."""
        found = dict(self.run(_BLOCKS, run=run, field=field, first=first, last=last).fetchall())
        base = checksums.seed(self.stream, run, field, 0)
        checksums.check(found.values(), (base + position & 0xFFFFFFFF for position in found), what)
        return found

    def add_run(self, number: int, directory: bytes, data: Sequence[tuple[int, int, bytes]]) -> None:
        stream = self.stream
        self.session.insert(runs, (stream, number, checksums.sealed(directory, checksums.seed(stream, number))))
        rows = (
            (stream, number, *at, checksums.sealed(blob, checksums.seed(stream, number, *at))) for *at, blob in data
        )
        self.session.insert_many(blocks, rows)

    # Memos: small JSON values by kind and name, such as tags and how far a source has been read

    def metadata_of(self, kind: str, crcs: dict[str, int] | None = None) -> dict[str, Any]:
        """The values by name. Their checksums are put in `crcs`."""
        *beside, rows = (self.run(each, kind=kind).fetchall() for each in (*_BESIDE_MEMOS, _MEMOS))
        if any(row[-1] != checksums.text_crc(*row[:-1]) for row in chain(rows, *beside)):
            raise checksums.damaged("a tag, or the record of a feed,")
        if crcs is not None:
            crcs.update((name, crc) for _, _, name, _, crc in rows)
        return {name: json.loads(value) for _, _, name, value, _ in rows}

    def metadata_unchanged(self, kind: str, crcs: dict[str, int]) -> bool:
        """Whether the memos of a kind are still those that had these checksums. It reads none of them."""
        ((count, total),) = self.run(_MEMO_SUMS, kind=kind).fetchall()
        return bool(count and (count, total) == (len(crcs), sum(crcs.values())))

    def forget(self, kind: str, name: str) -> None:
        self.run(_FORGET, kind=kind, name=name)

    def remember(self, kind: str, name: str, value: Any) -> int:
        """Gives the memo's checksum."""
        text = json.dumps(value)
        crc = checksums.text_crc(self.stream, kind, name, text)
        self.forget(kind, name)
        self.session.insert(memos, (self.stream, kind, name, text, crc))
        return crc
