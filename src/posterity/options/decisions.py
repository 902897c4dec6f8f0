"""The options of `compare`, `choose`, `efficacy`, `forecast` and `simulate`."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

from typing_extensions import TypedDict

from posterity.options.base import AS_GIVEN, Help
from posterity.options.summary import LevelOption
from posterity.options.view import View

MOST_ARMS = 1_000
MOST_LOOKS = 1_000
"""Steps of a trajectory, or looks of a simulation."""
MOST_RUNS = 1_000_000
MOST_SLOW_RUNS = 200_000
"""Runs times looks times arms, where each needs a quadrature of its own."""
MOST_OUTCOMES = 20_000
"""The outcomes of one arm that a two-arm forecast enumerates."""

Figure = Annotated[float | str | None, AS_GIVEN]
"""A number, or its text."""


class PriorOptions(TypedDict, total=False):
    prior: Annotated[
        Mapping[str, Any] | Sequence[str] | str | None,
        AS_GIVEN,
        Help("KEY=SPEC", "This arm's own prior; may be repeated.", list),
    ]


class ArmOptions(PriorOptions, total=False):
    """Which arms take part."""

    arm: Annotated[Sequence[str] | None, AS_GIVEN, Help("KEY", "Only these arms; may be repeated.", list)]


class ControlOptions(ArmOptions, total=False):
    control: Annotated[str | None, AS_GIVEN, Help("KEY", "The arm that the others are set against.")]


class Direction(TypedDict, total=False):
    lower_is_better: Annotated[bool, Help("", "The best arm is the lowest, as with deaths or delays.", bool)]


class VerdictOptions(Direction, total=False):
    """How a verdict is reached."""

    rule: Annotated[
        Literal["always-valid", "probability", "loss"] | None,
        Help("always-valid|probability|loss", "Only the first, the default, is safe to read every day."),
    ]
    confidence: Annotated[Figure, Help("C", "How sure the rule must be (0.95).")]
    loss: Annotated[Figure, Help("X", "Ship an arm once its expected loss is below X.")]
    margin: Annotated[Figure, Help("X|X%", "The largest difference that doesn't matter, such as 0.002 or 5%.")]


class ComparisonOptions(ControlOptions, VerdictOptions, LevelOption, total=False):
    split: Annotated[
        Mapping[str, float] | Sequence[float] | str | None,
        AS_GIVEN,
        Help("SHARES", "The intended split, as 50/50 or control=90,b=10; warns if the sizes disagree."),
    ]


class BanditOptions(ArmOptions, Direction, total=False):
    floor: Annotated[Figure, Help("P", "The least share of traffic for any arm (0).")]


class VaccineOptions(ControlOptions, LevelOption, total=False):
    """What is asked of a vaccine's efficacy."""

    above: Annotated[Figure, Help("X", "Give the chance that efficacy is above X (0).")]


class GoalOptions(TypedDict, total=False):
    """What a trial sets out to show: of one arm's parameter, or of an arm's difference from the control."""

    above: Annotated[Figure, Help("X", "Success is to show that the parameter, or the difference, is above X.")]
    below: Annotated[Figure, Help("X", "Success is to show that it is below X.")]


class SimulationOptions(TypedDict, total=False):
    runs: Annotated[int | None, Help("N", "How many trials are simulated.", int)]
    seed: Annotated[int | None, AS_GIVEN, Help("N", "The seed of the simulation (0).", int)]


class PredictiveOptions(ControlOptions, Direction, GoalOptions, SimulationOptions, total=False):
    trials: Annotated[
        Mapping[str, float] | Figure, AS_GIVEN, Help("N", "Each arm's size in all, at the end; or a=N,b=M.")
    ]
    exposure: Annotated[Mapping[str, float] | Figure, AS_GIVEN, Help("T", "Each arm's final exposure (poisson).")]
    confidence: Annotated[Figure, Help("C", "The final posterior must put more than C there (0.95).")]


class SimulateOptions(PriorOptions, VerdictOptions, GoalOptions, SimulationOptions, total=False):
    model: Annotated[Any, Help("SPEC", "The model (bernoulli).")]
    rates: Annotated[
        Mapping[str, float] | Sequence[float] | Figure,
        AS_GIVEN,
        Help("RATES", "Each arm's true rate or mean, the control's first: 0.1,0.12 or control=0.1,b=0.12."),
    ]
    looks: Annotated[
        Sequence[float] | Figure,
        AS_GIVEN,
        Help("SIZES", "Each arm's size at each look: 100,200,300, or 28x500 for 28 steps."),
    ]
    futility: Annotated[Figure, Help("P", "With --above or --below, give up once the chance is under P.")]
    sd: Annotated[Figure, Help("X", "The true standard deviation of one observation (normal, lognormal).")]


class CompareOptions(ComparisonOptions, View, total=False):
    pass


class ChooseOptions(BanditOptions, View, total=False):
    pass


class ForecastOptions(PredictiveOptions, View, total=False):
    pass


class EfficacyOptions(VaccineOptions, View, total=False):
    pass
