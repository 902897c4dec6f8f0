"""A distribution's summary, as the JSON has it."""

from collections.abc import Mapping
from typing import Any

from posterity.core.numbers import number
from posterity.errors import InputError, ModelError, quoted
from posterity.models.distributions import Distribution, transformed
from posterity.models.distributions.base import quiet
from posterity.options.base import check_names
from posterity.options.summary import SummaryOptions


class Record(dict[str, Any]):
    """A JSON object whose fields are also attributes."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]


def record(tree: Any) -> Any:
    if isinstance(tree, dict):
        return Record({name: record(branch) for name, branch in tree.items()})
    return [record(branch) for branch in tree] if isinstance(tree, list) else tree


def threshold(option: str, value: Any) -> float:
    try:
        return number(value)
    except InputError:
        raise InputError(f"--{option} takes a number, such as 0.9 or 7/17, not {quoted(value)}.") from None


def read_level(level: Any) -> float:
    if level is None:
        return 0.95
    if not 0 < (found := threshold("level", level)) < 1:
        raise InputError(f"The level {quoted(level)} is not between 0 and 1. For a 90% interval, give 0.9.")
    return found


def check_asking(asking: Mapping[str, Any]) -> None:
    check_names(asking, SummaryOptions)
    read_level(asking.get("level"))


@quiet
def summary(distribution: Distribution, asking: SummaryOptions) -> dict[str, Any]:
    """Each figure as an array."""
    if (transform := asking.get("transform")) is not None:
        distribution = transformed(distribution, transform)
    level = read_level(asking.get("level"))
    mean, sd = distribution.moments()
    lower, upper = distribution.hdi(level) if asking.get("hdi") else distribution.interval(level)
    found = {"mean": mean, "sd": sd, "median": distribution.median, "lower": lower, "upper": upper}
    if asking.get("mode"):
        found["mode"] = distribution.mode
    if (above := asking.get("above")) is not None:
        found["p_above"] = distribution.sf(threshold("above", above))
    if (below := asking.get("below")) is not None:
        found["p_below"] = distribution.below(threshold("below", below))
    return found


def summaries(marginals: Mapping[str, Distribution], asking: SummaryOptions) -> dict[str, dict[str, Any]]:
    """The main parameter's summary as asked, then the others' at the same level."""
    if not marginals:
        for name, value in asking.items():
            if name != "level" and value is not None and value is not False:
                raise ModelError(f"--{name} needs a numeric parameter, which a table of hypotheses lacks. Try a grid.")
    others = SummaryOptions(level=asking.get("level"), mode=asking.get("mode", False))
    return {name: summary(each, others if at else asking) for at, (name, each) in enumerate(marginals.items())}
