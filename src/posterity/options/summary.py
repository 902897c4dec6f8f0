"""What may be asked of a posterior's main parameter."""

from collections.abc import Callable
from typing import Annotated, Any, TypedDict

from posterity.options.base import AS_GIVEN, Help, Number, Probability
from posterity.options.view import BelievedOption, View

LEVEL = 0.95
"""The probability inside an interval, unless another is asked for."""


class LevelOption(TypedDict, total=False):
    level: Annotated[Probability, Help("P", f"The probability inside each interval ({LEVEL}).")]


class SummaryOptions(LevelOption, total=False):
    """How a posterior is summarised. With a transform, `above` and `below` are on the new scale."""

    hdi: Annotated[bool, Help("", "The shortest interval, in place of the one with equal tails.", bool)]
    mode: Annotated[bool, Help("", "Add the most probable value.", bool)]
    above: Annotated[Number, Help("X", "Add the chance that the main parameter is above X.")]
    below: Annotated[Number, Help("X", "Add the chance that the main parameter is below X.")]
    transform: Annotated[
        str | Callable[[Any], Any] | None,
        AS_GIVEN,
        Help("logit|odds|log|reciprocal", "Summarise the main parameter on another scale."),
    ]


class ShowOptions(View, SummaryOptions, total=False):
    """A view, and how its posteriors are summarised."""


class HistoryOptions(ShowOptions, BelievedOption, total=False):
    pass


class ExplainOptions(LevelOption, View, total=False):
    pass


class PredictOptions(TypedDict, total=False):
    """What is given, and asked, of the next observation. The model reads its own inputs."""

    trials: Annotated[str | None, AS_GIVEN, Help("N", "Predict the successes in N trials (bernoulli).")]
    exposure: Annotated[str | None, AS_GIVEN, Help("X", "Predict the count over this exposure (poisson).")]
    sigma: Annotated[str | None, AS_GIVEN, Help("X", "The next value's own sigma (normal-mean).")]
    ahead: Annotated[
        str | None,
        AS_GIVEN,
        Help("SPAN|N", "How far past the last observation: 7d, or 3 steps (changepoint, local-level)."),
    ]
    above: Annotated[str | None, AS_GIVEN, Help("X", "Add the chance that it is above X.")]
    below: Annotated[str | None, AS_GIVEN, Help("X", "Add the chance that it is below X.")]
