"""Tomographic cosmic shear in the Limber approximation (Kilbinger et al. 2017, MNRAS 472, 2126).

There are no intrinsic alignments, shear calibration or reduced-shear terms.
"""

import functools
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from emulib.cosmology.integral import NEIGHBOURS, Integral, against_neighbours
from emulib.cosmology.observable import SAME, frozen, grid
from emulib.cosmology.observables.sources import Sources, distributions
from emulib.cosmology.power.matter_power import MatterPower
from emulib.cosmology.theory.background import (
    HUBBLE_DISTANCE,
    comoving_distance,
    hubble_rate,
    one_row,
)
from emulib.cosmology.theory.fftlog import hankel_weights
from emulib.data.outputs import Axis, Output
from emulib.errors import DomainError
from emulib.numerics.arrays import Array

_K = np.concatenate(
    [
        np.geomspace(1e-4, 2e-3, 30, False),
        np.geomspace(2e-3, 1, 250, False),
        np.geomspace(1, 1e4, 120),
    ]
)
"""Where the model is asked, in 1/Mpc. It is dense in the baryon wiggles."""
_LN_K = np.log(_K)
_ELL = np.geomspace(1, 1e7, 141)
_ARCMINUTE = np.pi / 180 / 60
_SHAPE_NOISE = 1.3e-6
"""The shape noise of xi+ or xi- at 1 arcminute, in a survey such as LSST. It falls as 1 / theta.

It is 2^(1/2) sigma_e^2 / pairs^(1/2), for sigma_e = 0.26 in each component, 18,000 square degrees,
5 galaxies per square arcminute in each bin, and an annulus of 0.5 in ln theta.
"""
_FAR_ENOUGH = 30.0
"""A last k from which the allowance for the tails is generous, so that the noise may excuse it."""


def _spin_factor(ell: Array) -> Array:
    return (ell + 2) * (ell + 1) * ell * (ell - 1) / (ell + 0.5) ** 4


@attrs.frozen
class Shear(Integral):
    """What the statistics of shear share: the sources, and the integral along the line of sight."""

    z: Array = attrs.field(eq=SAME, hash=False)
    nz: Array = attrs.field(eq=SAME, hash=False)

    def __attrs_post_init__(self) -> None:
        # The labels of the one are read against those of the other, so no converter can do this.
        z, nz = distributions(self.z, self.nz)
        object.__setattr__(self, "z", frozen(z))
        object.__setattr__(self, "nz", frozen(nz))
        _ = self._sources

    @functools.cached_property
    def _sources(self) -> Sources:
        if not isinstance(self.model, MatterPower):
            return Sources(self.z, np.atleast_2d(self.nz))
        own = self.model.output("power").axes[0]
        if own.values[0] > 0 or len(own) == 1:
            raise DomainError(
                f"lensing needs the spectrum from z=0 to the sources, and {self.model.label} has "
                f"{own}"
            )
        return Sources(self.z, np.atleast_2d(self.nz), own.values[-1], self.model.trained_range)

    @property
    def bins(self) -> int:
        """The number of bins of sources."""
        return len(np.atleast_2d(self.nz))

    @property
    def _pairs(self) -> list[Axis]:
        return [Axis(name, np.arange(self.bins)) for name in ("i", "j")]

    def _background(self, cosmology: dict[str, Any], c: dict[str, Any]) -> tuple[Array, Array]:
        """The radial distances of lenses and sources in Mpc, and H / c at the lenses in 1/Mpc."""
        model, lenses, both = self.model, self._sources.z, self._sources.redshifts
        if not isinstance(model, MatterPower):
            return comoving_distance(one_row(c), both)[0], hubble_rate(one_row(c), lenses)[0]
        rate = model.hubble(lenses, **cosmology) / (100 * HUBBLE_DISTANCE)
        return model.comoving_distance(both, **cosmology), rate

    def _limber(self, ell: Array, cosmology: dict[str, Any]) -> Array:
        """The Limber integral and its error from the tails, (2, i, j, ell)."""
        z, dz = self._sources.z, self._sources.dz
        power, allowance = self.with_tails(_K, z, cosmology)
        c = self.spelled_out(cosmology, ["h", "mnu", "ommh2"])
        chi, rate = self._background(cosmology, c)
        size, efficiency = self._sources.efficiency(chi, c["omk"] * (c["h"] / HUBBLE_DISTANCE) ** 2)
        window = 1.5 * c["ommh2"] / HUBBLE_DISTANCE**2 * (1 + z) * efficiency
        weights = window[:, None] * window * dz / rate

        # Linear in ln k and ln P, and so a power law past either end of the grid.
        ln_k = np.log(ell + 0.5) - np.log(size)[:, None]
        left = np.searchsorted(_LN_K[1:-1], ln_k)
        share = (ln_k - _LN_K[left]) / np.diff(_LN_K)[left]
        ln_power = np.log(power).ravel()
        cell = left + len(_K) * np.arange(len(z))[:, None]
        along = np.exp(ln_power[cell] + share * (ln_power[cell + 1] - ln_power[cell]))
        error = allowance[left] + share * np.diff(allowance)[left]
        return np.stack([weights @ along, weights @ (along * error)])


