"""The posteriors that commits stored, read forward or backward in amounts that fit in memory."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from posterity.core.keyed import Keyed
from posterity.core.totals import Totals, distinct
from posterity.core.types import Index, Ints, Mask
from posterity.engine.read.history import History
from posterity.engine.read.log import Log
from posterity.engine.read.units import views as units
from posterity.engine.read.units.history import MOST_AFRESH
from posterity.models import Posteriors
from posterity.models.updater import Updater
from posterity.options.summary import SummaryOptions
from posterity.storage import snapshots
from posterity.storage.commits import Commit
from posterity.verbs.views import as_stored

MOST_ENTRIES = 1 << 17
"""Read at once, unless one commit stored more."""
_MOST_COMMITS = 1 << 14
_SPARSE = 16  # keys are read singly if they are at most one in so many


class Stored:
    """Entries in order of commit and then of key, each a posterior that the commit stored for the key."""

    def __init__(self, log: Log, commits: Ints, keyed: Keyed) -> None:
        self.log, self.commits, self.codes, self.keyed = log, commits, keyed.codes, keyed

    @staticmethod
    def between(log: Log, first: int, last: int, codes: Ints | None = None) -> Stored:
        """Of every key, or only of some."""
        if codes is not None and _are_few(log, codes):
            ranges = [range(code, code + 1) for code in codes.tolist()]
            keys, blobs = snapshots.stored_between(log.tables, first, last, ranges)
            commits = snapshots.commits_in(blobs)
            keyed = Keyed(np.array(keys, np.int64), Totals.from_blobs(log.model.layout, blobs))
            found = Stored(log, commits, keyed).take(np.lexsort((keyed.codes, commits)))
        else:
            found = Stored(log, *log.stored_between(first, last))
            found = found if codes is None else found.take(np.isin(found.codes, codes))
        return Stored(log, *units.stored_by(log, found.commits, found.codes)) if log.model.per_unit else found

    def __len__(self) -> int:
        return len(self.commits)

    def take(self, index: Index) -> Stored:
        return Stored(self.log, self.commits[index], self.keyed.take(index))

    def parts(self) -> list[Stored]:
        """Each few enough to have its posteriors worked out together. An updater's states are large."""
        size = MOST_AFRESH if isinstance(self.log.model.without_units, Updater) else MOST_ENTRIES
        return [self.take(slice(start, start + size)) for start in range(0, len(self), size)]

    @cached_property
    def by_number(self) -> dict[int, Commit]:
        """The entries' commits."""
        numbers = distinct(self.commits).tolist()
        if numbers[-1] - numbers[0] > 4 * len(numbers):
            return {number: self.log.commit(number) for number in numbers}
        return {each.number: each for each in self.log.tables.commits(numbers[0], numbers[-1])}

    @cached_property
    def _facts(self) -> Ints:
        """A row for each entry: its commit's last number, time, and count of rows retracted."""
        facts = [(each.last_number, each.time, each.retracted) for each in self.by_number.values()]
        return np.array(facts, np.int64)[np.searchsorted(list(self.by_number), self.commits)]

    @property
    def corrections(self) -> Mask:
        """The entries of commits that retracted something."""
        return self._facts[:, 2] > 0

    def posteriors(self, asking: SummaryOptions) -> Posteriors:
        numbers, times, _ = self._facts.T
        return as_stored(self.log, History(self.keyed, numbers, times, self.commits, times), asking)


def _are_few(log: Log, codes: Ints) -> bool:
    return len(codes) <= 1 + log.head.key_count // _SPARSE


def _fit(log: Log, first: int, last: int, keys: int) -> bool:
    """Whether some commits stored few enough entries for so many keys."""
    if (last - first + 1) * keys <= MOST_ENTRIES:
        return True
    before, after = log.commit(first - 1), log.commit(last)
    return after.last_number + after.all_retracted - before.last_number - before.all_retracted <= MOST_ENTRIES


def _longest(most: int, fits: Callable[[int], bool]) -> int:
    """The greatest number of commits that fits, from 1 to `most`."""
    return most if fits(most) else 1 + bisect_left(range(2, most), True, key=lambda count: not fits(count))


def span_end(log: Log, first: int, last: int, keys: int) -> int:
    """How far toward `last` one read from `first` should go."""
    most = min(last - first + 1, _MOST_COMMITS)
    return first - 1 + _longest(most, lambda count: _fit(log, first, first + count - 1, keys))


def backward(log: Log, last: int, wanted: Callable[[], Ints]) -> Iterator[Stored]:
    """Some keys' entries up to a commit, the latest part first, for as long as any of those keys is still wanted."""
    reach = 1
    while last > 0 and len(codes := wanted()) and len(codes := codes[codes < log.commit(last).key_count]):
        first = _span_start(log, last, min(reach, last), len(codes) if _are_few(log, codes) else log.head.key_count)
        for part in reversed(Stored.between(log, first, last, codes).parts()):
            if len(part := part.take(np.isin(part.codes, wanted()))):
                yield part
        last, reach = first - 1, 8 * (last - first + 1)


def _span_start(log: Log, last: int, most: int, keys: int) -> int:
    return last + 1 - _longest(most, lambda count: _fit(log, last + 1 - count, last, keys))
