"""Laying lattices over a posterior: start at its modes, then reach further and look closer until none is missed."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from posterity.core.types import Floats, Mask
from posterity.models.lattice.axes import Axis
from posterity.models.lattice.geometry import Lattice
from posterity.models.lattice.search import MINOR, Mode
from posterity.models.lattice.smoothness import FEWEST_NODES
from posterity.models.lattice.survey import KEPT, LAID, Survey
from posterity.models.lattice.target import Target
from posterity.models.lattice.unknowns import Unknown

MOST_NODES = 1 << 20

# In standard deviations: the gap between nodes at a mode, how far out they stay about even, and how far they go.
_SPACING, _EVEN, _SPAN = 0.65, 5.5, 7.0
_WHOLE_RANGE = 1 << 17  # a lattice no larger than this starts with every value of its discrete unknowns
_MOST_LOG = 2e12  # past this, the rounding of a log density would show in the third digit of the density
_DEAD = 1e-10
_ROUNDS, _TURNS = 60, 3


class Laid(NamedTuple):
    lattice: Lattice
    logs: Floats
    """Of prior times likelihood, at each node."""
    order: int
    """The highest moment for which it is accurate, of those that exist."""


class UnresolvedError(Exception):
    """No lattice holds the posterior. `unbounded` says that its tail goes on past the reach of floats."""

    def __init__(self, unbounded: bool) -> None:
        self.unbounded = unbounded


class _AskewError(Exception):
    """The lattice lies across a ridge. `frame` is a square root of the covariance that it found."""

    def __init__(self, frame: Floats) -> None:
        self.frame = frame


def lay(target: Target, modes: Sequence[Mode]) -> list[Laid]:
    """One lattice along the unknowns' own axes; or, along a ridge, a sheared one for each unknown's marginal."""
    top, unknowns = modes[0], list(target.unknowns.values())
    if not abs(top.height) < _MOST_LOG:
        raise UnresolvedError(unbounded=False)
    # A distant mode may be minor in the mass, and not in the variance.
    modes = [mode for mode in modes if mode.log_mass + 2 * np.log1p(top.distance(mode.point)) > top.log_mass - MINOR]
    smooth = len(modes) == 1 and not any(unknown.discrete for unknown in unknowns)
    for _ in range(_TURNS * smooth):
        try:
            return _along(target, modes, may_turn=True)
        except _AskewError as error:
            modes = [top._replace(frame=error.frame)]
    return _along(target, modes, may_turn=False)


def _along(target: Target, modes: Sequence[Mode], may_turn: bool) -> list[Laid]:
    unknowns, frame = list(target.unknowns.values()), modes[0].frame
    if _is_ridge(frame):
        try:
            shears = (_shear(frame, first) for first in range(len(frame)))
            return [_adapted(target, _first_lattice(unknowns, modes, shear), may_turn) for shear in shears]
        except UnresolvedError as error:  # a hard edge or a second mode may lie across the ridge
            if error.unbounded:
                raise
            may_turn = False
    return [_adapted(target, _first_lattice(unknowns, modes, np.eye(len(frame))), may_turn)]


def _is_ridge(frame: Floats) -> bool:
    """Whether a lattice along these coordinates would need more nodes than a sheared one for each of them."""
    spreads, widths = _spreads(frame)
    return bool(np.prod(spreads / widths) > 1.5 * len(frame))


def _check_direction(survey: Survey) -> None:
    """The mass as a whole may lie along another line than its top does, as where a dose nearly separates outcomes."""
    lattice, masses = survey.lattice, survey.masses.ravel()
    z = np.reshape(np.meshgrid(*lattice.nodes, indexing="ij"), (len(lattice.nodes), -1))
    frame = _triangular((z - (z @ masses)[:, None]) * np.sqrt(masses))
    if np.diag(frame).all() and _is_ridge(frame):
        raise _AskewError(np.array(lattice.shear) @ frame)


def _spreads(frame: Floats) -> tuple[Floats, Floats]:
    """Each coordinate's standard deviation, and the same given all the others."""
    return np.hypot.reduce(np.abs(frame), axis=1), np.reciprocal(np.hypot.reduce(np.abs(np.linalg.inv(frame)), axis=0))


def _triangular(root: Floats) -> Floats:
    """The Cholesky factor of `root @ root.T`, without the digits that the product would lose."""
    return np.asarray(np.linalg.qr(root.T, mode="r")).T


def _shear(frame: Floats, first: int) -> Floats:
    """The shear that makes the axes independent, and leaves one of them aligned: a Cholesky factor, rescaled."""
    order = [first, *(at for at in range(len(frame)) if at != first)]
    lower = _triangular(frame[order])
    shear = np.empty_like(frame)
    shear[np.ix_(order, order)] = lower / np.diag(lower)
    return shear