@attrs.frozen
class ShearSpectrum(Shear):
    """The E-mode C_ell of each pair of bins, shaped `parameters.shape + (bins, bins) + ell.shape`.

    It has no unit. With P of all matter, and the transverse distance S(chi), which is chi itself
    without curvature::

        C_ell = (ell + 2)(ell + 1) ell (ell - 1) / (ell + 1/2)^4
                * integral of dchi W_i W_j / S^2 P((ell + 1/2) / S, z)
        W_i   = (3/2) Omega_m (H0 / c)^2 (1 + z) S * integral of dz' n_i(z') S(chi' - chi) / S(chi')

    Parameters
    ----------
    model : str, path, MatterPower or object
        The source of spectra, as for `Observable`.
    z : array_like
        Ascending redshifts at which `nz` is sampled.
    nz : array_like, (bins, len(z))
        The distribution of each bin's sources, in any normalisation. It is linear between its
        samples and zero outside them, so give a histogram at the centres of its bins. Small
        negative values, as in a noisy estimate, are used as they are.
    ell : array_like
        Multipoles from 2 to 1e6.
    extrapolate : bool
        See `Integral`.

    Examples
    --------
    >>> z = np.linspace(0, 3, 301)
    >>> shear = ShearSpectrum("hmcode", z, [z * np.exp(-3 * z)], ell=[100, 1000])
    >>> shear(Omega_m=0.31, ombh2=0.0224, h=0.68, ns=0.965, S8=0.8, mnu=0.06).shape
    (1, 1, 2)
    """

    name = "shear_spectrum"
    ell: Array = grid(2, 1e6)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.bins, self.bins, *self.ell.shape

    @property
    def scale(self) -> tuple[str, Array]:
        return "ell", self.ell

    @property
    def outputs(self) -> Sequence[Output]:
        ell = Axis("ell", self.ell.ravel(), log=True)
        return [Output("shear", [*self._pairs, ell], "1", log=True)]

    def integrate(self, cosmology: dict[str, Any]) -> tuple[Array, Array]:
        values, error = self._limber(self.ell.ravel(), cosmology)
        return values * _spin_factor(self.ell.ravel()), np.abs(error / values)


@attrs.frozen
class ShearCorrelation(Shear):
    """xi+ and xi-, shaped `parameters.shape + (2, bins, bins) + theta.shape`.

    They are the flat-sky Hankel transforms of `ShearSpectrum`, as in CCL's default, at each angle
    and not averaged over a bin. For sources at z near 1, they differ from the sum over the sphere
    by about 1% between 30 and 300 arcminutes.

    Parameters
    ----------
    model : str, path, MatterPower or object
        The source of spectra, as for `Observable`.
    z, nz : array_like
        The sources, as for `ShearSpectrum`.
    theta : array_like
        Angles from 0.1 to 600, in arcminutes.
    extrapolate : bool
        See `Integral`. Without it, a model that reaches k = 30 is also allowed an error below the
        shape noise of a survey such as LSST, which is 1.3e-6 arcminutes / theta.

    Examples
    --------
    >>> xi_plus, xi_minus = ShearCorrelation("hmcode", z, nz, theta=[1, 10, 100])(**cosmology)
    """

    name = "shear_correlation"
    theta: Array = grid(0.1, 600, "arcmin")

    @property
    def unmeasurable(self) -> Array | float:
        if not isinstance(self.model, MatterPower):
            return 0.0
        last_k = self.model.output("power").axes[1].values[-1]
        return _SHAPE_NOISE / self.theta.ravel() if last_k >= _FAR_ENOUGH else 0.0

    @property
    def shape(self) -> tuple[int, ...]:
        return 2, self.bins, self.bins, *self.theta.shape

    @property
    def scale(self) -> tuple[str, Array]:
        return "theta", self.theta

    @property
    def outputs(self) -> Sequence[Output]:
        axes = [*self._pairs, Axis("theta", self.theta.ravel(), "arcmin", log=True)]
        return [Output(name, axes, "1") for name in ("xi_plus", "xi_minus")]

    @functools.cached_property
    def _weights(self) -> Array:
        """Of the integrals of ell C_ell J_n(ell theta) / 2 pi, with n = 0 and 4."""
        theta = np.outer(NEIGHBOURS, self.theta).ravel() * _ARCMINUTE

        def factor(ell: Array) -> Array:
            return _spin_factor(ell) / (2 * np.pi)

        weights = [hankel_weights(_ELL, theta, order, factor) for order in (0, 4)]
        return np.array(weights) * _ELL

    def integrate(self, cosmology: dict[str, Any]) -> tuple[Array, Array]:
        spectra = self._limber(_ELL, cosmology).reshape(2, 1, -1, len(_ELL))
        both = spectra @ self._weights.mT
        values, error = both.reshape(2, *self.shape[:3], len(NEIGHBOURS), -1)
        return against_neighbours(values, error)
