"""A distribution's summary, as the JSON has it."""

from collections.abc import Mapping
from typing import Any, Literal

from posterity.core.results import Record
from posterity.core.types import Floats
from posterity.errors import ModelError
from posterity.models.distributions import Distribution, transformed
from posterity.models.distributions.base import quiet
from posterity.options.base import validated
from posterity.options.summary import LEVEL, LevelOption, SummaryOptions


class Summary(Record):
    """A figure that isn't defined is None."""

    mean: float | None
    sd: float | None
    median: float | None
    lower: float | None
    upper: float | None
    mode: float | None
    p_above: float | None
    p_below: float | None
    """The last three are there only if they were asked for."""


def threshold(side: Literal["above", "below"], value: float | str) -> float:
    """A threshold that was given by itself, and not among validated options."""
    return validated(SummaryOptions, {side: value})[side] or 0.0


def read_level(level: float | str | None) -> float:
    """Likewise a level."""
    return validated(LevelOption, {"level": level}).get("level") or LEVEL


@quiet
def summary(distribution: Distribution, asking: SummaryOptions) -> dict[str, Any]:
    """Each figure, in the distribution's own shape: an array for many keys, or one number."""
    if (transform := asking.get("transform")) is not None:
        distribution = transformed(distribution, transform)
    level = asking.get("level") or LEVEL
    mean, sd = distribution.moments()
    lower, upper = distribution.hdi(level) if asking.get("hdi") else distribution.interval(level)
    found = {"mean": mean, "sd": sd, "median": distribution.median, "lower": lower, "upper": upper}
    if asking.get("mode"):
        found["mode"] = distribution.mode
    if (above := asking.get("above")) is not None:
        found["p_above"] = distribution.sf(above)
    if (below := asking.get("below")) is not None:
        found["p_below"] = distribution.below(below)
    return found


def summaries(marginals: Mapping[str, Distribution], asking: SummaryOptions) -> dict[str, dict[str, Floats]]:
    """The main parameter's summary as asked, then the others' at the same level."""
    if not marginals:
        for name, value in asking.items():
            if name != "level" and value is not None and value is not False:
                raise ModelError(f"--{name} needs a numeric parameter, which a table of hypotheses lacks. Try a grid.")
    others = SummaryOptions(level=asking.get("level"), mode=asking.get("mode", False))
    return {name: summary(each, others if at else asking) for at, (name, each) in enumerate(marginals.items())}
