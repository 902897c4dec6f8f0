"""The options of `compare`, `choose`, `efficacy`, `forecast` and `simulate`."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Annotated, Literal, TypedDict

from posterity.core.lists import as_list, split_at_commas
from posterity.options.base import (
    AS_GIVEN,
    Help,
    Number,
    PositiveNumber,
    Probability,
    ReadBy,
    finite,
    positive,
    whole_from,
)
from posterity.options.settings import ControlOption, Direction, MarginOption, SplitOption, read_name
from posterity.options.summary import LevelOption
from posterity.options.view import BelievedOption, View

MOST_ARMS = 1_000
MOST_LOOKS = 1_000
"""Steps of a trajectory, or looks of a simulation."""
MOST_RUNS = 1_000_000
MOST_SLOW_RUNS = 200_000
"""Runs times looks times arms, where each needs a quadrature of its own."""
MOST_OUTCOMES = 20_000
"""The outcomes of one arm that a two-arm forecast enumerates."""

ByArm = Mapping[str, float] | Sequence[float] | float | str | None
"""A number for each arm: `0.1,0.2` or `a=0.1,b=0.2`, a list or a mapping. Once read, it is one of the last two."""
Looks = Mapping[str, Sequence[float] | float | str] | Sequence[float] | float | str | None
"""Rising sizes, for all arms or for each. Once read, they are a list, or a mapping of lists."""


def _names(value: object) -> list[str]:
    return [read_name(each) for each in as_list(value)]


def _named(value: object) -> dict[str, list[object]] | None:
    """Each arm's items, if arms are named. In `a=1,2,b=3,4`, an item without a name belongs to the arm before."""
    pairs: list[tuple[object, list[object]]] = []
    if isinstance(value, Mapping):
        pairs = [(key, split_at_commas(each)) for key, each in value.items()]
    elif not (items := split_at_commas(value)) or "=" not in str(items[0]):
        return None
    else:
        for item in items:
            key, equals, rest = str(item).rpartition("=")
            if equals:
                pairs.append((key, []))
            pairs[-1][1].append(rest)
    if len(found := {read_name(key): each for key, each in pairs}) < len(pairs):
        raise ValueError("names an arm twice")
    return found


def _by_arm(value: object) -> dict[str, float] | list[float]:
    if (named := _named(value)) is None:
        return [finite(item) for item in split_at_commas(value)]
    if any(len(items) != 1 for items in named.values()):
        raise ValueError("must give one number for each arm that it names")
    return {key: finite(items[0]) for key, items in named.items()}


def _floor(value: object) -> float:
    if not 0 <= (found := finite(value)) <= 1:
        raise ValueError("is not a share from 0 to 1")
    return found


def _rising(items: list[object]) -> list[float]:
    if len(items) == 1 and "x" in str(items[0]):
        times, step = map(positive, str(items[0]).split("x", 1))
        sizes = [] if times % 1 or times > MOST_LOOKS else [step * look for look in range(1, int(times) + 1)]
    else:
        sizes = [positive(item) for item in items]
    if not 0 < len(sizes) <= MOST_LOOKS or any(later <= earlier for earlier, later in pairwise(sizes)):
        raise ValueError(f"must be from 1 to {MOST_LOOKS:,} sizes, each more than the last")
    return sizes


def _looks(value: object) -> dict[str, list[float]] | list[float]:
    if (named := _named(value)) is None:
        return _rising(split_at_commas(value))
    found = {key: _rising(items) for key, items in named.items()}
    if len({len(sizes) for sizes in found.values()}) != 1:
        raise ValueError("must give every arm the same number of looks")
    return found


class PriorOptions(TypedDict, total=False):
    prior: Annotated[
        Mapping[str, object] | Sequence[str] | str | None,
        AS_GIVEN,
        Help("KEY=SPEC", "This arm's own prior; may be repeated.", list),
    ]


class ArmOptions(PriorOptions, total=False):
    """Which arms take part."""

    arm: Annotated[Sequence[str] | None, ReadBy(_names), Help("KEY", "Only these arms; may be repeated.", list)]


