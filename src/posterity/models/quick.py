"""What a family's `quick_log_mass` is written with: plain floats, and NaN wherever they would lose too many digits."""

from collections.abc import Mapping
from functools import lru_cache

import numpy as np
lazy from scipy import special

from posterity.core.types import Floats, Real

Sums = Mapping[str, Floats]
"""Totals rounded to floats, by name. The arrays broadcast against each other."""

_LARGEST_TERM = 1e8  # a sum of such terms is good to about 1e-7
_TABLE = 1 << 16


def trusted(log_mass: Floats, largest_term: Real) -> Floats:
    """The result, or NaN where it is what is left of terms so large that their rounding would show."""
    return (
        log_mass if np.max(largest_term) < _LARGEST_TERM else np.where(largest_term < _LARGEST_TERM, log_mass, np.nan)
    )


@lru_cache(maxsize=32)
def _log_gammas(offset: float) -> Floats:
    table: Floats = special.gammaln(np.arange(_TABLE) + offset)
    return table


def log_gamma_of(counts: Floats, offset: float) -> Floats:
    """log Γ(counts + offset), for counts of 0 or more. Small whole ones are looked up, which gives the same bits."""
    index = counts.astype(np.intp)
    listed = counts.max() < _TABLE and (index == counts).all()
    found: Floats = _log_gammas(offset).take(index, mode="clip") if listed else special.gammaln(counts + offset)
    return found
