"""Quick approximate linear theory for a flat universe, for an emulator's inputs and its tails.

A cosmology `c` maps names to flat arrays of length n or 1, and k is in 1/Mpc. Stored models were
trained on these very numbers, so they may never change.
"""

import functools
import math
from collections.abc import Mapping

import numpy as np
from numpy.polynomial import chebyshev

from emulib.arrays import Array
from emulib.cosmology.parameters import NAMES, convert, derivations, with_words
from emulib.cosmology.theory.background import HUBBLE_DISTANCE
from emulib.cosmology.theory.growth import solve_growth
from emulib.data.space import ParameterSpace
from emulib.jit.namespace import xp

NEEDED = ("ommh2", "ombh2", "h", "ns", "w0", "wa", "mnu", "nnu", "nrun")
_GROWTH_NODES, _LEAN_GROWTH_NODES = 24, 12
_WINDOW, _LEAN_WINDOW = (0.01, 20, 48), (0.05, 12, 20)
"""The first and last k R of a variance, and the number of nodes."""
_FIRST_LN_A = np.log(1e-3)
PIVOT = 0.05
"""In 1/Mpc: where `As` and `ns` are defined."""


def flat(c: Mapping[str, Array]) -> dict[str, Array]:
    """The cosmology with dark energy in the place of any curvature."""
    return {name: column for name, column in c.items() if name != "omk"}


@functools.cache
def _collocation(nodes: int) -> tuple[Array, Array, Array]:
    """Scale factors at Chebyshev nodes in ln a, and two matrices for values there.

    One gives their Chebyshev series, and the other their integrals from the first node.
    """
    x = chebyshev.chebpts2(nodes)
    series = np.linalg.inv(chebyshev.chebvander(x, nodes - 1))
    integrated = chebyshev.chebint(series, lbnd=-1, scl=-_FIRST_LN_A / 2)
    return np.exp(_FIRST_LN_A * (1 - x) / 2), series, chebyshev.chebvander(x, nodes) @ integrated


def growth(c: Mapping[str, Array], z: Array, lean: bool = False) -> tuple[Array, Array]:
    """The growth factor D, which equals a at early times, and the growth rate f; each (n, len(z)).

    It takes the universe as flat, and starts at z = 999. `lean` solves it on half the nodes.
    """
    nodes = _LEAN_GROWTH_NODES if lean else _GROWTH_NODES
    a, series, integral = _collocation(nodes)
    first = solve_growth(flat(c), a, integral, integral @ integral) @ integral.T
    place = xp.maximum(1 + 2 * xp.log(1 + z) / _FIRST_LN_A, -1.0)
    at_z = (_chebyshev(place, nodes) @ series).T
    g = 1 + first @ integral.T @ at_z
    return g / (1 + z), 1 + first @ at_z / g


def _chebyshev(x: Array, count: int) -> Array:
    """The polynomials T_j(x), (len(x), count), from T_(m + j) = 2 T_m T_j - T_(m - j)."""
    known = xp.stack([np.ones(len(x)), x], axis=1)
    while known.shape[1] < count:
        more = 2 * known[:, -1:] * known[:, 1:] - known[:, -2::-1]
        known = xp.concatenate([known, more], axis=1)
    return known[:, :count]


def log_no_wiggle(c: Mapping[str, Array], k: Array) -> Array:
    """ln of P / (As D^2) in Mpc^3, (n, m), without baryon wiggles, at k (m,) or (n, m).

    It is equations 26 to 31 of Eisenstein and Hu (1998).
    """
    ommh2, ombh2 = c["ommh2"][:, None], c["ombh2"][:, None]
    ns, nrun, nnu = c["ns"][:, None], c["nrun"][:, None], c["nnu"][:, None]
    baryons = ombh2 / ommh2
    horizon = 44.5 * xp.log(9.83 / ommh2) / xp.sqrt(1 + 10 * ombh2**0.75)
    alpha = 1 - 0.328 * xp.log(431 * ommh2) * baryons + 0.38 * xp.log(22.3 * ommh2) * baryons**2
    # More radiation delays equality.
    radiation = xp.sqrt((1 + 0.2271 * nnu) / (1 + 0.2271 * 3))
    gamma = alpha + (1 - alpha) / (1 + xp.square(xp.square(0.43 * horizon * k)))
    q = (2.7255 / 2.7) ** 2 * radiation / ommh2 * k / gamma
    logarithm = xp.log(2 * math.e + 1.8 * q)
    transfer = logarithm / (logarithm + (14.2 + 731 / (1 + 62.5 * q)) * q * q)
    ln_k = xp.log(k) - math.log(PIVOT)
    poisson = 2 * np.pi**2 * PIVOT * (0.4 * HUBBLE_DISTANCE**2 / ommh2) ** 2
    return xp.log(poisson * transfer**2) + (ns + 0.5 * nrun * ln_k) * ln_k


@functools.cache
def top_hat(first: float, last: float, count: int) -> tuple[Array, Array]:
    """Nodes in x = k R, and their weights in the integral of x^3 W(x)^2 / 2 pi^2 over ln x."""
    x = np.geomspace(first, last, count)
    window = 3 * (np.sin(x) - x * np.cos(x)) / x**3
    return x, x**3 * window**2 * np.log(x[1] / x[0]) / (2 * np.pi**2)


def variance(c: Mapping[str, Array], radius: Array, lean: bool = False) -> Array:
    """sigma^2 / (As D^2) in spheres of `radius` Mpc, (n,). `lean` takes fewer nodes."""
    x, weights = top_hat(*(_LEAN_WINDOW if lean else _WINDOW))
    return (xp.exp(log_no_wiggle(c, x / radius[:, None])) @ weights[:, None])[:, 0] / radius**3


def cosmologies(space: ParameterSpace, points: Array) -> dict[str, Array]:
    """Every spelling that follows from a space's cosmological parameters, as flat arrays."""
    columns = {name: column for name, column in space.columns(points).items() if name in NAMES}
    held = {name: np.array([v]) for name, v in columns.items() if isinstance(v, float)}
    return convert(**with_words(space, columns | held))


def has_linear_theory(space: ParameterSpace) -> bool:
    """Whether a space sets all that linear theory needs."""
    known = derivations([*space.ranges, *space.fixed])
    return all(name in known for name in NEEDED) and ("As" in known or "sigma8" in known)
