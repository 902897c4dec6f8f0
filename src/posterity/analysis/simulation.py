"""How a stopping rule behaves: many trials with known true rates, each read at every look."""

from collections.abc import Mapping, Sequence
from typing import Literal, cast

import numpy as np

from posterity.analysis import predictive_totals
from posterity.analysis.arms import lined_up
from posterity.analysis.experiment import check_priors, named_control
from posterity.analysis.goals import Goal
from posterity.analysis.results import Decision, Look, Outcome, Simulation
from posterity.analysis.sequential_test import Sample
from posterity.analysis.verdict import CONFIDENCE, CONTINUE, EQUIVALENT, Rule
from posterity.core import progress
from posterity.core.totals import Totals
from posterity.core.types import Floats, Ints
from posterity.errors import InputError, ModelError, listed, quoted
from posterity.models import Model, Posteriors
from posterity.models.distributions.base import quiet
from posterity.models.fields import MOST_CELLS
from posterity.models.kernels import Kernel
from posterity.options.base import flag
from posterity.options.decisions import MOST_ARMS, MOST_RUNS, MOST_SLOW_RUNS, SimulateOptions

_SUCCESS, _FUTILITY = 0, 1
_Endings = dict[int, tuple[Decision | Literal["success", "futility"], str | None]]
"""Each outcome's name and winner, by its code."""


class _Trial:
    """Success once the goal's chance passes the confidence; futility once it falls under `futility`."""

    def __init__(self, goal: Goal, options: SimulateOptions, keys: list[str], family: Model) -> None:
        if len(keys) > 2:
            raise InputError(f"--above and --below are for one arm, or two, and --rates gives {len(keys)}.")
        for name in "rule", "loss", "margin", "lower_is_better", "higher_is_better":
            if options.get(name) not in (None, False, "probability"):
                raise InputError(f"--above and --below set a rule of their own, without {flag(name)}.")
        self.goal, self.confidence = goal, options.get("confidence") or CONFIDENCE
        self.futility = options.get("futility") or 0.0
        if self.futility > self.confidence:
            raise InputError(f"--futility {quoted(self.futility)} is more than the confidence.")
        self.slow = len(keys) > 1 and not predictive_totals.is_counted(family)
        self.endings: _Endings = {
            _SUCCESS: ("success", None),
            _FUTILITY: ("futility", None),
            CONTINUE: ("continue", None),
        }

    def __call__(self, arms: list[Posteriors]) -> Ints:
        p = self.goal.of_pairs(arms[1], arms[0]) if len(arms) > 1 else self.goal.chance(arms[0].marginal())
        return np.select([p > self.confidence, p < self.futility], [_SUCCESS, _FUTILITY], CONTINUE)


class _Test:
    """The verdict that `compare` gives where the model is right."""

    def __init__(self, options: SimulateOptions, keys: list[str], family: Model, kernel: Kernel) -> None:
        if len(keys) < 2 or "futility" in options:
            raise InputError("One arm, or --futility, needs a goal: --above X or --below X.")
        self.rule, self.family, self.kernel = Rule(options, family.logarithmic), family, kernel
        self.paired = self.rule.name == "probability" and len(keys) == 2
        self.slow = self.rule.name != "always-valid" and not (self.paired and predictive_totals.is_counted(family))
        self.endings: _Endings = {at: ("ship" if at else "keep", key) for at, key in enumerate(keys)}
        if self.rule.name == "always-valid":
            self.endings[EQUIVALENT] = "equivalent", None
        self.endings[CONTINUE] = "continue", None

    def __call__(self, arms: list[Posteriors]) -> Ints:
        if self.rule.name == "always-valid":
            samples = [Sample.of(self.kernel, self.family, arm.totals) for arm in arms]
            figures = [(each.observations, each.outcome, each.size, each.variance_factors) for each in samples]
            observations, outcome, size, factors = np.stack(figures, axis=-1)
            return self.rule.on_data(Sample(self.kernel, observations, outcome, size, factors), 0).outcome
        if self.paired:
            p = Goal(0.0, self.rule.sign > 0).of_pairs(arms[1], arms[0])
            return self.rule.on_posteriors(np.stack([1 - p, p], axis=-1), np.empty(0))
        totals = np.vstack([predictive_totals.as_rows(arm.totals) for arm in arms])
        _, runs, alike = np.unique(totals, axis=1, return_index=True, return_inverse=True)
        defined, found = np.logical_and.reduce([arm.defined for arm in arms]), np.full(len(runs), CONTINUE)
        for at, run in enumerate(runs.tolist()):
            if defined[run]:
                lined = lined_up([arm.marginal()[run : run + 1] for arm in arms])
                found[at] = self.rule.on_posteriors(*lined.contest(self.rule.sign))
        return found[alike]


