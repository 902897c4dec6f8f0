"""Reading a stream's log within one transaction: its commits, keys, stored totals and rows."""

from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
lazy import pyarrow as pa

from posterity.core.arrays import strings
from posterity.core.keyed import Keyed
from posterity.core.rows import NO_KEY, Rows
from posterity.core.totals import Totals, distinct, rows_in, starts_of
from posterity.core.types import Floats, Ints, Objects
from posterity.engine.read.block_index import BlockIndex, Selection
from posterity.engine.read.blocks import read_run
from posterity.models import Model
from posterity.storage import checksums, settings, snapshots
from posterity.storage.commits import Commit, RowFormat, origin
from posterity.storage.database import Database
from posterity.storage.runs import COLUMNS, IDS, NUMBERS, TIMES, Run
from posterity.storage.tables import Tables

EVERYTHING = (NUMBERS, TIMES, IDS, COLUMNS)
"""The fields that a scan may be asked for. It always gives keys; `COLUMNS` stands for all of the model's."""

TAIL_COMMITS = 1024
"""When so many small commits have piled up, their rows are copied to a run."""

_FEW_KEYS = 32  # so many are all read to answer for one, since together they can be checked against the commit


class LedgerFacts(Protocol):
    """What a log needs to know of its stream, none of which ever changes."""

    database: Database
    name: str
    model: Model
    format: RowFormat

    @property
    def timezone(self) -> str: ...

    def reading(self) -> AbstractContextManager[Log]: ...


type Texts = pa.Array  # named, since a dataclass would load pyarrow to read the annotation


@dataclass
class Cache:
    """What has been read of a log. It holds for as long as `head` is in the chain, which the ledger sees to."""

    head: Commit | None = None
    codes: dict[str, int] = field(default_factory=dict)
    names: list[str] = field(default_factory=list)
    block_index: BlockIndex | None = None
    tail: tuple[int, int, Rows] | None = None
    """The rows of the commits after the first number, up to the second."""
    made: deque[Commit] = field(default_factory=lambda: deque(maxlen=TAIL_COMMITS))
    """A writer's own latest commits, which it needn't read back."""
    decayed: tuple[int, Keyed] | None = None
    """A half-life, and some blocks' totals under it, each weighted as of its own latest time."""
    era: tuple[int, int] = (0, -1)
    """An era, and a commit that it is known to reach."""
    erased: list[tuple[str, str, NDArray[np.uint64]]] | None = None
    """Salted hashes of the names that were purged."""
    arrow_names: Texts | None = None
    totals: dict[int, Totals] = field(default_factory=dict)
    """A writer's latest totals of some keys."""
    periods: object = None
    """The totals by period that a comparison last read."""
    event_writer: object = None
    """What a writer of single events keeps from one to the next."""
    feeds: tuple[dict[str, Any], dict[str, int]] = field(default_factory=lambda: ({}, {}))
    """The records of the files fed, and their checksums. These do change, so they are compared before use."""


