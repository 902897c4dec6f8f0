"""The tests of how single rows scatter about their key's rate: dispersion, outliers and wear.

Each adds up a few sums for each key, in one shared pass over the rows. Their p-values must hold far into the tail and
for sparse counts, since one key in 100,000 will be there by chance.
"""

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np
lazy from scipy import special

from posterity.analysis.observed import Observed
from posterity.core.rows import Rows, varies
from posterity.core.totals import starts_of
from posterity.core.types import Floats, Ints, Real
from posterity.errors import quoted

_STAKES = (0.03, 0.2, 0.7)
_MATTERS = 1.1  # times the model's variance: less is no reason to change models, however sure
_SHAPES = np.array([0.5, 0.75, 1.25, 1.5, 2, 3])


class Stretch(NamedTuple):
    """Some rows, sorted by key, as the tests need them."""

    keys: Ints
    starts: Ints
    """Each key that is here, and where its rows begin."""
    numbers: Ints
    copies: Real
    """How many observations each row stands for."""
    outcome: Floats
    size: Floats
    rate: Floats
    """That of the row's key, over the whole view."""
    deviance: Floats


class RowTest:
    """Sums have a last entry for all keys together."""

    def __init__(self, observed: Observed) -> None:
        self.observed, self.kernel = observed, observed.kernel
        self.sums: dict[str, Floats] = {}

    @staticmethod
    def applies(observed: Observed) -> bool:
        raise NotImplementedError

    def add(self, rows: Stretch) -> None:
        raise NotImplementedError

    def p_values(self) -> Floats:
        """Each key's, and then that of all together. NaN where there is nothing to test."""
        raise NotImplementedError

    def finding(self, at: int) -> str:
        raise NotImplementedError

    def _sum(self, rows: Stretch, /, **terms: Real) -> None:
        for name, term in terms.items():
            if name not in self.sums:
                self.sums[name] = np.zeros(len(self.observed.codes) + 1)
            weighted = term * rows.copies if varies(rows.copies) or rows.copies != 1 else term
            added = np.add.reduceat(np.broadcast_to(weighted, len(rows.size)), rows.starts, dtype=float)
            self.sums[name][rows.keys] += added
            self.sums[name][-1] += added.sum()


def _counts_of_given_size(observed: Observed) -> bool:
    """Whether rows are binomial or Poisson counts, and more than single successes and failures."""
    family = observed.family
    return family.size_input is not None and family.squared_outcomes(observed.posteriors.totals) is None


class DispersionTest(RowTest):
    """The deviance against chi-square, which for measurements is Cochran's Q.

    Sparse counts have a deviance too small to tell. For them there is a bet on each row's squared residual, fair if
    the model holds, so that one over the winnings is a p-value (Markov's inequality).
    """

    @staticmethod
    def applies(observed: Observed) -> bool:
        kernel = observed.kernel
        return observed.follows_kernel and (_counts_of_given_size(observed) if kernel.counts else kernel.known_variance)

    def add(self, rows: Stretch) -> None:
        unit = self.kernel.variance(rows.rate)
        gap, variance = rows.outcome - rows.rate * rows.size, unit * rows.size
        self._sum(rows, rows=np.sign(variance), deviance=rows.deviance)
        if not self.kernel.counts:
            return
        # A small count's deviance has a mean above 1. This is a bound on how far.
        self._sum(rows, squares=gap * gap, variance=variance, bias=np.minimum(0.3 / variance, 0.4) * (variance > 0))
        skew = 1 - 2 * rows.rate / self.kernel.rates[1]  # the slope of the variance in the rate
        payoff = np.maximum((gap * (gap - skew) - variance) / (variance + skew * skew / 4 + 1e-300), -1)
        self._sum(rows, **{f"won {stake}": np.log1p(stake * payoff) for stake in _STAKES})

    def _freedom(self) -> Floats:
        each = np.maximum(self.sums["rows"][:-1] - 1, 0)
        return np.append(each, each.sum())

    @cached_property
    def _ratio(self) -> Floats:
        """Of the rows' variance to the model's."""
        if not self.kernel.counts:
            return self.sums["deviance"] / self._freedom()
        return self.sums["squares"] / self.sums["variance"] * self.sums["rows"] / self._freedom()

    def p_values(self) -> Floats:
        sums, freedom = self.sums, self._freedom()
        found = special.chdtrc(freedom, sums["deviance"] / (1 + sums.get("bias", 0) / freedom))
        if self.kernel.counts:
            winnings = np.mean([np.exp(sums[f"won {stake}"]) for stake in _STAKES], axis=0)
            found = 2 * np.minimum(found, 1 / winnings)
        return np.where(freedom > 0, np.where(self._ratio > _MATTERS, found, 1), np.nan)

    def finding(self, at: int) -> str:
        what = "The rows vary" if self.kernel.counts else "The estimates disagree"
        allowed = "the model allows" if self.kernel.counts else "their stated errors allow"
        return (
            f"{what} more than {allowed}: their variance is {_rounded(self._ratio[at])} times as large. "
            f"The intervals are about {_rounded(np.sqrt(self._ratio[at]))} times too narrow."
        )


