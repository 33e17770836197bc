"""Hankel transforms as weights, so that FFTLog (Hamilton 2000) runs once for all cosmologies."""

from collections.abc import Callable

import numpy as np
from scipy.fft import fht
from scipy.interpolate import CubicSpline

from emulib.numerics.arrays import Array

_POINTS = 6561
"""Odd, so that the middle of the grid is a node."""
_STEP = 0.008


def hankel_weights(k: Array, r: Array, order: float, factor: Callable[[Array], Array]) -> Array:
    """W, (len(r), len(k)), such that W @ f(k) is the integral of f(k) factor(k) J_order(k r) dk.

    f is a cubic spline in ln k, faded out over the last decade of `k` and zero outside it.
    """
    ln_k = np.log(k)
    middle = (ln_k[0] + ln_k[-1]) / 2
    grid = middle + _STEP * (np.arange(_POINTS) - _POINTS // 2)
    inside = (grid >= ln_k[0]) & (grid <= ln_k[-1])
    # The transform's matrix is symmetric, so an impulse's transform holds the weights for one r.
    impulse = np.zeros(_POINTS)
    impulse[_POINTS // 2] = 1
    weights = np.empty((len(r), inside.sum()))
    for row, at in enumerate(r):
        weights[row] = fht(impulse, _STEP, order, offset=middle + np.log(at))[inside] / at

    decades_left = np.minimum((ln_k[-1] - grid[inside]) / np.log(10), 1)
    fade = decades_left - np.sin(2 * np.pi * decades_left) / (2 * np.pi)
    onto_grid = CubicSpline(ln_k, np.eye(len(k)))(grid[inside])
    return (weights * fade * factor(np.exp(grid[inside]))) @ onto_grid
