"""From Limber's integral at some multipoles to what a survey measures, which is linear in it."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import attrs
import numpy as np
from numpy.polynomial import legendre
from scipy.interpolate import BSpline, make_interp_spline

from emulib.cosmology.integral import NEIGHBOURS
from emulib.cosmology.theory.fftlog import fade, hankel_weights
from emulib.numerics.arrays import Array

ARCMINUTE = np.pi / 180 / 60
_DEGREE = 5
_STEP_IN_WIGGLES, _STEP_AFTER, _LAST_WIGGLE = 0.07, 0.2, 2000
"""The steps of the nodes in ln ell, and where the baryon wiggles of any survey have ended."""
_LAST_PHASE = 1000
"""The last ell theta of a transform."""
_LAST_SUMMED = 2000


class Statistic(NamedTuple):
    """The galaxies that are paired, and the indices of the Wigner d function of their angle."""

    first: str
    second: str
    m: int
    n: int

    def spin_factor(self, ell: Array) -> Array:
        """What each shear in the pair has beside a convergence in Limber's approximation."""
        square = (ell + 2) * (ell + 1) * ell * (ell - 1) / (ell + 0.5) ** 4
        return np.maximum(square, 0) ** ((self.first, self.second).count("sources") / 2)


HARMONIC = {
    "shear": Statistic("sources", "sources", 2, 2),
    "galaxy_shear": Statistic("lenses", "sources", 2, 0),
    "galaxy": Statistic("lenses", "lenses", 0, 0),
}
REAL = {
    "xi_plus": HARMONIC["shear"],
    "xi_minus": Statistic("sources", "sources", 2, -2),
    "gamma_t": HARMONIC["galaxy_shear"],
    "w": HARMONIC["galaxy"],
}
STATISTICS = HARMONIC | REAL


@attrs.frozen(eq=False)
class Scales:
    """Some multipoles or angles, by the `name` ell or theta, or bins of them with these `centres`.

    The integral is needed at `ell`. Each statistic has `weights`, (ell, centres), or (ell,) where
    the two are the same. Angles also have them for each of the `NEIGHBOURS`, side by side.
    """

    name: str
    centres: Array
    ell: Array
    weights: Mapping[str, Array]
    neighbours: Mapping[str, Array] = attrs.field(factory=dict)


def nodes(last: float) -> Array:
    """Multipoles from 1 to past `last`, between which a spline holds any C_ell."""
    found = [1.0]
    while found[-1] < max(last, 20):
        ell = found[-1]
        step = np.clip(
            _STEP_IN_WIGGLES * np.sqrt(ell / _LAST_WIGGLE), _STEP_IN_WIGGLES, _STEP_AFTER
        )
        found.append(max(ell + 1, ell * np.exp(step)))
    return np.array(found)


def onto_nodes(weights: Array, ell: Array, nodes: Array) -> Array:
    """Weights (rows, ell) for a smooth spectrum, as weights (rows, nodes)."""
    spline = make_interp_spline(np.log(nodes + 0.5), np.diag(nodes + 0.5), _DEGREE)
    basis = BSpline.design_matrix(np.log(ell + 0.5), spline.t, _DEGREE, extrapolate=True)
    return (weights / (ell + 0.5)) @ basis @ spline.c


def multipoles(ell: Array) -> Scales:
    """C_ell at each multipole."""
    return Scales("ell", ell, ell, {name: s.spin_factor(ell) for name, s in HARMONIC.items()})


def band_windows(edges: Array) -> tuple[Array, Array]:
    """The whole ell in bands (bands, 2), and weights (bands, ell) that count every mode alike."""
    ell = np.arange(np.ceil(edges.min()), edges.max())
    modes = (2 * ell + 1) * ((edges[:, :1] <= ell) & (ell < edges[:, 1:]))
    return ell, modes / modes.sum(axis=1, keepdims=True)


def bands(ell: Array, windows: Array) -> Scales:
    """windows @ C_ell, in which the monopole is zero."""
    centres = windows @ ell / windows.sum(axis=1)
    ell, windows, at = ell[ell >= 1], windows[:, ell >= 1], nodes(ell.max())
    weights = {n: onto_nodes(windows * s.spin_factor(ell), ell, at).T for n, s in HARMONIC.items()}
    return Scales("ell", centres, at, weights)


