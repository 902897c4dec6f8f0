"""The predictive probability of success: the chance that a trial, once complete, shows what it set out to.

Counts are enumerated, so the answer is exact. Measurements are simulated, and their answer states its error.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from posterity.analysis import given, predictive_totals, sample_ratio
from posterity.analysis.experiment import Experiment
from posterity.analysis.goals import Goal
from posterity.core.totals import Totals
from posterity.errors import InputError, quoted
from posterity.models import Poisson, Posteriors
from posterity.models.distributions import Discrete, Distribution
from posterity.models.distributions.base import quiet
from posterity.models.fields import check_cells
from posterity.models.summaries import Record
from posterity.options.decisions import MOST_OUTCOMES, MOST_SLOW_RUNS, PredictiveOptions

_NEGLIGIBLE = 1e-17
_TIE = 1e-12  # a chance that equals the confidence doesn't pass it, whichever way it was rounded


class _Arm:
    """An arm with `left` still to come."""

    def __init__(self, now: Posteriors, left: float) -> None:
        self.now, self.left, self.family = now, left, given.family(now.model)

    def after(self, more: Totals) -> Posteriors:
        return predictive_totals.under(self.now.model, more + self.now.totals.take(0))

    def after_counts(self, counts: Any) -> Posteriors:
        return self.after(predictive_totals.counted(self.family, counts, self.left))

    def predictive(self) -> Any:
        if not self.left:
            return Discrete(np.ones((1, 1)), np.zeros(1))
        return self.now.model.predictive(self.now.whole, {str(sample_ratio.measure(self.family)): self.left})

    def outcomes(self) -> tuple[Posteriors, Any]:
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

    def simulated(self, runs: int, rng: np.random.Generator) -> Posteriors:
        truth = self.now.model.draw(self.now.whole, rng, runs)
        return self.after(predictive_totals.drawn(self.family, truth, self.left, runs, rng))


@quiet
def forecast(experiment: Experiment, unweighted: Totals, options: PredictiveOptions) -> list[Record]:
    family, paired = experiment.family, options.get("control") is not None
    experiment.check("forecast", least=2 if paired else 1)
    predictive_totals.check_family(family, "forecast")
    goal, confidence = Goal.of(options), given.chance("confidence", options.get("confidence")) + _TIE
    if options.get("lower_is_better") and (goal or not paired):
        raise InputError("--lower-is-better stands for --below 0 against a --control. Give --above or --below alone.")
    if goal is None and not paired:
        raise InputError("Say what success is: --above X or --below X; or, to beat another arm, --control KEY.")
    goal = goal or Goal(0.0, not options.get("lower_is_better"))
    arms = [_Arm(experiment.own(at), left) for at, left in enumerate(_left(experiment, unweighted, options))]
    control = arms.pop(experiment.control) if paired else None
    if isinstance(family, predictive_totals.COUNTED):
        against = control.outcomes() if control else None
        chances = [_two(arm, *against, goal, confidence) if against else _one(arm, goal, confidence) for arm in arms]
        return [Record(key=arm.now.keys[0], p_success=min(float(p), 1.0)) for arm, p in zip(arms, chances, strict=True)]

    runs = given.count("runs", options.get("runs"), min(4000, MOST_SLOW_RUNS // len(arms)), MOST_SLOW_RUNS // len(arms))
    rng, found = given.generator(options.get("seed") or 0), []
    controls = control.simulated(runs, rng) if control else None
    for arm in arms:
        ends = arm.simulated(runs, rng)
        p = float(((goal.of_pairs(ends, controls) if controls else goal.chance(ends.marginal())) > confidence).mean())
        found.append(Record(key=arm.now.keys[0], p_success=p, error=(p * (1 - p) / runs) ** 0.5, runs=runs))
    return found


def _left(experiment: Experiment, totals: Totals, options: Any) -> list[float]:
    name, other = ("exposure", "trials") if isinstance(experiment.family, Poisson) else ("trials", "exposure")
    if name == "exposure" and options.get(other) is not None and not (totals[name] - totals["observations"]).ints.any():
        name, other = other, name  # each observation is one unit of exposure, so a number of them says the same
    if options.get(name) is None or options.get(other) is not None:
        raise InputError(
            f"The {experiment.family.kind} forecast needs each arm's final size as --{name}, and no --{other}."
        )
    if isinstance(sizes := given.by_arm(name, options[name]), dict):
        if sizes.keys() != set(experiment.keys):
            raise InputError(f"--{name} {quoted(options[name])} must give each arm's size, or one size for all.")
        sizes = [sizes[key] for key in experiment.keys]
    elif len(sizes) == 1:
        sizes *= len(experiment.keys)
    else:
        raise InputError(f"--{name} {quoted(options[name])} is not one size, nor KEY=SIZE for each arm.")
    left = []
    for key, size, done in zip(
        experiment.keys, sizes, sample_ratio.sizes_of(experiment.family, totals).tolist(), strict=True
    ):
        predictive_totals.check_size(experiment.family, name, size)
        if size < done * (1 - 1e-14):
            who = "the trial" if key is None else quoted(key)
            raise InputError(f"--{name} {size:.15g} is the size in all, and {who} already has {done:.15g}.")
        left.append(max(size - done, 0.0))
    return left


def _first(holds: Callable[[Any], Any], low: Any, high: Any) -> Any:
    """The least whole number from `low` at which a condition holds from there on; `high + 1` if there is none."""
    last, high = high, high + 1
    while (open_ := low < high).any():
        middle = (low + high) // 2
        reached = holds(np.minimum(middle, last))
        low, high = np.where(open_ & ~reached, middle + 1, low), np.where(open_ & reached, middle, high)
    return low


def _one(arm: _Arm, goal: Goal, confidence: float) -> Any:
    """Under any prior a higher count moves the posterior up, so the counts that succeed are those past one count."""
    coming: Distribution = arm.predictive()

    def higher(counts: Any) -> Any:
        return (goal.chance(arm.after_counts(counts).marginal()) > confidence) == goal.above

    most = coming.isf(_NEGLIGIBLE)[0] if isinstance(arm.family, Poisson) else arm.left
    edge = _first(higher, np.zeros(1), np.array([min(most, 2.0**52)]))[0]
    return (coming.sf if goal.above else coming.cdf)(edge - 1)[0]


def _two(arm: _Arm, controls: Posteriors, control_chances: Any, goal: Goal, confidence: float) -> Any:
    """The same, for each count of the control's."""
    ends, chances = arm.outcomes()
    left, right = goal.factors(ends, controls)
    if not goal.above:
        left, chances = left[::-1], chances[::-1]
    start = np.zeros(len(right), np.int64)
    edges = _first(lambda rows: np.einsum("ij,ij->i", left[rows], right) > confidence, start, start + len(left) - 1)
    return np.append(chances[::-1].cumsum()[::-1], 0)[edges] @ control_chances
