"""One stream's rows in the tables, within one transaction. Everything read is checked against its checksum."""

import json
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from operator import gt, lt
from typing import Any
from zlib import crc32

import sqlalchemy as sa

from posterity.storage import checksums
from posterity.storage.bulk import insert_columns
from posterity.storage.commits import Commit, checked
from posterity.storage.database import DriverCursor, Session, Statement
from posterity.storage.schema import blocks, commits, keys, runs, stream_metadata

bind = sa.bindparam


def within(table: sa.FromClause, *equal: str) -> sa.ColumnElement[bool]:
    """The rows of one stream, and of one value of each other column named."""
    return sa.and_(*(table.c[name] == bind(name) for name in ("stream", *equal)))


def between(column: sa.ColumnElement[int]) -> sa.ColumnElement[bool]:
    return column.between(bind("first"), bind("last"))


def nearest(table: sa.Table, side: Callable[[Any, Any], Any], *place: str) -> Statement:
    """The row nearest to a place in the table's order, on one side of it. Damage that misleads a search, and so
    would hide a row, lies next to where the search ends."""

    def build() -> Any:
        key = list(table.primary_key)
        beyond = side(sa.tuple_(*key[: len(place)]), sa.tuple_(*map(bind, place)))
        return sa.select(table).where(beyond).order_by(*(c if side is gt else c.desc() for c in key)).limit(1)

    return Statement(build)


_HEAD = Statement(lambda: sa.select(commits).where(within(commits)).order_by(commits.c.number.desc()).limit(1))
_HEAD_HASH = Statement(lambda: _HEAD.build().with_only_columns(commits.c.hash))
_NEXT_STREAM = nearest(commits, gt, "stream")
_COMMITS = Statement(
    lambda: sa.select(commits).where(within(commits), between(commits.c.number)).order_by(commits.c.number)
)
_KEY = Statement(lambda: sa.select(keys.c.code, keys.c.crc).where(within(keys, "name")))
_KEYS = Statement(lambda: sa.select(keys.c.code, keys.c.name, keys.c.crc).where(within(keys), between(keys.c.code)))
_RUNS = Statement(lambda: sa.select(runs.c.data).where(within(runs), between(runs.c.number)).order_by(runs.c.number))
_BLOCKS = Statement(
    lambda: (
        sa.select(blocks.c.position, blocks.c.data)
        .where(within(blocks, "run", "field"), between(blocks.c.position))
        .order_by(blocks.c.position)
    )
)
_METADATA = Statement(lambda: sa.select(stream_metadata).where(within(stream_metadata, "kind")))
_METADATA_SUMS = Statement(
    lambda: sa.select(sa.func.count(), sa.func.sum(stream_metadata.c.crc)).where(within(stream_metadata, "kind"))
)
_BESIDE_METADATA = [nearest(stream_metadata, side, "stream", "kind") for side in (lt, gt)]
_KINDS = Statement(lambda: sa.select(stream_metadata.c.kind).where(within(stream_metadata)).distinct())
_FORGET = Statement(lambda: sa.delete(stream_metadata).where(within(stream_metadata, "kind", "name")))


class Tables:
    def __init__(self, session: Session, stream: int) -> None:
        self.session, self.stream = session, stream

    def run(self, statement: Statement, **values: object) -> DriverCursor:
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

    def add_commits(self, **columns: object) -> None:
        """Each field is a column, as `insert_columns` takes them."""
        insert_columns(self.session, commits, **columns)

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
        except TypeError, AttributeError, IndexError:
            names = [None]
        if None in names:
            raise checksums.damaged("the list of keys")
        return names

    def add_keys(self, names: Sequence[str], first: int) -> None:
        order = sorted(range(len(names)), key=names.__getitem__)  # as the table is, which halves the time
        names, codes = [names[at] for at in order], [first + at for at in order]
        crcs = list(map(crc32, map(str.encode, names), codes, strict=True))
        insert_columns(self.session, keys, stream=self.stream, name=names, code=codes, crc=crcs)

    # Runs and their blocks

    def runs(self, first: int, last: int) -> list[bytes]:
        blobs = [blob for (blob,) in self.run(_RUNS, first=first, last=last).fetchall()]
        places = [checksums.seed(self.stream, number) for number in range(first, last + 1)]
        checksums.check(blobs + [b""] * (len(places) - len(blobs)), places, "a run's directory")
        return [blob[:-4] for blob in blobs]

    def blocks(self, run: int, field: int, first: int, last: int, what: str) -> dict[int, bytes]:
        """A field's blocks by position, checksums included."""
        found = {row[0]: row[1] for row in self.run(_BLOCKS, run=run, field=field, first=first, last=last)}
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

    # Metadata: small JSON values by kind and name, such as tags and how far a source has been read

    def metadata_of(self, kind: str, crcs: dict[str, int] | None = None) -> dict[str, Any]:
        """The values by name. Their checksums are put in `crcs`."""
        *beside, rows = (self.run(each, kind=kind).fetchall() for each in (*_BESIDE_METADATA, _METADATA))
        if any(row[-1] != checksums.text_crc(*row[:-1]) for row in chain(rows, *beside)):
            raise checksums.damaged("a tag, or the record of a feed,")
        if crcs is not None:
            crcs.update((name, crc) for _, _, name, _, crc in rows)
        return {name: json.loads(value) for _, _, name, value, _ in rows}

    def metadata_kinds(self) -> list[str]:
        return [kind for (kind,) in self.run(_KINDS).fetchall()]

    def metadata_unchanged(self, kind: str, crcs: dict[str, int]) -> bool:
        """Whether the entries of a kind are still those that had these checksums. It reads none of them."""
        ((count, total),) = self.run(_METADATA_SUMS, kind=kind).fetchall()
        return bool(count and (count, total) == (len(crcs), sum(crcs.values())))

    def forget(self, kind: str, name: str) -> bool:
        """Gives whether there was such an entry."""
        return bool(self.run(_FORGET, kind=kind, name=name).rowcount)

    def remember(self, kind: str, name: str, value: object) -> int:
        """Gives the entry's checksum."""
        text = json.dumps(value)
        crc = checksums.text_crc(self.stream, kind, name, text)
        self.forget(kind, name)
        self.session.insert(stream_metadata, (self.stream, kind, name, text, crc))
        return crc
