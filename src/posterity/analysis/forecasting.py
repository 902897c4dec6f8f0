"""The predictive probability of success: the chance that a trial, once complete, shows what it set out to.

Counts are enumerated, so the answer is exact. Other futures are simulated, and their answer states its error.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import cast

import numpy as np

from posterity.analysis import predictive_totals
from posterity.analysis.dispersion import Dispersion
from posterity.analysis.experiment import Experiment
from posterity.analysis.goals import Goal
from posterity.analysis.results import Forecast
from posterity.analysis.verdict import CONFIDENCE, direction
from posterity.core.totals import Totals
from posterity.core.types import Floats, Ints, Mask
from posterity.errors import InputError, ModelError, quoted
from posterity.models import Posteriors
from posterity.models.distributions import Discrete, Distribution
from posterity.models.distributions.base import quiet
from posterity.models.fields import check_cells
from posterity.options.decisions import MOST_OUTCOMES, MOST_SLOW_RUNS, PredictiveOptions

_NEGLIGIBLE = 1e-17
_TIE = 1e-12  # a chance that equals the confidence doesn't pass it, whichever way it was rounded


class _Future:
    """Of an arm with `left` still to come, and for durations `at_risk` who have had no event yet."""

    def __init__(self, now: Posteriors, left: float, at_risk: float) -> None:
        self.now, self.left, self.at_risk, self.family = now, left, at_risk, now.model.likelihood_model

    def after(self, more: Totals) -> Posteriors:
        return predictive_totals.under(self.now.model, more + self.now.totals.take(0))

    def after_counts(self, counts: Floats) -> Posteriors:
        return self.after(predictive_totals.counted(self.family, counts, self.left))

    def predictive(self) -> Distribution:
        if not self.left:
            return Discrete(np.ones((1, 1)), np.zeros(1))
        return cast(Distribution, self.now.beliefs.predictive({str(self.family.size_input): self.left}))

    def outcomes(self) -> tuple[Posteriors, Floats]:
        """The final posterior after each count that can come, and its chance."""
        coming = self.predictive()
        low, high = coming.ppf(_NEGLIGIBLE)[0], coming.isf(_NEGLIGIBLE)[0]
        if not high - low < MOST_OUTCOMES:
            raise InputError(
                f"{quoted(self.now.keys[0])} could end in {high - low + 1:,.0f} ways, and a forecast for two arms "
                f"lists at most {MOST_OUTCOMES:,}. Forecast a smaller trial, or later in this one."
            )
        counts = np.arange(low, high + 1)
        check_cells(len(counts) * np.size(getattr(coming, "weights", 1)), "probabilities")
        chances = coming.probabilities[0, counts.astype(int)] if isinstance(coming, Discrete) else coming.pdf(counts)
        return self.after_counts(counts), chances

    def simulated(self, runs: int, follow_up: float | None, rng: np.random.Generator) -> Posteriors:
        truth = self.now.beliefs.draw(rng, runs)
        if follow_up is None:
            return self.after(predictive_totals.drawn(self.family, truth, self.left, rng))
        sums = self.family.simulate_follow_up(truth, int(self.at_risk + self.left), follow_up, rng)
        return self.after(predictive_totals.as_totals(self.family, sums, runs))


@quiet
def forecast(
    experiment: Experiment, unweighted: Totals, excess: Dispersion | None, options: PredictiveOptions
) -> list[Forecast]:
    """`excess` is the rows' overdispersion, if any. Counts to come are then worth as much less as those so far."""
    family, paired = experiment.family, experiment.stated_control is not None
    if family.kernel is None or not family.reduces_to_sums:
        raise ModelError(
            "`forecast` needs a model that can simulate its totals, such as bernoulli, poisson, exponential or normal; "
            f"not {quoted(experiment.found.model.kind)}."
        )
    experiment.check("forecast", least=2 if paired else 1)
    at_risk = _at_risk(experiment, unweighted, options)
    goal, confidence = _goal(experiment, options), (options.get("confidence") or CONFIDENCE) + _TIE
    left = _left(experiment, unweighted, options)
    if excess and predictive_totals.is_counted(family):
        experiment, worth = experiment.widened(excess.factors), left / excess.factors
        left = (worth if family.size_input == "exposure" else worth.round()).tolist()
    arms = [_Future(experiment.own(at), *each) for at, each in enumerate(zip(left, at_risk.tolist(), strict=True))]
    control = arms.pop(experiment.control) if paired else None
    if predictive_totals.is_counted(family):
        against = control.outcomes() if control else None
        chances = [
            _two_arm_success(arm, *against, goal, confidence) if against else _one_arm_success(arm, goal, confidence)
            for arm in arms
        ]
        return [Forecast(key=arm.now.keys[0], p_success=min(p, 1.0)) for arm, p in zip(arms, chances, strict=True)]

    most = MOST_SLOW_RUNS // len(arms)
    if (runs := options.get("runs") or min(4000, most)) > most:
        raise InputError(f"--runs {quoted(runs)} is more than {most:,}, the limit for this forecast.")
    rng, follow_up, found = np.random.default_rng(options.get("seed") or 0), options.get("follow_up"), []
    controls = control.simulated(runs, follow_up, rng) if control else None
    for arm in arms:
        ends = arm.simulated(runs, follow_up, rng)
        p = float(((goal.of_pairs(ends, controls) if controls else goal.chance(ends.marginal())) > confidence).mean())
        found.append(Forecast(key=arm.now.keys[0], p_success=p, error=(p * (1 - p) / runs) ** 0.5, runs=runs))
    return found


