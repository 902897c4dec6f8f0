"""A level that takes a random walk, and is seen with noise."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import Field
lazy from scipy import special

from posterity.core.clock import duration
from posterity.core.types import Floats, Real
from posterity.models.base import Row
from posterity.models.beliefs import Beliefs
from posterity.models.columns import Rule
from posterity.models.distributions import Distribution, Gaussian, InverseGamma, Mapped, Mixed, Student
from posterity.models.distributions.base import quiet
from posterity.models.distributions.mapped import Map
from posterity.models.fields import Number
from posterity.models.filters.base import Duration, Filter, one_by_one, repeat_rules, steps_ahead
from posterity.models.filters.kalman import Bank, filtered
from posterity.models.filters.ratios import LOG_RATIOS, interpolator, nodes
from posterity.models.states import States
from posterity.models.updater import Series
from posterity.models.wide import HALF_LOG_TAU

_LARGEST = 1e70  # so that the square of a quotient of two such numbers is a float
_Size = Annotated[Number, Field(ge=1 / _LARGEST, le=_LARGEST)]
_ROOT = Map(np.sqrt, lambda sd: np.maximum(sd, 0) ** 2, lambda variance: -np.log(4 * variance) / 2)


class LocalLevel(Filter):
    """A noisy reading of a level that drifts."""

    kind = "local-level"

    sigma: _Size | None = None
    """The noise's standard deviation."""
    drift: Annotated[Number, Field(ge=0, le=_LARGEST)] | None = None
    """That of the level's change over one `per`; without `per`, from one observation to the next."""
    per: Duration | None = None
    mu: Annotated[Number, Field(ge=-_LARGEST, le=_LARGEST)] | None = None
    sd: _Size | None = None
    """With `mu`, a normal prior on the level at the first observation. Without them it is flat."""

    def check(self) -> None:
        if (self.mu is None) != (self.sd is None):
            raise ValueError('a prior on the first level needs both "mu" and "sd"')
        if self.sd and not (self.sigma or self.drift):
            raise ValueError('a prior on the first level needs "sigma" or "drift" too')

    def rules(self, row: Row) -> Iterator[Rule]:
        yield "value", abs(row["value"]) <= _LARGEST, "is past the limit of 1e70"
        yield from repeat_rules(row)

    @cached_property
    def step_length(self) -> int | None:
        return duration(self.per) if self.per else None

    @cached_property
    def ratios(self) -> Floats:
        """Of the drift's variance to the noise's: the one that is known, or all those that the filter runs at."""
        if self.drift == 0:
            return np.zeros(1)
        return np.array([(self.drift / self.sigma) ** 2]) if self.drift and self.sigma else np.exp(LOG_RATIOS)

    def noise_at(self, ratios: Floats) -> Real | None:
        """The noise's variance at each ratio, unless it has to be learned besides."""
        return self.sigma**2 if self.sigma else self.drift**2 / ratios if self.drift else None

    def init(self, size: int) -> States:
        bank = {name: np.zeros((size, len(self.ratios))) for name in Bank._fields}
        noise = self.noise_at(self.ratios)
        bank["variance"] += self.sd**2 / noise if self.sd and noise is not None else 1.0
        counts = {name: np.zeros(size, np.int64) for name in ("observations", "moves", "first", "last")}
        return States(origin=np.full(size, self.mu or 0.0), **counts, **bank)

    @quiet
    def step(self, states: States, series: Series) -> States:
        series = one_by_one(series)
        if not series.rows.size:
            return states
        lengths, seen = series.lengths, states["observations"]
        present = lengths > 0
        new, starts = present & (seen == 0), np.minimum(series.starts, series.rows.size - 1)
        values = series.rows.full(series.rows.columns["value"])
        # Without `per`, the clock is the count of observations.
        times = (
            series.rows.full(series.rows.times)
            if self.per
            else np.arange(series.rows.size) + np.repeat(seen - starts, lengths)
        )
        first = np.where(new, times[starts], states["first"])
        gaps = np.diff(times, prepend=0)
        gaps[starts[present]] = (times[starts] - np.where(new, first, states["last"]))[present]
        moves = states["moves"].copy()
        moves[present] += np.add.reduceat(gaps > 0, starts[present], dtype=np.int64)
        # Under a flat prior the first value is the level, give or take the noise. The rest are measured from it, so
        # that an offset costs no digits.
        anchors = new & (self.sd is None)
        origin = np.where(anchors, values[starts], states["origin"])
        bank = filtered(
            Bank(*(states[name] for name in Bank._fields)),
            self.ratios,
            values - np.repeat(origin, lengths),
            gaps / (self.step_length or 1),
            starts + anchors,
            lengths - anchors,
        )
        last = np.where(present, times[starts + lengths - 1], states["last"])
        return States(origin=origin, observations=seen + lengths, moves=moves, first=first, last=last, **bank._asdict())

    def beliefs(self, states: States) -> Beliefs:
        return LevelBeliefs(self, states)


class _Nodes(NamedTuple):
    """The posterior at each node of the ratio: a row for each key, and a column for each node."""

    weights: Floats
    ratios: Floats
    spacing: Floats
    level: Floats
    variance: Floats
    """The level's, in units of the noise's."""
    noise: Floats
    """The noise's variance, or its estimate."""
    log_evidence: Floats


