"""The always-valid test (mSPRT): a likelihood ratio, mixed over the effect's size, of each arm against the control.

With no true difference the ratio is a martingale that starts at 1, so the chance that it ever reaches 1/a is at most a
(Ville's inequality), however often it is read. The ratio is taken in its normal form, with the deviance in place of z
squared, which keeps it in hand for rare events and uneven splits. The deviance is divided by the rows' own dispersion,
and discounted as Student's t is where few rows measure that. Only the data enter it: no prior can name a winner.
"""

from typing import NamedTuple

import numpy as np

from posterity.analysis.dispersion import Confounding, Dispersion
from posterity.core.totals import Totals
from posterity.core.types import Floats, Real
from posterity.models import Model
from posterity.models.kernels import Kernel

_DOUBT_OF_A_SERIES = 0.3
"""So the first day's totals must differ by about 7 standard errors, where an undated pair needs 3.4."""


class Sample(NamedTuple):
    """The arms' data. Arms are along the last axis, and any axes before it are separate tests."""

    kernel: Kernel
    observations: Floats
    outcome: Floats
    size: Floats
    variance_factors: Floats
    """What each arm's variance is, as a multiple of its kernel's."""
    freedom: Real = np.inf
    """Of those factors, where they come from the rows, or from matched periods."""
    confounding: Confounding | None = None

    @staticmethod
    def of(kernel: Kernel, family: Model, totals: Totals) -> Sample:
        """What the totals say, taking the model at its word."""
        (outcome, size), factors = family.outcome_and_size(totals), np.ones(totals.size or 0)
        if not kernel.known_variance and (squares := family.squared_outcomes(totals)) is not None:
            factors = (squares * size - outcome * outcome) / (size * (size - 1))
        return Sample(kernel, totals["observations"].rounded(), outcome.rounded(), size.rounded(), factors)

    def dispersed(self, found: Dispersion, dated: bool) -> Sample:
        """With the rows' own variance.

        A single count may be one user's, and says nothing until others show how counts vary. Rows that state their
        size keep the model's variance, and only their excess over it is uncertain (Satterthwaite). But rows that are
        `dated` are a series whose days may differ, so the first few can't vouch for the model.
        """
        doubt = (1 - 1 / max(found.pooled, 1)) ** 2 + _DOUBT_OF_A_SERIES * dated
        if self.kernel.counts and (self.size == self.observations).all():
            freedom = found.freedom
        else:
            freedom = max(found.freedom, 1) / min(doubt, 1) if doubt else np.inf
        return self._replace(variance_factors=found.factors, freedom=freedom)

    def grown(self, factors: Floats) -> Sample:
        """A test for each factor: these data, were there so many times as much of them."""
        by = factors[:, None]
        return self._replace(
            observations=self.observations * by,
            outcome=self.outcome * by,
            size=self.size * by,
            variance_factors=self.variance_factors * np.ones_like(by),
            freedom=self.freedom * by,
        )


class Evidence(NamedTuple):
    """Of arms against their control."""

    base: Floats
    """The control's rate."""
    lead: Floats
    """The arm's rate less the control's."""
    error: Floats
    deviance: Floats
    freedom: Real
    gains: Floats
    """Along a further axis, the variance of each effect that is mixed over, against that of the lead."""
    magnitude: Floats
    """The size beside which a difference counts as small."""

    def log_ratio(self, deviance: Floats) -> Floats:
        freedom = np.minimum(self.freedom, 1e15)
        discounted = np.where(freedom > 0, (freedom + 1) * np.log1p(deviance / freedom), 0)
        each = (discounted[..., None] * self.gains / (1 + self.gains) - np.log1p(self.gains)) / 2
        ratios = np.exp(np.minimum(each, 700))  # past that, a float overflows and no rule cares
        mixed: Floats = np.log(ratios @ np.full(each.shape[-1], 1 / each.shape[-1]))
        return np.nan_to_num(mixed, nan=0.0)

    def short_of(self, gap: Floats) -> Floats:
        """The log ratio against a true lead that lies `gap` beyond the one seen."""
        return self.log_ratio(np.square(np.maximum(gap, 0) / self.error))


def evidence(sample: Sample, control: int) -> Evidence:
    kernel = sample.kernel
    (n, m), (y, x), (size, control_size), (factor, control_factor) = (
        (each, each[..., control, None])
        for each in (sample.observations, sample.outcome, sample.size, sample.variance_factors)
    )
    base, both = x / control_size, size + control_size
    spread = 1 / size + 1 / control_size
    scale: Floats = (factor / size + control_factor / control_size) / spread
    freedom: Real = sample.freedom
    if kernel.known_variance:
        variance = factor * kernel.variance(kernel.padded_rate(y, size)) / size
        variance = variance + control_factor * kernel.variance(kernel.padded_rate(x, control_size)) / control_size
    else:
        # With skewed values and an uneven split, Welch's error is too small when the lesser arm lacks large values,
        # and the pooled one when it has them. The larger of the two is safe in both.
        welch = (scale * spread) ** 2 / ((factor / n) ** 2 / (n - 1) + (control_factor / m) ** 2 / (m - 1))
        freedom = np.minimum(welch, freedom)
        scale = np.maximum(scale, ((n - 1) * factor + (m - 1) * control_factor) / (n + m - 2))
        variance = scale * spread

    padded, sd = kernel.padded_rate(y + x, both), np.sqrt(scale * (n + m) / both)
    gains = kernel.effects(padded, sd) ** 2 / (scale * spread * kernel.variance(padded))[..., None]
    rate = (y + x) / both
    deviance = (kernel.deviance(y, size, rate) + kernel.deviance(x, control_size, rate)) / scale
    inflation = confounded_variance(sample.confounding, variance)
    return Evidence(
        base,
        y / size - base,
        np.sqrt(variance * inflation),
        deviance / inflation,
        freedom,
        gains / inflation[..., None],
        kernel.magnitude(rate, sd),
    )


def confounded_variance(found: Confounding | None, variance: Floats) -> Floats:
    """A factor that adds the squared bias, less what chance would give it: no bias can then pass for a difference."""
    if found is None:
        return np.ones_like(variance)
    return 1 + np.fmax(found.bias**2 / variance - 4 * found.noise, 0)
