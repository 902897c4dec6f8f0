"""A stream's audit trail, as a page shows it: corrections with what they removed, tags, and commits."""

import hashlib
from collections.abc import Iterable
from functools import cached_property

import numpy as np

from posterity.core import clock
from posterity.core.types import Ints
from posterity.engine.ledger import Ledger
from posterity.engine.read.log import EVERYTHING, Log
from posterity.errors import counted, listed, quoted
from posterity.render.text.explanation import as_typed
from posterity.storage.runs import KEYS
from posterity.verbs import records
from posterity.verbs.records import LogEntry

_CORRECTIONS = 100  # on each side of the view's commit
_SPELLED_OUT = 3  # rows of a correction; more are summed up
_KEYS = 5


class Audit:
    """Seen from one commit. Later corrections are listed too, since the figures of then still count their rows."""

    def __init__(self, ledger: Ledger, log: Log, commit: int) -> None:
        self._ledger, self._held, self._head = ledger, log.commit(commit), log.head
        self._tags: dict[str, int] = log.tables.metadata_of("tag")
        self.commit, self.hash = commit, self._held.hash.hex()
        self.last_commit, self.last_number = log.head.number, log.head.last_number
        self.retracted = self._held.all_retracted
        self.retracted_later = log.head.all_retracted - self.retracted

    @property
    def version(self) -> str:
        """It changes with every commit, and with every tag."""
        return hashlib.sha256(self._head.hash + repr(sorted(self._tags.items())).encode()).hexdigest()

    def commits(self, most: int) -> list[LogEntry]:
        """The latest, up to the view's."""
        return records.log(self._ledger, self.commit - most + 1, None, {"as_of": self.commit})

    @property
    def tags(self) -> list[LogEntry]:
        return self._entries(set(self._tags.values()) - {0})

    @cached_property
    def corrections(self) -> list[LogEntry]:
        """The latest, up to the view's commit. Each is found by bisection, however many commits lie between."""
        numbers: list[int] = []
        with self._ledger.reading() as log:
            left = self.retracted
            while left and len(numbers) < _CORRECTIONS:
                numbers.append(_retracting(log, left))
                left -= log.commit(numbers[-1]).retracted
        return self._entries(numbers)

    @cached_property
    def later_corrections(self) -> list[LogEntry]:
        """The first after the view's commit."""
        numbers: list[int] = []
        with self._ledger.reading() as log:
            passed = self.retracted
            while passed < self._head.all_retracted and len(numbers) < _CORRECTIONS:
                numbers.append(_retracting(log, passed + 1))
                passed += log.commit(numbers[-1]).retracted
        return self._entries(numbers)

    def _entries(self, numbers: Iterable[int]) -> list[LogEntry]:
        return [records.log(self._ledger, number, 1, {})[0] for number in sorted(numbers)]

    def removed(self, correction: LogEntry) -> list[str]:
        """The rows that it retracted, one by one if they are few."""
        with self._ledger.reading() as log:
            blocks = np.flatnonzero(log.block_index.retracts & (log.block_index.commit == correction.commit))
            if correction.retracted > _SPELLED_OUT:
                return [_summed_up(log, blocks, correction.retracted)]
            return [
                f"observation {number:,}{'' if key is None else f' of {quoted(key)}'}: "
                + as_typed(log.model.shown(rows.columns, at))
                for rows in log.read(blocks, log.whole(), EVERYTHING)
                for at, (number, key) in enumerate(
                    zip(rows.full(rows.numbers).tolist(), log.names_of(rows.full(rows.keys)), strict=True)
                )
            ]


def _retracting(log: Log, count: int) -> int:
    """The commit by which so many rows had been retracted."""
    return log.first_commit(lambda commit: commit.all_retracted >= count)


def _summed_up(log: Log, blocks: Ints, count: int) -> str:
    """From the blocks' own ranges. Only a block of several keys is read."""
    ranges = {name: cells[blocks] for name, cells in log.block_index.blocks.items()}
    shared = log.read(blocks[ranges["key_lo"] != ranges["key_hi"]], log.whole(), [KEYS])
    codes = np.unique(np.concatenate([ranges["key_lo"], *(rows.full(rows.keys) for rows in shared)]))
    keys = [name for name in log.names_of(codes[: _KEYS + 1]) if name is not None]
    whose = f" of {counted(len(codes), 'key')}" if len(codes) > _KEYS else f" of {listed(keys)}" * bool(keys)
    zone = clock.zone(log.ledger.timezone)
    times = (
        clock.as_datetime(int(each)).astimezone(zone) for each in (ranges["time_lo"].min(), ranges["time_hi"].max())
    )
    when = " to ".join(dict.fromkeys(f"{time:%Y-%m-%d %H:%M}" for time in times))
    numbers = f"{ranges['number_lo'].min():,} to {ranges['number_hi'].max():,}"
    return f"{counted(count, 'row')}{whose}, numbered from {numbers}, and dated {when}"