class OutlierTest(RowTest):
    """The chance that any row would be as far out as the farthest, given how the others scatter."""

    def __init__(self, observed: Observed) -> None:
        super().__init__(observed)
        count = len(observed.codes)
        self.worst, self.numbers, self.gaps = np.zeros(count), np.zeros(count, np.int64), np.zeros(count)

    @staticmethod
    def applies(observed: Observed) -> bool:
        if not observed.follows_kernel:
            return bool(observed.family.linear_features)
        return observed.family.hazard or not observed.kernel.counts or _counts_of_given_size(observed)

    def add(self, rows: Stretch) -> None:
        scores = rows.size if self.observed.family.hazard else rows.deviance
        self._sum(rows, rows=1.0, scores=scores)
        if self.observed.family.hazard:
            self._sum(rows, events=rows.outcome)
        elif not self.kernel.known_variance:
            self._sum(rows, distances=np.sqrt(scores))
        worst = np.maximum.reduceat(scores, rows.starts)
        if (worse := worst > self.worst[rows.keys]).any():
            reached = np.flatnonzero(scores == np.repeat(worst, np.diff(rows.starts, append=len(scores))))
            at, keys = reached[reached.searchsorted(rows.starts[worse])], rows.keys[worse]
            self.worst[keys], self.numbers[keys] = scores[at], rows.numbers[at]
            self.gaps[keys] = rows.outcome[at] / rows.size[at] - rows.rate[at]

    def p_values(self) -> Floats:
        sums, worst = {name: each[:-1] for name, each in self.sums.items()}, self.worst
        rows, rest = sums["rows"], np.maximum(sums["scores"] - worst, 0)
        if self.observed.family.hazard:
            self._times = worst / rest * (sums["events"] - 1)
            each = np.exp(-np.maximum(sums["events"] - 1, 0) * np.log1p(worst / rest))
        elif self.kernel.known_variance:
            squares = worst / np.fmax(rest / (rows - 2), 1)  # where all rows vary too much, none is an outlier
            self._times = np.sqrt(squares)
            each = 2 * np.exp(-squares / 2) if self.kernel.counts else special.chdtrc(1, squares)
        else:
            freedom, deleted = rows - 1 - len(self.observed.channels), worst * rows / (rows - 1)
            grubbs = np.sqrt(deleted * freedom / np.maximum(sums["scores"] - deleted, 1e-14 * deleted))
            # Several outliers hide each other in a sum of squares, but much less in a sum of distances.
            robust = np.sqrt(deleted / (np.pi / 2)) * freedom / (sums["distances"] - np.sqrt(worst))
            self._times = np.maximum(grubbs, robust)
            each = 4 * np.minimum(special.stdtr(freedom, -grubbs), special.stdtr(0.8 * freedom, -robust))
        return np.append(np.where(rows > 2, rows * each, np.nan), np.nan)

    def finding(self, at: int) -> str:
        if self.observed.family.hazard:
            how = f"lasted {_rounded(self._times[at])} times as long as the others' mean life"
        else:
            side = "above" if self.gaps[at] > 0 else "below"
            how = f"is {_rounded(self._times[at])} standard deviations {side} the others"
        number, unit_of = int(self.numbers[at]), self.observed.unit_of
        row = f"Unit {quoted(unit_of(number))}" if unit_of else f"Observation {number}"
        return (
            f"{row} {how}, which the model can't explain. "
            "If it is a mistake, retract it; if not, the tails are heavier than the model's."
        )


