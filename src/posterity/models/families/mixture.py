"""A prior that is a weighted mixture of proper priors of one family."""

from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import BeforeValidator, Field, PlainSerializer, PlainValidator

from posterity.core.numbers import number
from posterity.core.totals import Totals
from posterity.core.types import Floats
from posterity.errors import quoted
from posterity.models.base import Classical, Model, Row
from posterity.models.distributions import Discrete, Distribution, Mixed
from posterity.models.families.finite import Finite
from posterity.models.families.wrapper import PriorWrapper
from posterity.models.fields import items
from posterity.models.registry import fields_of, from_spec
from posterity.models.serialize import Tree, by_arrays
from posterity.models.wide import Wide, log, normalised

MOST_COMPONENTS = 100


class Component(NamedTuple):
    weight: float
    model: Model


def _component(given: object) -> Component:
    """From a spec that has a `weight` among its fields, or from a pair of a weight and a model."""
    if isinstance(given, tuple | list) and len(given) == 2:
        weight, fields = given[0], fields_of(given[1])
    else:
        fields = fields_of(given)
        if (weight := fields.pop("weight", None)) is None:
            raise ValueError('a component needs its "weight"')
    if number(weight) < 0:
        raise ValueError(f"the weight {quoted(weight)} is negative")
    return Component(number(weight), from_spec(fields))


def _spec(component: Component) -> Mapping[str, object]:
    return {"weight": component.weight, **component.model.spec()}


class Mixture(PriorWrapper):
    """An observation of its components' kind, under a prior that hedges between them."""

    kind = "mixture"

    components: Annotated[
        tuple[Annotated[Any, PlainValidator(_component), PlainSerializer(_spec)], ...],
        Field(min_length=1, max_length=MOST_COMPONENTS),
        BeforeValidator(items),
    ]

    def check(self) -> None:
        first = self.likelihood_model
        if isinstance(first, Finite | Mixture):
            raise ValueError(f"the kind {quoted(first.kind)} can't be a component; put the mixture in its own weights")
        for model in self._models:
            if model.kind != first.kind or model.columns != first.columns or model.layout != first.layout:
                raise ValueError(
                    f"components share one kind and one likelihood, unlike {quoted(first)} and {quoted(model)}"
                )
            with np.errstate(all="ignore"):
                if np.isnan(model.log_evidence(Totals(model.layout, 1)).hi[0]):
                    raise ValueError(f"the component {quoted(model)} is improper, so its weight has no meaning")
        if not any(weight for weight, _ in self.components):
            raise ValueError("the components' weights are all 0")

    @cached_property
    def _models(self) -> list[Model]:
        return [model for _, model in self.components]

    @cached_property
    def likelihood_model(self) -> Model:
        return self._models[0]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(map(str, self._models))

    def log_likelihoods(self, totals: Totals) -> Wide:
        """A row for each key, and a column for each component."""
        return Wide.join([model.log_evidence(totals)[:, None] for model in self._models], axis=1)

    def log_step(self, before: Totals, step: Totals) -> Wide:
        return self.log_likelihoods(before + step) - self.log_likelihoods(before)

    def _weighed(self, totals: Totals) -> tuple[Floats, Wide]:
        return normalised(self.log_likelihoods(totals) + log(np.array([weight for weight, _ in self.components])))

    def probabilities(self, totals: Totals) -> Floats:
        return self._weighed(totals)[0]

    @by_arrays
    def parameters(self, totals: Totals) -> dict[str, Tree]:
        components = [model.parameters(model.with_inherited(totals)) for model in self._models]
        return {"weights": self.probabilities(totals), "components": components}

    def marginals(self, totals: Totals) -> dict[str, Distribution]:
        weights = self.probabilities(totals)
        each = [model.marginals(model.with_inherited(totals)) for model in self._models]
        return {name: Mixed(weights, Distribution.stack([part[name] for part in each])) for name in each[0]}

    def log_mass(self, totals: Totals) -> Wide:
        return self._weighed(totals)[1]

    def predictive(self, totals: Totals, given: Row) -> Distribution | dict[str, Floats]:
        weights = self.probabilities(totals)
        each: list[Any] = [model.predictive(model.with_inherited(totals), given) for model in self._models]
        if isinstance(each[0], dict):
            return {name: (weights * np.stack([part[name] for part in each], 1)).sum(axis=1) for name in each[0]}
        parts = Distribution.stack(each)
        if isinstance(parts, Discrete):
            return Discrete((weights[..., None] * parts.probabilities).sum(axis=1), parts.points)
        return Mixed(weights, parts)

    def draw(self, totals: Totals, rng: np.random.Generator, draws: int) -> dict[str, Floats]:
        counts = rng.multinomial(draws, self.probabilities(totals)[0]).tolist()
        each = [model.draw(model.with_inherited(totals), rng, n) for model, n in zip(self._models, counts, strict=True)]
        order = rng.permutation(draws)
        return {name: np.concatenate([part[name] for part in each])[order] for name in each[0]}

    def classical(self, totals: Totals, level: float) -> Classical | None:
        return self.likelihood_model.classical(totals, level)