class Log:
    def __init__(self, ledger: LedgerFacts, tables: Tables, head: Commit, cache: Cache) -> None:
        self.ledger, self.tables, self.head, self.cache = ledger, tables, head, cache
        self.model = ledger.model

    # Commits

    def commit(self, number: int) -> Commit:
        if number == self.head.number:
            return self.head
        if number == 0:
            return origin(self.head.stream, "", "")  # its counts are wanted, and never its hash
        return next(self.tables.commits(number, number))

    def first_commit(self, reached: Callable[[Commit], bool]) -> int:
        """The first commit from which a condition holds, or one past the head."""
        return 1 + bisect_left(range(1, self.head.number + 1), True, key=lambda number: reached(self.commit(number)))

    def is_commit_time(self, time: int) -> bool:
        """Whether some commit was made at this time, as it is of a row that was given none."""
        number = self.first_commit(lambda commit: commit.time >= time)
        return number <= self.head.number and self.commit(number).time == time

    def commit_of(self, number: int) -> int:
        """The commit that added an observation."""
        return self.first_commit(lambda commit: commit.last_number >= number)

    def commits_of(self, numbers: Ints) -> Ints:
        """`commit_of` for many, reading only the commits that they span."""
        if not len(numbers):
            return numbers
        first, last = self.commit_of(int(numbers.min())), self.commit_of(int(numbers.max()))
        if last - first > 32 * len(numbers):
            return np.array([self.commit_of(number) for number in numbers.tolist()])
        ends = [commit.last_number for commit in self.tables.commits(first, last)]
        return first + np.searchsorted(ends, numbers)

    def whole(self) -> Selection:
        return Selection(self.head.number, self.head.last_number)

    def settings(self, commit: int | None = None) -> dict[str, Any]:
        """What `configure` had stored as of a commit, or by now."""
        return settings.as_of(self.tables, self.head.number if commit is None else commit)

    # Keys

    def code(self, name: str) -> int | None:
        code = self.cache.codes.get(name)
        if code is None and (code := self.tables.key_code(name)) is not None:
            self.cache.codes[name] = code
        return code

    def names(self) -> list[str]:
        """Keys by code, which is the order first seen."""
        names, count = self.cache.names, self.head.key_count
        if len(names) < count:
            names = self.cache.names = names + self.tables.key_names(len(names), count)
        return names if len(names) == count else names[:count]

    def arrow_names(self) -> pa.Array:
        """`names`, perhaps with later ones, for looking up many at once."""
        known = self.cache.arrow_names or pa.nulls(0, pa.string())
        if len(known) < self.head.key_count:
            known = self.cache.arrow_names = pa.concat_arrays([known, strings(self.names()[len(known) :])])
        return known

    def names_of(self, codes: Ints) -> Objects:
        """An array of these keys' names, with None for no key. Keys that were looked up by name need no reading."""
        if len(self.cache.names) < self.head.key_count and len(self.cache.codes) < 1000:
            met = {code: name for name, code in self.cache.codes.copy().items()}
            if np.isin(codes, list(met)).all():
                known = np.array(sorted(met), np.int64)
                names: Objects = np.array([met[code] or None for code in known.tolist()], object)
                return names[known.searchsorted(codes)]
        names = np.array(self.names(), object)
        if (code := self.code(NO_KEY)) is not None:
            names[code] = None
        return names[codes]

    # Stored totals

    def stored_one(self, code: int) -> Totals:
        return self.stored(self.head, np.array([code])).totals.take(0)

    def stored(self, commit: Commit, codes: Ints | None = None) -> Keyed:
        """The totals after a commit of all the keys that existed then, or of those among ascending `codes`."""
        codes = np.arange(commit.key_count) if codes is None else codes[codes < commit.key_count]
        if _reads_singly(commit, codes):
            return Keyed(codes, Totals.from_blobs(self.model.layout, self._latest(commit, codes)))
        layout, count = self.model.layout, commit.key_count
        blobs = self._latest(commit, np.arange(count))
        if count > _FEW_KEYS:
            every = Totals.from_blobs(layout, blobs)
            totals, rows = every if len(codes) == count else every.take(codes), every["rows"].ints.sum()
        else:
            totals = Totals.from_blobs(layout, [blobs[code] for code in codes.tolist()])
            rows = sum(rows_in(layout, blob) for blob in blobs)
        if rows != commit.last_number - commit.all_retracted:  # damage has hidden a row, and an older one was found
            raise checksums.damaged(f"a posterior up to commit {commit.number}")
        return Keyed(codes, totals)

    def stored_states(self, commit: Commit, codes: Ints) -> list[bytes]:
        """An updater's states after a commit, of keys that existed then."""
        return self.states_at(codes, snapshots.commits_in(self._latest(commit, codes)))

    def states_at(self, codes: Ints, commits: Ints) -> list[bytes]:
        """The states that these very commits stored for these keys."""
        return snapshots.states_of(self.tables, codes, commits)

    def stored_between(self, first: int, last: int, key: int | None = None) -> tuple[Ints, Keyed]:
        """The totals that some commits stored, of one key or all, and each one's commit: by commit, and then by key."""
        ranges = self._keys_touched(first, last) if key is None else [range(key, key + 1)]
        stored, blobs = snapshots.stored_between(self.tables, first, last, ranges)
        codes, commits = np.array(stored, np.int64), snapshots.commits_in(blobs)
        order = np.lexsort((codes, commits))
        return commits[order], Keyed(codes, Totals.from_blobs(self.model.layout, blobs)).take(order)

    def _keys_touched(self, first: int, last: int) -> list[range]:
        """Ranges that hold every key that some commits touched. A few small commits name theirs."""
        count = self.commit(last).key_count
        if last - first < count // 32 and not self.model.per_unit:
            commits = list(self.tables.commits(first, last))
            if all(not each.retracted and (each.rows or not each.added) for each in commits):
                codes = distinct(self.ledger.format.unpack(commits).keys).tolist()
                return [range(code, code + 1) for code in codes]
        return [range(count)]

    def era(self, commit: int) -> int:
        """Where the snapshots as of a commit are; see storage/snapshots.py."""
        era, through = self.cache.era
        if not era <= commit <= through:
            self.cache.era = (era := snapshots.era_of(self.tables, commit)), commit
        return era

    def _latest(self, commit: Commit, codes: Ints) -> list[bytes]:
        if not len(codes):
            return []
        era = self.era(commit.number)
        if _reads_singly(commit, codes):
            return [snapshots.latest_of_one(self.tables, era, code, commit.number) for code in codes.tolist()]
        blobs = snapshots.latest(self.tables, era, commit.key_count, commit.number)
        return blobs if len(codes) == len(blobs) else [blobs[code] for code in codes.tolist()]

    # Rows

    @property
    def block_index(self) -> BlockIndex:
        known, count = self.cache.block_index, self.head.run_count
        if known is None or len(known.runs) != count:
            runs = list(known.runs[:count]) if known else []
            runs += [Run.from_bytes(self.model.layout, data) for data in self.tables.runs(len(runs) + 1, count)]
            earlier = known if known and len(known.runs) < count else None
            known = self.cache.block_index = BlockIndex(self.model.layout, runs, earlier)
        return known

    def tail(self) -> Rows:
        """The rows that are not yet in any run, in order."""
        packed, through = self.head.packed_commit, self.head.number
        known = self.cache.tail
        if known is None or known[0] != packed or known[1] > through:
            known = (packed, packed, self.ledger.format.unpack([]))
        if known[1] < through:
            made = [commit for commit in self.cache.made if known[1] < commit.number <= through]
            if len(made) < through - known[1]:
                made = list(self.tables.commits(known[1] + 1, through))
            newer = self.ledger.format.unpack(made)
            known = self.cache.tail = (packed, through, Rows.join([known[2], newer]))
        return known[2]

    def added(self, selection: Selection, fields: Collection[int], blocks: Ints | None = None) -> Iterator[Rows]:
        """Selected rows, retracted or not, from these blocks and the tail: a run at a time, each sorted by key.

        If their numbers are asked for, each key's rows are in order of number.
        """
        yield from self.read(self.block_index.touched(selection) if blocks is None else blocks, selection, fields)
        if selection.last > self.head.packed_number:
            rows = selection.keeps(self.tail())
            rows = rows.by_key() if selection.key is None else rows.take(rows.keys == selection.key)
            if rows.size:
                yield rows

    def rows_of(self, commit: Commit, fields: Collection[int] = EVERYTHING) -> Iterator[Rows]:
        """The rows that a commit added, retracted since or not."""
        if commit.added and commit.rows:
            yield self.ledger.format.unpack([commit])
        elif commit.added:
            first = commit.last_number - commit.added + 1
            yield from self.added(self.whole()._replace(first=first, last=commit.last_number), fields)

    def live(
        self, selection: Selection, fields: Collection[int] = EVERYTHING, blocks: Ints | None = None
    ) -> Iterator[Rows]:
        """`added`, less those retracted."""
        block_index = self.block_index
        if not len(block_index.touched(selection, retracted_after=0)):
            yield from self.added(selection, fields, blocks)
            return
        for rows in self.added(selection, {*fields, NUMBERS}, blocks):
            nearby = selection._replace(first=int(rows.numbers.min()), last=int(rows.numbers.max()))
            index = block_index.touched(nearby, retracted_after=0)
            single = block_index.blocks["size"][index] == 1
            gone = [block_index.blocks["number_lo"][index[single]]]
            gone += [copies.numbers for copies in self.read(index[~single], nearby, [NUMBERS])]
            if (rows := rows.take(~np.isin(rows.numbers, np.concatenate(gone)))).size:
                yield rows

    def numbered(self, numbers: Ints) -> Iterator[Rows]:
        """The live rows among these."""
        if len(numbers):
            numbers = np.sort(numbers)
            yield from self.live(Selection(2**62, int(numbers[-1]), int(numbers[0]), numbers=numbers))

    def read(self, blocks: Ints, selection: Selection, fields: Collection[int]) -> Iterator[Rows]:
        """The selected rows of some blocks, a run at a time."""
        if len(blocks):
            for index in np.split(blocks, starts_of(self.block_index.run[blocks])[1:]):
                if (rows := read_run(self.tables, self.model, self.block_index, index, selection, fields)).size:
                    yield rows


def _reads_singly(commit: Commit, codes: Ints) -> bool:
    return commit.key_count > _FEW_KEYS and len(codes) <= commit.key_count // 8


def summed(model: Model, rows: Rows, weights: Floats | None = None) -> Keyed:
    """The totals of each key, of rows that are sorted by key."""
    starts = rows.key_starts()
    return Keyed(rows.keys_at(starts), model.total(rows, starts, weights))
