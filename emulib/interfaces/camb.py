"""A model behind the interface of CAMB's matter power interpolator. It does not need CAMB."""

from typing import Any

import numpy as np
from scipy.interpolate import RectBivariateSpline

from emulib.cosmology import MatterPower
from emulib.data.outputs import Axis
from emulib.errors import DomainError, ParameterError, UnsupportedError
from emulib.interfaces import grids
from emulib.interfaces.physics import supported
from emulib.numerics.arrays import Array, numbers
from emulib.storage.atomic import PathLike

_FIELDS: dict[str | int | None, str] = {None: "delta_tot", 7: "delta_tot", 8: "delta_nonu"}
"""CAMB also names its fields by number."""


class PowerInterpolator:
    """`P(z, kh)` for one cosmology, which is given as for `MatterPower.power`.

    The other keywords, and their defaults, are those of CAMB's `get_matter_power_interpolator`: k
    is in h/Mpc and P in (Mpc/h)^3. `extrap_kmin` and `extrap_kmax`, in the unit of k, add emulib's
    tails; the attributes `kmin` and `kmax` exclude them. Outside its range it raises `DomainError`,
    where CAMB holds the edge value. `zmax` and `kmax` are only checked against that range, and it
    always interpolates the logarithm.
    """

    islog, logsign = True, 1

    def __init__(
        self,
        model: MatterPower | PathLike = "hmcode",
        *,
        nonlinear: bool = True,
        var1: str | int | None = None,
        var2: str | int | None = None,
        zmax: float | None = None,
        kmax: float | None = None,
        log_interp: bool = True,
        hubble_units: bool = True,
        k_hunit: bool = True,
        extrap_kmin: float | None = None,
        extrap_kmax: float | None = None,
        **cosmology: float,
    ) -> None:
        model = grids.matter_power(model)
        name = grids.spectrum_name(
            model, nonlinear, tuple(_FIELDS.get(var, str(var)) for var in (var1, var2))
        )
        if arrays := [key for key, value in cosmology.items() if np.ndim(value)]:
            raise ParameterError(
                f"an interpolator is for one cosmology, and {arrays[0]} is an array"
            )
        cosmology = supported(
            model, {name: value for name, value in cosmology.items() if value is not None}, {}
        )
        if (h := model.derived(**cosmology).get("h")) is None:
            raise UnsupportedError(
                f"{model.label} has no h; state it in the dataset (emulib import --fix h=VALUE)"
            )
        cosmology = {key: value for key, value in cosmology.items() if key != "h"} | {"H0": 100 * h}
        unit, z = h if k_hunit else 1.0, grids.redshifts(model)
        self.kmin, self.kmax = grids.k_limits(model, name, h) / unit
        self.zmin, self.zmax = z[[0, -1]]
        if (zmax or 0) > self.zmax or (kmax or 0) > max(self.kmax, extrap_kmax or 0):
            raise DomainError(
                f"zmax and kmax can't pass {self.zmax:g} and {self.kmax:.6g}, {model.trained_range}"
            )
        ends = np.array([min(self.kmin, extrap_kmin or np.inf), max(self.kmax, extrap_kmax or 0.0)])
        k, power = grids.table(model, name, z, cosmology, *(ends * unit))
        self._spline = RectBivariateSpline(
            z, np.log(k / unit), np.log(power * (h**3 if hubble_units else 1.0))
        )
        self._z, self._k = Axis("z", z), Axis("k", ends, "h/Mpc" if k_hunit else "1/Mpc")
        self._where = model.trained_range

    def P(self, z: Any, kh: Any, grid: bool | None = None) -> Array:
        """The spectrum, shaped `z.shape + kh.shape`, in any order of either; element by element with `grid=False`."""
        z, k = numbers("z", z), numbers("k", kh)
        self._z.check(z.ravel(), self._where)
        self._k.check(
            k.ravel(), f"{self._where} with any tails; extrap_kmin and extrap_kmax add more"
        )
        if grid is None:
            shape = z.shape + k.shape
        elif grid:
            shape = z.size, k.size
        else:
            return np.exp(self._spline(z, np.log(k), grid=False))
        (z, rows), (k, columns) = (
            np.unique(values.ravel(), return_inverse=True) for values in (z, k)
        )
        return np.exp(self._spline(z, np.log(k)))[np.ix_(rows, columns)].reshape(shape)[()]

    def __call__(self, z: Any, log_k: Any, grid: bool = True) -> Array:
        """ln P at ln k."""
        return np.log(self.P(z, np.exp(log_k), grid))
