"""The spectrum of galaxies with a linear bias, in real space and in redshift space."""

from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np
from scipy.special import hyp1f1

from emulib.arrays import Array
from emulib.cosmology.observable import Observable, check_field, grid
from emulib.cosmology.power.matter_power import MatterPower
from emulib.cosmology.theory.linear_theory import growth
from emulib.data.arguments import check_flag
from emulib.data.outputs import Axis, Output
from emulib.data.space import ParameterSpace
from emulib.errors import DomainError, ParameterError, UnsupportedError

_LEGENDRE = np.array([[1, 0, 0], [-5 / 2, 15 / 2, 0], [27 / 8, -270 / 8, 315 / 8]])
"""(2 l + 1) L_l(mu) for l = 0, 2 and 4, in powers of mu^2."""
_K_OF_SIGMA8 = np.array([0.13])
"""About where, in 1/Mpc, most of sigma8's integral comes from."""


@attrs.frozen
class GalaxySpectrum(Observable):
    """bias^2 P(k, z), shaped `parameters.shape + z.shape + k.shape`.

    Give `bias` beside the cosmology. There is no shot noise.

    Parameters
    ----------
    model : str, path, MatterPower or object
        The source of spectra, as for `Observable`.
    k : array_like
        Wavenumbers in 1/Mpc.
    z : array_like
        Redshifts.
    field : {"nonlinear", "linear", "cold"}
        All matter, non-linear or linear; or baryons and cold dark matter, linear.
        Galaxies trace the cold field, so with massive neutrinos a bias against all matter depends
        on scale.
    h_units : bool
        Take k in h/Mpc and give P in (Mpc/h)^3, in the place of Mpc^3.
    extrapolate : bool
        Allow k in the spectrum's tails.

    Examples
    --------
    >>> galaxies = GalaxySpectrum("hmcode", k=[0.01, 0.1], z=0.6)
    >>> galaxies(bias=2, Omega_m=0.31, ombh2=0.0224, h=0.68, ns=0.965, S8=0.8, mnu=0.06)
    """

    name = "galaxy_spectrum"
    h_units: bool = attrs.field(default=False, validator=check_flag, kw_only=True)
    k: Array = grid(0, units="1/Mpc", with_h="h/Mpc")
    z: Array = grid(0)
    field: str = attrs.field(default="nonlinear", validator=check_field, kw_only=True)

    @property
    def parameter_units(self) -> Mapping[str, str]:
        own = {"bias": "1", "f": "1", "sigma_v": "Mpc/h" if self.h_units else "Mpc"}
        return {**super().parameter_units, **own}

    def default_space(self) -> ParameterSpace:
        space = super().default_space()
        return attrs.evolve(space, ranges=space.ranges | {"bias": (0.5, 4)})

    @property
    def shape(self) -> tuple[int, ...]:
        return self.z.shape + self.k.shape

    @property
    def outputs(self) -> Sequence[Output]:
        k_units, units = ("h/Mpc", "(Mpc/h)^3") if self.h_units else ("1/Mpc", "Mpc^3")
        axes = [
            Axis("z", self.z.ravel(), log=True, shift=1.0),
            Axis("k", self.k.ravel(), k_units, log=True),
        ]
        return [Output("galaxy_power", axes, units, log=True)]

    def _take(self, name: str, parameters: dict[str, Any]) -> float:
        """Remove a parameter that the model of the spectrum does not know."""
        if name not in parameters:
            raise ParameterError(f"{type(self).__name__} also needs: {name}")
        value = parameters.pop(name)
        if not 0 <= value < np.inf:
            raise DomainError(f"{name}={value:.6g} must be finite, and not negative")
        return value

    def _matter(self, cosmology: dict[str, Any]) -> Array:
        how = {"h_units": self.h_units, "extrapolate": self.extrapolate}
        return self.spectrum(self.k.ravel(), self.z.ravel(), cosmology, self.field, **how)

    def evaluate(self, cosmology: dict[str, Any]) -> Array:
        bias = self._take("bias", cosmology)
        return bias**2 * self._matter(cosmology)


@attrs.frozen
class GalaxyMultipoles(GalaxySpectrum):
    """The multipoles 0, 2 and 4, shaped `parameters.shape + (3,) + z.shape + k.shape`.

    They are those of (bias + f mu^2)^2 exp(-(k mu sigma_v)^2) P(k, z) (Kaiser 1987, MNRAS 227, 1),
    with no Alcock-Paczynski scaling. It is made as `GalaxySpectrum` is. Give `bias`, and `sigma_v`
    in the unit of 1 / k, beside the cosmology.

    The growth rate does not depend on k. It is `f`, if that is given too. Otherwise it is the
    model's fsigma8 / sigma8, rescaled for the field "cold"; or, for a model without those, in a
    flat universe without massive neutrinos, that of the growth equation.

    Examples
    --------
    >>> multipoles = GalaxyMultipoles("hmcode", k=[0.01, 0.1], z=0.6, field="cold")
    >>> p0, p2, p4 = multipoles(bias=2, sigma_v=4, **cosmology)
    """

    name = "galaxy_multipoles"

    def default_space(self) -> ParameterSpace:
        space = super().default_space()
        return attrs.evolve(space, ranges=space.ranges | {"sigma_v": (0, 10)})

    @property
    def shape(self) -> tuple[int, ...]:
        return 3, *super().shape

    @property
    def outputs(self) -> Sequence[Output]:
        (plain,) = super().outputs
        return [
            attrs.evolve(plain, name="monopole"),
            attrs.evolve(plain, name="quadrupole", log=None),
            attrs.evolve(plain, name="hexadecapole", log=None),
        ]

    def _growth_rate(self, cosmology: dict[str, Any]) -> Array:
        """The ratio of the velocity divergence to the field, at each z."""
        model, z = self.model, self.z.ravel()
        if isinstance(model, MatterPower) and model.has("fsigma8") and model.has("sigma8_z"):
            rate = model.fsigma8(z, **cosmology) / model.sigma8(z, **cosmology)
            if self.field != "cold":
                return rate
            total = self.spectrum(_K_OF_SIGMA8, z, cosmology, "linear")
            cold = self.spectrum(_K_OF_SIGMA8, z, cosmology, "cold")
            return rate * np.sqrt(total / cold)[:, 0]
        c = self.spelled_out(cosmology, ["mnu", "Omega_m"])
        if c["mnu"] or c["omk"]:
            cause = "massive neutrinos" if c["mnu"] else "curvature"
            raise UnsupportedError(
                f"with {cause} the growth rate needs a model with fsigma8; or give f"
            )
        _, rate = growth({name: np.array([value]) for name, value in c.items()}, z)
        return rate[0]

    def evaluate(self, cosmology: dict[str, Any]) -> Array:
        bias = self._take("bias", cosmology)
        sigma_v = self._take("sigma_v", cosmology)
        given = self._take("f", cosmology) if "f" in cosmology else None
        power = self._matter(cosmology)
        f = self._growth_rate(cosmology) if given is None else np.full(self.z.size, given)
        kaiser = np.array([np.full_like(f, bias**2), 2 * bias * f, f**2])
        # The integrals of mu^2n exp(-(k mu sigma_v)^2) from 0 to 1.
        n = np.add.outer(range(3), range(3))[..., None]
        moments = hyp1f1(n + 0.5, n + 1.5, -((self.k.ravel() * sigma_v) ** 2)) / (2 * n + 1)
        return np.einsum("la,bz,abk->lzk", _LEGENDRE, kaiser, moments) * power
