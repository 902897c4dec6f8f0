"""What may be asked of a plot, a report or the dashboard. Like `options`, this loads nothing heavy."""

from typing import Annotated

from posterity.deciding import Figure, Judging, Ranking
from posterity.options import Help

KINDS = ("posterior", "history", "compare", "difference", "rank")


class Drawing(Judging, Ranking, total=False):
    parameter: Annotated[str | None, Help("NAME", "The parameter or category to draw, if not the main one.")]
    level: Annotated[Figure, Help("P", "The probability inside each interval and band (0.95).")]
    every: Annotated[
        int | str | None,
        Help("N|hour|day|week|commit", "The history's steps; hours, days and weeks put it on an axis of time."),
    ]
    above: Annotated[Figure, Help("X", "Add the chance that the main parameter is above X.")]
    below: Annotated[Figure, Help("X", "Add the chance that the main parameter is below X.")]
    control: Annotated[str | None, Help("KEY", "The arm that the others are set against.")]
    split: Annotated[str | None, Help("SHARES", "The intended split of a comparison, such as 50/50.")]