def _goal(experiment: Experiment, options: PredictiveOptions) -> Goal:
    goal, sign, paired = Goal.of(options), direction(options), experiment.stated_control is not None
    if sign and (goal or not paired):
        flag, side = ("--higher-is-better", "--above") if sign > 0 else ("--lower-is-better", "--below")
        raise InputError(f"{flag} stands for {side} 0 against a --control. Give --above or --below alone.")
    if goal:
        return goal
    if not paired:
        raise InputError("Say what success is: --above X or --below X; or, to beat another arm, --control KEY.")
    if experiment.family.hazard and not sign:
        raise InputError("Say which way the hazard should go, with --lower-is-better or --higher-is-better.")
    return Goal(0.0, sign >= 0)


def _at_risk(experiment: Experiment, totals: Totals, options: PredictiveOptions) -> Floats:
    if (events := experiment.family.events(totals)) is None:
        if "follow_up" in options:
            raise InputError(f"--follow-up is for durations, not for the {experiment.family.kind} model.")
        return np.zeros(len(experiment.keys))
    at_risk: Floats = totals["observations"].rounded() - events
    if at_risk.any() and "follow_up" not in options:
        raise InputError(
            f"{at_risk.sum():,.0f} of these durations are censored, and may yet end in events. "
            "Say how much longer they, and any still to come, are followed: --follow-up T."
        )
    return at_risk


def _left(experiment: Experiment, totals: Totals, options: PredictiveOptions) -> list[float]:
    family, keys = experiment.family, experiment.keys
    done = family.sizes(totals)
    given = {"--trials": options.get("trials"), "--exposure": options.get("exposure")}
    name, other = ("--exposure", "--trials") if family.size_input == "exposure" else ("--trials", "--exposure")
    if name == "--exposure" and given[other] and (done == totals["observations"].rounded()).all():
        name, other = other, name  # each observation is one unit of exposure, so a number of them says the same
    if "follow_up" in options and not any(given.values()):
        return [0.0] * len(keys)
    if not given[name] or given[other]:
        raise InputError(f"The {family.kind} forecast needs each arm's final size as {name}, and no {other}.")
    sizes = cast("Mapping[str, float] | Sequence[float]", given[name])
    if sizes.keys() != set(keys) if isinstance(sizes, Mapping) else len(sizes) != 1:
        raise InputError(f"{name} must be one size for all, or KEY=SIZE for each arm.")
    left = []
    for key, reached in zip(keys, done.tolist(), strict=True):
        size = sizes[key] if isinstance(sizes, Mapping) else sizes[0]
        predictive_totals.check_size(family, name, size)
        if size < reached * (1 - 1e-14):
            who = "the trial" if key is None else quoted(key)
            raise InputError(f"{name} {size:.15g} is the size in all, and {who} already has {reached:.15g}.")
        left.append(max(size - reached, 0.0))
    return left


def _first(holds: Callable[[Ints], Mask], low: Ints, high: Ints) -> Ints:
    """The least whole number from `low` at which a condition holds from there on; `high + 1` if there is none."""
    last, high = high, high + 1
    while (open_ := low < high).any():
        middle = (low + high) // 2
        reached = holds(np.minimum(middle, last))
        low, high = np.where(open_ & ~reached, middle + 1, low), np.where(open_ & reached, middle, high)
    return low


def _one_arm_success(arm: _Future, goal: Goal, confidence: float) -> float:
    """Under any prior a higher count moves the posterior up, so the counts that succeed are those past one count."""
    coming = arm.predictive()

    def higher(counts: Ints) -> Mask:
        return np.equal(goal.chance(arm.after_counts(counts.astype(float)).marginal()) > confidence, goal.above)

    most = int(min(coming.isf(_NEGLIGIBLE)[0], 2.0**52))
    edge = _first(higher, np.zeros(1, np.int64), np.array([most]))[0]
    return float((coming.sf if goal.above else coming.cdf)(edge - 1)[0])


def _two_arm_success(
    arm: _Future, controls: Posteriors, control_chances: Floats, goal: Goal, confidence: float
) -> float:
    """The same, for each count of the control's."""
    ends, chances = arm.outcomes()
    left, right = goal.factors(ends, controls)
    if not goal.above:
        left, chances = left[::-1], chances[::-1]
    start = np.zeros(len(right), np.int64)
    edges = _first(lambda rows: np.einsum("ij,ij->i", left[rows], right) > confidence, start, start + len(left) - 1)
    return float(np.append(chances[::-1].cumsum()[::-1], 0)[edges] @ control_chances)
