"""Which possible starts of a regime to keep, and where the others' weight goes."""

import numpy as np

from posterity.core.types import Floats, Ints


def survivors(weights: Floats, keep: int) -> Ints:
    """For each row, the ascending positions of `keep` weights: the first, the heavy ones, and a spread of the rest.

    This is Fearnhead and Liu's (2007) stratified resampling, made deterministic. It goes by the weights' fourth roots,
    since later data may well revive a start that is unlikely now.
    """
    scores = np.sqrt(np.sqrt(weights[:, 1:] + 1e-300))
    tails = np.cumsum(np.sort(scores, axis=1), axis=1)[:, :-keep:-1]
    factor = (np.arange(keep - 1, 0, -1) / tails).max(axis=1, keepdims=True)  # so that the shares add up to keep - 1
    reached = np.floor(np.cumsum(np.minimum(scores * factor, 1), axis=1) + 0.5)
    passed_over = np.diff(reached, axis=1, prepend=np.array([[-1.0, 0.0]]).repeat(len(weights), axis=0)) == 0
    return np.sort(np.argsort(passed_over, axis=1, kind="stable")[:, :keep], axis=1)


def handed_on(weights: Floats, starts: Ints, kept: Ints) -> Floats:
    """The weight that each kept start gains from those that go.

    Each of those is shared between the kept starts on either side of it, the nearer getting more. The first
    start gains nothing, since it stands for no change at all; nor does one that is ruled out.
    """
    size, keep = kept.shape
    rows, is_kept = np.arange(size)[:, None], np.zeros(weights.shape, bool)
    is_kept[rows, kept] = True
    following = np.cumsum(is_kept, axis=1)
    sides = np.clip(np.stack([following - 1, following]), 1, keep - 1)
    neighbours = kept[rows, sides]
    pulls = (weights[rows, neighbours] > 0) / np.maximum(np.abs(starts[rows, neighbours] - starts), 1)
    total = pulls.sum(axis=0)
    gifts = np.where(is_kept | (total == 0), 0.0, weights * (pulls / total))
    gains = np.bincount((rows * keep + sides).ravel(), gifts.ravel(), size * keep)
    return np.asarray(gains, float).reshape(size, keep)
