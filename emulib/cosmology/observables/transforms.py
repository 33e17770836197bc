"""What a survey measures, as a matrix on C_ell: multipoles, bands, angles, COSEBIs, band powers."""

from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre
from scipy.interpolate import BSpline, make_interp_spline
from scipy.linalg import null_space
from scipy.special import j0, j1, jv, roots_legendre

from emulib.arrays import Array
from emulib.cosmology.integral import NEIGHBOURS, Transform
from emulib.cosmology.theory.fftlog import fade, hankel_weights
from emulib.errors import SettingError

ARCMINUTE = np.pi / 180 / 60
_DEGREE = 5
_STEP_IN_WIGGLES, _STEP_AFTER, _LAST_WIGGLE = 0.07, 0.2, 2000
"""The steps of the nodes in ln ell, and where the baryon wiggles of any survey have ended."""
_STEP_IN_THETA = 0.05
"""In ln theta. It resolves the baryon peak of w."""
_LAST_PHASE = 1000
"""The last ell theta of a transform."""
_LAST_SUMMED = 2000


class Statistic(NamedTuple):
    """The tracers that are paired, and the indices of the Wigner d function of their angle."""

    first: str
    second: str
    m: int
    n: int

    def spin_factor(self, ell: Array) -> Array:
        """What the shear and the CMB's convergence have beside Limber's integral."""
        convergence = ell * (ell + 1) / (ell + 0.5) ** 2
        shear = np.sqrt(np.maximum(convergence * (ell + 2) * (ell - 1), 0)) / (ell + 0.5)
        return shear ** self[:2].count("sources") * convergence ** self[:2].count("cmb")


HARMONIC = {
    "shear": Statistic("sources", "sources", 2, 2),
    "galaxy_shear": Statistic("lenses", "sources", 2, 0),
    "galaxy": Statistic("lenses", "lenses", 0, 0),
    "cmb_shear": Statistic("cmb", "sources", 2, 0),
    "cmb_galaxy": Statistic("cmb", "lenses", 0, 0),
    "cmb": Statistic("cmb", "cmb", 0, 0),
}
REAL = {
    "xi_plus": HARMONIC["shear"],
    "xi_minus": Statistic("sources", "sources", 2, -2),
    "gamma_t": HARMONIC["galaxy_shear"],
    "w": HARMONIC["galaxy"],
    "cmb_gamma_t": HARMONIC["cmb_shear"],
    "cmb_w": HARMONIC["cmb_galaxy"],
    "cmb_xi": HARMONIC["cmb"],
}
STATISTICS = HARMONIC | REAL | dict.fromkeys(["shear_b", "cosebis"], HARMONIC["shear"])
_INDICES = [(2, 2), (2, -2), (2, 0), (0, 0)]
Transforms = dict[str, Transform]


def among(statistics: dict[str, Statistic], tracers: Collection[str]) -> dict[str, Statistic]:
    """Those statistics that need no other tracers than these."""
    return {name: own for name, own in statistics.items() if {*own[:2]} <= {*tracers}}


def nodes(last: float = 0, least_angle: float = np.inf) -> Array:
    """Multipoles between which a spline holds any C_ell, from 1 to `last`, or as an angle needs."""
    found = [1.0]
    while (ell := found[-1]) < max(last, 20, _LAST_PHASE / (least_angle * ARCMINUTE)):
        step = _STEP_IN_WIGGLES * np.sqrt(max(1, ell / _LAST_WIGGLE))
        found.append(max(ell + 1, ell * np.exp(min(step, _STEP_AFTER))))
    return np.array(found)


def onto_nodes(weights: Array, x: Array, nodes: Array) -> Array:
    """Weights (rows, x) for f, as weights (rows, nodes), where x f is a spline in ln x."""
    spline = make_interp_spline(np.log(nodes), np.diag(nodes), _DEGREE)
    basis = BSpline.design_matrix(np.log(x), spline.t, _DEGREE, extrapolate=True)
    return (weights / x) @ basis @ spline.c


def multipoles(ell: Array, tracers: Collection[str]) -> Transforms:
    """C_ell at each multipole."""
    factors = {name: own.spin_factor(ell) for name, own in among(HARMONIC, tracers).items()}
    return {name: Transform("ell", ell, own, (own,)) for name, own in factors.items()}


def b_modes_of(transforms: Transforms) -> Transform:
    """The transform of the shear at multipoles, with E and B modes exchanged."""
    if "shear" not in transforms:
        raise SettingError("b_modes needs sources and multipoles; xi+ and xi- always hold them")
    shear = transforms["shear"]
    leakage = 0 * shear.weights if shear.b_modes is None else shear.b_modes
    return shear._replace(weights=leakage, b_modes=shear.weights)


