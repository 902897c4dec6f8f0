"""Rules that end a test, and their verdicts in plain words."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from posterity.analysis import given, sequential_test
from posterity.errors import InputError, listed, quoted
from posterity.models import LogNormal, Model
from posterity.models.summaries import Record
from posterity.options.decisions import VerdictOptions

CONTINUE, EQUIVALENT = -1, -2
"""A rule's outcome is one of these, or the winner's position."""

_RULES = ("always-valid", "probability", "loss")
_UNSAFE = "This rule names false winners more often the more often it is read."


def verdict(decision: str, reason: str, winner: str | None = None) -> Record:
    return Record(decision=decision, winner=winner, reason=reason)


class Tested(NamedTuple):
    """Arms are along the last axis."""

    outcome: Any
    log_ratios: Any
    needed: float
    better: Any
    margin: Any


class Rule:
    def __init__(self, options: VerdictOptions) -> None:
        loss, margin = options.get("loss"), options.get("margin")
        self.name = options.get("rule") or ("always-valid" if loss is None else "loss")
        if self.name not in _RULES:
            raise InputError(f"--rule {quoted(self.name)} is not one of {listed(_RULES)}.")
        if (self.name == "loss") != (loss is not None):
            raise InputError("--rule=loss and --loss X go together: X is the expected loss that you would accept.")
        if margin is not None and self.name != "always-valid":
            raise InputError(f"--margin belongs to the always-valid rule, not to {quoted(self.name)}.")
        self.sign = -1 if options.get("lower_is_better") else 1
        self.confidence = given.chance("confidence", options.get("confidence"))
        self.loss = 0.0 if loss is None else given.positive("loss", loss)
        self.relative = isinstance(margin, str) and margin.endswith("%")
        self.margin = None if margin is None else given.positive("margin", str(margin).removesuffix("%"))

    def tested(self, family: Model, statistics: Any, control: int) -> Tested:
        """The always-valid rule, on any number of tests at once. The arms share the chance of a false winner."""
        found = sequential_test.weighed(family, statistics, statistics[..., control, None])
        others = np.arange(statistics.shape[-1]) != control
        needed = float(np.log(others.sum() / (1 - self.confidence)))
        if self.margin is None:
            margin = found.unit / 100
        elif self.relative:
            share = self.margin / 100
            margin = np.log1p(share) if isinstance(family, LogNormal) else share * np.abs(found.base)
        else:
            margin = self.margin
        logs, lead = found.log_ratio(found.deviance), self.sign * found.lead
        close = found.within(margin) >= needed
        # Only a margin that the user chose can set aside a difference that has been shown.
        differs = others & (logs >= needed) & ~(close & (self.margin is not None))
        better, worse = differs & (lead > 0), differs & (lead < 0)
        outcome = np.select(
            [better.any(axis=-1), (worse | ~others).all(axis=-1), (worse | close | ~others).all(axis=-1)],
            [np.where(better, lead, -np.inf).argmax(axis=-1), control, EQUIVALENT],
            CONTINUE,
        )
        return Tested(outcome, logs, needed, better, np.max(margin, axis=-1) if np.ndim(margin) else margin)

    def believed(self, best: Any, losses: Any) -> Any:
        """The outcome of a rule on the posteriors."""
        if self.name == "loss":
            return np.where(losses.min(axis=-1) < self.loss, losses.argmin(axis=-1), CONTINUE)
        return np.where(best.max(axis=-1) > self.confidence, best.argmax(axis=-1), CONTINUE)

    def on_data(self, family: Model, statistics: Any, keys: Sequence[str], control: int) -> Record:
        tested, base = self.tested(family, statistics, control), quoted(keys[control])
        outcome, needed = int(tested.outcome), _odds(tested.needed)
        logs = np.delete(tested.log_ratios, control)
        if outcome == CONTINUE:
            sofar = f"The evidence of a difference is {_odds(logs.max())}; a verdict needs {needed}."
            if logs.max() >= tested.needed:
                sofar = f"No arm has been shown to beat {base}, and not all have been shown to trail it."
            return verdict("continue", f"Keep going. {sofar}")
        if outcome == EQUIVALENT:
            gap = f"no arm beats {base} by as much as {float(tested.margin):.3g}"
            return verdict("equivalent", f"No difference that matters: {gap}.")
        if outcome == control:
            odds = f"with evidence of {_odds(logs.min())}, where {needed} is needed"
            return verdict("ship", f"Keep {base}: it beats every other arm, {odds}.", keys[control])
        odds = f"with evidence of {_odds(tested.log_ratios[outcome])}, where {needed} is needed"
        reason = f"Ship {quoted(keys[outcome])}: it beats {base}, {odds}."
        if rivals := [keys[at] for at in np.flatnonzero(tested.better).tolist() if at != outcome]:
            reason += f" So does {listed(rivals)}, by less so far; the test doesn't choose between them."
        return verdict("ship", reason, keys[outcome])

    def on_posteriors(self, best: Any, losses: Any, keys: Sequence[str]) -> Record:
        if self.name == "probability":
            leader = int(best.argmax())
            state = f"its chance to be best is {best[leader]:.4g}, and must pass {self.confidence:g}"
        elif np.isnan(losses).any():
            return verdict("continue", "Keep going. An arm has too few observations for an expected loss.")
        else:
            leader = int(losses.argmin())
            state = f"its expected loss is {losses[leader]:.3g}, and must be under {self.loss:g}"
        if self.believed(best, losses) == CONTINUE:
            return verdict("continue", f"Keep going. {quoted(keys[leader])} leads: {state}.")
        return verdict("ship", f"Ship {quoted(keys[leader])}: {state}. {_UNSAFE}", keys[leader])


def _odds(log_ratio: float) -> str:
    if log_ratio > np.log(1e6):
        return "over a million to 1"
    return f"{np.exp(log_ratio):,.0f} to 1" if log_ratio > np.log(10) else f"{np.exp(log_ratio):.2g} to 1"