@quiet
def simulate(model: Model, priors: Mapping[str, Model], options: SimulateOptions) -> Simulation:
    family = model.likelihood_model
    if (kernel := family.kernel) is None or not family.reduces_to_sums:
        raise ModelError(
            "`simulate` needs a model that can simulate its totals, such as bernoulli, poisson, exponential or normal; "
            f"not {quoted(model.kind)}."
        )
    truths = _truths(family, kernel, options)
    keys = list(truths)
    sizes = _sizes(family, keys, options)
    check_priors(priors, keys, model)
    rule = _Trial(goal, options, keys, family) if (goal := Goal.of(options)) else _Test(options, keys, family, kernel)
    quick = MOST_CELLS if predictive_totals.is_counted(family) else MOST_CELLS // 10
    most = max(min(MOST_RUNS, (MOST_SLOW_RUNS if rule.slow else quick) // sizes.size), 1)
    if (runs := options.get("runs") or min(2000 if rule.slow else 10_000, most)) > most:
        raise InputError(f"--runs {quoted(runs)} is more than {most:,}, the limit for so many looks and arms.")
    rng = np.random.default_rng(seed := options.get("seed") or 0)

    outcomes, stops = np.full(runs, CONTINUE), np.full(runs, len(sizes) - 1)
    going, totals = np.arange(runs), [Totals(family.layout, runs) for _ in keys]
    for look, steps in enumerate(np.diff(sizes, axis=0, prepend=0).tolist()):
        for at, truth in enumerate(truths.values()):
            each_run = {name: np.full(len(going), value) for name, value in truth.items()}
            totals[at] += predictive_totals.drawn(family, each_run, steps[at], rng)
        found = rule([predictive_totals.under(priors.get(key, model), totals[at]) for at, key in enumerate(keys)])
        outcomes[going], stops[going] = found, look
        going, totals = going[found == CONTINUE], [each.take(found == CONTINUE) for each in totals]
        progress.advance("Simulating", (look + 1) / len(sizes))
        if not len(going):
            break

    endings = []
    for code, (name, winner) in rule.endings.items():
        p = float((outcomes == code).mean())
        endings.append(Outcome(outcome=name, winner=winner, probability=p, error=(p * (1 - p) / runs) ** 0.5))
    used = sizes.sum(axis=1)[stops]
    stopped = np.bincount(stops[outcomes != CONTINUE], minlength=len(sizes)).cumsum() / runs
    shown = sizes if (sizes % 1).any() else sizes.astype(np.int64)
    looks = [
        Look(size=each[0] if len(set(each)) == 1 else dict(zip(keys, each, strict=True)), stopped=p)
        for each, p in zip(shown.tolist(), stopped.tolist(), strict=True)
    ]
    return Simulation(
        outcomes=endings,
        expected_size=float(used.mean()),
        expected_size_error=float(used.std() / runs**0.5),
        looks=looks,
        runs=runs,
        seed=seed,
    )


def _truths(family: Model, kernel: Kernel, options: SimulateOptions) -> dict[str, dict[str, float]]:
    """Each arm's true parameters, the control's first. Arms without names are called control, b, c..."""
    if (rates := cast("Mapping[str, float] | Sequence[float] | None", options.get("rates"))) is None:
        raise InputError("`simulate` needs each arm's true rate, as in --rates 0.10,0.12.")
    if not 0 < len(rates) <= MOST_ARMS:
        raise InputError(f"--rates gives {len(rates):,} arms; it takes from 1 to {MOST_ARMS:,}.")
    if not isinstance(rates, Mapping):
        rates = {chr(97 + at) if 0 < at < 26 else f"arm{at + 1}" if at else "control": x for at, x in enumerate(rates)}
    if kernel.known_variance == ("sd" in options):
        raise InputError("--sd, the true spread of one observation, is needed for normal and lognormal, and only so.")
    low, high = max(kernel.rates[0], 1e-100 if family.hazard else -1e100), min(kernel.rates[1], 1e100)
    for rate in rates.values():
        if not low <= rate <= high:
            raise InputError(f"--rates has {rate:g}, and the {family.kind} model's are from {low:g} to {high:g}.")
    main, control = next(iter(family.marginals(Totals(family.layout, 1)))), named_control(rates)
    variance = float(np.square(options.get("sd") or 1.0))
    return {key: {main: rates[key], "variance": variance} for key in sorted(rates, key=lambda key: key != control)}


def _sizes(family: Model, keys: list[str], options: SimulateOptions) -> Floats:
    """A row for each look, and a column for each arm."""
    if ("looks" in options) == ("trials" in options):
        raise InputError(
            "`simulate` needs each arm's size at each look, as in --looks 100,200,300 or --looks 28x500; "
            "or, for one look, --trials N."
        )
    option = "--looks" if "looks" in options else "--trials"
    given = cast("Mapping[str, Sequence[float]] | Sequence[float]", options.get("looks") or options.get("trials", []))
    if isinstance(given, Mapping) and given.keys() != set(keys):
        raise InputError(f"{option} must give sizes for all, or name each arm: {listed(keys)}.")
    sizes = np.column_stack([given[key] if isinstance(given, Mapping) else given for key in keys])
    if option == "--trials" and (len(sizes) != 1 or sizes.min() <= 0):
        raise InputError("--trials must be one size for all, or KEY=SIZE for each arm, and more than 0.")
    for size in np.unique(sizes).tolist():
        predictive_totals.check_size(family, option, size)
    return sizes