def band_windows(edges: Array) -> tuple[Array, Array]:
    """The whole ell in bands (bands, 2), and weights (bands, ell) that count every mode alike."""
    ell = np.arange(np.ceil(edges.min()), edges.max())
    modes = (2 * ell + 1) * ((edges[:, :1] <= ell) & (ell < edges[:, 1:]))
    return ell, modes / modes.sum(axis=1, keepdims=True)


def bands(ell: Array, windows: Array, at: Array, tracers: Collection[str]) -> Transforms:
    """windows @ C_ell, in which the monopole is zero, from the nodes `at`."""
    centres, found = windows @ ell / windows.sum(axis=1), {}
    ell, windows = ell[ell >= 1], windows[:, ell >= 1]
    for name, statistic in among(HARMONIC, tracers).items():
        weights = onto_nodes(windows * statistic.spin_factor(ell), ell + 0.5, at + 0.5).T
        found[name] = Transform("ell", centres, weights, (weights,))
    return found


def annuli(edges: Array) -> tuple[Array, Array]:
    """Gauss's nodes in each bin (bins, 2), and the windows (bins, nodes) for the mean by area."""
    theta, weights = _gauss(
        edges[:, 0], edges[:, 1], 3 + int(8 * np.log(edges[:, 1] / edges[:, 0]).max())
    )
    areas = weights * np.sin(theta * ARCMINUTE)
    means = np.eye(len(edges))[:, :, None] * (areas / areas.sum(axis=1, keepdims=True))
    return theta.ravel(), means.reshape(len(edges), -1)


def _gauss(low: Array, high: Array, count: int) -> tuple[Array, Array]:
    """Gauss's nodes in ln theta along a last axis, and their weights in an integral over theta."""
    x, weights = roots_legendre(count)
    half = np.log(high / low)[..., None] / 2
    theta = np.sqrt(low * high)[..., None] * np.exp(half * x)
    return theta, weights * half * theta


def angles(
    theta: Array, windows: Array | None, at: Array, tracers: Collection[str], flat: bool = False
) -> Transforms:
    """windows @ xi(theta), for angles in arcminutes, on the sphere or on a `flat` sky."""
    windows = np.eye(len(theta)) if windows is None else windows
    centres, found = windows @ theta / windows.sum(axis=1), {}
    near = np.outer(NEIGHBOURS[1:], centres)
    correlation = _correlations(np.append(theta, near), at, flat)
    for name, statistic in among(REAL, tracers).items():
        weights = correlation(statistic, windows, theta)
        references = weights, *(correlation(statistic, np.eye(len(own)), own) for own in near)
        b_modes = weights * statistic.n / 2 if statistic.n else None
        found[name] = Transform("theta", centres, weights, references, b_modes)
    return found


def cosebis(count: int, limits: Array, at: Array) -> Transforms:
    """The first logarithmic COSEBIs of Schneider, Eifler and Krause 2010 (A&A 520, A116).

    E_n is the integral of theta T_n xi+ for E modes alone, in square radians. T_n is a polynomial
    in ln theta, of degree n + 1. It is orthogonal to theta, to theta^3 and to each T before it, and
    its mean square is 1.
    """
    theta, weights = _gauss(limits[0], limits[1], 200)
    root = np.sqrt(weights / weights.sum())
    x = 2 * np.log(theta / limits[0]) / np.log(limits[1] / limits[0]) - 1
    basis, triangle = np.linalg.qr(root[:, None] * legendre.legvander(x, count + 1))
    basis *= np.sign(np.diag(triangle))
    known = root * (theta / limits[1]) ** np.array([[1], [3]])
    for terms in range(3, count + 3):
        series = null_space(known @ basis[:, :terms], rcond=0)[:, -1]
        known = np.vstack([known, basis[:, :terms] @ series * np.sign(series[-1])])
    filters = known[2:] / root * weights * theta * ARCMINUTE**2
    found = _correlations(theta, at, flat=True)(REAL["xi_plus"], filters, theta)
    # Each mode has about the noise of the first, so an error is compared with that.
    first = np.repeat(found[:, :1], count, axis=1)
    return {"cosebis": Transform("mode", np.arange(1.0, count + 1), found, (first,))}


