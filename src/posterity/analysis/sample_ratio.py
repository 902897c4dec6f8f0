"""Sample ratio mismatch: the arms' shares of the traffic against the plan, and against time."""

from collections.abc import Mapping, Sequence

import numpy as np
lazy from scipy import special

from posterity.analysis.cells import Cells
from posterity.core.totals import starts_of
from posterity.core.types import Floats
from posterity.errors import listed, quoted
from posterity.models import Model
from posterity.models.kernels import count_deviance

Split = Mapping[str, float] | Sequence[float]

_RARE = 1e-3
"""The chance that either check fires on a sound test, at one reading."""
_STRETCHES = 32
_HARMLESS = 1.05
"""A share whose odds move by less than this factor hasn't drifted."""
_HARMLESS_AT_FIRST = 1.5
"""The same for totals, until there are `_ENOUGH` periods to show how much they wobble."""
_ENOUGH = 7
"""From so many periods on, no step or ramp moves the median wobble."""
_USUAL_WOBBLE = 0.07
"""In log odds, of one period's totals whose sizes each vary by 5%. A few periods measure their own too poorly."""
_MEDIAN_SQUARE = 0.455  # of a standard normal


def planned(split: Split, keys: Sequence[str], control: str | None, sizes: Floats) -> Floats | None:
    """Each arm's intended share, if the split has one for each.

    Shares without names are in the order of `keys`, which is that in which the arms were first seen. But that is
    chance where users are rows, so they may also be the control's and then the others' by name, if that fits better.
    """
    if isinstance(split, Mapping):
        if not split.keys() >= set(keys):
            return None
        shares = np.array([split[key] for key in keys])
    elif len(split) == len(keys) or (len(split) > len(keys) and len(set(split)) == 1):
        by_name = sorted(keys, key=lambda key: (key != control, key))
        readings = np.array(split[: len(keys)]), np.array([split[by_name.index(key)] for key in keys])
        shares = max(readings, key=lambda each: float(sizes @ np.log(each)))
    else:
        return None
    shares = shares / shares.max()
    return np.asarray(shares / shares.sum())


def missing_arm(split: Split, family: Model, cells: Cells, keys: Sequence[str]) -> str | None:
    """What is wrong, if the split has a further arm, and chance can't explain that it has no data."""
    if isinstance(split, Mapping):
        absent = [key for key in split if key not in keys]
        name, share = listed(absent), sum(split[key] for key in absent) / sum(split.values())
    else:
        name, share = "an arm", max(1 - len(keys) / len(split), 0)
    assigned = float((_units_in_totals(family, cells) if _holds_totals(cells) else cells.observations).sum())
    return f"{name} has none of the traffic, not {share:.2%}" if (1 - share) ** assigned < _RARE else None


def _holds_totals(cells: Cells) -> bool:
    """Totals, for a day or a segment, come to every arm alike. Single users fall to the arms by chance."""
    rows = cells.observations
    most = rows.max(axis=1, keepdims=True)
    alike = ((rows == most) | (rows == 0)).all(axis=1)
    together = rows.max(initial=0) == 1 or ((rows == most).sum(axis=1) > 1).any()
    return bool((rows != cells.size).any() and together and alike.mean() > 0.8)


def _units_in_totals(family: Model, cells: Cells) -> Floats:
    """Sizes scaled to vary as counts do, and by no less than the rows of one cell differ from each other."""
    size = float(cells.size.sum())
    if not (family.kernel and family.size_input and size):
        return cells.observations
    scatter = (cells.squared_sizes - cells.size**2 / np.maximum(cells.observations, 1)).sum()
    units = family.kernel.units(cells.outcome.sum(), size, cells.observations.sum())
    return cells.size * float(min(units / size, size / scatter if scatter > 0 else np.inf))