class WearTest(RowTest):
    """The likelihood ratio of the best of a few Weibull shapes to 1, which is the exponential's constant hazard."""

    @staticmethod
    def applies(observed: Observed) -> bool:
        return observed.follows_kernel and observed.family.hazard

    def add(self, rows: Stretch) -> None:
        lives = rows.size * rows.rate
        half = np.sqrt(lives)
        quarter, square = np.sqrt(half), lives * lives
        powers = half, half * quarter, lives * quarter, lives * half, square, square * lives
        self._sum(rows, events=rows.outcome, lives=lives, logs=rows.outcome * np.log(lives + 1e-300))
        self._sum(rows, **{f"power {shape}": each for shape, each in zip(_SHAPES, powers, strict=True)})

    def p_values(self) -> Floats:
        sums, shapes = self.sums, _SHAPES[:, None]
        events, powers = sums["events"][:-1], np.array([sums[f"power {shape}"][:-1] for shape in _SHAPES])
        # Fitting a key's own rate takes up to one event's worth of evidence, depending on the censoring.
        logs = (events - (shapes > 1)) * np.log(shapes) + (shapes - 1) * sums["logs"][:-1]
        logs = np.where(events > 0, logs - events * np.log(powers / sums["lives"][:-1]), 0)
        logs = np.column_stack([logs, logs.sum(axis=1)])
        self._rising = _SHAPES[logs.argmax(axis=0)] > 1
        return np.where(sums["events"] > 1, special.chdtrc(1, 2 * np.maximum(logs.max(axis=0), 0)), np.nan)

    def finding(self, at: int) -> str:
        if self._rising[at]:
            return "The hazard rises with age, as with wear. The model takes it to be constant, so it flatters the old."
        return "The hazard falls with age, as with early failures or a mixed fleet. The model takes it to be constant."


def scan(observed: Observed, tests: Iterable[RowTest]) -> None:
    """Give every row to each test."""
    rates, family = np.zeros(len(observed.codes)), observed.family
    if observed.follows_kernel:
        outcomes, sizes = family.outcome_and_size(observed.posteriors.totals)
        rates = np.nan_to_num(outcomes / sizes, posinf=0)
    for part in observed.slices():
        rows = _tallied(part) if observed.kernel.counts else part
        (outcome, *_), size = observed.outcomes(rows)
        if not (sized := rows.full((size > 0) & (rows.columns["count"] > 0))).all():
            rows, outcome, size = rows.take(sized), rows.full(outcome)[sized], rows.full(size)[sized]
        if rows.size:
            outcome, size, rate, starts = rows.full(outcome), rows.full(size), rates[rows.keys], starts_of(rows.keys)
            deviance = size if family.hazard else observed.kernel.deviance(outcome, size, rate)
            count = rows.columns["count"]
            stretch = Stretch(rows.keys[starts], starts, rows.numbers, count, outcome, size, rate, deviance)
            for test in tests:
                test.add(stretch)


def _tallied(rows: Rows) -> Rows:
    """Small counts repeat. Where nothing else varies, one row with a count stands for each of a key's values."""
    if [name for name, cells in rows.columns.items() if varies(cells)] != ["value"]:
        return rows
    values, first = rows.columns["value"], rows.keys[0]
    if (rows.keys[-1] + 1 - first) * (width := values.max() + 1) > rows.size / 2:
        return rows
    if ((whole := values.astype(np.int64)) != values).any():
        return rows
    slots = (rows.keys - first) * int(width) + whole
    counts = np.bincount(slots)
    examples = np.zeros(len(counts), np.int64)
    examples[slots] = np.arange(rows.size)
    found = rows.take(examples[counts > 0])
    found.columns["count"] = counts[counts > 0] * rows.columns["count"]
    return found


def _rounded(value: float) -> str:
    return f"{value:,.0f}" if 10 <= value < 1e9 else f"{value:.2g}"
