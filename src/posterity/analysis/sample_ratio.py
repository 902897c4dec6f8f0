"""How the traffic was shared between the arms: against the plan, and through time."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from posterity.analysis import given
from posterity.analysis.sequential_test import deviance
from posterity.core.lazy import special
from posterity.core.totals import Totals, starts_of
from posterity.core.types import Floats
from posterity.errors import InputError, listed, quoted
from posterity.models import Bernoulli, Model, Poisson

_RARE = 1e-3
"""The chance that either check fires on a sound test, at one reading."""
_STRETCHES = 32
_LUMP = 500
"""How many units a row that sums up an exposure is taken to stand for; the unit of exposure doesn't say."""


class Traffic(NamedTuple):
    """A row for each moment in order, and a column for each arm."""

    sizes: Floats
    observations: Floats
    events: float = 0
    """For counts over an exposure, the mean count in a row."""


def measure(family: Model) -> str | None:
    """The input, and the total, that an arm's size is the sum of. If None, it is the number of observations."""
    return "trials" if isinstance(family, Bernoulli) else "exposure" if isinstance(family, Poisson) else None


def sizes_of(family: Model, totals: Totals) -> Any:
    return totals[measure(family) or "observations"].rounded()


def events_in(family: Model, totals: Totals) -> float:
    """`Traffic.events`."""
    rows = max(totals["observations"].rounded().sum(), 1)
    return float(totals["events"].rounded().sum() / rows) if isinstance(family, Poisson) else 0


def as_counts(family: Model, traffic: Traffic) -> Any:
    """Sizes scaled to vary as counts do."""
    sizes, observations, events = traffic
    if not isinstance(family, Poisson) or (sizes == observations).all():
        return sizes
    # Rows that are single units fall to the arms by chance. Totals, for a day or a segment, come to each alike.
    alike = (observations == observations[:, :1]).all(axis=1).mean() > 0.9
    lumped = observations.max() <= 2 and (observations > 0).all(axis=1).mean() > 0.9
    units = _LUMP if lumped else min(events, _LUMP) if alike and events >= 10 else 1 / 3
    return sizes * (observations.sum() / sizes.sum() * units)


def planned(split: Any, keys: Sequence[str]) -> Any:
    """Each arm's intended share."""
    text = split.replace("/", ",").replace(":", ",") if isinstance(split, str) and "=" not in split else split
    shares = given.by_arm("split", text)
    if len(shares) != len(keys) or (isinstance(shares, Mapping) and shares.keys() != set(keys)):
        raise InputError(f"--split {quoted(split)} must give one share for each arm: {listed(keys)}.")
    found = np.array([shares[key] for key in keys] if isinstance(shares, Mapping) else shares)
    if found.min() <= 0:
        raise InputError(f"--split {quoted(split)} has a share that is not more than 0.")
    found /= found.max()
    return found / found.sum()


def mismatch(family: Model, totals: Totals, shares: Floats, keys: Sequence[str]) -> str | None:
    """A warning, if the arms' sizes are too far from their shares to be chance."""
    traffic = Traffic(sizes_of(family, totals)[None], totals["observations"].rounded()[None], events_in(family, totals))
    counts = as_counts(family, traffic)[0]
    each = deviance((counts, shares * counts.sum()))
    if not (p := special.chdtrc(len(keys) - 1, each.sum())) < _RARE:
        return None
    at = int(each.argmax())
    return (
        f"The arms' sizes don't fit the split: {quoted(keys[at])} has {counts[at] / counts.sum():.2%} of the traffic, "
        f"not {shares[at]:.2%} (p {f'= {p:.1g}' if p > 1e-12 else '< 1e-12'}). "
        "Check the assignment and the logging before you trust this comparison."
    )


def rounds(observations: Floats) -> Any:
    """The moments at which rounds start, each ending once every arm has had a turn."""
    moments = len(observations)
    turns = np.where(observations > 0, np.arange(moments)[:, None], moments)
    ends = np.minimum.accumulate(turns[::-1], axis=0)[::-1].max(axis=1).tolist()
    starts, at = [], 0
    while at < moments and ends[at] < moments:
        starts.append(at)
        at = ends[at] + 1
    return np.array(starts, np.int64)


def pacers(observations: Floats) -> Any:
    """The arms whose turns mark time: all, unless a stray or late one holds up two that keep taking theirs."""
    present = observations > 0
    beside = present | np.roll(present, -1, axis=0)
    pair = np.argsort(-(present & (beside.sum(axis=1, keepdims=True) > 1)).sum(axis=0), kind="stable")[:2]
    return pair if len(rounds(observations[:, pair])) > 2 * len(rounds(observations)) else slice(None)


def drift(family: Model, traffic: Traffic, keys: Sequence[str]) -> str | None:
    """How the split has changed, if it has.

    Arms are often recorded in turn, so moments are gathered into rounds. Neighbouring moments of one arm may be one
    turn or several, and only a change that shows in both readings counts.
    """
    counts, present = as_counts(family, traffic), traffic.observations > 0
    alone = np.where(present.sum(axis=1) == 1, present.argmax(axis=1), -1 - np.arange(len(present)))
    pace = pacers(traffic.observations)
    regular = (present[:, pace].sum(axis=0) == len(rounds(counts[:, pace]))).all()  # one moment each in each round
    for turns in (np.arange(len(counts)), starts_of(alone))[: 1 if regular else 2]:
        table = np.add.reduceat(counts, turns)
        if len(starts := rounds(paced := table[:, pace])) < 2:
            return None
        end = starts[-1] + (paced[starts[-1] :] > 0).argmax(axis=0).max() + 1
        if (paced[end:] > 0).sum(axis=0).max() == 1 and len(turns) == len(counts):
            table = table[:end]  # the latest round has only begun
        if not (found := shift(np.add.reduceat(table, starts), keys)):
            return None
    return found


def shift(table: Floats, keys: Sequence[str]) -> str | None:
    """Whether an arm's share up to some point, or in one stretch, differs from its share in the rest."""
    sums = table.sum(axis=1)
    if len(table) > _STRETCHES:
        table = np.add.reduceat(table, starts_of((sums.cumsum() - sums) * _STRETCHES // sums.sum()))
    if len(table) < 2:
        return None
    inside = np.vstack([table.cumsum(axis=0)[:-1], table])
    outside = np.maximum(table.sum(axis=0) - inside, 0)
    scores = np.nan_to_num(_unlike(inside, outside))
    # Daily totals often vary more than counts do, without going anywhere. Neighbours show by how much.
    noise = np.clip(np.median(_unlike(table[1:], table[:-1])) / 0.455, 1, 10) if len(table) > 5 else 1
    if not special.chdtrc(1, scores.max() / noise) < _RARE / scores.size:
        return None
    at, arm = np.unravel_index(scores.argmax(), scores.shape)
    within, beyond = (f"{part[at, arm] / part[at].sum():.1%}" for part in (inside, outside))
    how = f"at first, and {beyond} later" if at < len(table) - 1 else f"for a while, and {beyond} otherwise"
    return f"{quoted(keys[arm])} had {within} of the traffic {how}"


def _unlike(first: Floats, second: Floats) -> Any:
    """The deviance between each arm's shares of two tables' rows."""
    n, m = first.sum(axis=1, keepdims=True), second.sum(axis=1, keepdims=True)
    p = (first + second) / (n + m)
    return deviance((first, n * p), (n - first, n * (1 - p)), (second, m * p), (m - second, m * (1 - p)))
