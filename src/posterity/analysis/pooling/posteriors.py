"""The keys' posteriors under the fleet's prior."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
lazy from scipy import special

from posterity.analysis.pooling.fleet_prior import Counts, FleetPrior, fleet_prior
from posterity.analysis.pooling.scales import PriorScale, counts_of, scale_of
from posterity.core.totals import Totals
from posterity.core.types import Floats, Ints
from posterity.errors import ModelError, quoted
from posterity.models import Model, Posteriors
from posterity.models.beliefs import Basis, Beliefs
from posterity.models.distributions import Discrete, Distribution, Mixed
from posterity.models.distributions.base import quiet
from posterity.models.families.mixture import Mixture

_CELLS = 100_000  # keys times components. A large fleet pins its prior down, so it needs few components.
_COMPONENTS = 40
_FITTED = 20_000  # keys that the best single fit is made to
_STEADY_GAIN = 2.0
"""Under a half-life, weights that fall off evenly have a sum that is twice the sum of their squares."""


def pools_by_default(model: Model) -> bool:
    """Whether it has a Beta or Gamma prior that nobody chose."""
    return scale_of(model) is not None and not model.without_units.model_dump(exclude_defaults=True)


def pooled(found: Posteriors, squared: Totals | None = None) -> Posteriors:
    """The same keys under the fleet's prior. Under a half-life, `squared` are their totals with each weight squared.

    A weighted count varies less than a plain count of its size, by the ratio of those two totals. Scaled up by that
    ratio, it varies as the model says, and the keys' differences are no longer taken for chance.
    """
    family = found.model.likelihood_model
    if (scale := scale_of(found.model)) is None:
        raise ModelError(
            "--pooled needs a model with a Beta or Gamma prior, such as bernoulli, poisson or exponential, "
            f"not {quoted(found.model.kind)}."
        )
    first, second = counts_of(family, found.totals)
    size = scale.size(first, second)
    gain = np.ones(len(found))
    if squared is not None:
        gain = np.nan_to_num(size / scale.size(*counts_of(family, squared)), nan=1, posinf=1e100)
    # A key that has fallen silent has a large gain, which would bring all its past back. It counts for less instead.
    kept = np.minimum(gain, _STEADY_GAIN)
    if not (heard := (size > 0) & (kept / gain > 1e-6)).any():
        return found
    counts = Counts((first * gain)[heard], (second * gain)[heard], (kept / gain)[heard])
    prior = fleet_prior(scale, counts).simplified(int(np.clip(_CELLS // len(found), 3, _COMPONENTS)))
    model = _with_prior(family, *_best_fit(scale, (first * kept)[heard], (second * kept)[heard]))
    basis = Pooled(prior, model, found.totals, kept)
    return Posteriors(
        model,
        found.totals,
        found.keys,
        found.stream,
        found.commit,
        asking=found.asking,
        basis=basis,
        prior=model.spec(),
        **found.extra,
    )


def _best_fit(scale: PriorScale, first: Floats, second: Floats) -> tuple[float, float]:
    if len(first) > _FITTED:
        evenly = np.lexsort((second, first))[np.linspace(0, len(first) - 1, 2 * _FITTED + 1)[1::2].astype(int)]
        first, second = first[evenly], second[evenly]
    return scale.best_fit(first, second)


def _with_prior(family: Model, alpha: float, beta: float) -> Model:
    fields: dict[str, Any] = dict(
        zip(family.parameters(Totals(family.layout, 1)), (float(alpha), float(beta)), strict=True)
    )
    return type(family)(**fields)


@dataclass(frozen=True)
class Pooled(Basis, Beliefs):
    prior: FleetPrior
    model: Model
    """The best single fit."""
    totals: Totals
    gain: Floats
    """What each key's totals are scaled by."""

    @cached_property
    def _counts(self) -> tuple[Floats, Floats]:
        first, second = counts_of(self.model, self.totals)
        return first * self.gain, second * self.gain

    @cached_property
    def _posterior(self) -> Mixed:
        return self.prior.posterior(*self._counts)

    @cached_property
    def _components(self) -> list[Model]:
        return [_with_prior(self.model, *each) for each in zip(self.prior.alpha, self.prior.beta, strict=True)]

    @quiet
    def _log_weights_without_key(self) -> Floats:
        """The fleet's prior holds each key's data already. Dividing by their likelihood leaves what the others say."""
        logs = np.log(self._posterior.weights) - self.prior.log_evidence(*self._counts)
        return np.asarray(special.log_softmax(logs, axis=1))

    def beliefs(self) -> Beliefs:
        return self

    def take(self, index: Ints) -> Basis:
        return replace(self, totals=self.totals.take(index), gain=self.gain[index])

    def updated(self, values: object, inputs: Mapping[str, Any]) -> tuple[Totals, Basis]:
        more = self.model.update(values, **inputs).totals
        return more, replace(self, totals=self.totals.scaled(self.gain) + more, gain=np.ones(1))

    def as_prior(self, discount: float | str) -> Model:
        weights = np.exp(self._log_weights_without_key()[0]).tolist()
        mixture = Mixture(components=tuple(zip(weights, self._components, strict=True)))
        return mixture.inherit(self.totals.scaled(self.gain).take(0), discount)

    def parameters(self) -> dict[str, Any]:
        """Those of the Beta or Gamma distribution with the same mean and standard deviation."""
        names = self.model.parameters(Totals(self.model.layout, 1))
        return dict(zip(names, self.prior.scale.matching(self._posterior), strict=True))

    def marginals(self) -> dict[str, Distribution]:
        (name,) = self.model.marginals(Totals(self.model.layout, 1))
        return {name: self._posterior}

    def log_evidence(self) -> Floats:
        """Under the prior that the other keys give. The vague component's supplies what no prior changes."""
        logs = self.prior.log_evidence(*counts_of(self.model, self.totals))
        vague = _with_prior(self.model, self.prior.alpha[-1], self.prior.beta[-1]).log_evidence(self.totals).hi
        return np.asarray(vague + special.logsumexp(self._log_weights_without_key() + logs - logs[:, -1:], axis=1))

    def predictive(self, given: Mapping[str, Any]) -> Distribution | dict[str, Floats]:
        totals, weights = self.totals.scaled(self.gain), self._posterior.weights
        each: list[Any] = [model.predictive(totals, given) for model in self._components]
        if isinstance(parts := Distribution.stack(each), Discrete):
            return Discrete((weights[..., None] * parts.probabilities).sum(axis=1), parts.points)
        return Mixed(weights, parts)
