"""Posteriors on a scale without ends, where each is one smooth hump.

Beta(10.001, 0.001) has 97% of its mass within 1e-16 of 1, so a rate is integrated over its log-odds or its logarithm.
Densities here are relative to the hump's top, which keeps their digits at any count; the quadrature normalises them.
Parameters are columns, with a row for each hump.
"""

import numpy as np
lazy from scipy import special

from posterity.core.types import Floats, Ints, Real
from posterity.errors import ModelError
from posterity.models.distributions import Beta, Distribution, Gamma, Gaussian, LogGamma, LogOdds, Student


class Scale:
    centre: Floats
    """Where each hump's top is."""
    bend: Real = 2.0
    """The distance from the top beyond which a hump no longer looks like a bell."""
    origin = 0.0
    """What was subtracted from every value."""
    positive = True
    """Whether the parameter is; if so, a ratio is given by its logarithm."""

    def __init__(self, *parameters: Floats) -> None:
        self.parameters = parameters

    def reach(self, drops: Floats) -> tuple[Floats, Floats]:
        """How far to the left and to the right the log density has fallen by at least each of `drops`."""
        raise NotImplementedError

    def log_kernel(self, y: Floats) -> Floats:
        raise NotImplementedError

    def slope(self, y: Floats) -> Real:
        """Of the parameter against this scale."""
        return 1.0

    def means(self) -> tuple[Floats, Floats]:
        """The parameter's means less a constant, and another constant less those means."""
        raise NotImplementedError

    def moved(self, y: Floats, by: float, ratio: bool) -> Floats:
        """Where a point goes when `by` is added to the parameter, or multiplies it."""
        raise NotImplementedError

    def distribution(self, rows: Ints) -> Distribution:
        """Some humps, as distributions on this scale."""
        raise NotImplementedError


def _gamma_reach(shape: Floats, drops: Floats) -> tuple[Floats, Floats]:
    """Bounds on both roots of `shape * (exp(d) - 1 - d) = drop`."""
    fall = drops / shape
    left = fall + np.sqrt(2 * fall)
    return left, np.log1p(left)


class LogitScale(Scale):
    def __init__(self, alpha: Floats, beta: Floats) -> None:
        super().__init__(alpha, beta)
        self.centre, self.total = np.log(alpha / beta), alpha + beta

    def reach(self, drops: Floats) -> tuple[Floats, Floats]:
        # The log-odds are the difference of two Gamma variables' logarithms.
        left, right = _gamma_reach(np.array(self.parameters), drops)
        return left[0] + right[1], right[0] + left[1]

    def log_kernel(self, y: Floats) -> Floats:
        alpha, beta = self.parameters
        rare, away = np.minimum(alpha, beta), (y - self.centre) * np.copysign(1.0, beta - alpha)
        near = np.minimum(away, 600)  # past this the logarithm is a straight line, and the exponential overflows
        found = away - near
        np.expm1(near, out=near)
        near *= rare / self.total
        found += np.log1p(near, out=near)
        found *= -self.total
        away *= rare
        return np.add(found, away, out=found)

    def slope(self, y: Floats) -> Real:
        return np.asarray(0.5 / (1 + np.cosh(y)))

    def means(self) -> tuple[Floats, Floats]:
        return self.parameters[0] / self.total, self.parameters[1] / self.total

    def moved(self, y: Floats, by: float, ratio: bool) -> Floats:
        if ratio:
            logs = np.minimum(special.log_expit(y) + by, 0)
            return np.asarray(logs - np.log(-np.expm1(logs)))
        return np.asarray(np.log(np.maximum(special.expit(y) + by, 0)) - np.log(np.maximum(special.expit(-y) - by, 0)))

    def distribution(self, rows: Ints) -> Distribution:
        return LogOdds(*(each[rows, 0] for each in self.parameters))


class LogScale(Scale):
    def __init__(self, shape: Floats, rate: Floats) -> None:
        super().__init__(shape, rate)
        self.centre = np.log(shape / rate)

    def reach(self, drops: Floats) -> tuple[Floats, Floats]:
        return _gamma_reach(self.parameters[0], drops)

    def log_kernel(self, y: Floats) -> Floats:
        away = y - self.centre
        return self.parameters[0] * (away - np.expm1(away))

    def slope(self, y: Floats) -> Real:
        return np.exp(y)

    def means(self) -> tuple[Floats, Floats]:
        means = self.parameters[0] / self.parameters[1]
        return means, -means

    def moved(self, y: Floats, by: float, ratio: bool) -> Floats:
        return y + by if ratio else np.log(np.maximum(np.exp(y) + by, 0))

    def distribution(self, rows: Ints) -> Distribution:
        return LogGamma(*(each[rows, 0] for each in self.parameters))


class GaussianScale(Scale):
    """A normal posterior, measured from the narrowest one's mean so that a large offset costs no digits."""

    bend: Real = np.inf
    positive = False

    def __init__(self, loc: Floats, scale: Floats, *more: Floats) -> None:
        super().__init__(loc, scale, *more)
        self.origin = float(loc.flat[scale.argmin()])
        self.centre, self.width = loc - self.origin, scale

    def reach(self, drops: Floats) -> tuple[Floats, Floats]:
        return (self.width * np.sqrt(2 * drops),) * 2

    def log_kernel(self, y: Floats) -> Floats:
        return -0.5 * np.square((y - self.centre) / self.width)

    def means(self) -> tuple[Floats, Floats]:
        return self.centre, -self.centre

    def moved(self, y: Floats, by: float, ratio: bool) -> Floats:
        return y * by + (by - 1) * self.origin if ratio else y + by

    def distribution(self, rows: Ints) -> Distribution:
        return Gaussian(self.centre[rows, 0], self.width[rows, 0])


class StudentScale(GaussianScale):
    """Student's t."""

    def __init__(self, loc: Floats, scale: Floats, df: Floats) -> None:
        super().__init__(loc, scale, df)
        if df.min() < 0.2:
            raise ModelError("An arm's posterior is spread wider than floats reach. It needs another observation.")
        self.df, self.bend = df, scale * np.sqrt(df)

    def reach(self, drops: Floats) -> tuple[Floats, Floats]:
        power = np.where(self.df > 1, self.df - 1, self.df)  # of the tail of the mean's integral, if there is a mean
        exponent = np.minimum(2 * drops / power, 690)
        distance = self.bend * np.sqrt(np.expm1(exponent))
        return (np.minimum(distance, 1e300),) * 2

    def log_kernel(self, y: Floats) -> Floats:
        return -0.5 * (self.df + 1) * np.log1p(np.square((y - self.centre) / self.bend))

    def means(self) -> tuple[Floats, Floats]:
        means = np.where(self.df > 1, self.centre, np.nan)
        return means, -means

    def distribution(self, rows: Ints) -> Distribution:
        return Student(self.centre[rows, 0], self.width[rows, 0], self.df[rows, 0])


SCALES: dict[type, tuple[type[Scale], tuple[str, ...]]] = {
    Beta: (LogitScale, ("alpha", "beta")),
    Gamma: (LogScale, ("alpha", "beta")),
    Gaussian: (GaussianScale, ("loc", "scale")),
    Student: (StudentScale, ("loc", "scale", "df")),
}
"""The scale for each distribution, and the fields that it is made from."""
