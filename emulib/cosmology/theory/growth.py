"""The growth of cold matter beside dark energy and curvature, with no radiation or neutrinos.

A cosmology `c` maps `Omega_m`, `w0`, `wa` and perhaps `omk` to flat arrays of length n or 1. Stored
models were trained on these very numbers, so they may never change.
"""

import functools
from collections.abc import Mapping

import numpy as np
from numpy.polynomial import chebyshev

from emulib.arrays import Array
from emulib.jit import splines
from emulib.jit.namespace import library, xp

_NODES, _INTERVALS = 12, 24
_SCALE_FACTORS = ((chebyshev.chebpts1(_NODES) + 1) / 2) ** 2
"""Where `growth` solves its equation: Chebyshev's nodes in the root of a."""
_BREAKS, _PIECES = splines.even_cubic(np.arange(_INTERVALS) / _INTERVALS)


def density_fractions(c: Mapping[str, Array], a: Array) -> list[Array]:
    """Omega of matter, dark energy and curvature at scale factors, and the sum of w Omega.

    Each is (n, len(a)). The dark energy has w = w0 + wa (1 - a), and curvature has w = -1/3.
    """
    Omega_m, w0, wa = (c[name][:, None] for name in ("Omega_m", "w0", "wa"))
    curvature, drift = c["omk"][:, None] / Omega_m if "omk" in c else 0.0, wa * (1 - a)
    dark_energy = (1 / Omega_m - 1 - curvature) * xp.exp(-3 * (w0 + wa) * xp.log(a) - 3 * drift)
    matter = 1 / (1 + dark_energy + curvature * a)
    dark_energy, curvature = dark_energy * matter, curvature * a * matter
    return [matter, dark_energy, curvature, (w0 + drift) * dark_energy - curvature / 3]


def solve_growth(c: Mapping[str, Array], a: Array, once: Array, twice: Array) -> Array:
    """g'' at the nodes `a`, (n, len(a)), where g = D / a starts at 1 and primes are d / d ln a.

    The equation is g'' + (5 - 3 p) g' / 2 + 3 (1 - p - Omega_m) g / 2 = 0, with p the sum of
    w Omega. The matrices `once` and `twice` integrate values at the nodes over ln a.
    """
    matter, _, _, pressure = density_fractions(c, a)
    drag, pull = 2.5 - 1.5 * pressure[:, :, None], 1.5 * (pressure + matter - 1)[:, :, None]
    matrix = np.eye(len(a)) + drag * once - pull * twice
    return library(matrix).linalg.solve(matrix, pull)[:, :, 0]


@functools.cache
def _operators() -> tuple[Array, Array, Array]:
    """For values at the nodes: their integral over ln a; that twice; and the splines of the two."""
    roots = np.sqrt(_SCALE_FACTORS)
    series = np.linalg.inv(chebyshev.chebvander(2 * roots - 1, _NODES - 1))
    integrated = chebyshev.chebint(series / roots, lbnd=-1)

    def integral(at: Array) -> Array:
        return chebyshev.chebvander(2 * at - 1, _NODES) @ integrated

    once, dense = integral(roots), np.linspace(0, 1, 8 * _INTERVALS)
    basis = splines.along(_BREAKS, _PIECES, np.eye(_INTERVALS + 3), 1, dense)
    spline = np.linalg.lstsq(basis.T, integral(dense))[0]
    return once, once @ once, np.vstack([spline, spline @ once]).T


def growth(c: Mapping[str, Array], a: Array) -> tuple[Array, Array]:
    """g = D / a, which starts at 1, and the growth rate f = d ln D / d ln a: each (n, len(a))."""
    once, twice, to_splines = _operators()
    second = solve_growth(c, _SCALE_FACTORS, once, twice)
    coefficients = (second @ to_splines).reshape(len(second), 2, -1)
    changes = splines.along(_BREAKS, _PIECES, coefficients, 2, xp.sqrt(a))
    g = 1 + changes[:, 1]
    return g, 1 + changes[:, 0] / g
