"""The condition that a test is decided.

A verdict stands once it is reached, as an always-valid test's does, though the evidence may then dip. Only another
verdict replaces it; and only a correction, or a change of settings, that leaves the test undecided clears it. So does
a late event, which may change a unit that the verdict had counted.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from posterity.analysis.comparison import Comparison
from posterity.analysis.results import Verdict
from posterity.analysis.sequential_test import Sample
from posterity.analysis.verdict import CONTINUE, EQUIVALENT, direction
from posterity.core.notices import warn
from posterity.core.rows import NO_KEY
from posterity.core.totals import Totals
from posterity.core.types import Ints, Mask
from posterity.engine.ledger import Ledger
from posterity.engine.read import views
from posterity.engine.read.block_index import Selection
from posterity.engine.read.log import Log
from posterity.engine.read.times import latest_row_time
from posterity.errors import InputError, ModelError, NotFoundError, in_callers_terms, quoted
from posterity.models.distributions.base import quiet
from posterity.options.base import only
from posterity.options.decisions import MOST_ARMS, CompareOptions
from posterity.options.watching import Conditions
from posterity.storage.runs import TIMES
from posterity.verbs.decisions import comparison
from posterity.verbs.views import posteriors_of, unit_counts
from posterity.verbs.watching.events import Found
from posterity.verbs.watching.stored import MOST_ENTRIES, Stored

_MOST_COMMITS = 4096


class _Decided(NamedTuple):
    decision: str
    key: str
    """The winner; or where the arms are equivalent, the control."""


class _Step(NamedTuple):
    """A commit after which another verdict stands, or none."""

    commit: int
    before: _Decided | None
    verdict: Verdict


def _decided(test: Comparison | None) -> _Decided | None:
    if test is None or test.verdict.decision in ("continue", "none"):
        return None
    return _Decided(test.verdict.decision, test.verdict.winner or test.control)


class _Totals:
    """Every key's totals after each of some commits. `rows` has a row for each commit, of positions in `totals`."""

    def __init__(self, log: Log, first: int, last: int) -> None:
        codes, stored = np.arange(log.commit(last).key_count), Stored.between(log, first, last)
        before = views.totals(log, views.resolve(log, {"as_of": first - 1})).at(codes)
        totals = Totals.join(before.layout, [before, stored.keyed.totals])
        rows = np.tile(codes, (last - first + 1, 1))
        rows[stored.commits - first, stored.codes] = len(codes) + np.arange(len(stored))
        self.rows: Ints = np.maximum.accumulate(rows)
        self.totals = unit_counts(log, log.model, totals)[0]
        self.are_arms = (totals["_units" if log.model.per_unit else "rows"].ints > 0)[self.rows]
        self.are_arms &= codes != log.code(NO_KEY)

    @quiet
    def outcomes(self, log: Log, test: Comparison, commits: slice) -> Ints | None:
        """The rule's outcome after each commit, taking the model at its word; None unless it is one of sums.

        What else `compare` reads from the rows can only hold a verdict back, so it is asked only where this finds one.
        """
        family = test.experiment.family
        if not family.sums() or family.kernel is None:
            return None
        rows = self.rows[commits][:, [log.code(key) or 0 for key in test.experiment.keys]]
        each = Sample.of(family.kernel, family, self.totals)
        sample = Sample(
            each.kernel, each.observations[rows], each.outcome[rows], each.size[rows], each.variance_factors[rows]
        )
        return test.rule.on_data(sample, test.experiment.control).outcome


