"""Gauss-Legendre quadrature on panels, which also gives the running integral at every node."""

from functools import cache

import numpy as np

from posterity.core.types import Floats, Mask

NODES = 24


@cache
def gauss(count: int) -> tuple[Floats, Floats]:
    """Nodes and weights on [0, 1]."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return (nodes + 1) / 2, weights / 2


@cache
def _matrices() -> tuple[Floats, Floats]:
    """From a panel's masses to their running integral, and to their last two Legendre coefficients."""
    legendre, nodes = np.polynomial.legendre, 2 * gauss(NODES)[0] - 1
    series = legendre.legvander(nodes, NODES - 1) * (2 * np.arange(NODES) + 1)
    integrals = legendre.legval(nodes, legendre.legint(np.eye(NODES), lbnd=-1)) / 2
    return series @ integrals, np.ascontiguousarray(series[:, -2:])


def laid(edges: Floats) -> tuple[Floats, Floats]:
    """The nodes and weights of the panels between these edges."""
    nodes, weights = gauss(NODES)
    starts = edges[:-1, None]
    widths = edges[1:, None] - starts
    return (starts + widths * nodes).ravel(), (widths * weights).ravel()


def running(masses: Floats) -> Floats:
    """The integral up to each node, along the last axis. Masses are an integrand's values times the weights."""
    panels = masses.reshape(-1, NODES)
    whole = (panels @ np.ones(NODES)).reshape(*masses.shape[:-1], -1)
    found = (panels @ _matrices()[0]).reshape(*whole.shape, NODES)
    found[..., 1:, :] += whole.cumsum(axis=-1)[..., :-1, None]
    return found.reshape(masses.shape)


def rough(masses: Floats, allowed: Floats) -> Mask:
    """The panels in which some row is further than it is allowed to be from a polynomial."""
    last = np.abs(masses.reshape(-1, NODES) @ _matrices()[1]).reshape(len(masses), -1)
    found: Mask = np.any(last > allowed[:, None] + 1e-290, axis=0)
    return found[::2] | found[1::2]


def snapped(points: Floats, gaps: Floats) -> Floats:
    """Points moved onto multiples of the power of two below their gaps, so that humps of like width share edges."""
    unit = np.ldexp(0.5, np.frexp(gaps)[1])
    return (np.rint(points / unit) * unit).ravel()
