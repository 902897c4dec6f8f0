"""What some keys' posteriors say, however they were worked out. `Posteriors` asks nothing else of a model."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from posterity.core.totals import Totals
from posterity.core.types import Floats, Ints
from posterity.errors import ModelError
from posterity.models.distributions import Distribution
from posterity.models.family import Family


class Beliefs:
    """Every figure is an array with an entry for each key, and NaN where it is undefined."""

    questions: tuple[str, ...] = ()
    """What `predictive` is given besides an observation's inputs, such as "ahead"; None if it wasn't asked."""

    def parameters(self) -> dict[str, Any]:
        """The JSON's `parameters`: arrays by name, perhaps nested."""
        raise NotImplementedError

    def marginals(self) -> dict[str, Distribution]:
        """The distribution of each unknown, the main one first. A table of hypotheses has none."""
        raise NotImplementedError

    def log_evidence(self) -> Floats:
        """The log probability of each key's rows; NaN under an improper prior."""
        raise NotImplementedError

    def predictive(self, given: Mapping[str, Any]) -> Distribution | dict[str, Floats]:
        """The next observation, given its other inputs: a distribution, or each label's chance."""
        raise NotImplementedError

    def draw(self, rng: np.random.Generator, draws: int) -> dict[str, Any]:
        """Joint draws of the unknowns, where there is one key."""
        return {name: each[0].sample(rng, draws) for name, each in self.marginals().items()}

    def why_undefined(self) -> str:
        """Where there is one key, and its posterior is improper."""
        return "the prior is improper, and the posterior needs more data"

    def digest(self) -> dict[str, Any]:
        """What a store shows to SQL. It is worked out at every commit, so it should be small and quick."""
        return self.parameters()

    def fields(self) -> dict[str, Any]:
        """Further fields of the JSON, such as `change`."""
        return {}


class Basis:
    """What some keys' beliefs come from, where that is not their totals alone: an updater's states, say."""

    def beliefs(self) -> Beliefs:
        raise NotImplementedError

    def take(self, index: Ints) -> Basis:
        """That of some of the keys."""
        raise NotImplementedError

    def updated(self, values: object, inputs: Mapping[str, Any]) -> tuple[Totals, Basis]:
        """For one key: the totals of further observations, and the basis after them."""
        raise ModelError("This posterior can't be updated by itself. Add the observations to its stream.")

    def as_prior(self, discount: float | str) -> Family:
        """For one key: the model whose prior is its posterior."""
        raise ModelError("This posterior can't be handed on as a prior.")


class BeliefsOfTotals(Beliefs):
    """Those of a family whose data reduce to sums."""

    def __init__(self, model: Family, totals: Totals) -> None:
        self._model, self._own, self._whole = model, totals, model.with_inherited(totals)

    def parameters(self) -> dict[str, Any]:
        return self._model.parameters(self._whole)

    def marginals(self) -> dict[str, Distribution]:
        return self._model.marginals(self._whole)

    def log_evidence(self) -> Floats:
        found: Floats = self._model.log_evidence(self._own).hi
        return found

    def predictive(self, given: Mapping[str, Any]) -> Distribution | dict[str, Floats]:
        return self._model.predictive(self._whole, given)

    def draw(self, rng: np.random.Generator, draws: int) -> dict[str, Any]:
        return self._model.draw(self._whole, rng, draws)

    def why_undefined(self) -> str:
        return self._model.why_undefined(self._whole)
