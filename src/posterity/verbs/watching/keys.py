"""Conditions on each key's own posterior.

Whether an entry is an event depends on its key's earlier ones. That is kept in arrays by key, and is looked up in the
log, backward, the first time that it matters. So the events are the same wherever a watcher begins.
"""

from typing import Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from posterity.analysis.own_data import backed_by_data
from posterity.core.totals import distinct, starts_of
from posterity.core.types import Ints
from posterity.engine.read.log import Log
from posterity.errors import ModelError, quoted
from posterity.models import Model, Posteriors
from posterity.models.distributions.base import quiet
from posterity.options.base import only
from posterity.options.summary import SummaryOptions
from posterity.options.watching import Conditions
from posterity.verbs.watching.events import Found
from posterity.verbs.watching.stored import Stored, backward, span_end

Signals = NDArray[np.int8]
"""`RAISED`, `CLEARED` or 0 for each entry."""
RAISED, CLEARED = 1, -1


class KeyCondition(Protocol):
    @property
    def name(self) -> str: ...

    def events(self, part: Stored, found: Posteriors) -> Signals:
        """Given the next entries, and their posteriors."""


class Threshold:
    """A key is raised when its chance reaches the confidence, and stays so until that is under a half."""

    def __init__(self, side: Literal["above", "below"], value: float, confidence: float) -> None:
        self.name, self._value, self._confidence = side, value, confidence
        self._states = np.zeros(0, np.int64)  # by key; 0 until it has been looked up

    @quiet
    def _signals(self, found: Posteriors) -> Signals:
        """What each posterior says by itself. A key with no data left is cleared, whatever its prior says."""
        above = self.name == "above"
        chances = found.above(self._value) if above else found.below(self._value)
        signals = np.where((chances >= 0.5) & (found.observations > 0), 0, CLEARED).astype(np.int8)
        if len(sure := np.flatnonzero(chances >= self._confidence)):
            signals[sure[backed_by_data(found.take(sure), self._value, above)]] = RAISED
        return signals

    def events(self, part: Stored, found: Posteriors) -> Signals:
        signals, events = self._signals(found), np.zeros(len(part), np.int8)
        if not len(telling := np.flatnonzero(signals)):
            return events
        telling = telling[np.argsort(part.codes[telling], kind="stable")]
        codes, now = part.codes[telling], signals[telling]
        firsts = starts_of(codes)
        self._look_up(part.log, int(part.commits[0]) - 1, codes[firsts])
        before = np.roll(now, 1)
        before[firsts] = self._states[codes[firsts]]
        events[telling] = np.where(now != before, now, 0)
        self._states[codes[firsts]] = now[_lasts(firsts, len(codes))]
        return events

    def _look_up(self, log: Log, commit: int, codes: Ints) -> None:
        states = self._states = _by_key(log, self._states)
        for part in backward(log, commit, lambda: codes[states[codes] == 0]):
            signals = self._signals(part.posteriors({}))
            telling = np.flatnonzero(signals)[::-1]
            keys, latest = np.unique(part.codes[telling], return_index=True)
            states[keys] = signals[telling[latest]]
        states[codes[states[codes] == 0]] = CLEARED