def band_powers(
    edges: Array, limits: Array, apodisation: float, at: Array, tracers: Collection[str]
) -> Transforms:
    """The mean of ell^2 C_ell over ln ell in bands, as estimated from a limited range of angles.

    They are KiDS's, from Joachimi et al. 2021 (arXiv:2007.01844). Each end of the range is a Hann
    window, of the width `apodisation` in ln theta.
    """
    low, high = limits * np.exp([-apodisation / 2, apodisation / 2])
    phase = edges.max() * high * ARCMINUTE
    theta, weights = _gauss(low, high, 1000 + int(min(2 * phase, 1e4)))
    inside = np.log(np.minimum(theta / low, high / theta)) / (apodisation or 1e-30)
    weights = weights * np.sin(np.pi / 2 * np.minimum(inside, 1)) ** 2 / theta
    weights = 2 * np.pi * weights / np.log(edges[:, 1:] / edges[:, :1])
    correlation, found = _correlations(theta, at, flat=True), {}
    for name, statistic in among(HARMONIC, tracers).items():
        parts = [
            correlation(own, weights * bessel_integrals(own, edges, theta * ARCMINUTE), theta)
            for own in REAL.values()
            if own[:2] == statistic[:2]
        ]
        mean = np.mean(parts, axis=0)
        b_modes = mean - parts[1] if statistic.n else None
        found[name] = Transform("ell", np.sqrt(edges.prod(axis=1)), mean, (mean,), b_modes)
    return found


def bessel_integrals(statistic: Statistic, edges: Array, factors: Array) -> Array:
    """The integrals of x J_(m - n)(x) over bins (bins, 2) times each factor: (bins, factors)."""
    x, order = edges[:, :, None] * factors, statistic.m - statistic.n
    if order == 4:
        integral = (x - 8 / x) * j1(x) - 8 * jv(2, x)
    else:
        integral = -x * j1(x) - 2 * j0(x) if order else x * j1(x)
    return integral[:, 1] - integral[:, 0]


def _correlations(span: Array, at: Array, flat: bool) -> Callable[..., Array]:
    """A function of a statistic, filters (rows, theta) and angles in `span`: weights (at, rows).

    On the sphere, xi is the sum from ell = 1 of (2 ell + 1) C_ell d^ell_mn(theta) / 4 pi. That
    hands over smoothly to an integral, in which d is Hilb's asymptotic form,
    (theta / sin theta)^(1/2) J_(m - n)((ell + 1/2) theta). A flat sky has the integral alone, with
    ell for ell + 1/2.
    """
    steps = np.arange(-3, np.log(span.max() / span.min()) / _STEP_IN_THETA + 3)
    radians = span.min() * np.exp(_STEP_IN_THETA * steps) * ARCMINUTE
    ell, offset, known = np.arange(1.0, _LAST_SUMMED), 0.0 if flat else 0.5, {}
    wigner = {} if flat else dict(zip(_INDICES, _wigner(radians, len(ell)), strict=True))

    def at_radians(statistic: Statistic) -> Array:
        def factor(x: Array) -> Array:
            share = 1.0 if flat else 1 - fade(x, _LAST_SUMMED)
            return share * statistic.spin_factor(x - offset) / (2 * np.pi)

        x = at + offset
        integral = hankel_weights(x, radians, statistic.m - statistic.n, factor, _DEGREE) * x
        if flat:
            return integral
        terms = (2 * ell + 1) / (4 * np.pi) * fade(ell + 0.5, _LAST_SUMMED)
        summed = onto_nodes(
            wigner[statistic[2:]] * terms * statistic.spin_factor(ell), ell + 0.5, x
        )
        return summed + np.sqrt(radians / np.sin(radians))[:, None] * integral

    def weights(statistic: Statistic, filters: Array, theta: Array) -> Array:
        if statistic not in known:
            known[statistic] = at_radians(statistic)
        return (onto_nodes(filters, theta * ARCMINUTE, radians) @ known[statistic]).T

    return weights


def _wigner(radians: Array, last: int) -> Array:
    """d^ell_mn for `_INDICES`, (4, angles, ell), from ell = 1, by the three-term recurrence."""
    m, n = np.transpose(_INDICES)[:, :, None]
    x, ells = np.cos(radians), np.arange(last + 1.0)[:, None, None]
    roots = np.sqrt(np.abs((ells**2 - m**2) * (ells**2 - n**2)))
    d = np.zeros((last + 1, len(_INDICES), len(radians)))
    d[1, 3] = x
    d[2, :2] = np.cos(radians / 2) ** 4, np.sin(radians / 2) ** 4
    d[2, 2:] = np.sqrt(3 / 8) * np.sin(radians) ** 2, 1.5 * x**2 - 0.5
    for ell in range(2, last):
        rising = (2 * ell + 1) * (ell * (ell + 1) * x - m * n) * d[ell]
        d[ell + 1] = (rising - (ell + 1) * roots[ell] * d[ell - 1]) / (ell * roots[ell + 1])
    return np.moveaxis(d[1:], 0, -1)
