"""Tomographic cosmic shear in the Limber approximation (Kilbinger et al. 2017, MNRAS 472, 2126)."""

import functools
from collections.abc import Sequence

import attrs
import numpy as np

from emulib.cosmology.integral import NEIGHBOURS, Integral, against_neighbours
from emulib.cosmology.observable import SAME, frozen_array, within
from emulib.cosmology.observables.sources import Sources
from emulib.cosmology.power.matter_power import MatterPower
from emulib.cosmology.theory.background import HUBBLE_DISTANCE, hubble_rate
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
"""Where the model is asked, in 1/Mpc: the same for every cosmology, which is its fast path. Dense in the wiggles."""
_LN_K = np.log(_K)
_ELL = np.geomspace(1, 1e7, 141)
_ARCMINUTE = np.pi / 180 / 60


def _spin_factor(ell: Array) -> Array:
    return (ell + 2) * (ell + 1) * ell * (ell - 1) / (ell + 0.5) ** 4


@attrs.frozen
class Shear(Integral):
    """Sources with the distributions `nz`, a row for each bin, sampled at `z`. They need no normalisation."""

    z: Array = attrs.field(converter=frozen_array, validator=within(0, 1100), eq=SAME, hash=False)
    nz: Array = attrs.field(converter=frozen_array, validator=within(0), eq=SAME, hash=False)

    def __attrs_post_init__(self) -> None:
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
        return len(np.atleast_2d(self.nz))

    @property
    def _pairs(self) -> list[Axis]:
        return [Axis(name, np.arange(self.bins)) for name in ("i", "j")]

    def _limber(self, ell: Array, cosmology: dict[str, float]) -> Array:
        """The integral of W_i W_j P((ell + 1/2) / chi, z) / chi^2, and its error from the tails: (2, i, j, ell)."""
        z, dz = self._sources.z, self._sources.dz
        power, allowance = self.with_tails(_K, z, cosmology)
        c = self.spelled_out(cosmology, ["h", "mnu", "ommh2"])
        chi, efficiency = self._sources.efficiency(c)
        window = 1.5 * c["ommh2"] / HUBBLE_DISTANCE**2 * (1 + z) * efficiency
        weights = window[:, None] * window * dz / hubble_rate(c, z)

        # Linear in ln k and ln P, and so a power law past either end of the grid.
        ln_k = np.log(ell + 0.5) - np.log(chi)[:, None]
        left = np.searchsorted(_LN_K[1:-1], ln_k)
        share = (ln_k - _LN_K[left]) / np.diff(_LN_K)[left]
        ln_power, cell = np.log(power).ravel(), left + len(_K) * np.arange(len(z))[:, None]
        along = np.exp(ln_power[cell] + share * (ln_power[cell + 1] - ln_power[cell]))
        error = allowance[left] + share * np.diff(allowance)[left]
        return np.stack([weights @ along, weights @ (along * error)])


@attrs.frozen
class ShearSpectrum(Shear):
    """The E-mode spectrum C_ell of each pair of bins, shaped `parameters.shape + (bins, bins) + ell.shape`.

    `ShearSpectrum("hmcode", z, nz, ell)(**cosmology)`, where `nz`, (bins, len(z)), is the
    distribution of each bin's sources, in any normalisation. C_ell has no unit. Keep the object: it
    holds all that the cosmology leaves alone.
    """

    name = "shear_spectrum"
    ell: Array = attrs.field(converter=frozen_array, validator=within(2, 1e6), eq=SAME, hash=False)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.bins, self.bins, *self.ell.shape

    @property
    def scale(self) -> tuple[str, Array]:
        return "ell", self.ell

    @property
    def outputs(self) -> Sequence[Output]:
        return [
            Output("shear", [*self._pairs, Axis("ell", self.ell.ravel(), log=True)], "1", log=True)
        ]

    def integrate(self, cosmology: dict[str, float]) -> tuple[Array, Array]:
        values, error = self._limber(self.ell.ravel(), cosmology)
        return values * _spin_factor(self.ell.ravel()), error / values


@attrs.frozen
class ShearCorrelation(Shear):
    """Flat-sky xi+ and xi- at `theta` in arcminutes, shaped `parameters.shape + (2, bins, bins) + theta.shape`.

    It is built and called as `ShearSpectrum` is.
    """

    name = "shear_correlation"
    theta: Array = attrs.field(
        converter=frozen_array, validator=within(0.1, 600), eq=SAME, hash=False
    )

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
        weights = [
            hankel_weights(_ELL, theta, n, lambda ell: _spin_factor(ell) / (2 * np.pi))
            for n in (0, 4)
        ]
        return np.array(weights) * _ELL

    def integrate(self, cosmology: dict[str, float]) -> tuple[Array, Array]:
        spectra = self._limber(_ELL, cosmology).reshape(2, 1, -1, len(_ELL))
        return against_neighbours(
            *(spectra @ self._weights.mT).reshape(2, *self.shape[:3], len(NEIGHBOURS), -1)
        )