class NewRegime:
    """A key is raised when its count of regimes passes its highest so far, since the count may dip within a period.

    A correction starts the highest afresh, lest a regime that was retracted hide the next real one.
    """

    name = "changed"

    def __init__(self) -> None:
        self._highest, self._known = np.zeros(0, np.int64), np.zeros(0, np.int64)
        """By key. Until the highest is known, it is the highest of the entries that have been read."""

    def events(self, part: Stored, found: Posteriors) -> Signals:
        order = np.argsort(part.codes, kind="stable")
        codes, regimes, corrections = part.codes[order], _regimes(found)[order], part.corrections[order]
        keys = codes[firsts := starts_of(codes)]
        self._look_up(part.log, int(part.commits[0]) - 1, keys, np.maximum.reduceat(regimes, firsts))
        values, restarts = regimes.copy(), corrections.copy()
        earlier: Ints = np.where(corrections[firsts], 0, self._highest[keys])
        highest: Ints = np.maximum(regimes[firsts], earlier)
        values[firsts] = highest
        restarts[firsts] = True
        lift = np.cumsum(restarts) * (values.max() + 1)  # so that one running maximum starts afresh at each
        highest = np.maximum.accumulate(values + lift) - lift
        before = np.roll(highest, 1)
        before[firsts] = self._highest[keys]
        self._highest[keys], self._known[codes[corrections]] = highest[_lasts(firsts, len(codes))], True
        events = np.zeros(len(part), np.int8)
        events[order[regimes > before]] = RAISED
        return events

    def _look_up(self, log: Log, commit: int, codes: Ints, reached: Ints) -> None:
        """Only as far back as it takes to tell whether these keys have had so many regimes before."""
        highest = self._highest = _by_key(log, self._highest)
        known = self._known = _by_key(log, self._known)

        def in_doubt() -> Ints:
            return codes.compress((known[codes] == 0) & (highest[codes] < reached))

        for part in backward(log, commit, in_doubt):
            corrected = np.zeros(len(known), np.int64)
            np.maximum.at(corrected, part.codes, part.commits * part.corrections)
            since = part.commits >= corrected[part.codes]
            np.maximum.at(highest, part.codes[since], _regimes(part.posteriors({}))[since])
            known[corrected > 0] = True
        known[in_doubt()] = True


def _regimes(found: Posteriors) -> Ints:
    """How many have begun since the first."""
    return np.asarray(found.fields["change"]["regime"], np.int64) - 1


def _by_key(log: Log, known: Ints) -> Ints:
    """With a zero for each new key."""
    return np.pad(known, (0, lacking)) if (lacking := log.head.key_count - len(known)) > 0 else known


def _lasts(firsts: Ints, size: int) -> Ints:
    return np.append(firsts[1:] - 1, size - 1)


class KeyJudge:
    """Finds the events of one key or all. With no condition, every entry is one."""

    def __init__(self, model: Model, key: str | None, conditions: Conditions) -> None:
        self._key, self._asking = key, only(SummaryOptions, conditions)
        sides: tuple[Literal["above", "below"], ...] = ("above", "below")
        self._conditions: list[KeyCondition] = [
            Threshold(side, value, conditions["confidence"] or 0)
            for side in sides
            if (value := conditions.get(side)) is not None
        ]
        if conditions.get("changed"):
            if "change" not in model.without_units.update().many.fields:
                raise ModelError(
                    f"--changed is for a changepoint stream, and this one is {quoted(model.kind)}. "
                    "Make one with `replay --into`, or look back with `changes`."
                )
            self._conditions.append(NewRegime())

    def prepare(self, log: Log, commit: int) -> None:
        """Have the keys' names at hand."""
        if self._key is None:
            log.names()

    def judge(self, log: Log, first: int, last: int) -> tuple[list[Found], int]:
        """The events of some commits from `first` on, and the last of those commits."""
        codes = None
        if self._key is not None:
            if (code := log.code(self._key)) is None:
                return [], last
            codes = np.array([code])
        last = span_end(log, first, last, log.head.key_count if codes is None else 1)
        parts = map(self._events, Stored.between(log, first, last, codes).parts())
        return [found for found in parts if len(found.kinds)], last

    def _events(self, part: Stored) -> Found:
        found = part.posteriors(self._asking)
        if not self._conditions:
            return Found(np.full(len(part), "updated", object), np.full(len(part), None), found, part.by_number)
        events = np.column_stack([each.events(part, found) for each in self._conditions])
        entries, columns = np.nonzero(events)
        kinds = np.where(events[entries, columns] == RAISED, "raised", "cleared").astype(object)
        names = np.array([each.name for each in self._conditions], object)[columns]
        commits = {number: part.by_number[number] for number in distinct(part.commits[entries]).tolist()}
        return Found(kinds, names, found.take(entries), commits)