def flat_angles(theta: Array) -> Scales:
    """xi+ and xi- as integrals of ell C_ell J_n(ell theta) / 2 pi, at angles in arcminutes."""
    radians = np.outer(NEIGHBOURS, theta).ravel() * ARCMINUTE
    at = nodes(_LAST_PHASE / radians.min())
    near = {n: _hankel(REAL[n], radians, at, 0.0, np.ones_like).T for n in ("xi_plus", "xi_minus")}
    return Scales("theta", theta, at, {n: w[:, : len(theta)] for n, w in near.items()}, near)


def angles(theta: Array, windows: Array | None = None) -> Scales:
    """Sums over the sphere at angles in arcminutes, or their means over annuli, (bins, 2)."""
    if theta.ndim == 1:
        samples, means = theta, np.eye(len(theta)) if windows is None else windows
        centres = means @ theta / means.sum(axis=1)
    else:
        low, high = theta.T
        centres = 2 / 3 * (high**3 - low**3) / (high**2 - low**2)
        samples, means = _annuli(theta)
    radians = np.append(samples, np.outer(NEIGHBOURS[1:], centres)) * ARCMINUTE
    at = nodes(_LAST_PHASE / radians.min())
    weights, near = {}, {}
    for name, rows in _over_the_sphere(radians, at).items():
        weights[name] = (means @ rows[: len(samples)]).T
        near[name] = np.hstack([weights[name], rows[len(samples) :].T])
    return Scales("theta", centres, at, weights, near)


def _annuli(edges: Array) -> tuple[Array, Array]:
    """Gauss's nodes in each bin, and the matrix that takes the mean by area."""
    start, width = np.log(edges[:, :1]), np.log(edges[:, 1:] / edges[:, :1])
    x, weights = legendre.leggauss(3 + int(8 * width.max()))
    theta = np.exp(start + width * (x + 1) / 2)
    areas = weights * theta * np.sin(theta * ARCMINUTE)
    means = np.eye(len(edges))[:, :, None] * (areas / areas.sum(axis=1, keepdims=True))
    return theta.ravel(), means.reshape(len(edges), -1)


def _hankel(
    statistic: Statistic, radians: Array, at: Array, offset: float, share: Callable[..., Array]
) -> Array:
    """Weights (angles, at) for the integral over x = ell + offset of x C_ell J(x theta) / 2 pi."""

    def factor(x: Array) -> Array:
        return share(x) * statistic.spin_factor(x - offset) / (2 * np.pi)

    order = statistic.m - statistic.n
    return hankel_weights(at + offset, radians, order, factor, _DEGREE) * (at + offset)


def _over_the_sphere(radians: Array, at: Array) -> dict[str, Array]:
    """Weights (angles, at) for the sum from ell = 1 of (2 ell + 1) C_ell d^ell_mn(theta) / 4 pi.

    The sum hands over smoothly to an integral, in which d is Hilb's asymptotic form:
    (theta / sin theta)^(1/2) J_(m - n)((ell + 1/2) theta).
    """
    ell = np.arange(1.0, _LAST_SUMMED)
    summed = (2 * ell + 1) / (4 * np.pi) * fade(ell + 0.5, _LAST_SUMMED)
    found = {}
    for (name, statistic), d in zip(REAL.items(), _wigner(radians, len(ell)), strict=True):
        low = onto_nodes(d * summed * statistic.spin_factor(ell), ell, at)
        high = _hankel(statistic, radians, at, 0.5, lambda x: 1 - fade(x, _LAST_SUMMED))
        found[name] = low + np.sqrt(radians / np.sin(radians))[:, None] * high
    return found


def _wigner(radians: Array, last: int) -> Array:
    """d^ell_mn for each of `REAL`, (4, angles, ell), from ell = 1, by the three-term recurrence."""
    m, n = np.array([(statistic.m, statistic.n) for statistic in REAL.values()]).T[:, :, None]
    x, ells = np.cos(radians), np.arange(last + 1.0)[:, None, None]
    roots = np.sqrt(np.abs((ells**2 - m**2) * (ells**2 - n**2)))
    d = np.zeros((last + 1, len(REAL), len(radians)))
    d[1, 3] = x
    d[2, :2] = np.cos(radians / 2) ** 4, np.sin(radians / 2) ** 4
    d[2, 2:] = np.sqrt(3 / 8) * np.sin(radians) ** 2, 1.5 * x**2 - 0.5
    for ell in range(2, last):
        rising = (2 * ell + 1) * (ell * (ell + 1) * x - m * n) * d[ell]
        d[ell + 1] = (rising - (ell + 1) * roots[ell] * d[ell - 1]) / (ell * roots[ell + 1])
    return np.moveaxis(d[1:], 0, -1)
