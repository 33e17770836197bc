"""The spectrum of galaxies with a linear bias, in real space and in redshift space."""

from collections.abc import Sequence

import attrs
import numpy as np
from scipy.special import hyp1f1

from emulib.cosmology.observable import SAME, Observable, check_field, frozen_array, within
from emulib.cosmology.power.matter_power import MatterPower
from emulib.cosmology.theory.linear_theory import growth
from emulib.data.outputs import Axis, Output
from emulib.data.space import ParameterSpace
from emulib.errors import DomainError, ParameterError, UnsupportedError
from emulib.numerics.arrays import Array

_LEGENDRE = np.array([[1, 0, 0], [-5 / 2, 15 / 2, 0], [27 / 8, -270 / 8, 315 / 8]])
"""(2 l + 1) L_l(mu) for l = 0, 2 and 4, in powers of mu^2."""
_K_OF_SIGMA8 = np.array([0.13])
"""About where, in 1/Mpc, most of sigma8's integral comes from."""


@attrs.frozen
class GalaxySpectrum(Observable):
    """bias^2 P(k, z), shaped `parameters.shape + z.shape + k.shape`. Give `bias` beside the cosmology.

    The bias multiplies the `field`: all matter, "nonlinear" or "linear"; or "cold", which is linear
    baryons and cold dark matter. k is in 1/Mpc and P in Mpc^3; `h_units` and `extrapolate` are
    those of `MatterPower.power`.
    """

    name = "galaxy_spectrum"
    k: Array = attrs.field(converter=frozen_array, validator=within(0), eq=SAME, hash=False)
    z: Array = attrs.field(converter=frozen_array, validator=within(0), eq=SAME, hash=False)
    field: str = attrs.field(default="nonlinear", validator=check_field, kw_only=True)
    h_units: bool = attrs.field(default=False, kw_only=True)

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

    def _take(self, name: str, parameters: dict[str, float]) -> float:
        """Remove a parameter that the model of the spectrum does not know."""
        if name not in parameters:
            raise ParameterError(f"{type(self).__name__} also needs: {name}")
        if not 0 <= (value := parameters.pop(name)) < np.inf:
            raise DomainError(f"{name}={value:.6g} must be finite, and not negative")
        return value

    def _matter(self, cosmology: dict[str, float]) -> Array:
        how = {"h_units": self.h_units, "extrapolate": self.extrapolate}
        return self.spectrum(self.k.ravel(), self.z.ravel(), cosmology, self.field, **how)

    def evaluate(self, cosmology: dict[str, float]) -> Array:
        return self._take("bias", cosmology) ** 2 * self._matter(cosmology)


@attrs.frozen
class GalaxyMultipoles(GalaxySpectrum):
    """The multipoles 0, 2 and 4, shaped `parameters.shape + (3,) + z.shape + k.shape`.

    They are those of (bias + f mu^2)^2 exp(-(k mu sigma_v)^2) P(k, z) (Kaiser 1987, MNRAS 227, 1),
    with `sigma_v` in the unit of 1 / k. The growth rate f follows from the cosmology, unless `f` is
    given beside it.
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
        higher = [
            attrs.evolve(plain, name=name, log=False) for name in ("quadrupole", "hexadecapole")
        ]
        return [attrs.evolve(plain, name="monopole"), *higher]

    def _growth_rate(self, cosmology: dict[str, float]) -> Array:
        """The ratio of the velocity divergence to the field, at each z."""
        model, z = self.model, self.z.ravel()
        if isinstance(model, MatterPower) and model.has("fsigma8") and model.has("sigma8_z"):
            rate = model.fsigma8(z, **cosmology) / model.sigma8(z, **cosmology)
            if self.field == "cold":
                total, cold = (
                    self.spectrum(_K_OF_SIGMA8, z, cosmology, field)[:, 0]
                    for field in ("linear", "cold")
                )
                return rate * np.sqrt(total / cold)
            return rate
        c = self.spelled_out(cosmology, ["mnu", "Omega_m"])
        if c["mnu"]:
            raise UnsupportedError(
                "with massive neutrinos the growth rate needs a model with fsigma8; or give f"
            )
        return growth({name: np.array([value]) for name, value in c.items()}, z)[1][0]

    def evaluate(self, cosmology: dict[str, float]) -> Array:
        bias, sigma_v = self._take("bias", cosmology), self._take("sigma_v", cosmology)
        given = self._take("f", cosmology) if "f" in cosmology else None
        power = self._matter(cosmology)
        f = self._growth_rate(cosmology) if given is None else np.full(self.z.size, given)
        kaiser = np.array([np.full_like(f, bias**2), 2 * bias * f, f**2])
        # The integrals of mu^2n exp(-(k mu sigma_v)^2) from 0 to 1.
        n = np.add.outer(range(3), range(3))[..., None]
        moments = hyp1f1(n + 0.5, n + 1.5, -((self.k.ravel() * sigma_v) ** 2)) / (2 * n + 1)
        return np.einsum("la,bz,abk->lzk", _LEGENDRE, kaiser, moments) * power
