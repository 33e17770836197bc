"""The two-point correlation function of matter."""

from collections.abc import Sequence

import attrs
import numpy as np

from emulib.arrays import Array
from emulib.cosmology.integral import ALL_K, NEIGHBOURS, Integral, OverWavenumbers, Transform
from emulib.cosmology.observable import check_field, grid
from emulib.cosmology.theory.fftlog import hankel_weights
from emulib.data.arguments import check_flag
from emulib.data.outputs import Axis, Output


@attrs.frozen
class CorrelationFunction(Integral):
    """xi(r, z), shaped `parameters.shape + z.shape + r.shape`.

    It is the integral of k^2 P j_0(k r) / 2 pi^2, by FFTLog. That magnifies a model's noise in k at
    large r, so use a smooth model there.

    Parameters
    ----------
    model : str, path, MatterPower or object
        The source of spectra, as for `Observable`.
    r : array_like
        Separations from 0.01 to 300, in Mpc or, with `h_units`, in Mpc/h.
    z : array_like
        Redshifts.
    field : {"nonlinear", "linear", "cold"}
        All matter, non-linear or linear; or baryons and cold dark matter, linear.
    h_units, extrapolate : bool
        See `r`, and `Integral`.

    Examples
    --------
    >>> xi = CorrelationFunction("hmcode", r=[10, 50, 150], z=[0, 1])
    >>> xi(Omega_m=0.31, ombh2=0.0224, h=0.68, ns=0.965, S8=0.8, mnu=0.06).shape
    (2, 3)
    """

    name = "correlation_function"
    h_units: bool = attrs.field(default=False, validator=check_flag, kw_only=True)
    r: Array = grid(0.01, 300, "Mpc", with_h="Mpc/h")
    z: Array = grid(0)
    field: str = attrs.field(default="nonlinear", validator=check_field, kw_only=True)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.z.shape + self.r.shape

    @property
    def outputs(self) -> Sequence[Output]:
        z = Axis("z", self.z.ravel(), log=True, shift=1.0)
        r = Axis("r", self.r.ravel(), "Mpc/h" if self.h_units else "Mpc", log=True)
        return [Output("xi", [z, r], "1")]

    def integrator(self) -> OverWavenumbers:
        # j_0(x) = (pi / 2x)^(1/2) J_1/2(x)
        r = np.outer(NEIGHBOURS, self.r).ravel()
        weights = hankel_weights(ALL_K, r, 0.5, lambda k: (k / (2 * np.pi)) ** 1.5).T / np.sqrt(r)
        near = tuple(np.split(weights, len(NEIGHBOURS), axis=1))
        return OverWavenumbers(self, Transform("r", self.r.ravel(), near[0], near))
