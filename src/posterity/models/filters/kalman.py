"""The Kalman filter of a local level, for many keys and many ratios of drift to noise at once.

Variances are in units of the noise's, so one pass serves whatever that turns out to be.
"""

from typing import NamedTuple

import numpy as np

from posterity.core.types import Floats, Ints

_CELLS = 1 << 14  # keys times ratios that stay in the processor's cache


class Bank(NamedTuple):
    """Each array has a row for each key, and a column for each ratio."""

    mean: Floats
    variance: Floats
    squares: Floats
    """The sum of the squared errors of prediction, each over its variance."""
    log_variances: Floats
    """The sum of the logarithms of those variances."""


def filtered(bank: Bank, ratios: Floats, values: Floats, gaps: Floats, starts: Ints, lengths: Ints) -> Bank:
    """The bank after each key's stretch of `values`. Before each, the level's variance grows by `ratios * gaps`."""
    result = Bank(*(cells.copy() for cells in bank))
    order = np.argsort(-lengths, kind="stable")  # so that the keys that still have values are always the first ones
    width = max(_CELLS // len(ratios), 1)
    for first in range(0, len(order), width):
        keys = order[first : first + width]
        part, rows, done = Bank(*(cells[keys] for cells in bank)), starts[keys, None], 0
        for length in np.unique(lengths[keys]).tolist():
            active = np.count_nonzero(lengths[keys] >= length)
            index = rows[:active] + np.arange(done, length)[:, None, None]
            _advance(Bank(*(cells[:active] for cells in part)), ratios, values[index], gaps[index])
            done = length
        for cells, changed in zip(result, part, strict=True):
            cells[keys] = changed
    return result


def _advance(bank: Bank, ratios: Floats, values: Floats, gaps: Floats) -> None:
    """Step in place along the first axis of `values` and `gaps`."""
    mean, variance, squares, log_variances = bank
    for value, gap in zip(values, gaps, strict=True):
        variance += ratios * gap
        total = variance + 1
        error = value - mean
        variance /= total  # which is also the gain, since the noise's variance is 1
        mean += variance * error
        squares += error * error / total
        log_variances += np.log(total)
