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
def _series() -> Floats:
    """From a panel's masses to their Legendre coefficients."""
    polynomials = np.polynomial.legendre.legvander(2 * gauss(NODES)[0] - 1, NODES - 1)
    return np.asarray(polynomials * (2 * np.arange(NODES) + 1), np.float64)


@cache
def _matrices() -> tuple[Floats, Floats]:
    """From a panel's masses to their running integral, and to their last two Legendre coefficients."""
    legendre, nodes = np.polynomial.legendre, 2 * gauss(NODES)[0] - 1
    integrals = legendre.legval(nodes, legendre.legint(np.eye(NODES), lbnd=-1)) / 2
    return _series() @ integrals, np.ascontiguousarray(_series()[:, -2:])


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


def interpolated(edges: Floats, values: Floats, y: Floats) -> Floats:
    """Rows of values at the panels' nodes, at other points, by each panel's polynomial. Level beyond the edges."""
    y = np.clip(y, edges[0], edges[-1])
    panel = np.minimum(edges.searchsorted(y, "right"), len(edges) - 1) - 1
    within = 2 * (y - edges[panel]) / np.diff(edges)[panel] - 1
    coefficients = (values.reshape(len(values), -1, NODES) * gauss(NODES)[1]) @ _series()
    return np.einsum("apn,pn->ap", coefficients[:, panel], np.polynomial.legendre.legvander(within, NODES - 1))


def rough(masses: Floats, allowed: Floats) -> Mask:
    """The panels in which some row is further than it is allowed to be from a polynomial."""
    last = np.abs(masses.reshape(-1, NODES) @ _matrices()[1]).reshape(len(masses), -1)
    found: Mask = np.any(last > allowed[:, None] + 1e-290, axis=0)
    return found[::2] | found[1::2]


def snapped(points: Floats, gaps: Floats) -> Floats:
    """Points moved onto multiples of the power of two below their gaps, so that humps of like width share edges."""
    unit = np.ldexp(0.5, np.frexp(gaps)[1])
    return (np.rint(points / unit) * unit).ravel()
