"""Posteriors lined up to be set against each other, and the distribution of one's difference or ratio to another."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
lazy from scipy import special

from posterity.analysis.continuous import ContinuousArms
from posterity.analysis.discrete import DiscreteArms
from posterity.analysis.roots import root
from posterity.analysis.scales import SCALES
from posterity.analysis.tabulated import TabulatedArms
from posterity.core.types import Floats
from posterity.errors import ModelError
from posterity.models.distributions import Discrete, Distribution, Mixed, transformed
from posterity.models.distributions.base import quiet

Arms = ContinuousArms | DiscreteArms
_NO_MOMENTS = np.array(np.nan), np.array(np.nan)


def lined_up(distributions: Sequence[Distribution]) -> Arms:
    """The entries of these distributions, end to end."""
    grids = [each for each in distributions if isinstance(each, Discrete)]
    if len(grids) == len(distributions):
        return DiscreteArms.of(grids)
    if grids:
        raise ModelError("The arms' posteriors must be all on grids, or none.")
    parts = [each.parts if isinstance(each, Mixed) else each for each in distributions]
    if len(kinds := set(map(type, parts))) > 1 or not kinds <= SCALES.keys():
        return TabulatedArms.tabulate(distributions)
    scale, names = SCALES[kinds.pop()]
    if len(parts) == 1 and parts[0] is distributions[0]:
        parameters = [getattr(parts[0], name)[:, None] for name in names]
        return ContinuousArms(scale(*parameters), np.ones(parameters[0].shape))
    weights = [each.weights if isinstance(each, Mixed) else np.ones((*each.shape, 1)) for each in distributions]
    widest = max(each.shape[1] for each in weights)

    def padded(arrays: list[Floats], mode: Literal["edge", "constant"]) -> Floats:
        rows = [each.reshape(len(each), -1) for each in arrays]
        return np.concatenate([np.pad(each, ((0, 0), (0, widest - each.shape[1])), mode) for each in rows])

    parameters = [padded([getattr(part, name) for part in parts], "edge").reshape(-1, 1) for name in names]
    return ContinuousArms(scale(*parameters), padded(weights, "constant"))


def factors(arms: Any, controls: Any, by: float, upper: bool, ratio: bool = False) -> tuple[Floats, Floats]:
    """Two matrices. An arm's row times a control's is the chance that their difference is at most `by`, or more."""
    y, masses = controls.facing(arms, by, ratio)
    tails = arms.tail(controls.moved(y, by, ratio) + (controls.origin - arms.origin), upper)
    if ratio and not controls.positive:  # dividing by a negative number turns the inequality round
        tails = np.where(y + controls.origin < 0, 1 - tails, tails)
    return tails, masses


class Difference(Distribution):
    """One arm's parameter less another's."""

    ratio = False
    shape = ()

    def __init__(self, arms: Arms, arm: int, control: int, marginals: Sequence[Distribution]) -> None:
        self._arm, self._control = arms.take([arm]), arms.take([control])
        self._lead, self._marginals = arms.leads(arm)[control], marginals

    def moments(self) -> tuple[Floats, Floats]:
        return self._lead, np.hypot(*(each.sd for each in self._marginals))

    def _chance(self, by: float, upper: bool) -> float:
        tails, masses = factors(self._arm, self._control, by, upper, self.ratio)
        return min(float(tails[0] @ masses[0]), 1.0)

    def tail(self, x: Floats, upper: bool) -> Floats:
        return np.vectorize(self._chance, [float])(x, upper)

    def _rough(self) -> tuple[float, float]:
        """A centre and a spread to start from."""
        centres, spreads = zip(*map(_centre_and_spread, self._marginals), strict=True)
        return centres[0] - centres[1], float(np.hypot(*spreads))

    def quantile(self, q: Floats, upper: bool) -> Floats:
        centre, spread = self._rough()

        def one(q: float) -> float:
            side, q = (not upper, 1 - q) if q > 0.5 else (upper, q)
            z, turn = special.ndtri(q), -1 if side else 1

            def gap(by: float) -> float:  # on the normal scale a distribution function is nearly straight
                return turn * (max(special.ndtri(min(self._chance(by, side), 1 - 1e-16)), -40) - z)

            found = root(gap, centre + turn * z * spread, spread / 4 or 1.0, 1e-13)
            return self._control.tidied(found, self.ratio) if isinstance(self._control, DiscreteArms) else found

        return np.vectorize(one, [float])(q)

    @quiet
    def log_density(self, x: Floats) -> Floats:
        step = np.diff(self.ppf([0.25, 0.75]))[0] * 1e-4
        return np.log(np.maximum(self.cdf(x + step) - self.cdf(x - step), 0) / (2 * step))

    @quiet
    def curve(self, points: int = 80) -> tuple[Floats, Floats]:
        """Points across the middle 99.8%, and the average density round each, for drawing."""
        edges = np.linspace(*self.interval(0.998), points + 1)
        return (edges[1:] + edges[:-1]) / 2, np.diff(self.cdf(edges)) / np.diff(edges)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: median {self.median:.4g}>"


class Ratio(Difference):
    """One arm's parameter over another's. If they are positive, the search is over the ratio's logarithm."""

    ratio = True

    def moments(self) -> tuple[Floats, Floats]:
        arm, control = self._marginals
        if isinstance(control, Discrete) or control.support[0] >= 0:
            reciprocal = transformed(control, "reciprocal")
        elif control.ppf(0.0) >= 0:  # a function of another variable, such as the root of a variance
            reciprocal = transformed(control, np.reciprocal)
        else:
            return _NO_MOMENTS  # a divisor that may be on either side of 0
        (mean, sd), (inverse, spread) = arm.moments(), reciprocal.moments()
        return mean * inverse, np.sqrt((sd * spread) ** 2 + (sd * inverse) ** 2 + (mean * spread) ** 2)

    def tail(self, x: Floats, upper: bool) -> Floats:
        return super().tail(np.log(np.maximum(x, 0)) if self._control.positive else x, upper)

    def _rough(self) -> tuple[float, float]:
        (top, top_spread), (bottom, spread) = map(_centre_and_spread, self._marginals)
        if self._control.positive:
            return float(np.log(top / bottom)), float(np.hypot(top_spread / top, spread / bottom))
        bottom = float(np.copysign(max(abs(bottom), spread), bottom)) or 1.0
        return top / bottom, float(np.hypot(top_spread, spread * top / bottom) / abs(bottom))

    def quantile(self, q: Floats, upper: bool) -> Floats:
        found = super().quantile(q, upper)
        return np.exp(found) if self._control.positive else found


class Growth(Difference):
    """The exponential of a difference of logarithms: the ratio of two lognormal arms' medians."""

    def moments(self) -> tuple[Floats, Floats]:
        return _NO_MOMENTS  # the exponential of Student's t has none

    def tail(self, x: Floats, upper: bool) -> Floats:
        return super().tail(np.log(np.maximum(x, 0)), upper)

    def quantile(self, q: Floats, upper: bool) -> Floats:
        return np.exp(super().quantile(q, upper))


def _centre_and_spread(one: Distribution) -> tuple[float, float]:
    mean, sd = one.moments()
    return (float(mean), float(sd)) if np.isfinite(sd) else (float(one.median), np.diff(one.ppf([0.16, 0.84]))[0] / 2)
