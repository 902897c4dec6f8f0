"""Any prior on one parameter, as weights on a list of its values."""

from fractions import Fraction
from functools import cached_property
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from posterity.core.numbers import plain
from posterity.core.totals import COUNTS, Totals
from posterity.core.types import Floats
from posterity.errors import listed, quoted
from posterity.models.base import Classical, Model, OneParameter, Row
from posterity.models.distributions import Discrete, Distribution, Mixed
from posterity.models.families.finite import Finite
from posterity.models.families.wrapper import PriorWrapper
from posterity.models.fields import MOST_POINTS, NonNegative, Number, Spread, items
from posterity.models.registry import REGISTRY, fields_of
from posterity.models.serialize import Tree, by_arrays
from posterity.models.wide import Wide

_LISTED = Field(min_length=1, max_length=MOST_POINTS)


class Grid(PriorWrapper, Finite):
    """An observation of a one-parameter kind, whose prior is on a list of points."""

    kind = "grid"

    likelihood: str
    sigma: Spread | None = None
    """For the likelihood `normal-mean`."""
    points: Annotated[tuple[Number, ...], _LISTED, BeforeValidator(items)] | None = None
    start: Number | None = None
    stop: Number | None = None
    count: Annotated[int, Field(ge=1, le=MOST_POINTS)] | None = None
    weights: Annotated[tuple[NonNegative, ...], _LISTED, BeforeValidator(items)] | None = None

    @model_validator(mode="before")
    @classmethod
    def _flattened(cls, fields: dict[str, Any]) -> dict[str, Any]:
        """The likelihood may be a spec of its own, such as `normal-mean sigma=2`."""
        if "likelihood" not in fields:
            return fields
        given = fields["likelihood"]
        inner = (
            {"kind": given.kind, **given.model_dump(exclude_defaults=True)}
            if isinstance(given, Model)
            else fields_of(given)
        )
        if extra := inner.keys() - {"kind"} - ({"sigma"} - fields.keys()):
            raise ValueError(f"its likelihood takes no {listed(sorted(extra))}: the prior is the grid's weights")
        return {**fields, "likelihood": inner.pop("kind", None), **inner}

    def check(self) -> None:
        kinds = [kind for kind, family in REGISTRY.items() if issubclass(family, OneParameter)]
        if self.likelihood not in kinds:
            raise ValueError(f"the likelihood {quoted(self.likelihood)} is not one of {listed(kinds)}")
        if (self.start, self.stop, self.count).count(None) != (0 if self.points is None else 3):
            raise ValueError('it needs either "points", or all of "start", "stop" and "count"')
        if self.count == 1 and self.start != self.stop:
            raise ValueError('a "count" of 1 can\'t reach from "start" to "stop"')
        ordered = np.sort(self.values)
        if (twice := ordered[1:][ordered[1:] == ordered[:-1]]).size:
            raise ValueError(f"the point {twice[0]:g} is there twice")
        name, (low, high) = self._unknown
        if ordered[0] < low or ordered[-1] > high:
            outside = ordered[0] if ordered[0] < low else ordered[-1]
            raise ValueError(f"the point {outside:g} is outside the range of {quoted(name)}, {low:g} to {high:g}")
        if len(self.shares()) != len(ordered) or not self.shares().any():
            raise ValueError(f'"weights" needs a number for each of the {len(ordered):,} points, and not all 0')

    @cached_property
    def likelihood_model(self) -> OneParameter:
        family: Any = REGISTRY[self.likelihood]
        found: OneParameter = family() if self.sigma is None else family(sigma=self.sigma)
        return found

    @cached_property
    def _unknown(self) -> tuple[str, tuple[float, float]]:
        """The parameter's name and range."""
        with np.errstate(all="ignore"):
            ((name, prior),) = self.likelihood_model.marginals(Totals(self.likelihood_model.layout, 1)).items()
        return name, (max(prior.support[0], -1e150), min(prior.support[1], 1e150))  # so that squares are floats too

    @cached_property
    def values(self) -> Floats:
        """The points. A range is cut up as decimals, so that 0.3 is the same point as one typed."""
        if self.points:
            return np.array(self.points)
        start, steps = Fraction(repr(self.start)), (self.count or 1) - 1
        step = (Fraction(repr(self.stop)) - start) / max(steps, 1)
        first, stride = start.numerator * step.denominator, step.numerator * start.denominator
        unit = start.denominator * step.denominator
        return np.array([(first + stride * k) / unit for k in range(steps + 1)])

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(map(plain, self.values.tolist()))

    def shares(self) -> Floats:
        return np.array(self.weights) if self.weights else np.ones(len(self.values))

    def log_likelihoods(self, totals: Totals) -> Wide:
        return self.likelihood_model.log_likelihood(totals, self.values)

    @cached_property
    def _has_inner_point(self) -> bool:
        low, high = self._unknown[1]
        return bool(((self.values > low) & (self.values < high) & (self.shares() > 0)).any())

    def safe(self, totals: Totals) -> bool:
        return self._has_inner_point

    def seen(self, totals: Totals) -> dict[str, Tree]:
        return {name: totals[name].rounded() for name in self.layout if name not in COUNTS}

    @by_arrays
    def parameters(self, totals: Totals) -> dict[str, Tree]:
        probabilities = self.probabilities(totals)
        return {"points": np.broadcast_to(self.values, probabilities.shape), "probabilities": probabilities}

    def marginals(self, totals: Totals) -> dict[str, Distribution]:
        return {self._unknown[0]: Discrete(self.probabilities(totals), self.values).mapped(np.asarray)}

    def predictive(self, totals: Totals, given: Row) -> Distribution:
        return Mixed(self.probabilities(totals), self.likelihood_model.sampling(self.values, given))

    def classical(self, totals: Totals, level: float) -> Classical | None:
        return self.likelihood_model.classical(totals, level)