class ParameterOption(TypedDict, total=False):
    parameter: Annotated[str | None, ReadBy(read_name), Help("NAME", "The unknown to compare, if not the main one.")]


class VerdictOptions(Direction, MarginOption, total=False):
    """How a verdict is reached."""

    rule: Annotated[
        Literal["always-valid", "probability", "loss"] | None,
        Help("always-valid|probability|loss", "Only the first, the default, is safe to read every day."),
    ]
    confidence: Annotated[Probability, Help("C", "How sure the rule must be (0.95).")]
    loss: Annotated[PositiveNumber, Help("X", "Ship an arm once its expected loss is below X.")]


class ExperimentOptions(ArmOptions, ControlOption, ParameterOption, total=False):
    """Which arms are set against which, and on what."""


class ComparisonOptions(ExperimentOptions, VerdictOptions, SplitOption, LevelOption, total=False):
    pass


class FloorOption(TypedDict, total=False):
    floor: Annotated[float | str | None, ReadBy(_floor), Help("P", "The least share of traffic for any arm (0).")]


class BanditOptions(ArmOptions, ParameterOption, Direction, FloorOption, total=False):
    pass


class UnitOption(TypedDict, total=False):
    unit: Annotated[str | None, ReadBy(read_name), Help("UNIT", "A unit that already has an arm gets the same again.")]


class VaccineOptions(ArmOptions, ControlOption, LevelOption, total=False):
    """What is asked of a vaccine's efficacy."""

    above: Annotated[Number, Help("X", "Give the chance that efficacy is above X (0).")]


class GoalOptions(TypedDict, total=False):
    """What a trial sets out to show: of one arm's parameter, or of an arm's difference from the control."""

    above: Annotated[Number, Help("X", "Success is to show that the parameter, or the difference, is above X.")]
    below: Annotated[Number, Help("X", "Success is to show that it is below X.")]


class SimulationOptions(TypedDict, total=False):
    runs: Annotated[int | None, whole_from(1, MOST_RUNS), Help("N", "How many trials are simulated.", int)]
    seed: Annotated[int | None, whole_from(0), Help("N", "The seed of the simulation (0).", int)]


class TrialsOption(TypedDict, total=False):
    trials: Annotated[ByArm, ReadBy(_by_arm), Help("N", "Each arm's size in all, at the end; or a=N,b=M.")]


class PredictiveOptions(
    ArmOptions, ControlOption, Direction, GoalOptions, TrialsOption, SimulationOptions, total=False
):
    exposure: Annotated[ByArm, ReadBy(_by_arm), Help("T", "Each arm's final exposure (poisson).")]
    follow_up: Annotated[
        PositiveNumber, Help("T", "How much longer those at risk, and any to come, are followed (durations).")
    ]
    confidence: Annotated[Probability, Help("C", "The final posterior must put more than C there (0.95).")]


class SimulateOptions(PriorOptions, VerdictOptions, GoalOptions, TrialsOption, SimulationOptions, total=False):
    model: Annotated[object, Help("SPEC", "The model (bernoulli).")]
    rates: Annotated[
        ByArm,
        ReadBy(_by_arm),
        Help("RATES", "Each arm's true rate or mean, the control's first: 0.1,0.12 or control=0.1,b=0.12."),
    ]
    looks: Annotated[
        Looks,
        ReadBy(_looks),
        Help("SIZES", "Each arm's size at each look: 100,200,300; 28x500 for 28 steps; or control=3,6,b=12,24."),
    ]
    futility: Annotated[Probability, Help("P", "With --above or --below, give up once the chance is under P.")]
    sd: Annotated[PositiveNumber, Help("X", "The true standard deviation of one observation (normal, lognormal).")]


class CompareOptions(ComparisonOptions, BelievedOption, View, total=False):
    pass


class ChooseOptions(BanditOptions, UnitOption, View, total=False):
    pass


class ForecastOptions(PredictiveOptions, View, total=False):
    pass


class EfficacyOptions(VaccineOptions, View, total=False):
    pass
