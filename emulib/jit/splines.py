"""Splines that SciPy fits and that a formula evaluates, on any kind of array."""

import functools
from typing import Any

import numpy as np

from emulib.arrays import Array
from emulib.jit.namespace import library, xp
from emulib.jit.tracer import deepest


def piecewise(breaks: Array, pieces: Array, coefficients: Array, x: Array) -> Array:
    """Sums of local polynomials, such as B-splines. The first and last interval have no end.

    Parameters
    ----------
    breaks : (intervals,) array
        Where each interval starts.
    pieces : (powers, window, intervals) array
        On interval i, coefficient i + j is multiplied by the polynomial `pieces[:, j, i]`, highest
        power first, of the distance from `breaks[i]`.
    coefficients : (n or 1, rows, intervals + window - 1) array
    x : (n or 1, m) array

    Returns
    -------
    (n, rows, m) array
    """
    tracer = deepest([coefficients, x])
    if tracer is not None:
        return tracer.piecewise(breaks, pieces, coefficients, x)
    arrays, (interval, weights) = library(coefficients, x), local_weights(breaks, pieces, x)
    total: Any = 0.0
    for j, weight in enumerate(weights):
        chosen = arrays.take_along_axis(coefficients, (interval + j)[:, None], axis=2)
        total = total + chosen * weight[:, None]
    return total


def local_weights(breaks: Array, pieces: Array, x: Array) -> tuple[Array, Array]:
    """For `piecewise`, each point's interval, and the weights (window, *x.shape) from there on."""
    arrays = library(x)
    interval = arrays.searchsorted(breaks[1:], x, side="right")
    distance = x - arrays.take(breaks, interval)
    weights: Any = 0.0
    for polynomials in arrays.take(pieces, interval, axis=2):
        weights = weights * distance + polynomials
    return interval, weights


def along(breaks: Array, pieces: Array, coefficients: Array, dim: int, x: Array) -> Array:
    """`piecewise` along dimension `dim` of coefficients (n or 1, ...), at x (m,) or (n, m)."""
    last = xp.moveaxis(coefficients, dim, -1)
    rows = last.reshape(len(last), -1, last.shape[-1])
    values = piecewise(breaks, pieces, rows, x if x.ndim == 2 else x[None])
    return xp.moveaxis(values.reshape(len(values), *last.shape[1:-1], x.shape[-1]), -1, dim)


def linear(nodes: Array, values: Array, dim: int, x: Array) -> Array:
    """Like `along`, by straight lines between values at ascending nodes. The ends are held."""
    if len(nodes) == 1:
        return along(nodes, np.ones((1, 1, 1)), values, dim, x)
    slopes = 1 / np.diff(nodes)
    pieces = np.array([[-slopes, slopes], [np.ones_like(slopes), np.zeros_like(slopes)]])
    return along(nodes[:-1], pieces, values, dim, xp.clip(x, nodes[0], nodes[-1]))


def cubic(nodes: Array, values: Array, dim: int, x: Array) -> Array:
    """Like `linear`, by the cubic through the four nearest nodes. It goes on past the ends."""
    return along(nodes[1:-2], _lagrange_pieces(nodes.tobytes()), values, dim, x)


@functools.lru_cache(maxsize=8)
def _lagrange_pieces(nodes: bytes) -> Array:
    windows = np.lib.stride_tricks.sliding_window_view(np.frombuffer(nodes), 4)
    powers = (windows - windows[:, 1:2])[:, :, None] ** np.arange(3, -1, -1)
    return np.ascontiguousarray(np.linalg.inv(powers).transpose(1, 2, 0))


def even_cubic(breaks: Array) -> tuple[Array, Array]:
    """Evenly spaced breaks, and the pieces of the cubic B-splines on them."""
    pieces = np.array([[-1, 3, -3, 1], [3, -6, 3, 0], [-3, 0, 3, 0], [1, 4, 1, 0]]) / 6
    pieces /= (breaks[1] - breaks[0]) ** np.arange(3, -1, -1)[:, None]
    return breaks, np.repeat(pieces[:, :, None], len(breaks), axis=2)


def pieces_of(knots: Array, order: int) -> tuple[Array, Array]:
    """The breaks and pieces of the B-splines on SciPy's `knots`, with `order` coefficients each."""
    from scipy.interpolate import BSpline
    from scipy.special import factorial

    count = len(knots) - order
    breaks = knots[order - 1 : count]
    # No two B-splines `order` apart overlap, so `order` sums of them hold each one's pieces.
    sums = BSpline(knots, np.eye(order)[np.arange(count) % order], order - 1)
    interval = np.arange(len(breaks))
    which = (interval + np.arange(order)[:, None]) % order
    powers = reversed(range(order))
    return breaks, np.array([sums(breaks, p)[interval, which] / factorial(p) for p in powers])
