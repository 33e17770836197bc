"""The two-point correlation function of matter."""

import functools
from collections.abc import Sequence

import attrs
import numpy as np

from emulib.cosmology.integral import NEIGHBOURS, Integral, against_neighbours
from emulib.cosmology.observable import SAME, check_field, frozen_array, within
from emulib.cosmology.theory.fftlog import hankel_weights
from emulib.data.outputs import Axis, Output
from emulib.numerics.arrays import Array

_K = np.geomspace(1e-5, 1e4, 1081)


@attrs.frozen
class CorrelationFunction(Integral):
    """xi(r, z), shaped `parameters.shape + z.shape + r.shape`, at `r` in Mpc or, with `h_units`, in Mpc/h.

    `field` is "nonlinear" or "linear" for all matter, or "cold" for linear baryons and cold dark
    matter. Call it as `CorrelationFunction("hmcode", r, z)(**cosmology)`.
    """

    name = "correlation_function"
    r: Array = attrs.field(converter=frozen_array, validator=within(0.01, 300), eq=SAME, hash=False)
    z: Array = attrs.field(converter=frozen_array, validator=within(0), eq=SAME, hash=False)
    field: str = attrs.field(default="nonlinear", validator=check_field, kw_only=True)
    h_units: bool = attrs.field(default=False, kw_only=True)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.z.shape + self.r.shape

    @property
    def scale(self) -> tuple[str, Array]:
        return "r", self.r

    @property
    def outputs(self) -> Sequence[Output]:
        z = Axis("z", self.z.ravel(), log=True, shift=1.0)
        return [
            Output(
                "xi",
                [z, Axis("r", self.r.ravel(), "Mpc/h" if self.h_units else "Mpc", log=True)],
                "1",
            )
        ]

    @functools.cached_property
    def _weights(self) -> Array:
        """Of the integral of k^2 P j_0(k r) / 2 pi^2, where j_0(x) = (pi / 2x)^(1/2) J_1/2(x)."""
        r = np.outer(NEIGHBOURS, self.r).ravel()
        return (
            hankel_weights(_K, r, 0.5, lambda k: (k / (2 * np.pi)) ** 1.5) / np.sqrt(r)[:, None]
        ).T

    def integrate(self, cosmology: dict[str, float]) -> tuple[Array, Array]:
        power, allowance = self.with_tails(_K, self.z.ravel(), cosmology, self.field, self.h_units)
        both = np.stack([power, power * allowance]) @ self._weights
        return against_neighbours(*both.reshape(2, self.z.size, len(NEIGHBOURS), -1))
