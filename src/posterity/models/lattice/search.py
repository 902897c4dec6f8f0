"""Finding a posterior's modes at any scale, from many starts and with no derivatives."""

from functools import cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

from posterity.core.types import Floats, Ints
from posterity.models.lattice.target import Target, WeightedRows

MINOR = 25.0
"""A mode with less than exp(-this) of another's mass is only watched."""

_SAMPLED_ROWS = 96
_CANDIDATES = 256
_NEIGHBOURS = 3
_STEPS = 3.0 ** np.arange(-14, 15)
_NEWTON_STEPS = np.array([1 / 16, 1 / 4, 1 / 2, 1, 2, 6])
_PROBE = 0.25  # of a standard deviation, for differences
_SETTLED = 0.02  # a gain in log density that is not worth another round
_ROUNDS = 100
_REPEAT = 0.25  # of a fruitless climb: one that ends at a known mode says little of the lower starts


class Mode(NamedTuple):
    point: Floats
    height: float
    frame: Floats
    """A square root of the covariance of the normal density that is most like the posterior here."""

    @property
    def log_mass(self) -> float:
        return self.height + float(np.linalg.slogdet(self.frame)[1])

    def distance(self, point: Floats) -> float:
        """In standard deviations."""
        return float(np.linalg.norm(np.linalg.solve(self.frame, point - self.point)))


def find_modes(target: Target, patience: int) -> tuple[list[Mode], Floats]:
    """The modes, heaviest first, or none if nothing is possible; and the points that the search began with.

    It climbs from one peak among those points after another, until `patience` in a row have led to nothing that counts.
    """
    rough = target.of(target.rows.thinned(_SAMPLED_ROWS))
    usual = max(_CANDIDATES, 8 * patience**2) * (4 if len(target.unknowns) == 1 else 1)
    for count in usual, 32 * usual:
        points = _candidates(rough, count)
        if (heights := _heights(rough, points)).max() > -np.inf:
            break
    best = np.argsort(-heights, kind="stable")[:usual]
    best = best[_peaks(points[:, best])] if patience > 1 else best[:1]
    starts = [Mode(points[:, at], heights[at], np.eye(len(points))) for at in best]
    modes = _climbed(rough, starts, patience, scaled=False)
    if rough.rows is not target.rows:
        modes = _climbed(target, modes, patience, scaled=True)
    if not modes and rough.rows is not target.rows:
        start = starts[0]._replace(point=points[:, _heights(target, points).argmax()])
        modes = _climbed(target, [start], patience, scaled=False)
    return modes, points


