"""Thompson sampling. It never waits for data: an arm whose posterior is undefined gets an even share."""

import os
from numbers import Integral

import numpy as np

from posterity.analysis.arms import lined_up
from posterity.analysis.experiment import Experiment
from posterity.core.types import Floats, Ints
from posterity.errors import InputError, ModelError, quoted
from posterity.models.distributions.base import quiet

_MOST_AHEAD = 256


class Bandit:
    @quiet
    def __init__(self, experiment: Experiment, sign: int, floor: float = 0.0) -> None:
        self._keys, self._sign = experiment.keys, sign
        if floor * len(self._keys) > 1:
            raise InputError(f"--floor {quoted(floor)} is more than 1/{len(self._keys)}, an equal share.")
        experiment.check_parameter("choose")
        masks = [each.defined for each in experiment.marginals]
        self._marginals = [each[mask] for each, mask in zip(experiment.marginals, masks, strict=True) if mask.any()]
        self._defined = np.concatenate(masks)
        self._assured: Floats = np.where(self._defined, floor, 1 / max(len(self._keys), 1))
        """The share that each arm has, whatever its chance to be best."""
        self._ahead: list[str] = []
        self._chosen, self._process = 0, os.getpid()

    @quiet
    def weights(self) -> dict[str, float]:
        """Each arm's assured share, and the rest by its chance to be best."""
        shares = self._assured.copy()
        if self._marginals:
            shares[self._defined] += max(1 - shares.sum(), 0) * self._chances()
        return dict(zip(self._keys, shares.tolist(), strict=True))

    def _chances(self) -> Floats:
        if (count := int(self._defined.sum())) == 1:
            return np.ones(1)
        try:
            if not np.isnan(best := lined_up(self._marginals).contest(self._sign)[0]).any():
                return best
        except ModelError:  # a posterior that is barely proper can be drawn from, though not integrated
            pass
        return np.bincount(self._best(np.random.default_rng(0), 2000), minlength=count) / 2000

    def choose(self, seed: int | np.random.Generator | None = None) -> str:
        """An arm drawn at those weights. Unseeded choices are drawn ahead, in batches that grow with the demand."""
        if not self._keys:
            raise InputError("There is no arm to choose from yet. Name them with --arm KEY.")
        if seed is not None:
            if not isinstance(seed, np.random.Generator) and not (isinstance(seed, Integral) and seed >= 0):
                raise InputError(f"The seed {quoted(seed)} is not a whole number of 0 or more.")
            return self._drawn(np.random.default_rng(seed), 1)[0]
        if self._process != os.getpid():  # or forked workers would all make the same choices
            self._ahead, self._process = [], os.getpid()
        self._chosen += 1
        try:
            return self._ahead.pop()
        except IndexError:
            first, *self._ahead = self._drawn(np.random.default_rng(), min(self._chosen**2, _MOST_AHEAD))
            return first

    @quiet
    def _drawn(self, rng: np.random.Generator, draws: int) -> list[str]:
        arms = self._assured.cumsum().searchsorted(rng.random(draws), "right")
        if self._marginals:
            arms = np.where(arms < len(self._keys), arms, np.flatnonzero(self._defined)[self._best(rng, draws)])
        return [self._keys[at] for at in np.minimum(arms, len(self._keys) - 1).tolist()]

    def _best(self, rng: np.random.Generator, draws: int) -> Ints:
        """Among the arms that are defined, the best of each draw from their posteriors. Ties go by lot."""
        values = self._sign * np.concatenate([each.sample(rng, draws) for each in self._marginals], axis=1)
        tied = values == np.fmax.reduce(values, axis=1, keepdims=True)
        return np.asarray((tied + rng.random(values.shape)).argmax(axis=1))
