"""The keys' posteriors under the fleet's prior."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from posterity.analysis.pooling.fleet_prior import Counts, FleetPrior, fleet_prior
from posterity.analysis.pooling.scales import Scale, counts_of, scale_of
from posterity.core.totals import Totals
from posterity.core.types import Floats, Ints
from posterity.errors import ModelError, quoted
from posterity.models import Model, Posteriors
from posterity.models.beliefs import Basis, Beliefs
from posterity.models.distributions import Distribution, Mixed
from posterity.models.families.mixture import Mixture

_CELLS = 100_000  # keys times components. A large fleet pins its prior down, so it needs few components.
_COMPONENTS = 40
_HANDED_ON = 8  # components in a prior that is handed on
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


def _best_fit(scale: Scale, first: Floats, second: Floats) -> tuple[float, float]:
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
    def _posterior(self) -> Mixed:
        first, second = counts_of(self.model, self.totals)
        return self.prior.posterior(first * self.gain, second * self.gain)

    @cached_property
    def _mixture(self) -> Mixture:
        """The fleet's prior as a model."""
        components = zip(*self.prior.simplified(_HANDED_ON)[1:], strict=True)
        return Mixture(components=tuple((float(share), _with_prior(self.model, a, b)) for share, a, b in components))

    def beliefs(self) -> Beliefs:
        return self

    def take(self, index: Ints) -> Basis:
        return replace(self, totals=self.totals.take(index), gain=self.gain[index])

    def updated(self, values: object, inputs: Mapping[str, Any]) -> tuple[Totals, Basis]:
        more = self.model.update(values, **inputs).totals
        return more, replace(self, totals=self.totals.scaled(self.gain) + more, gain=np.ones(1))

    def as_prior(self, discount: float | str) -> Model:
        return self._mixture.inherit(self.totals.scaled(self.gain).take(0), discount)

    def parameters(self) -> dict[str, Any]:
        """Those of the Beta or Gamma distribution with the same mean and standard deviation."""
        names = self.model.parameters(Totals(self.model.layout, 1))
        return dict(zip(names, self.prior.scale.matching(self._posterior), strict=True))

    def marginals(self) -> dict[str, Distribution]:
        (name,) = self.model.marginals(Totals(self.model.layout, 1))
        return {name: self._posterior}

    def log_evidence(self) -> Floats:
        found: Floats = self._mixture.log_evidence(self.totals).hi
        return found

    def predictive(self, given: Mapping[str, Any]) -> Distribution | dict[str, Floats]:
        return self._mixture.predictive(self.totals.scaled(self.gain), given)