def _first_lattice(unknowns: Sequence[Unknown], modes: Sequence[Mode], shear: Floats) -> Lattice:
    origin, unshear, axes = modes[0].point, np.linalg.inv(shear), []
    centres = np.array([unshear @ (mode.point - origin) for mode in modes]).T
    spreads, widths = np.transpose([_spreads(unshear @ mode.frame) for mode in modes], (1, 2, 0))
    sizes = [np.ptp(each.coordinate.limits(0, 1)) + 1.0 if each.discrete else 2 * _SPAN / _SPACING for each in unknowns]
    for at, unknown in enumerate(unknowns):
        low, high = np.array(unknown.coordinate.limits(origin[at], _EVEN * spreads[at, 0]), float) - origin[at]
        if not (unknown.discrete and np.prod(sizes) <= _WHOLE_RANGE):
            low = max(low, (centres[at] - _SPAN * spreads[at]).min())
            high = min(high, (centres[at] + _SPAN * spreads[at]).max())
        if not low <= high:
            raise UnresolvedError(unbounded=True)
        if not (unknown.discrete or 0 < (high - low) / widths[at].min() < 1e100):
            raise UnresolvedError(unbounded=False)
        if unknown.discrete:
            axes.append(Axis(0, 0).spanning(low, high))
            continue
        foci: list[tuple[float, float]] = []
        per_fold = _EVEN / _SPACING * min(spreads[at, 0] / widths[at, 0], 8)
        for centre, width in zip(centres[at], np.minimum(widths[at], (high - low) / 12), strict=True):
            if not foci or Axis(0, 0, per_fold, tuple(foci)).spacing(centre) > 1.5 * _SPACING * width:
                foci.append((float(centre), float(per_fold * _SPACING * width)))
        axes.append(Axis(0, 0, float(per_fold), tuple(foci)).spanning(low, high))
    return Lattice(tuple(axes), tuple(origin.tolist()), tuple(map(tuple, shear.tolist())))


def _adapted(target: Target, lattice: Lattice, may_turn: bool) -> Laid:
    """The mass is settled first, so that its quantiles stand even if a moment is out of reach."""
    unknowns, order = list(target.unknowns.values()), 0
    settled: Laid | None = None
    known: Laid | None = None
    for _ in range(_ROUNDS):
        if lattice.size > MOST_NODES or any(axis.foci and axis.size < FEWEST_NODES for axis in lattice.axes):
            break
        logs = _evaluated(target, lattice, known)
        if logs.max() == -np.inf:
            break
        survey = Survey(lattice, logs, unknowns)
        if not survey.converges[0]:
            raise UnresolvedError(unbounded=True)
        while survey.meets(LAID, order):
            settled = _trimmed(survey, logs, order)
            if order == 2:
                return settled
            order += 1
        if survey.meets(KEPT, order):
            settled = Laid(lattice, logs, order)
        if (short := survey.short(LAID, order)).any():
            lattice, known = _extended(survey, short), Laid(lattice, logs, order)
            continue
        if may_turn and not settled:
            _check_direction(survey)
        lattice, known = _refined(survey, logs, order), None
    if settled is None:
        raise UnresolvedError(unbounded=False)
    return settled


def _evaluated(target: Target, lattice: Lattice, known: Laid | None) -> Floats:
    """Where the function has no value, the density counts as 0, unless that is next to the posterior's mass."""
    logs, new = np.empty(lattice.shape), np.ones(lattice.shape, bool)
    if known:
        pairs = zip(known.lattice.axes, lattice.axes, strict=True)
        inside = tuple(slice(old.first - axis.first, old.last - axis.first + 1) for old, axis in pairs)
        logs[inside], new[inside] = known.logs, False
    logs[new] = target.log_density(lattice.points[:, new.ravel()])
    if (broken := np.isnan(logs)).any():
        logs[broken] = -np.inf
        heavy = logs > logs.max() + np.log(_DEAD)
        for axis in range(logs.ndim):
            for step in 1, -1:
                beside = heavy.take(np.arange(logs.shape[axis]) + step, axis=axis, mode="clip")
                if (beside & broken).any():
                    target.refuse(lattice.points[:, (beside & broken).argmax()])
    return logs


def _extended(survey: Survey, short: Mask) -> Lattice:
    axes = []
    for axis, (down, up), (least, most) in zip(survey.lattice.axes, short, survey.limits, strict=True):
        more = max(axis.size // 3, 3) if axis.foci else axis.size
        first, last = max(axis.first - more, least), min(axis.last + more, most)
        axes.append(replace(axis, first=int(first) if down else axis.first, last=int(last) if up else axis.last))
    return survey.lattice.with_axes(axes)


def _refined(survey: Survey, logs: Floats, order: int) -> Lattice:
    """More nodes on each rough axis: about one place if the roughness is there, as at an edge, and else all along."""
    axes = []
    for at, (axis, kept) in enumerate(zip(survey.lattice.axes, _trimmed(survey, logs, order)[0].axes, strict=True)):
        errors = survey.errors(at, order)
        if (total := errors.sum()) <= LAID.roughness:
            axes.append(kept)
            continue
        worst = int(np.convolve(errors, np.hanning(7), "same").argmax())
        nearby = errors[max(worst - 4, 0) : worst + 5].sum()
        if total > 10 * LAID.roughness and nearby > 0.9 * total and axis.per_fold > 1.2 * _EVEN / _SPACING:
            axes.append(kept.focused(worst + axis.first - kept.first))
        else:
            axes.append(kept.finer(1.3 if total < 10 * LAID.roughness else 1.7))
    return survey.lattice.with_axes(axes)


def _trimmed(survey: Survey, logs: Floats, order: int) -> Laid:
    """Without the ends that hold nothing. What shows that a moment doesn't exist is kept."""
    axes, cuts = [], []
    counted = survey.wanted(2) | ~survey.converges
    for axis, profile in zip(survey.lattice.axes, survey.profiles, strict=True):
        shares = profile[counted].max(axis=0)
        alive = np.flatnonzero((shares.cumsum() > _DEAD) & (shares[::-1].cumsum()[::-1] > _DEAD)).tolist()
        spare = max((FEWEST_NODES - alive[-1] + alive[0]) // 2, 1) if axis.foci else 1 + (alive[-1] - alive[0]) // 8
        first, last = max(alive[0] - spare, 0), min(alive[-1] + spare, axis.size - 1)
        if axis.foci and last - first < FEWEST_NODES:
            first, last = 0, axis.size - 1
        axes.append(replace(axis, first=axis.first + first, last=axis.first + last))
        cuts.append(slice(first, last + 1))
    return Laid(survey.lattice.with_axes(axes), logs[tuple(cuts)], order)
