"""The rms of the linear density in spheres."""

from collections.abc import Sequence

import attrs
import numpy as np
from scipy.special import spherical_jn

from emulib.arrays import Array
from emulib.cosmology.integral import ALL_K, Integral, OverWavenumbers, Transform
from emulib.cosmology.observable import check_field, grid
from emulib.data.arguments import check_flag
from emulib.data.outputs import Axis, Output


@attrs.frozen
class SigmaR(Integral):
    """sigma(R, z), shaped `parameters.shape + z.shape + R.shape`.

    Its square is the integral of k^3 P W(k R)^2 / 2 pi^2 over ln k, with the top hat's window
    W(x) = 3 j_1(x) / x.

    Parameters
    ----------
    model : str, path, MatterPower or object
        The source of spectra, as for `Observable`.
    R : array_like
        Radii from 0.001 to 1000, in Mpc or, with `h_units`, in Mpc/h.
    z : array_like
        Redshifts.
    field : {"linear", "cold", "nonlinear"}
        All matter, linear; baryons and cold dark matter, linear; or all matter, non-linear.
    h_units, extrapolate : bool
        See `R`, and `Integral`.

    Examples
    --------
    >>> sigma = SigmaR("hmcode", R=[8, 12], z=0)
    >>> sigma(Omega_m=0.31, ombh2=0.0224, h=0.68, ns=0.965, S8=0.8, mnu=0.06)
    """

    name = "sigma_r"
    h_units: bool = attrs.field(default=False, validator=check_flag, kw_only=True)
    R: Array = grid(1e-3, 1e3, "Mpc", with_h="Mpc/h")
    z: Array = grid(0)
    field: str = attrs.field(default="linear", validator=check_field, kw_only=True)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.z.shape + self.R.shape

    @property
    def outputs(self) -> Sequence[Output]:
        z = Axis("z", self.z.ravel(), log=True, shift=1.0)
        radius = Axis("R", self.R.ravel(), "Mpc/h" if self.h_units else "Mpc", log=True)
        return [Output("sigma", [z, radius], "1", log=True)]

    def integrator(self) -> OverWavenumbers:
        x = np.outer(ALL_K, self.R)
        window = 3 * spherical_jn(1, x) / x
        weights = np.log(ALL_K[1] / ALL_K[0]) * ALL_K[:, None] ** 3 * window**2 / (2 * np.pi**2)
        return OverWavenumbers(self, Transform("R", self.R.ravel(), weights, (weights,)), 0.5)
