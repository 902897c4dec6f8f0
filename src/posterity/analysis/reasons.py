"""A rule's outcome as a verdict, in plain words."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from posterity.analysis.results import Verdict
from posterity.analysis.sequential_test import Sample
from posterity.analysis.verdict import CONTINUE, EQUIVALENT, Rule, Tested
from posterity.core.types import Floats, Ints
from posterity.errors import in_callers_terms, listed, quoted

_UNSAFE = "This rule names false winners more often the more often it is read."


def no_verdict(why: str) -> Verdict:
    return Verdict(decision="none", winner=None, reason=in_callers_terms(f"No verdict: {why}."))


@dataclass(frozen=True)
class Reasons:
    rule: Rule
    keys: Sequence[str]
    control: int
    best: Floats
    """Each arm's chance to be best."""
    effect: Callable[[int, float, bool], str]
    """An arm against the control: `higher than "a" (difference ...)`.

    It is told the data's own lead (0 if that is beside the point), and whether the test has settled its sign.
    """

    def on_data(self, sample: Sample) -> Verdict:
        tested = self.rule.on_data(sample, self.control)
        outcome, lead = int(tested.outcome), tested.evidence.lead
        others = np.delete(np.arange(len(self.keys)), self.control)
        if outcome == CONTINUE:
            return self._undecided(sample, tested)
        if outcome == EQUIVALENT:
            gap = f"every arm is within {self._margin(tested.margin[others])} of {quoted(self.keys[self.control])}"
            furthest = self._stands(int(others[np.abs(lead[others]).argmax()]))
            return Verdict(decision="equivalent", winner=None, reason=f"No difference that matters: {gap}. {furthest}.")
        kept = outcome == self.control
        arm = int(np.where(tested.worse, self.rule.sign * lead, -np.inf).argmax()) if kept else outcome
        reason = f"{self._stands(arm, float(lead[arm]), settled=True)}, with evidence of {_against(tested, arm)}."
        if rivals := self._named(others[(tested.worse if kept else tested.better)[others] & (others != arm)]):
            so = "by more" if kept else "by less so far; the test doesn't choose between them"
            reason += f" The same goes for {rivals}, {so}."
        if kept and (rest := others[~tested.worse[others]]).size:
            side = "higher" if self.rule.sign > 0 else "lower"
            reason += f" No arm is {side} than the control by as much as {self._margin(tested.margin[rest])}."
        return self._decided(outcome, reason)

    def _undecided(self, sample: Sample, tested: Tested) -> Verdict:
        unsettled = np.flatnonzero(~tested.worse & (np.arange(len(self.keys)) != self.control))
        arm = int(unsettled[tested.log_ratios[unsettled].argmax()])
        stands = self._stands(arm, float(tested.evidence.lead[arm]))
        said = ["Keep going.", f"So far {stands}, with evidence of {_against(tested, arm)}."]
        if behind := self._named(np.flatnonzero(tested.worse)):
            said.append(f"It is settled that {behind} can't win.")
        if sample.freedom == 0:
            said.append(
                "One count for each arm can't show how much counts vary. Add more; or, if these are totals, give "
                "each its --exposure, such as the users or hours that it covers. An exposure of 1 is taken as one user."
            )
        else:
            if self.best.max() > self.rule.confidence:
                said.append(
                    "A high P(best) is not enough: read again and again, it often gets that high by chance, "
                    "and a verdict allows for every look."
                )
            if float(sample.freedom) < 10:
                said.append("So few rows leave it uncertain how much they vary.")
            said.append(self._outlook(sample))
        return Verdict(decision="continue", winner=None, reason=in_callers_terms(" ".join(filter(None, said))))

    def _outlook(self, sample: Sample) -> str:
        if not (sample.size > 0).all():
            return f"There are no data yet for {self._named(np.flatnonzero(sample.size <= 0))}."
        if (needed := self.rule.growth_needed(sample, self.control)) is None:
            return "Even 10,000 times as much data like these would not settle it."
        growth, outcome = needed
        more = f"{growth - 1:.0%} more" if growth < 2 else f"{float(f'{growth:.2g}'):,g} times as much"
        end = "show no difference that matters" if outcome == EQUIVALENT else "settle it"
        hint = " A --margin can end it sooner." if growth > 10 and self.rule.margin is None else ""
        return f"If the arms go on as they have, about {more} data would {end}.{hint}"

    def on_posteriors(self, losses: Floats) -> Verdict:
        rule = self.rule
        if rule.name == "probability":
            leader = int(self.best.argmax())
            state = f"a chance to be best of {self.best[leader]:.4g}, which must pass {rule.confidence:g}"
        elif np.isnan(losses).any():
            reason = "Keep going. An arm has too few observations for an expected loss."
            return Verdict(decision="continue", winner=None, reason=reason)
        else:
            leader = int(losses.argmin())
            state = f"an expected loss of {losses[leader]:.3g}, which must be under {rule.loss:g}"
        arm = int(np.where(np.arange(len(self.keys)) == self.control, -1, self.best).argmax())
        stands = self._stands(arm if leader == self.control else leader)
        reason = f"{stands}. {quoted(self.keys[leader])} has {state}."
        if rule.on_posteriors(self.best, losses) == CONTINUE:
            return Verdict(decision="continue", winner=None, reason=f"Keep going. {reason}")
        return self._decided(leader, f"{reason} {_UNSAFE}")

    def _decided(self, winner: int, reason: str) -> Verdict:
        """It says what to do only where it has been told which way is better."""
        key, kept = self.keys[winner], winner == self.control
        if self.rule.directed:
            name = quoted(key)
            reason = f"Keep {name}: {reason}" if kept else f"Ship {name}: it{reason.removeprefix(name)}"
        return Verdict(decision="keep" if kept else "ship", winner=key, reason=reason)

    def _stands(self, arm: int, data_lead: float = 0.0, settled: bool = False) -> str:
        return f"{quoted(self.keys[arm])} is {self.effect(arm, data_lead, settled)}"

    def _margin(self, margins: Floats) -> str:
        return f"{100 * np.expm1(margins.max()):.3g}%" if self.rule.logarithmic else f"{margins.max():.3g}"

    def _named(self, arms: Ints) -> str:
        return listed(self.keys[at] for at in arms)


def _against(tested: Tested, arm: int) -> str:
    return f"{_odds(tested.log_ratios[arm])}, where {_odds(tested.needed)} is needed"


def _odds(log_ratio: float) -> str:
    if log_ratio > np.log(1e6):
        return "over a million to 1"
    return f"{np.exp(log_ratio):,.0f} to 1" if log_ratio > np.log(10) else f"{np.exp(log_ratio):.2g} to 1"
