"""How a stopping rule behaves: many trials with known true rates, each read at every look."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from posterity.analysis import given, predictive_totals
from posterity.analysis.arms import lined_up
from posterity.analysis.goals import Goal
from posterity.analysis.sequential_test import statistics
from posterity.analysis.verdict import CONTINUE, EQUIVALENT, Rule
from posterity.core import progress
from posterity.core.totals import Totals
from posterity.errors import InputError, NotFoundError, listed, quoted
from posterity.models import Bernoulli, Exponential, Model, Normal, Poisson, Posteriors
from posterity.models.distributions.base import quiet
from posterity.models.fields import MOST_CELLS
from posterity.models.summaries import Record, record
from posterity.options.decisions import MOST_ARMS, MOST_LOOKS, MOST_RUNS, MOST_SLOW_RUNS, SimulateOptions

_SUCCESS, _FUTILITY = 0, 1


class _Trial:
    """Success once the goal's chance passes the confidence; futility once it falls under `futility`."""

    def __init__(self, goal: Goal, options: SimulateOptions, keys: list[str], family: Model) -> None:
        if len(keys) > 2:
            raise InputError(f"--above and --below are for one arm, or two, and --rates gives {len(keys)}.")
        for name in "rule", "loss", "margin", "lower_is_better":
            if options.get(name) not in (None, False, "probability"):
                raise InputError(f"--above and --below set a rule of their own, without --{name.replace('_', '-')}.")
        self.goal, self.confidence = goal, given.chance("confidence", options.get("confidence"))
        self.futility = given.chance("futility", options.get("futility"), 0.0)
        if self.futility > self.confidence:
            raise InputError(f"--futility {quoted(options['futility'])} is more than the confidence.")
        self.slow = len(keys) > 1 and not isinstance(family, predictive_totals.COUNTED)
        self.outcomes = {_SUCCESS: ("success", None), _FUTILITY: ("futility", None), CONTINUE: ("continue", None)}

    def __call__(self, arms: list[Posteriors]) -> Any:
        p = self.goal.of_pairs(arms[1], arms[0]) if len(arms) > 1 else self.goal.chance(arms[0].marginal())
        return np.select([p > self.confidence, p < self.futility], [_SUCCESS, _FUTILITY], CONTINUE)


class _Test:
    """The verdict that `compare` gives."""

    def __init__(self, options: SimulateOptions, keys: list[str], family: Model) -> None:
        if len(keys) < 2 or options.get("futility") is not None:
            raise InputError("One arm, or --futility, needs a goal: --above X or --below X.")
        self.rule, self.family = Rule(options), family
        self.paired = self.rule.name == "probability" and len(keys) == 2
        self.slow = self.rule.name != "always-valid" and not (
            self.paired and isinstance(family, predictive_totals.COUNTED)
        )
        self.outcomes: dict[int, tuple[str, str | None]] = {at: ("ship", key) for at, key in enumerate(keys)}
        self.outcomes |= {EQUIVALENT: ("equivalent", None)} if self.rule.name == "always-valid" else {}
        self.outcomes[CONTINUE] = "continue", None

    def __call__(self, arms: list[Posteriors]) -> Any:
        marks = np.stack([statistics(self.family, arm.totals) for arm in arms], axis=-1)
        if self.rule.name == "always-valid":
            return self.rule.tested(self.family, marks, 0).outcome
        if self.paired:
            p = Goal(0.0, self.rule.sign > 0).of_pairs(arms[1], arms[0])
            return self.rule.believed(np.stack([1 - p, p], axis=-1), None)
        _, runs, alike = np.unique(marks, axis=1, return_index=True, return_inverse=True)
        defined, found = np.logical_and.reduce([arm.defined for arm in arms]), np.full(len(runs), CONTINUE)
        for at, run in enumerate(runs.tolist()):
            if defined[run]:
                experiment = lined_up([arm.marginal()[run : run + 1] for arm in arms])
                found[at] = self.rule.believed(*experiment.contest(self.rule.sign))
        return found[alike]


