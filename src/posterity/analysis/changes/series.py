"""Many series end to end, with the sums and likelihood ratios of any stretches of them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from posterity.core.totals import starts_of
from posterity.core.types import Floats, Ints, Mask
from posterity.models.kernels import Kernel

_CLIP = 3.0  # standard deviations from its neighbours, beyond which one period is an outlier
_USUAL_KURTOSIS = 4.5  # normal noise seldom has more about its running median


def ranges(firsts: Ints, lengths: Ints) -> Ints:
    """So many whole numbers from each first, end to end."""
    offsets: Ints = np.repeat(firsts - (np.cumsum(lengths) - lengths), lengths)
    return offsets + np.arange(len(offsets))


@dataclass(frozen=True)
class PeriodSeries:
    kernel: Kernel
    outcomes: Floats
    sizes: Floats
    starts: Ints
    """Where each series begins."""
    modelled: Mask
    """The series whose variance should be the kernel's, and is taken to be at least that."""

    @cached_property
    def lengths(self) -> Ints:
        return np.diff(self.starts, append=len(self.sizes))

    @cached_property
    def owners(self) -> Ints:
        """Each period's series."""
        return np.repeat(np.arange(len(self.starts)), self.lengths)

    @cached_property
    def _running(self) -> tuple[Floats, Floats]:
        return np.append(0, np.cumsum(self.outcomes)), np.append(0, np.cumsum(self.sizes))

    @cached_property
    def _moments(self) -> list[Floats]:
        places = np.arange(len(self.sizes)) - self.starts[self.owners]
        return [np.append(0, np.cumsum(each * places)) for each in (self.outcomes, self.sizes, self.sizes * places)]

    def total(self, values: Floats) -> Floats:
        return np.add.reduceat(values, self.starts)

    def average(self, values: Floats) -> Floats:
        return self.total(values) / self.lengths

    def sums(self, first: Ints, stop: Ints) -> tuple[Floats, Floats]:
        """The outcome and the size of each stretch."""
        outcome, size = (each[stop] - each[first] for each in self._running)
        size = np.maximum(size, 1e-12)
        return self._possible(outcome, size), size

    def _possible(self, outcomes: Floats, sizes: Floats) -> Floats:
        least, most = self.kernel.rates
        return np.clip(outcomes, least * sizes, most * sizes) if self.kernel.counts else outcomes

    def gains(self, first: Ints, cut: Ints, stop: Ints) -> Floats:
        """Twice the log likelihood ratio of a change at `cut` to none from `first` to `stop`."""
        left, right = self.sums(first, cut), self.sums(cut, stop)
        rate = (left[0] + right[0]) / (left[1] + right[1])
        return np.nan_to_num(self.kernel.deviance(*left, rate) + self.kernel.deviance(*right, rate), posinf=0)

    def step_and_slope(self, first: Ints, cut: Ints, stop: Ints) -> tuple[Floats, Floats]:
        """The signed roots of the sums of squares that a step at `cut`, and a straight line, would explain."""
        (outcome, size), (later, later_size) = self.sums(first, stop), self.sums(cut, stop)
        step = (later - outcome / size * later_size) / np.sqrt(later_size * (1 - later_size / size))
        product, middle, square = (each[stop] - each[first] for each in self._moments)
        return step, (product - outcome / size * middle) / np.sqrt(square - middle * middle / size)

    def coarsened(self, most: int) -> tuple[PeriodSeries, Ints]:
        """With at most so many periods in a series; and where each of those begins."""
        places = np.arange(len(self.sizes)) - self.starts[self.owners]
        firsts = starts_of(self.owners, places * most // np.maximum(self.lengths, most)[self.owners])
        outcomes, sizes = (np.add.reduceat(each, firsts) for each in (self.outcomes, self.sizes))
        return replace(self, outcomes=outcomes, sizes=sizes, starts=firsts.searchsorted(self.starts)), firsts

    def standardised(self) -> PeriodSeries:
        """In units that make all series alike, so that running sums over them keep each one's digits."""
        outcomes, sizes, owners = self.outcomes, self.sizes, self.owners
        if self.kernel.rates[1] < np.inf:
            return self
        unit = self.average(sizes)[owners]
        if self.kernel.counts:
            return replace(self, sizes=sizes / unit)
        outcomes = (outcomes - (self.total(outcomes) / self.total(sizes))[owners] * sizes) / np.sqrt(unit)
        spread = np.where(self.modelled, 1, np.maximum.reduceat(np.abs(outcomes), self.starts))
        return replace(self, outcomes=outcomes / np.where(spread > 0, spread, 1)[owners], sizes=sizes / unit)

    @cached_property
    def _residuals(self) -> tuple[Floats, Floats]:
        """From the series' own rate, in proportion to their standard deviations; and what they were divided by."""
        rates = self.total(self.outcomes) / self.total(self.sizes)
        scales = np.sqrt(np.maximum(self.sizes, self.average(self.sizes)[self.owners]))
        return (self.outcomes - rates[self.owners] * self.sizes) / scales, scales

    @cached_property
    def _off_median(self) -> Floats:
        """Each residual less the median of the five around it.

        That median follows a regime of three periods, or of two at either end.
        """
        residuals, places = self._residuals[0], np.arange(len(self.sizes))
        first, last = self.starts[self.owners], (self.starts + self.lengths - 1)[self.owners]
        middle = np.clip(places, first + 1, last - 1)
        a, b, c, d, e = (residuals[np.clip(middle + step, first, last)] for step in range(-2, 3))
        lesser, greater = (np.minimum(a, b), np.minimum(c, d)), (np.maximum(a, b), np.maximum(c, d))
        low, high = np.maximum(lesser[0], lesser[1]), np.minimum(greater[0], greater[1])
        return residuals - np.clip(e, np.minimum(low, high), np.maximum(low, high))

    def without_outliers(self) -> PeriodSeries:
        """Hampel's filter: a period that stands far from its neighbours is drawn in. A single event never is."""
        gaps, scales = self._off_median, self._residuals[1]
        # Where most periods are alike, as with many zeros, the others are the noise and not outliers.
        differs = gaps != 0
        usual = np.exp(self.total(np.log(np.abs(gaps) + ~differs)) / np.maximum(self.total(1.0 * differs), 1))
        kept = gaps
        for _ in range(12):  # an outlier widens the limit that it is judged by, so a huge one takes several rounds
            largest = np.maximum.reduceat(np.abs(kept), self.starts) + 1e-300
            spread = largest * np.sqrt(self.average((kept / largest[self.owners]) ** 2))
            spread = np.maximum(spread, usual)
            if (largest < 1.1 * _CLIP * spread + self.kernel.counts / scales[self.starts]).all():
                break
            limits = _CLIP * spread[self.owners] + self.kernel.counts / scales
            kept = np.clip(gaps, -limits, limits)
        return replace(self, outcomes=self._possible(self.outcomes - (gaps - kept) * scales, self.sizes))

    def heaviness(self, tamed: PeriodSeries) -> Floats:
        """The skewness of Poisson counts whose tail is as heavy as each series' noise. `tamed` is without outliers.

        That of the series' own counts is taken off, since their deviance allows for it.
        """
        sd = np.sqrt(self.average(tamed._off_median**2))
        scores = np.clip(self._off_median / sd[self.owners], -10, 10)
        scores -= self.average(scores)[self.owners]
        squares = scores * scores
        variance = self.average(squares)
        skewness = np.abs(self.average(squares * scores)) / variance**1.5
        kurtosis = self.average(squares * squares) / variance**2 - _USUAL_KURTOSIS
        of_counts = sd / np.sqrt(self.average(self.sizes)) / self._variance if self.kernel.counts else 0
        return np.fmax(np.fmax(skewness, np.sqrt(kurtosis)) - of_counts, 0)

    def local_dispersion(self) -> Floats:
        """The variance about running medians, over the kernel's. Cutting a spike out as a regime doesn't lower it."""
        return np.where(self.lengths >= 5, np.nan_to_num(self.average(self._off_median**2) / self._variance), 0)

    @cached_property
    def _variance(self) -> Floats:
        return self.kernel.variance(self.total(self.outcomes) / self.total(self.sizes))

    def least_dispersion(self) -> Floats:
        """A low estimate of the variance over the kernel's, from successive differences, which changes hardly move."""
        steps = np.abs(np.diff(self._residuals[0], prepend=0))
        steps[self.starts] = 0
        # One step may be a change, so the largest is left out.
        typical = (self.total(steps) - np.maximum.reduceat(steps, self.starts)) / np.maximum(self.lengths - 2, 1)
        return np.fmax(np.pi / 4 * typical**2 / self._variance, np.where(self.modelled, 1, 1e-12))