class VerdictJudge:
    def __init__(self, ledger: Ledger, conditions: Conditions) -> None:
        if ledger.model.likelihood_model.kernel is None:
            raise ModelError(
                f"--verdict needs an always-valid test, which the {quoted(ledger.model.kind)} model lacks. "
                "Watch each key with --above X or --below X."
            )
        direction(conditions)
        self._ledger, self._options = ledger, only(CompareOptions, conditions)
        self._standing: _Decided | None = None
        self._known, self._complaint = False, ""

    def judge(self, log: Log, first: int, last: int) -> tuple[list[Found], int]:
        """The events of some commits from `first` on, and the last of those commits."""
        last = _span_end(log, first, last)
        may_clear = log.model.per_unit or _revisions(log, first, last).any()
        if not (self._known or may_clear or any(self._steps(log, first, last))):
            return [], last  # whatever stood before, which may take long to find, stands yet
        self.prepare(log, first - 1)
        return [self._event(log, step) for step in self._steps(log, first, last)], last

    def prepare(self, log: Log, commit: int) -> None:
        """Find what stood after a commit, if that isn't known: its own verdict, or the last since any correction."""
        if self._known:
            return
        self._known, self._standing = True, _decided(self._compare(log, commit))
        if self._standing is None:
            retracted = log.commit(commit).all_retracted
            first = log.first_commit(lambda each: each.all_retracted >= retracted)
            while first <= commit:
                for _ in self._steps(log, first, last := _span_end(log, first, commit)):
                    pass
                first = last + 1

    def _compare(self, log: Log, commit: int) -> Comparison | None:
        if log.commit(commit).key_count < 2:
            return None
        try:
            return comparison(self._ledger, only(CompareOptions, {**self._options, "as_of": commit}))
        except (InputError, ModelError, NotFoundError) as error:
            if commit == log.head.number and error.message != self._complaint:
                self._complaint = error.message
                warn(in_callers_terms(f"There can be no verdict yet. {error.message}"))
            return None

    def _steps(self, log: Log, first: int, last: int) -> Iterator[_Step]:
        held, revises = _Totals(log, first, last), _revisions(log, first, last)
        same_test = np.append(False, ~revises[1:] & (held.are_arms[1:] == held.are_arms[:-1]).all(axis=1))
        for start, stop in pairwise([*np.flatnonzero(~same_test).tolist(), len(revises)]):
            if revises[start] and self._standing and not _decided(test := self._compare(log, first + start)):
                lacking = Verdict(decision="none", winner=None, reason="The arms can no longer be compared.")
                yield self._step(first + start, None, test.verdict if test else lacking)
            if held.are_arms[start].sum() > 1:
                yield from self._steps_of_one_test(log, held, first, range(start, stop))

    def _steps_of_one_test(self, log: Log, held: _Totals, first: int, span: range) -> Iterator[_Step]:
        """Over commits that all have the same arms and settings."""
        for start in span:
            if opening := self._compare(log, first + start):
                break
        else:
            return
        outcomes, keys = held.outcomes(log, opening, slice(start, span.stop)), opening.experiment.keys
        for at, commit in enumerate(range(first + start, first + span.stop)):
            if outcomes is not None and not self._may_change(log, commit, int(outcomes[at]), keys):
                continue
            test = self._compare(log, commit) if at else opening
            if test and (decided := _decided(test)) != self._standing and (decided or _has_late_events(log, commit)):
                yield self._step(commit, decided, test.verdict)

    def _may_change(self, log: Log, commit: int, outcome: int, keys: Sequence[str]) -> bool:
        """Whether what stands could give way to the rule's outcome after a commit."""
        if outcome == CONTINUE:
            return self._standing is not None and _has_late_events(log, commit)
        if self._standing is None:
            return True
        if self._standing.decision == "equivalent":
            return outcome != EQUIVALENT
        return outcome == EQUIVALENT or keys[outcome] != self._standing.key

    def _step(self, commit: int, decided: _Decided | None, verdict: Verdict) -> _Step:
        step, self._standing = _Step(commit, self._standing, verdict), decided
        return step

    def _event(self, log: Log, step: _Step) -> Found:
        """It is of the arm that has won, or that no longer has."""
        commit, about = log.commit(step.commit), self._standing or step.before
        window = views.resolve(log, {"as_of": commit.number}, key := about and about.key)
        found = posteriors_of(log, window, key, log.model, views.totals(log, window), {})
        found.commit, found.numbers, found.times = np.array([[commit.number], [commit.last_number], [commit.time]])
        kind, condition = np.array([["raised" if self._standing else "cleared"], ["verdict"]], object)
        return Found(kind, condition, found, {commit.number: commit}, step.verdict)


def _revisions(log: Log, first: int, last: int) -> Mask:
    """Which commits retract rows, or change the settings."""
    return np.array([bool(each.retracted or each.settings) for each in log.tables.commits(first, last)])


def _has_late_events(log: Log, number: int) -> bool:
    """Whether a commit to a stream of units adds an event from before the latest one that it had."""
    if not log.model.per_unit:
        return False
    latest = latest_row_time(log, Selection(number - 1, log.commit(number - 1).last_number))
    return any(np.min(rows.times) < latest for rows in log.rows_of(log.commit(number), [TIMES]))


def _span_end(log: Log, first: int, last: int) -> int:
    if (keys := log.commit(last).key_count) > MOST_ARMS + 1:
        raise InputError(f"--verdict takes at most {MOST_ARMS:,} arms, not {keys:,}. Try --above X or --below X.")
    return min(last, first - 1 + min(_MOST_COMMITS, MOST_ENTRIES // max(keys, 1)))