def impossible_row(target: Target) -> WeightedRows | None:
    """Where no point is possible, a row that is enough to make it so, if bisection finds one."""
    points, rows = _candidates(target, 4 * _CANDIDATES), target.rows
    while len(rows) > 1:
        halves = rows.take(slice(len(rows) // 2)), rows.take(slice(len(rows) // 2, None))
        if not (guilty := [half for half in halves if _heights(target.of(half), points).max() == -np.inf]):
            return None
        rows = guilty[0]
    return rows


def _heights(target: Target, points: Floats) -> Floats:
    return np.fmax(target.log_density(points), -np.inf)


@cache
def _design(count: int) -> Floats:
    """Points spread evenly through the unit cube: Roberts's sequence, from the root of x**4 = x + 1."""
    return np.asarray((0.51 + np.outer(1.2207440846057596 ** -np.arange(1.0, 4), np.arange(count))) % 1)


def _candidates(target: Target, count: int) -> Floats:
    """Points from the priors, from their far tails, and from the data's own values and spreads."""
    values = np.sort(target.rows["value"])
    hints = np.concatenate([values, np.abs(values - values[len(values) // 2 :][:1]), values * 2, -values])
    found, turn = [], np.arange(count)
    for place, (unknown, q) in enumerate(zip(target.unknowns.values(), _design(count), strict=False)):
        far = np.where(q < 0.5, (2 * q) ** 6 / 2, 1 - (2 - 2 * q) ** 6 / 2)
        u = unknown.quantile(np.clip(np.where(turn % 3 == 2, far, q), 1e-12, 1 - 1e-12))
        hinted = unknown.coordinate.position(hints)
        if len(hinted := np.sort(hinted[np.isfinite(hinted)])):
            chosen = (turn >> place) % 8 < (2 if unknown.proper else 7)
            # Never quite an observed value, at which a density may have a pole.
            nudge = 1 if unknown.discrete else 1 + 1e-13 * (place + 1)
            u = np.where(chosen & (turn > 0), hinted[(q * len(hinted)).astype(int)] * nudge, u)
        found.append(np.clip(u, *unknown.coordinate.limits(0.0, np.inf)) if unknown.discrete else np.nan_to_num(u))
    return np.array(found)


def _peaks(points: Floats) -> Ints:
    """Of points in falling order of height, those with no higher one among their nearest neighbours."""
    _, kept = np.unique(points, axis=1, return_index=True)
    if len(points) == 1:  # they are now in order along the line
        beside = np.pad(kept, 1, mode="edge")
        least = kept <= np.minimum(beside[:-2], beside[2:])
        return np.sort(kept[least])
    kept.sort()
    ranks = np.array([np.searchsorted(np.sort(u), u) for u in points[:, kept]], np.int32)
    distances = sum(np.square(each[:, None] - each) for each in ranks)
    count = min(_NEIGHBOURS * len(points), len(kept) - 1)
    nearest = np.argpartition(distances, count, axis=1)[:, : count + 1]
    return np.asarray(kept[nearest.min(axis=1) >= np.arange(len(kept))])


def _climbed(target: Target, starts: list[Mode], patience: int, scaled: bool) -> list[Mode]:
    modes: list[Mode] = []
    heaviest, fruitless = -np.inf, 0.0
    for start in starts:
        if any(other.distance(start.point) < 2 for other in modes):
            continue
        if (mode := _climb(target, start, scaled, modes)) is None:
            fruitless += _REPEAT
        else:
            modes.append(mode)
            heaviest = max(heaviest, mode.log_mass)
            fruitless = fruitless + 1 if mode.log_mass < heaviest - MINOR else 0
        if fruitless >= patience:
            break
    return sorted(modes, key=lambda mode: -mode.log_mass)


def _climb(target: Target, mode: Mode, scaled: bool, known: list[Mode]) -> Mode | None:
    """Newton's method where the density is smooth, and a search along each axis where that fails or can't begin."""
    smooth = not any(unknown.discrete for unknown in target.unknowns.values())
    mode = mode._replace(height=float(_heights(target, mode.point[:, None])[0]))
    for _ in range(_ROUNDS):
        before, stepped = mode.height, _newton(target, mode) if smooth and scaled else None
        if stepped:
            mode, curvatures = stepped
            if mode.height - before < _SETTLED and ((curvatures > 0.5) & (curvatures < 2)).all():
                break
        if not stepped or (mode.height - before < _SETTLED and curvatures.min() <= 0):
            searched = _along_axes(target, mode)
            mode = searched._replace(frame=mode.frame) if stepped else searched
            if not mode.height - before >= _SETTLED and (scaled or not smooth):
                break
        scaled = True
        if any(other.distance(mode.point) < 1 for other in known):
            return None
    if mode.height == -np.inf or any(other.distance(mode.point) < 1 for other in known):
        return None
    return mode


def _newton(target: Target, mode: Mode) -> tuple[Mode, Floats] | None:
    """One step, and the curvatures in units of the old frame; None beside a hard edge."""
    size = len(mode.point)
    eye, pairs = np.eye(size), list(combinations(range(size), 2))
    moves = mode.frame @ np.array([*eye, *(eye[i] + eye[j] for i, j in pairs)]).T * _PROBE
    ahead, behind = _heights(target, mode.point[:, None] + np.hstack([moves, -moves])).reshape(2, -1) - mode.height
    bends = -(ahead + behind) / _PROBE**2
    if not np.isfinite(bends).all():
        return None
    hessian = np.diag(bends[:size])
    for (i, j), bend in zip(pairs, bends[size:], strict=True):
        hessian[i, j] = hessian[j, i] = (bend - bends[i] - bends[j]) / 2
    curvatures, directions = np.linalg.eigh(hessian)
    slopes = directions.T @ (ahead - behind)[:size] / (2 * _PROBE)
    step = mode.frame @ directions @ (slopes / np.maximum(np.abs(curvatures), 1e-6))
    tried = mode.point[:, None] + np.outer(step, _NEWTON_STEPS)
    heights = _heights(target, tried)
    frame = mode.frame @ directions / np.sqrt(np.clip(np.abs(curvatures), 1e-2, 1e2))
    if not np.linalg.cond(frame / np.abs(frame).max(axis=1, keepdims=True)) < 1e12:
        return None
    if heights.max() > mode.height:
        return Mode(tried[:, heights.argmax()], heights.max(), frame), curvatures
    return mode._replace(frame=frame), curvatures


def _along_axes(target: Target, mode: Mode) -> Mode:
    """Go up each axis to the nearest top, by steps of every size, and measure the width there."""
    point, height, widths = mode.point.copy(), mode.height, np.abs(mode.frame).max(axis=1)
    for axis, unknown in enumerate(target.unknowns.values()):
        least = 1.0 if unknown.discrete else max(abs(point[axis]) * 1e-15, 1e-300)
        for _ in range(30):
            steps = np.maximum(max(widths[axis], least) * _STEPS, least)
            tried = np.repeat(point[:, None], 2 * len(steps), axis=1)
            tried[axis] += np.concatenate([steps, -steps])
            tried[axis] = np.round(tried[axis]) if unknown.discrete else tried[axis]
            heights = _heights(target, tried).reshape(2, -1)
            highest = np.maximum.accumulate(np.maximum(heights, height), axis=1)
            # Steps past a fall don't count, or a lesser mode would be left for a greater one, and lost.
            reached = np.where(np.cumsum(heights < highest - 0.1 - 1e-12 * np.abs(highest), axis=1), -np.inf, heights)
            near = int((heights >= height - 2).cumprod(axis=1).sum(axis=1).max())
            if reached.max() > height + _SETTLED / 10:
                at = int(reached.argmax())
                gain, point, height = reached.max() - height, tried[:, at], reached.max()
                if gain > 1:
                    widths[axis] = steps[at % len(steps)]
                    break
            widths[axis] = steps[max(near - 1, 0)]
            if (near < len(steps) and (near or steps[0] == least)) or widths[axis] > 1e150 or height == -np.inf:
                break
    return Mode(point, float(height), np.diag(widths))
