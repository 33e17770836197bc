"""The expansion, with photons, neutrinos, curvature and dark energy of w = w0 + wa (1 - a).

A cosmology `c` maps the names in `NEEDED` to flat arrays of length n or 1, and may have `omk` and
`mass_split`. The photons are at 2.7255 K, and the neutrinos are counted as CAMB counts them.
"""

import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev, laguerre

from emulib.arrays import Array
from emulib.cosmology.parameters import STANDARD, has_three_masses, mass_gap, neutrino_density
from emulib.jit import splines
from emulib.jit.namespace import xp

NEEDED = ("h", "ommh2", "mnu", "nnu", "w0", "wa")
HUBBLE_DISTANCE = 2997.92458
"""c / (100 km/s/Mpc), in Mpc."""
PHOTONS = 2.473e-5
"""Omega_gamma h^2."""
PER_NEUTRINO = 7 / 8 * (4 / 11) ** (4 / 3) * PHOTONS
_NO_MASS = 1e-18
"""Keeps derivatives finite for massless neutrinos. Single precision can still hold its square."""
_MOMENTA, _NODES, _DISTANCES, _TERMS_OF_SINH = 6, 48, 128, 11


def one_row(values: Mapping[str, Any]) -> dict[str, Any]:
    """A cosmology of plain numbers and words, as the functions here take it."""
    return {name: v if isinstance(v, str) else np.atleast_1d(v) for name, v in values.items()}


@functools.cache
def _momenta() -> tuple[Array, Array]:
    """Nodes for the Fermi-Dirac distribution, in its mean momentum, and weights that add to 1."""
    q, weights = laguerre.laggauss(_MOMENTA)
    weights = weights * q**2 / (1 + np.exp(-q))
    weights /= weights.sum()
    return q / (weights @ q), weights


def neutrino_energy(at_rest: Array, mnu: Array, gap: Array, heavy: Array, light: Array) -> Array:
    """Omega h^2 over (1 + z)^3 of one heavy neutrino and two light ones. The arguments broadcast.

    `at_rest` is their `neutrino_density`, and `gap` their `mass_gap`. `heavy` and `light` are their
    momenta, as the same kind of density.
    """
    heavy_at_rest = at_rest * (1 + 2 * gap / (mnu + _NO_MASS)) / 3
    energy = xp.sqrt(heavy_at_rest**2 + heavy**2 + _NO_MASS**2)
    return energy + xp.sqrt((at_rest - heavy_at_rest) ** 2 + light**2 + _NO_MASS**2)


def matter_and_radiation(c: Mapping[str, Any], x: Array) -> Array:
    """Their Omega h^2 at x = 1 + z, over x^3: (n, len(x))."""
    mnu, nnu, split = c["mnu"], c["nnu"], c.get("mass_split", "equal")
    at_rest = neutrino_density(mnu, nnu, split)
    # There is one heavy neutrino, and two light ones, which take any nnu that is left.
    each = xp.where(has_three_masses(mnu, split), xp.minimum(nnu, STANDARD["nnu"]), STANDARD["nnu"])
    each = xp.minimum(each / 3, nnu)
    light = xp.minimum(2 * each, nnu - each)
    q, weights = _momenta()
    masses = (column[:, None, None] for column in (at_rest, mnu, mass_gap(mnu, split)))
    momenta = (PER_NEUTRINO * number[:, None, None] * q[:, None] * x for number in (each, light))
    neutrinos = weights[None] @ neutrino_energy(*masses, *momenta)
    radiation = PHOTONS + (nnu - each - light) * PER_NEUTRINO
    return (c["ommh2"] - at_rest)[:, None] + neutrinos[:, 0] + radiation[:, None] * x


def hubble_rate(c: Mapping[str, Any], z: Array) -> Array:
    """H(z) / c in 1/Mpc, (n, len(z))."""
    x = 1 + z
    densities = matter_and_radiation(c, xp.concatenate([x, np.ones(1)]))
    h2, w0, wa = c["h"][:, None] ** 2, c["w0"][:, None], c["wa"][:, None]
    curvature = h2 * c.get("omk", np.zeros(1))[:, None]
    dark_energy = h2 - curvature - densities[:, -1:]
    dark_energy = dark_energy * xp.exp(3 * ((1 + w0 + wa) * xp.log(x) - wa * (z / x)))
    return xp.sqrt(densities[:, :-1] * x**3 + curvature * x**2 + dark_energy) / HUBBLE_DISTANCE


def hubble(c: Mapping[str, Any], z: Array) -> Array:
    """H(z) in km/s/Mpc, (n, len(z))."""
    return 100 * HUBBLE_DISTANCE * hubble_rate(c, z)


@functools.cache
def _integration() -> tuple[Array, Array, Array]:
    """Redshifts; values of u = (1 + z)^(-1/2); and the matrix from c / H to chi / (1 - u) at those.

    The integrand is smooth in u, all the way to the big bang, so it has a Chebyshev series.
    """
    x = chebyshev.chebpts1(_NODES)
    nodes = (x + 1) / 2
    series = np.linalg.inv(chebyshev.chebvander(x, _NODES - 1))
    u = (chebyshev.chebpts1(_DISTANCES) + 1) / 2
    integrals = chebyshev.chebvander(2 * u - 1, _NODES) @ chebyshev.chebint(series, lbnd=1, scl=0.5)
    return nodes**-2 - 1, u, (-2 * integrals / nodes**3).T / (1 - u)


def comoving_distance(c: Mapping[str, Any], z: Array) -> Array:
    """The radial comoving distance in Mpc, (n, len(z))."""
    redshifts, nodes, matrix = _integration()
    u = 1 / xp.sqrt(1 + z)
    means = (1 / hubble_rate(c, redshifts)) @ matrix
    return splines.cubic(nodes, means, 1, u) * (z * u * u / (1 + u))


def transverse(c: Mapping[str, Any], chi: Array) -> Array:
    """The comoving size in Mpc of one radian, at radial distances `chi`, (n, m)."""
    if "omk" not in c:
        return chi
    # sinh(y) / y, as a series in y^2, which is negative in a closed universe.
    square = (c["omk"] * (c["h"] / HUBBLE_DISTANCE) ** 2)[:, None] * chi**2
    total: Any = 0.0
    for power in range(_TERMS_OF_SINH, 0, -1):
        total = (total + 1 / math.factorial(2 * power + 1)) * square
    return chi * (1 + total)


def angular_diameter_distance(c: Mapping[str, Any], z: Array) -> Array:
    """The physical size in Mpc of one radian, (n, len(z))."""
    return transverse(c, comoving_distance(c, z)) / (1 + z)
