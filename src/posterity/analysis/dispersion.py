"""How much a test's rows vary, beside what the model allows; and how far time alone could have moved its arms apart."""

from typing import NamedTuple

import numpy as np
lazy from scipy import special

from posterity.analysis.cells import Cells
from posterity.core.types import Floats
from posterity.models.kernels import Kernel

_CLEAR = 0.01  # the chance that sound rows seem overdispersed
_WORTH_MATCHING = 0.9  # the most of their variance that matched measurements may keep
_LEAST_FREEDOM = 5  # fewer differences of rounded measurements can all be equal by chance


class Dispersion(NamedTuple):
    """Each factor is a variance of the rows over the model's."""

    factors: Floats
    """Each arm's own, or the pooled one if that is larger: a small arm may lack the large values as yet."""
    pooled: float
    freedom: float

    @property
    def clear(self) -> bool:
        """Whether the rows vary more than chance explains."""
        return self.freedom > 0 and bool(special.chdtrc(self.freedom, self.freedom * self.pooled) < _CLEAR)


def dispersion(kernel: Kernel, cells: Cells) -> Dispersion:
    """By the sandwich estimate of each arm's variance, which holds however the rows vary.

    Periods in which all arms have as many rows, such as days of daily totals, are blocks: what the arms share in
    one is no noise in their difference. The other periods make one block together.
    """
    observations, outcome, size, squared_sizes, squared_residuals, residuals_by_size = cells
    arm_size, arm_outcome = size.sum(axis=0), outcome.sum(axis=0)
    seen = arm_size > 0
    rates = np.where(seen, arm_outcome / arm_size, 0)
    blocks = np.where(cells.matched, np.arange(len(size)), len(size))
    block_sizes = np.bincount(blocks, size.sum(axis=1))
    shares = np.where(block_sizes > 0, 1 / block_sizes, 0)[blocks, None]
    shifts = np.bincount(blocks, (outcome - size * rates).sum(axis=1))[blocks, None] * shares

    gaps = cells.rates - rates - shifts
    squares = (squared_residuals + 2 * gaps * residuals_by_size + gaps * gaps * squared_sizes).sum(axis=0)
    leverages = shares + 1 / arm_size - 1 / arm_size.sum()
    unfitted = arm_size - (squared_sizes * leverages).sum(axis=0)
    expected = unfitted * kernel.variance(kernel.padded_rate(arm_outcome, arm_size))
    usable = unfitted > 1e-9 * arm_size

    rows = observations[:, seen].sum()
    spare = rows - seen.sum() - np.count_nonzero(block_sizes) + 1
    if spare < 1 or not usable.any():
        return Dispersion(np.ones(len(seen)), 1.0, 0.0)
    pooled = float(squares[usable].sum() / expected[usable].sum())
    effective_rows = (arm_size**2 / squared_sizes.sum(axis=0))[seen].sum()  # Kish's
    factors = np.maximum(np.where(usable, squares / expected, 0), max(pooled, 1 if kernel.known_variance else 0))
    return Dispersion(factors, pooled, max(float(spare * effective_rows / rows), 1))


def within_periods(kernel: Kernel, cells: Cells, variances: Floats) -> Dispersion | None:
    """For measurements, their variances without what the arms share in a period, if that is clearly less (an F test).

    No row need be read: what `variances` hold beyond the cells' means is the scatter within the cells.
    """
    size = cells.size.sum(axis=0)
    if len(cells.size) < 2 or not (variances > 0).all():
        return None
    squares = variances * (size - 1)
    between = (cells.size * np.square(cells.rates - cells.outcome.sum(axis=0) / size)).sum(axis=0)
    within = np.maximum(squares - between, 1e-9 * squares)  # rounding mustn't leave none
    found = dispersion(kernel, cells._replace(squared_residuals=cells.size / size * within))
    blocks = np.rint(size.sum() - len(size) - found.freedom)
    if found.freedom < _LEAST_FREEDOM or not blocks or (found.factors > _WORTH_MATCHING * variances).any():
        return None
    explained = (squares.sum() / found.pooled - found.freedom) / blocks
    return found if special.fdtrc(blocks, found.freedom, explained) < _CLEAR else None


class Confounding(NamedTuple):
    """Of each arm's difference from the control."""

    bias: Floats
    """How far it is from the same difference taken within periods (Mantel and Haenszel)."""
    noise: Floats
    """The variance that chance gives that bias, over the variance of the difference."""


def confounding(cells: Cells, control: int) -> Confounding:
    size, rates = cells.size, cells.rates
    weights = np.nan_to_num(1 / (1 / size + 1 / size[:, control, None]))
    within = (weights * (rates - rates[:, control, None])).sum(axis=0) / weights.sum(axis=0)
    arm_size = size.sum(axis=0)
    overall = cells.outcome.sum(axis=0) / arm_size
    noise = 1 / weights.sum(axis=0) / (1 / arm_size + 1 / arm_size[control]) - 1
    return Confounding(np.nan_to_num(overall - overall[control] - within), np.maximum(noise, 0))
