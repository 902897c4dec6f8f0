"""Rules that end a test."""

from typing import NamedTuple

import numpy as np

from posterity.analysis.sequential_test import Evidence, Sample, evidence
from posterity.core.types import Floats, Ints, Mask
from posterity.errors import InputError, quoted
from posterity.options.decisions import VerdictOptions
from posterity.options.settings import Direction

CONTINUE, EQUIVALENT = -1, -2
"""A rule's outcome is one of these, or the winner's position."""
CONFIDENCE = 0.95

_GROWTH = np.geomspace(1.05, 10_000, 200)


def direction(options: Direction) -> int:
    """1 where higher is better, -1 where lower is, and 0 where nobody has said."""
    if options.get("lower_is_better") and options.get("higher_is_better"):
        raise InputError("Give --lower-is-better or --higher-is-better, not both.")
    return -1 if options.get("lower_is_better") else int(options.get("higher_is_better", False))


class Tested(NamedTuple):
    """Arms are along the last axis."""

    outcome: Ints
    evidence: Evidence
    log_ratios: Floats
    needed: float
    better: Mask
    worse: Mask
    margin: Floats


class Rule:
    def __init__(self, options: VerdictOptions, logarithmic: bool = False) -> None:
        loss, margin = options.get("loss"), options.get("margin")
        self.name = options.get("rule") or ("always-valid" if loss is None else "loss")
        if (self.name == "loss") != (loss is not None):
            raise InputError("--rule=loss and --loss X go together: X is the expected loss that you would accept.")
        if margin is not None and self.name != "always-valid":
            raise InputError(f"--margin belongs to the always-valid rule, not to {quoted(self.name)}.")
        self.directed, self.sign = bool(direction(options)), direction(options) or 1
        self.confidence, self.loss = options.get("confidence") or CONFIDENCE, loss or 0.0
        self.margin, self.logarithmic = margin, logarithmic

    def _margins(self, found: Evidence) -> Floats:
        """On the parameter's scale. A stated margin is in the data's units, though their logarithms are compared."""
        if self.margin is None:
            return found.magnitude / 100
        if not isinstance(self.margin, str):
            margins = np.full_like(found.lead, self.margin)
            return np.log1p(margins / np.exp(found.base)) if self.logarithmic else margins
        share = float(self.margin.removesuffix("%")) / 100
        return np.ones_like(found.lead) * (np.log1p(share) if self.logarithmic else share * np.abs(found.base))

    def on_data(self, sample: Sample, control: int) -> Tested:
        """The always-valid rule, on any number of tests at once. The arms share the chance of a false winner."""
        found = evidence(sample, control)
        if self.logarithmic:  # a difference of logarithms is small beside 1, whatever their unit
            found = found._replace(magnitude=np.minimum(1, np.sqrt(sample.variance_factors[..., control, None])))
        itself = np.arange(sample.size.shape[-1]) == control
        needed = float(np.log((len(itself) - 1) / (1 - self.confidence)))
        logs, lead, margin = found.log_ratio(found.deviance), self.sign * found.lead, self._margins(found)
        close, no_better = (found.short_of(margin - each) >= needed for each in (np.abs(lead), lead))
        # Only a margin that the user chose can set aside a difference that has been shown.
        differs = ~itself & (logs >= needed) & ~(close & (self.margin is not None))
        better, worse = differs & (lead > 0), differs & (lead < 0)
        outcome = np.select(
            [
                better.any(axis=-1),
                worse.any(axis=-1) & (worse | no_better | itself).all(axis=-1),
                (close | itself).all(axis=-1),
            ],
            [np.where(better, lead, -np.inf).argmax(axis=-1), control, EQUIVALENT],
            CONTINUE,
        )
        return Tested(outcome, found, logs, needed, better, worse, margin)

    def growth_needed(self, sample: Sample, control: int) -> tuple[float, int] | None:
        """How many times these data would end the test if they went on alike, and in what outcome."""
        outcomes = self.on_data(sample.grown(_GROWTH), control).outcome
        ended = np.flatnonzero(outcomes != CONTINUE)
        return (float(_GROWTH[ended[0]]), int(outcomes[ended[0]])) if len(ended) else None

    def on_posteriors(self, best: Floats, losses: Floats) -> Ints:
        if self.name == "loss":
            return np.where(losses.min(axis=-1) < self.loss, losses.argmin(axis=-1), CONTINUE)
        return np.where(best.max(axis=-1) > self.confidence, best.argmax(axis=-1), CONTINUE)
