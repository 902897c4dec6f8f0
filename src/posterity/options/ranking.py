"""The options of `rank`."""

from typing import Annotated, Literal, TypedDict

from posterity.options.base import Help, Probability, whole_from
from posterity.options.summary import ShowOptions


class RankingOptions(TypedDict, total=False):
    top: Annotated[int | None, whole_from(1), Help("N", "How many keys to show (20).", int)]
    by: Annotated[
        Literal["mean", "lower", "upper", "p_above", "p_below"] | None,
        Help("mean|lower|upper|p_above|p_below", "The figure that they are ranked by (mean)."),
    ]
    lowest: Annotated[bool, Help("", "Lowest first.", bool)]
    pooled: Annotated[
        bool | None,
        Help(
            "",
            "Learn the prior from all the keys. It is the default for a rate with no prior of its own.",
            bool,
            negatable=True,
        ),
    ]
    fdr: Annotated[
        Probability, Help("Q", "Alert: only the keys past --above or --below, at this false discovery rate.")
    ]


class RankOptions(RankingOptions, ShowOptions, total=False):
    pass
