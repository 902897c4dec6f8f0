"""What some keys' lattices say."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, Protocol

import numpy as np

from posterity.core.types import Floats
from posterity.errors import ModelError
from posterity.models.beliefs import Beliefs
from posterity.models.distributions import Discrete, Distribution
from posterity.models.lattice import marginals, predictive
from posterity.models.lattice.fits import Fit, Status, fit_at
from posterity.models.lattice.laying import MOST_NODES
from posterity.models.lattice.survey import Survey
from posterity.models.lattice.unknowns import Unknown, typical_point
from posterity.models.states import States

ERROR = 1e-3
"""The most by which a mean or a quantile is wrong, in posterior standard deviations."""

MOST_TRIALS = 10_000

_REASONS = {
    Status.UNBOUNDED: "the posterior is improper, or spread more widely than floats reach. It needs more data, or a "
    "firmer prior",
    Status.UNRESOLVED: f"no lattice of up to {MOST_NODES:,} points resolves this posterior. Choose unknowns in which "
    "its ridges are straight and each hard edge depends on one unknown, or narrow their priors; and see that no "
    "observation is wildly out of scale",
    Status.IMPOSSIBLE: "the observations rule out every value that the prior allows",
}


class LatticeModel(Protocol):
    """What beliefs ask of a `Likelihood`."""

    @property
    def unknowns(self) -> Mapping[str, Unknown]: ...
    @property
    def prior_fit(self) -> Fit: ...
    @property
    def prior_log_mass(self) -> float: ...
    def log_densities(self, fit: Fit) -> Floats: ...
    def why_improper(self, fit: Fit) -> str: ...
    def sampling_at(self, given: Mapping[str, Any], points: Floats) -> Any: ...
    def chances_at(self, given: Mapping[str, Any], points: Floats) -> Iterator[Floats]: ...


class LatticeBeliefs(Beliefs):
    def __init__(self, model: LatticeModel, states: States, questions: tuple[str, ...]) -> None:
        self._model, self._states, self.questions = model, states, questions
        self._empty = states["status"] == Status.EMPTY

    def _fit(self, at: int) -> Fit:
        return self._model.prior_fit if self._empty[at] else fit_at(self._states, at)

    def _surveys(self, at: int) -> list[Survey]:
        """None where the posterior is undefined. The first is aligned with the main unknown."""
        fit = self._fit(at)
        if fit.status != Status.LAID:
            return []
        return fit.coverage.surveys(self._model.log_densities(fit), list(self._model.unknowns.values()))

    def _moments(self) -> Floats:
        if not self._empty.any():
            return self._states["moments"]
        return np.where(self._empty[:, None, None], self._model.prior_fit.moments, self._states["moments"])

    def parameters(self) -> dict[str, Any]:
        moments = self._moments()
        return {
            name: {"mean": moments[:, at, 0], "sd": moments[:, at, 1]} for at, name in enumerate(self._model.unknowns)
        }

    def fields(self) -> dict[str, Any]:
        return {"error": ERROR}

    def marginals(self) -> dict[str, Distribution]:
        unknowns, moments = self._model.unknowns, self._moments()
        sections = [[marginals.UNDEFINED] * self._states.size for _ in unknowns]
        for key in range(self._states.size):
            for survey in self._surveys(key):
                for at in survey.lattice.aligned:
                    sections[at][key] = marginals.section(survey, at)
        return {
            name: marginals.enumerated(sections[at], moments[:, at])
            if unknown.discrete
            else marginals.tabulated(sections[at], moments[:, at], unknown.coordinate)
            for at, (name, unknown) in enumerate(unknowns.items())
        }

    def log_evidence(self) -> Floats:
        prior = self._model.prior_log_mass
        return np.where(self._empty, prior, self._states["log_mass"]) - prior

    def why_undefined(self) -> str:
        fit = self._fit(0)
        return _REASONS.get(fit.status) or self._model.why_improper(fit)

    def draw(self, rng: np.random.Generator, draws: int) -> dict[str, Any]:
        """A cell of a much finer lattice, by its mass, and then a point in that cell."""
        survey = self._surveys(0)[0]
        parts, masses = predictive.cloud(survey, 1 << 21, range(survey.logs.ndim))
        cells = np.unravel_index(rng.choice(masses.size, draws, p=masses.ravel()), masses.shape)
        positions = [
            axis.position(axis.first + (cell + (rng.random(draws) - 0.5) * bool(axis.foci)) / cuts)
            for axis, cell, cuts in zip(survey.lattice.axes, cells, parts, strict=True)
        ]
        points = zip(self._model.unknowns.items(), survey.lattice.placed(np.array(positions)), strict=True)
        return {name: unknown.coordinate.value(u) for (name, unknown), u in points}

    def predictive(self, given: Mapping[str, Any]) -> Distribution:
        if "trials" in given:
            return self._successes(given)
        return self._averaged(lambda points: self._model.sampling_at(given, points))

    def _successes(self, given: Mapping[str, Any]) -> Discrete:
        """Where every outcome can be listed, the likelihood itself gives their chances."""
        if given["trials"] > MOST_TRIALS:
            raise ModelError(f"This model predicts at most {MOST_TRIALS:,} trials, not {given['trials']:.0f}.")
        chances = np.full((self._states.size, int(given["trials"]) + 1), np.nan)
        for key in range(self._states.size):
            if surveys := self._surveys(key):
                points, weights = predictive.weighted_points(surveys[0])
                chances[key] = np.concatenate([part @ weights for part in self._model.chances_at(given, points)])
        return Discrete(chances / chances.sum(axis=1, keepdims=True), np.arange(given["trials"] + 1))

    def _averaged(self, sampling: Callable[[Floats], Any]) -> Distribution:
        size, example = self._states.size, sampling(typical_point(self._model.unknowns))
        kind = predictive.AveragedCount if hasattr(example, "pmf") else predictive.Averaged
        averages: list[predictive.Average | None] = [None] * size
        moments = np.full((2, size), np.nan)
        for key in range(size):
            if surveys := self._surveys(key):
                points, weights = predictive.weighted_points(surveys[0])
                averages[key] = predictive.Average(weights, sampling(points))
                moments[:, key] = predictive.average_moments(surveys[0], sampling(surveys[0].lattice.points))
        return kind(np.arange(size), moments[0], moments[1], averages)
