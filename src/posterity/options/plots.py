"""What may be asked of a plot, a report or the dashboard."""

from typing import Annotated

from posterity.options.base import AS_GIVEN, Help, Number, Probability
from posterity.options.decisions import VerdictOptions
from posterity.options.ranking import RankingOptions
from posterity.options.settings import ControlOption, SplitOption
from posterity.options.view import BelievedOption, View

KINDS = ("posterior", "history", "compare", "difference", "rank", "changes")


class DrawingOptions(VerdictOptions, RankingOptions, ControlOption, SplitOption, BelievedOption, total=False):
    parameter: Annotated[str | None, AS_GIVEN, Help("NAME", "The parameter or category to draw, if not the main one.")]
    level: Annotated[Probability, Help("P", "The probability inside each interval and band (0.95).")]
    every: Annotated[
        int | str | None,
        AS_GIVEN,
        Help("N|hour|day|week|month|year|commit", "The history's steps; a period puts it on an axis of time."),
    ]
    above: Annotated[Number, Help("X", "Add the chance that the main parameter is above X.")]
    below: Annotated[Number, Help("X", "Add the chance that the main parameter is below X.")]


class PlotOptions(View, DrawingOptions, total=False):
    """A view, and how it is drawn."""
