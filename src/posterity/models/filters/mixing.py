"""One distribution for each key, out of one for each of its possible regimes."""

import numpy as np

from posterity.core.types import Floats
from posterity.models.distributions import Discrete, Distribution, Mixed


def averaged(weights: Floats, values: Floats) -> Floats:
    """`weights` has a row for each key, and `values` an entry for each weight, which may be NaN where that is 0."""
    values = values.reshape(*weights.shape, *values.shape[1:])
    weights = weights.reshape(*weights.shape, *[1] * (values.ndim - 2))
    found: Floats = np.where(weights > 0, weights * values, 0.0).sum(axis=1)
    return found


def mixed(weights: Floats, parts: Distribution) -> Distribution:
    """Likewise for distributions. A mixture of lists of points is one list, and a mixture of mixtures one mixture."""
    entries = np.arange(weights.size).reshape(weights.shape)
    if isinstance(parts, Discrete):
        return Discrete(averaged(weights, parts.probabilities), parts.points)
    if not isinstance(parts, Mixed):
        return Mixed(weights, parts[entries])
    if len(parts.parts.shape) == 1:  # every entry has the same components
        return Mixed(averaged(weights, parts.weights), parts.parts)
    count = parts.weights.shape[1]
    rows, columns = entries.repeat(count, axis=1), np.tile(np.arange(count), weights.shape[1])
    return Mixed(weights.repeat(count, axis=1) * parts.weights[rows, columns], parts.parts[rows, columns])
