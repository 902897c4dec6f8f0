"""What may be asked of a posterior's main parameter. Like `options`, this loads nothing heavy."""

from collections.abc import Callable
from typing import Annotated, Any, TypedDict

from posterity.options import Help


class Asking(TypedDict, total=False):
    """How a posterior is summarised. With a transform, `above` and `below` are on the new scale."""

    level: Annotated[float | str | None, Help("P", "The probability inside each interval (0.95).")]
    hdi: Annotated[bool, Help("", "The shortest interval, in place of the one with equal tails.", bool)]
    mode: Annotated[bool, Help("", "Add the most probable value.", bool)]
    above: Annotated[float | str | None, Help("X", "Add the chance that the main parameter is above X.")]
    below: Annotated[float | str | None, Help("X", "Add the chance that the main parameter is below X.")]
    transform: Annotated[
        str | Callable[[Any], Any] | None,
        Help("logit|odds|log|reciprocal", "Summarise the main parameter on another scale."),
    ]
