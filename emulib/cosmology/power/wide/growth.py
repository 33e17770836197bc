"""The growth of cold matter beside dark energy and curvature, with no radiation or neutrinos.

Stored models were trained on these very numbers, so they may never change.
"""

import functools

import numpy as np
from numpy.polynomial import chebyshev

from emulib.arrays import Array
from emulib.jit import splines
from emulib.jit.namespace import library, xp

_NODES, _INTERVALS = 12, 24
SCALE_FACTORS = ((chebyshev.chebpts1(_NODES) + 1) / 2) ** 2
"""Where `growth` needs the expansion: Chebyshev's nodes in the root of a."""
_BREAKS, _PIECES = splines.even_cubic(np.arange(_INTERVALS) / _INTERVALS)


@functools.cache
def _operators() -> tuple[Array, Array, Array]:
    """For values at the nodes: their integral over ln a; that twice; and the splines of the two."""
    roots = np.sqrt(SCALE_FACTORS)
    series = np.linalg.inv(chebyshev.chebvander(2 * roots - 1, _NODES - 1))
    integrated = chebyshev.chebint(series / roots, lbnd=-1)

    def integral(at: Array) -> Array:
        return chebyshev.chebvander(2 * at - 1, _NODES) @ integrated

    once, dense = integral(roots), np.linspace(0, 1, 8 * _INTERVALS)
    basis = splines.along(_BREAKS, _PIECES, np.eye(_INTERVALS + 3), 1, dense)
    spline = np.linalg.lstsq(basis.T, integral(dense))[0]
    return once, once @ once, np.vstack([spline, spline @ once]).T


def growth(matter: Array, pressure: Array, a: Array) -> tuple[Array, Array]:
    """g = D / a, which starts at 1, and the growth rate f: each (n, len(a)).

    `matter` is Omega_m at the `SCALE_FACTORS`, and `pressure` the sum of w Omega, in which
    curvature has w = -1/3. With derivatives in ln a, the equation is
    g'' + (5 - 3 pressure) g' / 2 + 3 (1 - pressure - matter) g / 2 = 0.
    """
    once, twice, to_splines = _operators()
    drag, pull = 2.5 - 1.5 * pressure[:, :, None], 1.5 * (pressure + matter - 1)[:, :, None]
    matrix = np.eye(_NODES) + drag * once - pull * twice
    second = library(matrix).linalg.solve(matrix, pull)[:, :, 0]
    coefficients = (second @ to_splines).reshape(len(second), 2, -1)
    changes = splines.along(_BREAKS, _PIECES, coefficients, 2, xp.sqrt(a))
    g = 1 + changes[:, 1]
    return g, 1 + changes[:, 0] / g
