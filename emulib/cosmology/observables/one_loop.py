"""The one-loop spectra of the TATT model of alignments (Blazek et al. 2019, arXiv:1708.09247).

Each is an integral over q of a kernel times P(q) P(|k - q|), or times P(q) P(k), with the linear P.
The nodes are fixed, so the kernels are tabulated once, and a cosmology costs one weighted sum.
"""

import functools

import numpy as np
from numpy.polynomial import legendre
from scipy.interpolate import CubicSpline

from emulib.arrays import Array
from emulib.cosmology.observables.line_of_sight import wavenumbers
from emulib.jit import splines
from emulib.jit.namespace import xp

Q = wavenumbers(0.4)
"""Where the linear spectrum is needed, in 1/Mpc."""
_ASKED = slice(*np.searchsorted(Q, [1e-3, 300]))
K = Q[_ASKED]
"""Where the results are given."""
_COSINES, _SHARPNESS = 8, 5
"""With these, the spectra are within about 0.1% of FAST-PT's up to k = 2/Mpc."""
_PAIRS = [(0, 1), (0, 2), (1, 1), (1, 2), (2, 2), (3, 3)]
"""Which two of `_operators` each spectrum correlates."""


def _operators(first: Array, second: Array) -> Array:
    """For two wavevectors (3, ...): the kernels of delta; of delta s and s s in E; of delta s in B.

    Their sum lies along the first axis, and the line of sight along the last.
    """
    a, b = np.linalg.norm(first, axis=0), np.linalg.norm(second, axis=0)
    u, v = first / a, second / b
    mu = (u * v).sum(axis=0)

    def shear(u: Array, v: Array) -> Array:
        return np.array([u[0] * v[0] - u[1] * v[1], u[0] * v[1] + u[1] * v[0]])

    weighted = (shear(u, u) + shear(v, v)) / 2
    torqued = mu * shear(u, v) - 2 / 3 * weighted
    density = 5 / 7 + mu / 2 * (a / b + b / a) + 2 / 7 * mu**2
    return np.array([density, weighted[0], torqued[0], weighted[1]])


def _wavevectors(ratios: Array, cosines: int) -> tuple[Array, Array, Array]:
    """k and q in units of |k|, (3, *ratios, cosines, azimuths), and the weights of the cosines."""
    mu, weights = legendre.leggauss(cosines)
    azimuth, sine = np.pi * (np.arange(3) + 0.5) / 3, np.sqrt(1 - mu**2)[:, None]
    parts = np.broadcast_arrays(mu[:, None], sine * np.cos(azimuth), sine * np.sin(azimuth))
    q = ratios[..., None, None] * np.array(parts)[:, None, None]
    return np.eye(3)[0].reshape(3, 1, 1, 1, 1), q, weights / 2


@functools.cache
def _tables() -> tuple[Array, Array, Array]:
    """ln |k - q|, (1, k q mu); and the weights, (k, q mu, 6) and (q, 2 k), of the two forms."""
    places = np.arange(len(Q))
    ratios, volume = (
        Q / K[:, None],
        Q**3 * CubicSpline(places, np.log(Q))(places, 1) / (2 * np.pi**2),
    )
    k, q, weights = _wavevectors(ratios, _COSINES)
    kernels, rest = _operators(q, k - q), np.linalg.norm(k - q, axis=0)[..., 0]
    # The integrand is symmetric in q and k - q, so a smooth switch leaves out the peak at q = k.
    weights = 4 * weights * volume[:, None] / (1 + (ratios[..., None] / rest) ** _SHARPNESS)
    products = np.stack([(kernels[a] * kernels[b]).mean(-1) * weights for a, b in _PAIRS], axis=-1)
    ln_rest = np.clip(np.log(rest * K[:, None, None]), *np.log(Q[[0, -1]]))

    def third_order(ratios: Array) -> Array:
        k, q, weights = _wavevectors(ratios, 32)
        return 4 * (_operators(k, -q)[0] * _operators(q, k - q)[1:3]).mean(-1) @ weights

    # The limit of large q only renormalises the linear alignment, so it is taken out.
    single = (third_order(np.minimum(ratios, 1e4)) - third_order(np.full((1, 1), 1e4))) * volume
    return ln_rest.reshape(1, -1), products.reshape(len(K), -1, 6), single.reshape(-1, len(Q)).T


def one_loop(power: Array) -> Array:
    """From the linear P at `Q`, (n, Q), six spectra at `K`, (n, 6, K).

    They are the density with delta s and with s s; in E modes, delta s with itself, with s s, and
    s s with itself; and in B modes, delta s with itself. There, s s is a third of delta s.
    """
    ln_rest, products, single = _tables()
    rest = xp.exp(splines.cubic(np.log(Q), xp.log(power), 1, ln_rest))
    both = rest.reshape(len(power), len(K), len(Q), -1) * power[:, None, :, None]
    found = (both.reshape(len(power), len(K), 1, -1) @ products)[:, :, 0].transpose(0, 2, 1)
    third = (power @ single).reshape(len(power), 2, -1) * power[:, None, _ASKED]
    return xp.concatenate([found[:, :2] + third, found[:, 2:]], axis=1)
