"""What some keys' posteriors say, however they were worked out. `Posteriors` asks nothing else of a model."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from posterity.core.types import Floats
from posterity.models.distributions import Distribution


class Beliefs:
    """Every figure is an array with an entry for each key, and NaN where it is undefined."""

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