def mismatch(family: Model, cells: Cells, shares: Floats, keys: Sequence[str]) -> str | None:
    """What is wrong, if the arms' sizes are too far from their shares to be chance."""

    def misfit(counts: Floats) -> tuple[Floats, float]:
        each = count_deviance(counts, shares * counts.sum())
        return each, float(special.chdtrc(len(keys) - 1, each.sum()))

    counts = cells.observations.sum(axis=0)
    if family.size_input and (cells.size != cells.observations).any():
        if np.ptp(counts) <= 1 or _holds_totals(cells):
            counts = _units_in_totals(family, cells).sum(axis=0)
        elif misfit(cells.size.sum(axis=0) * cells.size.sum() / cells.squared_sizes.sum())[1] > 0.05:
            return None  # the sizes fit, so these may be totals of which the lesser arm lacks some
    each, p = misfit(counts)
    if not p < _RARE:
        return None
    at = int(each.argmax())
    return (
        f"{quoted(keys[at])} has {counts[at] / counts.sum():.2%} of the traffic, not {shares[at]:.2%} "
        f"(p {f'= {p:.1g}' if p > 1e-12 else '< 1e-12'})"
    )


def drift(family: Model, cells: Cells, keys: Sequence[str]) -> str | None:
    """How the split has changed, if an arm's share up to some period, or in one, differs from its share in the rest."""
    if cells.present[:-1].any(axis=0).all() and (cells.present[-2] & ~cells.present[-1]).any():
        cells = cells.take(slice(-1))  # the latest period's rows may not all have come
    table = _units_in_totals(family, cells) if (summed := _holds_totals(cells)) else cells.observations
    sums = (table := table[table.any(axis=1)]).sum(axis=1)
    if len(table) > _STRETCHES:
        table = np.add.reduceat(table, starts_of((sums.cumsum() - sums) * _STRETCHES // sums.sum()))
    if len(table) < 2:
        return None
    inside = np.vstack([table.cumsum(axis=0)[:-1], table])
    outside = np.maximum(table.sum(axis=0) - inside, 0)
    within, beyond = (part / part.sum(axis=1, keepdims=True) for part in (inside, outside))
    odds_ratios = within * (1 - beyond) / (beyond * (1 - within))
    harmless = _harmless_to_totals(len(table)) if summed else np.log(_HARMLESS)
    scores = np.where(np.abs(np.log(odds_ratios)) > harmless, _deviances(inside, outside), 0)
    if not _chance(float(scores.max()), table) < _RARE / scores.size:
        return None
    at, arm = divmod(int(scores.argmax()), len(keys))
    when, otherwise = ("at first", "later") if at < len(table) - 1 else ("for a while", "otherwise")
    return f"{quoted(keys[arm])} had {within[at, arm]:.1%} of the traffic {when}, and {beyond[at, arm]:.1%} {otherwise}"


def _harmless_to_totals(periods: int) -> Floats:
    """The change of log odds that counts as none: up to each period against the rest, then in each against the rest."""
    inside = np.append(np.arange(1, periods), np.ones(periods))[:, None]
    if periods < _ENOUGH:
        return np.full(inside.shape, np.log(_HARMLESS_AT_FIRST))
    return np.asarray(4 * _USUAL_WOBBLE * np.sqrt(1 / inside + 1 / (periods - inside)))


def _chance(score: float, table: Floats) -> float:
    """Of so large a deviance. Totals often vary more than counts do without going anywhere, as visits do.

    Each period against its two neighbours shows by how much.
    """
    wobbles = _deviances(table[1:-1], table[:-2] + table[2:])[:, table.any(axis=0)]
    noise = float(np.median(wobbles)) / _MEDIAN_SQUARE if len(table) >= _ENOUGH else 1.0
    if noise <= 1:
        return float(special.chdtrc(1, score))
    freedom = len(wobbles) / 3 * (noise / (noise - 1)) ** 2  # a median of overlapping terms is worth a third of them
    return float(special.fdtrc(1, freedom, score / noise))


def _deviances(first: Floats, second: Floats) -> Floats:
    """Between each arm's shares of two tables' rows."""
    n, m = first.sum(axis=1, keepdims=True), second.sum(axis=1, keepdims=True)
    p = (first + second) / (n + m)
    cells = (first, n * p), (n - first, n * (1 - p)), (second, m * p), (m - second, m * (1 - p))
    return np.nan_to_num(sum((count_deviance(*cell) for cell in cells), np.zeros(first.shape)))
