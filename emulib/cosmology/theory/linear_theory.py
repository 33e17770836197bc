"""Quick approximate linear theory for a flat universe. It shapes an emulator's inputs and its tails.

Parameters are flat arrays of one length, n, and k is in 1/Mpc.
"""

import functools
import math
from collections.abc import Mapping

import numpy as np
from numpy.polynomial import chebyshev

from emulib.cosmology.parameters import NAMES, convert, derivations
from emulib.cosmology.theory.background import HUBBLE_DISTANCE
from emulib.data.space import ParameterSpace
from emulib.numerics.arrays import Array

NEEDED = ("ommh2", "ombh2", "h", "ns", "w0", "wa", "mnu", "nnu", "nrun")
_NODES = 24
_FIRST_LN_A = np.log(1e-3)
_PIVOT = 0.05


def matter_fraction(c: Mapping[str, Array], a: Array) -> Array:
    """Omega_m(a), (n, len(a)), with the dark energy w = w0 + wa (1 - a) and no radiation."""
    Omega_m, w0, wa = (c[name][:, None] for name in ("Omega_m", "w0", "wa"))
    return Omega_m / (
        Omega_m + (1 - Omega_m) * np.exp(-3 * (w0 + wa) * np.log(a) - 3 * wa * (1 - a))
    )


@functools.cache
def _collocation() -> tuple[Array, Array, Array]:
    """Scale factors at Chebyshev nodes in ln a; and from values there, series and integrals from the start."""
    x = chebyshev.chebpts2(_NODES)
    series = np.linalg.inv(chebyshev.chebvander(x, _NODES - 1))
    integral = chebyshev.chebvander(x, _NODES) @ chebyshev.chebint(
        series, lbnd=-1, scl=-_FIRST_LN_A / 2
    )
    return np.exp(_FIRST_LN_A * (1 - x) / 2), series, integral


def growth(c: Mapping[str, Array], z: Array) -> tuple[Array, Array]:
    """The growth factor D, which equals a at early times, and the growth rate f; each (n, len(z)).

    With g = D / a and derivatives in ln a: g'' + (4 + H'/H) g' + (3 + H'/H - 3 Omega_m / 2) g = 0.
    """
    a, series, integral = _collocation()
    Omega_m = matter_fraction(c, a)
    hubble_slope = -1.5 * (1 + (c["w0"][:, None] + c["wa"][:, None] * (1 - a)) * (1 - Omega_m))
    drag, pull = (4 + hubble_slope)[:, :, None], (3 + hubble_slope - 1.5 * Omega_m)[:, :, None]
    second = np.linalg.solve(
        np.eye(_NODES) + drag * integral + pull * (integral @ integral), -pull
    )[:, :, 0]
    angle = np.arccos(np.clip(1 + 2 * np.log1p(z) / _FIRST_LN_A, -1, 1))
    at_z = (np.cos(np.outer(angle, np.arange(_NODES))) @ series).T
    first = second @ integral.T
    g = 1 + first @ integral.T @ at_z
    return g / (1 + z), 1 + first @ at_z / g


def log_no_wiggle(c: Mapping[str, Array], k: Array) -> Array:
    """ln of P / (As D^2), in Mpc^3, without baryon wiggles (Eisenstein and Hu 1998, equations 26 to 31).

    `k` is (m,) or (n, m), and the result (n, m).
    """
    ommh2, ombh2, ns, nrun, nnu = (
        c[name][:, None] for name in ("ommh2", "ombh2", "ns", "nrun", "nnu")
    )
    baryons = ombh2 / ommh2
    horizon = 44.5 * np.log(9.83 / ommh2) / np.sqrt(1 + 10 * ombh2**0.75)
    alpha = 1 - 0.328 * np.log(431 * ommh2) * baryons + 0.38 * np.log(22.3 * ommh2) * baryons**2
    # More radiation delays equality.
    radiation = np.sqrt((1 + 0.2271 * nnu) / (1 + 0.2271 * 3))
    gamma_h = ommh2 * (alpha + (1 - alpha) / (1 + np.square(np.square(0.43 * k * horizon))))
    q = k * (2.7255 / 2.7) ** 2 * radiation / gamma_h
    logarithm = np.log(2 * math.e + 1.8 * q)
    transfer = logarithm / (logarithm + (14.2 + 731 / (1 + 62.5 * q)) * q * q)
    ln_k = np.log(k / _PIVOT)
    poisson = 2 * np.pi**2 * _PIVOT * (0.4 * HUBBLE_DISTANCE**2 / ommh2) ** 2
    return np.log(poisson * transfer**2) + (ns + 0.5 * nrun * ln_k) * ln_k


@functools.cache
def _top_hat() -> tuple[Array, Array]:
    """Nodes in x = k R, and their weights in the integral of x^3 W(x)^2 / 2 pi^2 over ln x."""
    x = np.geomspace(0.01, 20, 48)
    window = 3 * (np.sin(x) - x * np.cos(x)) / x**3
    return x, x**3 * window**2 * np.log(x[1] / x[0]) / (2 * np.pi**2)


def variance(c: Mapping[str, Array], radius: Array) -> Array:
    """sigma^2 / (As D^2) in spheres of `radius` Mpc, (n,)."""
    x, weights = _top_hat()
    return np.exp(log_no_wiggle(c, x / radius[:, None])) @ weights / radius**3


def cosmologies(space: ParameterSpace, points: Array) -> dict[str, Array]:
    """Every spelling that follows from a space's cosmological parameters, as flat arrays."""
    columns = space.columns(points)
    return convert(
        **{name: np.broadcast_to(columns[name], len(points)) for name in columns if name in NAMES}
    )


def has_linear_theory(space: ParameterSpace) -> bool:
    """Whether a space sets all that linear theory needs."""
    known = derivations([*space.ranges, *space.fixed])
    return all(name in known for name in NEEDED) and ("As" in known or "sigma8" in known)