class LevelBeliefs(Beliefs):
    """A mixture over the ratio of drift to noise. Given that, an unknown noise is integrated out in closed form.

    The priors have no units: flat in the logarithm of an unknown scale, and half-Cauchy on the drift over an average
    gap between observations, divided by the noise.
    """

    questions = ("ahead",)

    def __init__(self, model: LocalLevel, states: States) -> None:
        self.model, self.states = model, states
        self._errors = (states["observations"] - (model.sd is None))[:, None].astype(float)
        self._scale_known = bool(model.sigma or model.drift)
        self._ratio_known = len(model.ratios) == 1

    def _log_likelihood(self, ratios: Floats, squares: Floats, log_variances: Floats) -> Floats:
        """Where the scale isn't known, up to a constant."""
        if (noise := self.model.noise_at(ratios)) is None:
            misfit = self._errors * np.log(squares / self.states["squares"][:, :1])
        else:
            misfit = squares / noise + self._errors * (np.log(noise) + 2 * HALF_LOG_TAU.hi)
        found: Floats = -(misfit + log_variances) / 2
        return found

    def _log_prior(self, log_ratios: Floats) -> Floats:
        elapsed = (self.states["last"] - self.states["first"]) / (self.model.step_length or 1)
        gap = np.where(elapsed > 0, elapsed / self.states["moves"], 1.0)
        found: Floats = -np.log(2 * np.pi * np.cosh((log_ratios + np.log(gap)[:, None]) / 2))
        return found

    @cached_property
    @quiet
    def _nodes(self) -> _Nodes:
        mean, variance, squares, log_variances = (self.states[name] for name in Bank._fields)
        spacing = np.ones(mean.shape)
        ratios = self.model.ratios * spacing
        logs = self._log_likelihood(ratios, squares, log_variances)
        if not self._ratio_known:
            points, spacing = nodes(logs + self._log_prior(LOG_RATIOS))
            at, ratios = interpolator(points), np.exp(points)
            mean, variance = at(mean), np.exp(at(np.log(variance)))
            squares = np.where(squares[:, :1] > 0, np.exp(at(np.log(squares))), 0.0)
            logs = self._log_likelihood(ratios, squares, at(log_variances)) + self._log_prior(points) + np.log(spacing)
        top = logs.max(axis=1, keepdims=True)
        weights = np.exp(logs - top)
        total = weights.sum(axis=1, keepdims=True)
        known = self.model.noise_at(ratios)
        noise = squares / self._errors if known is None else known + 0 * ratios
        fewest = 1 if self.model.sigma or self.model.sd else 2
        noise = np.where((self.states["observations"][:, None] >= fewest) & (noise > 0), noise, np.nan)
        level = self.states["origin"][:, None] + mean
        return _Nodes(weights / total, ratios, spacing, level, variance, noise, (top + np.log(total))[:, 0])

    def _around_level(self, variance: Floats) -> Distribution:
        """The distribution that has, at each node, the level's mean and this variance in units of the noise's."""
        at = self._nodes
        scale = np.sqrt(variance * at.noise)
        parts = Gaussian(at.level, scale) if self._scale_known else Student(at.level, scale, self._errors)
        return parts[:, 0] if self._ratio_known else Mixed(at.weights, parts)

    def _variances(self) -> dict[str, InverseGamma]:
        """At each node, the distribution of the square of each scale that is learned."""
        at = self._nodes
        # A node stands for the stretch around it, so one that fixes a variance is spread over half its spacing.
        shape = 2 + 4 / at.spacing**2 if self._scale_known else self._errors / 2
        each = {"sigma": at.noise, "drift": at.noise * at.ratios}
        return {name: InverseGamma(shape, shape * each[name]) for name in each if getattr(self.model, name) is None}

    @quiet
    def marginals(self) -> dict[str, Distribution]:
        found, weights = {"level": self._around_level(self._nodes.variance)}, self._nodes.weights
        for name, squared in self._variances().items():
            roots = np.sqrt(squared.beta) * np.where(squared.alpha > 0.5, special.poch(squared.alpha, -0.5), np.inf)
            mean, square = (weights * roots).sum(axis=1), Mixed(weights, squared)
            unlearned = (self._errors[:, 0] < 1) | ((name == "drift") & (self.states["moves"] == 0))
            mean[unlearned] = np.inf  # that of the half-Cauchy prior, which the nodes cut short
            found[name] = Mapped(square, _ROOT, mean, np.sqrt(square.mean - mean**2))
        return found

    @quiet
    def parameters(self) -> dict[str, Any]:
        mean, sd = self._around_level(self._nodes.variance).moments()
        return {"mean": mean, "sd": sd}

    def log_evidence(self) -> Floats:
        return self._nodes.log_evidence if self.model.sd else np.full(self.states.size, np.nan)

    @quiet
    def predictive(self, given: Mapping[str, Any]) -> Distribution:
        steps = steps_ahead(given, self.model.step_length)
        return self._around_level(self._nodes.variance + self._nodes.ratios * steps + 1)

    def draw(self, rng: np.random.Generator, draws: int) -> dict[str, Any]:
        at = self._nodes
        node = rng.choice(at.weights.shape[1], draws, p=at.weights[0])
        noise = at.noise[0, node]
        if not self._scale_known:
            noise = noise * self._errors[0] / rng.chisquare(self._errors[0], draws)
        level = at.level[0, node] + np.sqrt(at.variance[0, node] * noise) * rng.standard_normal(draws)
        # As in `_variances`, a draw of the ratio may lie anywhere in its node's stretch.
        stretch = np.exp(at.spacing[0, node] * (rng.random(draws) - 0.5))
        scales = {
            "sigma": np.sqrt(noise * stretch if self.model.drift else noise),
            "drift": np.sqrt(noise * at.ratios[0, node] * stretch),
        }
        return {"level": level, **{name: each for name, each in scales.items() if getattr(self.model, name) is None}}

    def why_undefined(self) -> str:
        if self.model.sigma or self.model.sd:
            return "there is no observation yet"
        return 'the noise is learned from the data, which takes more values that differ; or give the model its "sigma"'
