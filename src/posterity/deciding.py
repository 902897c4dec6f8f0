"""The options of `compare`, `rank`, `forecast` and `simulate`. Like `options`, this loads nothing heavy."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, TypedDict

from posterity.options import Help

MOST_ARMS = 1_000
MOST_LOOKS = 1_000
"""Steps of a trajectory, or looks of a simulation."""
MOST_RUNS = 1_000_000
MOST_SLOW_RUNS = 200_000
"""Runs times looks times arms, where each needs a quadrature of its own."""
MOST_OUTCOMES = 20_000
"""The outcomes of one arm that a two-arm forecast enumerates."""

Figure = float | str | None
"""A number, or its text."""


class Priors(TypedDict, total=False):
    prior: Annotated[
        Mapping[str, Any] | Sequence[str] | str | None, Help("KEY=SPEC", "This arm's own prior; may be repeated.", list)
    ]


class Entering(Priors, total=False):
    """Which arms take part."""

    arm: Annotated[Sequence[str] | None, Help("KEY", "Only these arms; may be repeated.", list)]


class Controlled(Entering, total=False):
    control: Annotated[str | None, Help("KEY", "The arm that the others are set against.")]


class Direction(TypedDict, total=False):
    lower_is_better: Annotated[bool, Help("", "The best arm is the lowest, as with deaths or delays.", bool)]


class Judging(Direction, total=False):
    """How a verdict is reached."""

    rule: Annotated[
        Literal["always-valid", "probability", "loss"] | None,
        Help("always-valid|probability|loss", "Only the first, the default, is safe to read every day."),
    ]
    confidence: Annotated[Figure, Help("C", "How sure the rule must be (0.95).")]
    loss: Annotated[Figure, Help("X", "Ship an arm once its expected loss is below X.")]
    margin: Annotated[Figure, Help("X|X%", "The largest difference that doesn't matter, such as 0.002 or 5%.")]


class Comparing(Controlled, Judging, total=False):
    split: Annotated[
        Mapping[str, float] | Sequence[float] | str | None,
        Help("SHARES", "The intended split, as 50/50 or control=90,b=10; warns if the sizes disagree."),
    ]
    level: Annotated[Figure, Help("P", "The probability inside each interval (0.95).")]


class Choosing(Entering, Direction, total=False):
    floor: Annotated[Figure, Help("P", "The least share of traffic for any arm (0).")]


class Protecting(Controlled, total=False):
    """What is asked of a vaccine's efficacy."""

    above: Annotated[Figure, Help("X", "Give the chance that efficacy is above X (0).")]
    level: Annotated[Figure, Help("P", "The probability inside each interval (0.95).")]


class Aiming(TypedDict, total=False):
    """What a trial sets out to show: of one arm's parameter, or of an arm's difference from the control."""

    above: Annotated[Figure, Help("X", "Success is to show that the parameter, or the difference, is above X.")]
    below: Annotated[Figure, Help("X", "Success is to show that it is below X.")]


class Seeded(TypedDict, total=False):
    runs: Annotated[int | None, Help("N", "How many trials are simulated.", int)]
    seed: Annotated[int | None, Help("N", "The seed of the simulation (0).", int)]


class Forecasting(Controlled, Direction, Aiming, Seeded, total=False):
    trials: Annotated[Mapping[str, float] | Figure, Help("N", "Each arm's size in all, at the end; or a=N,b=M.")]
    exposure: Annotated[Mapping[str, float] | Figure, Help("T", "Each arm's final exposure (poisson).")]
    confidence: Annotated[Figure, Help("C", "The final posterior must put more than C there (0.95).")]


class Simulating(Priors, Judging, Aiming, Seeded, total=False):
    model: Annotated[Any, Help("SPEC", "The model (bernoulli).")]
    rates: Annotated[
        Mapping[str, float] | Sequence[float] | Figure,
        Help("RATES", "Each arm's true rate or mean, the control's first: 0.1,0.12 or control=0.1,b=0.12."),
    ]
    looks: Annotated[
        Sequence[float] | Figure, Help("SIZES", "Each arm's size at each look: 100,200,300, or 28x500 for 28 steps.")
    ]
    futility: Annotated[Figure, Help("P", "With --above or --below, give up once the chance is under P.")]
    sd: Annotated[Figure, Help("X", "The true standard deviation of one observation (normal, lognormal).")]


class Ranking(TypedDict, total=False):
    top: Annotated[int | None, Help("N", "How many keys to show (20).", int)]
    by: Annotated[
        Literal["mean", "lower", "upper", "p_above", "p_below"] | None,
        Help("mean|lower|upper|p_above|p_below", "The figure that they are ranked by (mean)."),
    ]
    lowest: Annotated[bool, Help("", "Lowest first.", bool)]
    pooled: Annotated[bool, Help("", "Use the prior that best fits all the keys (bernoulli, poisson).", bool)]
    fdr: Annotated[Figure, Help("Q", "Alert: only the keys past --above or --below, at this false discovery rate.")]
