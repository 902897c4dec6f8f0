"""Priors as people know them: by name, by a mean and its worth, or by an interval."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from posterity.core.names import folded
from posterity.core.numbers import number
from posterity.errors import listed, quoted
from posterity.models.distributions import Distribution, solve
from posterity.models.fields import items

if TYPE_CHECKING:
    from posterity.models.base import Model


def spelled_out(family: type[Model], fields: dict[str, Any]) -> dict[str, Any]:
    """The fields, with `prior=NAME`, `mean` and `worth`, or `between` and `sure` put in the family's own terms."""
    given = {name for name in ("prior", "mean", "worth", "between", "sure") if name in fields} - set(
        family.model_fields
    )
    if not given:
        return fields
    rest = {name: value for name, value in fields.items() if name not in given}
    if given == {"prior"} and family.named_priors:
        if (name := folded(str(fields["prior"]))) not in family.named_priors:
            raise ValueError(f"the prior {quoted(fields['prior'])} is not one of {listed(family.named_priors)}")
        stated = dict(family.named_priors[name])
    elif given == {"mean", "worth"}:
        if (worth := number(fields["worth"])) <= 0:
            raise ValueError(f"worth must be more than 0, not {quoted(fields['worth'])}")
        stated = family.prior_worth(fields["mean"], worth, rest)
    elif given - {"sure"} == {"between"}:
        ends, sure = items(fields["between"]), number(fields.get("sure", 0.9))
        if not isinstance(ends, list | tuple) or len(ends) != 2 or number(ends[0]) >= number(ends[1]):
            raise ValueError(f"between takes two numbers, the lower first, not {quoted(fields['between'])}")
        if not 0 < sure < 1:
            raise ValueError(f"sure must lie between 0 and 1, not {quoted(fields['sure'])}")
        stated = family.prior_between(number(ends[0]), number(ends[1]), (1 - sure) / 2)
    else:
        raise ValueError(
            f"{listed(sorted(given))} is not a whole way to state its prior: "
            "give prior=NAME, or mean and worth, or between and sure"
        )
    if clash := stated.keys() & rest.keys():
        raise ValueError(f"{listed(sorted(given))} already settles {listed(sorted(clash))}; give one or the other")
    return rest | stated


def fitted(make: Callable[[Any, Any], Distribution], low: float, high: float, tail: float) -> tuple[float, float]:
    """The two parameters that leave `tail` below `low` and above `high`. The second must pull the mass down."""
    from scipy.optimize import brentq

    def second(first: float) -> float:
        return float(solve(lambda b: make(first, b).cdf(low) >= tail, np.array(1e-300), np.array(1e300)))

    def excess(log_first: float) -> float:
        return float(make(np.exp(log_first), second(np.exp(log_first))).sf(high)) - tail

    if not excess(-7) > 0 > excess(35):
        raise ValueError(f"no prior of this family has that much of its mass between {low:g} and {high:g}")
    first = float(np.exp(brentq(excess, -7, 35, xtol=1e-14)))
    return float(f"{first:.12g}"), float(f"{second(first):.12g}")  # so that the same words name the same model anywhere
