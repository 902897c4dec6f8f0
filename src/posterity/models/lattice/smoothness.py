"""How well evenly spaced nodes resolve a density, and its values between them. Both work along an array's first axis.

A smooth hump is resolved by far fewer nodes if its logarithm is interpolated, and a cliff if the density itself is.
So each node is judged both ways, and the better one counts.
"""

from functools import cache

import numpy as np

from posterity.core.types import Floats

_ORDER = 8
"""Of the differences that measure roughness; and how many nodes an interpolation uses."""
_HALF = _ORDER // 2
FEWEST_NODES = _ORDER + 1
_MOST_RISE = 1.0  # above both neighbours; more can only be a polynomial's swing, where nothing is left to resolve


def roughness(logs: Floats, masses: Floats) -> Floats:
    """An estimate of the mass that is misplaced about each node. `masses` is `exp(logs)`."""
    return np.fmin(*_errors(logs, masses))


def _errors(logs: Floats, masses: Floats) -> tuple[Floats, Floats]:
    """Of interpolating the logarithm (NaN beside a hard edge), and of interpolating the density."""
    nodes, zeros = np.arange(len(logs)), np.zeros((_HALF, *masses.shape[1:]))
    padded = np.concatenate([zeros, masses, zeros])
    # Scaled so that it passes a zigzag whole, and measures a jump as the mass that the trapezoid rule misplaces there.
    in_density = np.abs(np.diff(padded, _ORDER, axis=0)) / 2**_ORDER
    bend = np.diff(logs, 2, axis=0)
    wiggle = np.abs(np.diff(bend, _ORDER - 2, axis=0)) / 2**_ORDER
    aliasing = 2 * np.exp(-2 * np.pi**2 / np.abs(bend))  # the rule's error on a normal density of that curvature
    relative = wiggle.take(nodes - _HALF, axis=0, mode="clip") + aliasing.take(nodes - 1, axis=0, mode="clip")
    nearby = np.maximum(masses, (padded[_HALF - 1 : -_HALF - 1] + padded[_HALF + 1 : -_HALF + 1]) / 4)
    return relative * nearby, in_density


def interpolated(logs: Floats, parts: int) -> Floats:
    """The log density with each gap cut into so many parts. It is at most about 0, so that `exp` holds it."""
    if parts == 1:
        return logs
    gaps, masses = np.arange(len(logs) - 1), np.exp(logs)
    starts = np.clip(gaps - _HALF + 1, 0, len(logs) - _ORDER)
    weights, stencils = _lagrange(parts)[gaps - starts], starts[:, None] + np.arange(_ORDER)
    lines, shape = logs.reshape(len(logs), -1), (len(gaps), parts, *logs.shape[1:])
    found = (weights @ lines[stencils]).reshape(shape)
    in_logs, in_density = (error[:-1] + error[1:] for error in _errors(logs, masses))
    if (cliffs := ~(in_logs <= in_density)[:, None] | ~np.isfinite(found)).any():
        plain = np.log(weights @ np.exp(lines)[stencils]).reshape(shape)
        # Where the density is less than its own error, a polynomial only rings, and a straight line is nearer.
        share = (np.arange(parts) / parts).reshape(-1, *[1] * (logs.ndim - 1))
        straight = logs[:-1, None] * (1 - share) + np.where(share > 0, logs[1:, None] * share, 0)
        ringing = (in_density > (masses[:-1] + masses[1:]) / 4)[:, None] | np.isnan(plain)
        found = np.where(cliffs, np.where(ringing, straight, plain), found)
    found = np.minimum(found, np.maximum(logs[:-1], logs[1:])[:, None] + _MOST_RISE)
    return np.concatenate([found.reshape(-1, *logs.shape[1:]), logs[-1:]])


@cache
def _lagrange(parts: int) -> Floats:
    """For each gap of a stencil, and each point in that gap, the weight of each of the stencil's nodes."""
    nodes = np.arange(_ORDER)
    points = nodes[:-1, None] + np.arange(parts) / parts
    others = [np.delete(nodes, node) for node in nodes]
    weights = [np.prod((points[..., None] - rest) / (node - rest), axis=-1) for node, rest in enumerate(others)]
    return np.stack(weights, axis=-1)