@quiet
def simulate(model: Model, priors: Mapping[str, Model], options: SimulateOptions) -> Record:
    predictive_totals.check_family(family := given.family(model), "simulate")
    truths, sizes = _truths(family, options), _looks(family, options.get("looks"))
    keys = list(truths)
    if isinstance(family, Poisson) and max(each["rate"] for each in truths.values()) * sizes[-1] > 1e18:
        raise InputError("--rates and --looks would make more than 1e18 events. Simulate a smaller trial.")
    for key, prior in priors.items():
        if key not in keys:
            raise NotFoundError(f"There is no arm {quoted(key)}. The arms are {listed(keys)}.")
        given.check_prior(key, prior, model)
    goal = Goal.of(options)
    rule = _Trial(goal, options, keys, family) if goal else _Test(options, keys, family)
    quick = MOST_CELLS if isinstance(family, predictive_totals.COUNTED) else MOST_CELLS // 10
    most = max(min(MOST_RUNS, (MOST_SLOW_RUNS if rule.slow else quick) // (len(sizes) * len(keys))), 1)
    runs = given.count("runs", options.get("runs"), min(2000 if rule.slow else 10_000, most), most)
    rng = given.generator(seed := options.get("seed") or 0)

    outcomes, stops = np.full(runs, CONTINUE), np.full(runs, len(sizes) - 1)
    going, totals = np.arange(runs), [Totals(family.layout, runs) for _ in keys]
    for look, step in enumerate(np.diff(sizes, prepend=0).tolist()):
        more = [predictive_totals.drawn(family, truth, step, len(going), rng) for truth in truths.values()]
        totals = [before + after for before, after in zip(totals, more, strict=True)]
        found = rule(
            [predictive_totals.under(priors.get(key, model), each) for key, each in zip(keys, totals, strict=True)]
        )
        outcomes[going], stops[going] = found, look
        going, totals = going[found == CONTINUE], [each.take(found == CONTINUE) for each in totals]
        progress.advance("Simulating", (look + 1) / len(sizes))
        if not len(going):
            break

    def share(chosen: Any) -> dict[str, float]:
        return {"probability": (p := float(chosen.mean())), "error": (p * (1 - p) / runs) ** 0.5}

    used = sizes[stops] * len(keys)
    stopped = np.bincount(stops[outcomes != CONTINUE], minlength=len(sizes)).cumsum() / runs
    result = {
        "outcomes": [
            {"outcome": name, "winner": key, **share(outcomes == code)} for code, (name, key) in rule.outcomes.items()
        ],
        "expected_size": float(used.mean()),
        "expected_size_error": float(used.std() / runs**0.5),
        "looks": [{"size": size, "stopped": p} for size, p in zip(sizes.tolist(), stopped.tolist(), strict=True)],
    }
    return Record(record(result), runs=runs, seed=seed)


def _truths(family: Model, options: SimulateOptions) -> dict[str, dict[str, float]]:
    """Each arm's true parameters. Arms without names are called control, b, c..."""
    if options.get("rates") is None:
        raise InputError("`simulate` needs each arm's true rate, as in --rates 0.10,0.12.")
    rates = given.by_arm("rates", options["rates"])
    if not 0 < len(rates) <= MOST_ARMS:
        raise InputError(f"--rates gives {len(rates):,} arms; it takes from 1 to {MOST_ARMS:,}.")
    if isinstance(rates, list):
        rates = {chr(97 + at) if 0 < at < 26 else f"arm{at + 1}" if at else "control": x for at, x in enumerate(rates)}
    rates = dict(sorted(rates.items(), key=lambda pair: pair[0] != "control"))
    if isinstance(family, Normal) != (options.get("sd") is not None):
        raise InputError("--sd, the true spread of one observation, is needed for normal and lognormal, and only so.")
    variance = np.square(given.positive("sd", 1 if options.get("sd") is None else options["sd"]))
    ranges = {Bernoulli: (0, 1), Poisson: (0, 1e100), Exponential: (1e-100, 1e100)}
    low, high = ranges.get(type(family), (-1e100, 1e100))
    for rate in rates.values():
        if not low <= rate <= high:
            raise InputError(f"--rates has {rate:g}, and the {family.kind} model's are from {low:g} to {high:g}.")
    return {key: {"p": rate, "rate": rate, "mu": rate, "variance": variance} for key, rate in rates.items()}


def _looks(family: Model, looks: Any) -> Any:
    if looks is None:
        raise InputError("`simulate` needs each arm's size at each look, as in --looks 100,200,300 or --looks 28x500.")
    if isinstance(looks, str) and "x" in looks:
        times, _, step = looks.partition("x")
        count = given.positive("looks", times)
        sizes = np.arange(1, min(count, MOST_LOOKS + 1) + 1) * given.positive("looks", step) * (count % 1 == 0)
    else:
        sizes = np.array([given.positive("looks", size) for size in given.each(looks)])
    if not 0 < len(sizes) <= MOST_LOOKS or (np.diff(sizes, prepend=0) <= 0).any():
        raise InputError(f"--looks {quoted(looks)} must be from 1 to {MOST_LOOKS:,} sizes, each more than the last.")
    for size in sizes.tolist():
        predictive_totals.check_size(family, "looks", size)
    return sizes if (sizes % 1).any() else sizes.astype(np.int64)
