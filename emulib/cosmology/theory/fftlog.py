"""Hankel transforms as weights, so that FFTLog (Hamilton 2000) runs once for all cosmologies."""

from collections.abc import Callable

import numpy as np
from scipy.fft import fht, irfft, rfft, rfftfreq
from scipy.interpolate import make_interp_spline

from emulib.arrays import Array

_POINTS = 6561
"""Odd, so that the middle of the grid is a node."""
_STEP = 0.008


def fade(k: Array, end: float) -> Array:
    """1, falling smoothly to 0 over the decade before `end`."""
    decades_left = np.clip(np.log10(end / k), 0, 1)
    return decades_left - np.sin(2 * np.pi * decades_left) / (2 * np.pi)


def hankel_weights(
    k: Array, r: Array, order: float, factor: Callable[[Array], Array], degree: int = 3
) -> Array:
    """W, (len(r), len(k)), such that W @ f(k) is the integral of f(k) factor(k) J_order(k r) dk.

    f is a spline of that `degree` in ln k, faded out over the last decade of `k` and zero outside.
    """
    ln_k = np.log(k)
    middle = (ln_k[0] + ln_k[-1]) / 2
    grid = middle + _STEP * (np.arange(_POINTS) - _POINTS // 2)
    inside = (grid >= ln_k[0]) & (grid <= ln_k[-1])
    # The transform's matrix is symmetric, so an impulse's transform holds the weights for one r.
    impulse = np.zeros(_POINTS)
    impulse[_POINTS // 2] = 1
    # Those for any other r are the same, moved along the grid.
    waves = rfft(fht(impulse, _STEP, order, offset=middle))
    phases = 2j * np.pi * rfftfreq(_POINTS, _STEP)
    weights = np.array(
        [irfft(waves * np.exp(phases * np.log(at)), _POINTS)[inside] / at for at in r]
    )

    at_k = np.exp(grid[inside])
    onto_grid = make_interp_spline(ln_k, np.eye(len(k)), degree)(grid[inside])
    return (weights * fade(at_k, k[-1]) * factor(at_k)) @ onto_grid
