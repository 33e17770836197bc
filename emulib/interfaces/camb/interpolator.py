"""A spline of P(z, k) for one cosmology, with the methods of CAMB's."""

from typing import Any

import numpy as np
from scipy.interpolate import RectBivariateSpline

from emulib.arrays import Array, slack
from emulib.cosmology import MatterPower
from emulib.cosmology.parameters import MASS_SPLITS, check_names
from emulib.data.arguments import broadcast, flag, in_units
from emulib.data.outputs import Axis
from emulib.errors import DomainError, UnsupportedError
from emulib.interfaces import grids
from emulib.interfaces.background import spelled_out
from emulib.interfaces.coverage import Coverage
from emulib.interfaces.physics import ASSUMED
from emulib.interfaces.points import Framework, resolve
from emulib.storage.atomic import PathLike

_FIELDS: dict[Any, str] = {None: "delta_tot", 7: "delta_tot", 8: "delta_nonu", 10: "Weyl"}
"""CAMB also names its fields by number."""
_KEYWORDS = Framework({}, {split: f'mass_split="{split}"' for split in MASS_SPLITS})


class PowerInterpolator:
    """P(z, k) for one cosmology, as from CAMB's `get_matter_power_interpolator`.

    The keywords and their defaults are CAMB's. Unlike CAMB's, it takes z and k in any order, and
    raises `DomainError` outside their range.

    Parameters
    ----------
    model : str, path or MatterPower
        What `emulib.load` takes, or a loaded model.
    nonlinear : bool
        Give the non-linear spectrum.
    var1, var2 : str or int, optional
        "delta_tot", "delta_nonu" or "Weyl".
    zmin, zmax, zs, kmax : optional
        What must be covered, within the model's range. With `zmax` or `zs`, it ends there or at
        z = 5. As in CAMB, `kmax` is in 1/Mpc, whatever `k_hunit` is.
    nz_step, k_per_logint : optional
        CAMB's accuracy, which does not apply.
    log_interp : bool
        Whether calling the object, and `ev`, give ln P or P.
    hubble_units : bool
        Whether P is in (Mpc/h)^3 or Mpc^3.
    k_hunit : bool
        Whether k is in h/Mpc or 1/Mpc.
    extrap_kmin, extrap_kmax : float, optional
        Add emulib's tails as far as this, in the unit of k. As in CAMB, k reaches 5e-5/Mpc unasked.
    outside : {"compute", "reject"}
        Whether a cosmology outside the domain is computed by CAMB, or is an error. CAMB stops at
        `kmax`, if that is given, and tails make up the rest.
    **cosmology
        As for `MatterPower.power`, with one number for each.

    Attributes
    ----------
    zmin, zmax, kmin, kmax : float
        The range, without the tails, in the unit of k.

    Examples
    --------
    >>> PK = PowerInterpolator(H0=68, ombh2=0.0224, omch2=0.12, ns=0.965, As=2.1e-9, mnu=0.06)
    >>> PK.P([0, 1], [0.1, 1, 10]).shape
    (2, 3)
    """

    def __init__(
        self,
        model: MatterPower | PathLike = "hmcode",
        *,
        nonlinear: bool = True,
        var1: str | int | None = None,
        var2: str | int | None = None,
        zmin: float | None = None,
        zmax: float | None = None,
        zs: Any = None,
        kmax: float | None = None,
        nz_step: int | None = None,
        k_per_logint: int | None = None,
        log_interp: bool = True,
        hubble_units: bool = True,
        k_hunit: bool = True,
        extrap_kmin: float | None = None,
        extrap_kmax: float | None = None,
        outside: str = "compute",
        **cosmology: Any,
    ) -> None:
        model = grids.matter_power(model)
        fields = tuple(_FIELDS.get(var, str(var)) for var in (var1, var2))
        kind = grids.kind_of(model, flag("nonlinear", nonlinear), fields)
        check_names(cosmology, [*model.space.ranges, *model.space.fixed, *ASSUMED])
        point = resolve(model, _KEYWORDS, cosmology, {})
        h = spelled_out(model, point.cosmology).get("h")
        if h is None:
            raise UnsupportedError(
                f"{model.label} has no h; state it in the dataset (emulib import --fix h=VALUE)"
            )
        point.inputs.pop("h", None)
        point.inputs["H0"] = 100 * h
        k_unit, k_units = (h, "h/Mpc") if flag("k_hunit", k_hunit) else (1.0, "1/Mpc")
        self.islog, self.logsign = flag("log_interp", log_interp), kind.sign
        self._where = model._trained_range

        trained = grids.axes(model, kind)[0].values
        covered = {
            name: Axis(name, trained).check(in_units(name, value, "1").ravel(), self._where)
            for name, value in {"zmin": zmin, "zmax": zmax, "zs": zs}.items()
            if value is not None
        }
        reach = max([*covered.get("zmax", []), *covered.get("zs", [])], default=np.inf)
        self._z = Axis("z", grids.redshifts(model, kind, reach))
        self.zmin, self.zmax = self._z.values[[0, -1]]

        self.kmin, self.kmax = grids.k_limits(model, kind, h) / k_unit
        lowest = grids.optional_number("extrap_kmin", extrap_kmin, k_units) or np.inf
        lowest = min(lowest, grids.lowest_k(model, kind, h) / k_unit)
        highest = max(grids.optional_number("extrap_kmax", extrap_kmax, k_units) or 0, self.kmax)
        self._k = Axis("k", [lowest, highest], k_units)
        kmax = grids.optional_number("kmax", kmax, "1/Mpc")
        if kmax is not None and not kmax <= slack(0, highest * k_unit)[1]:
            raise DomainError(
                f"kmax={kmax:.6g} is past {highest * k_unit:.6g}/Mpc, the end of {self._where}; "
                "extrap_kmax adds a tail"
            )

        needs = grids.Needs({kind}, zmax=self.zmax, kmax=kmax or np.inf)
        model, inputs, _ = Coverage(model, outside).universe(point, needs)
        k, power = grids.table(model, kind, self._z.values, inputs, *self._k.values * k_unit)
        power = power * h**3 if flag("hubble_units", hubble_units) else power
        values = np.log(kind.sign * power) if self.islog else power
        self._spline = RectBivariateSpline(self._z.values, np.log(k / k_unit), values)

    def P(self, z: Any, kh: Any, grid: bool | None = None) -> Array:
        """The spectrum at redshifts `z` and wavenumbers `kh`.

        It is shaped `z.shape + kh.shape`; `(z.size, kh.size)` with `grid=True`; and as the two
        broadcast together with `grid=False`.
        """
        z, k = self._arguments(z, "k", kh, self._k.units, grid)
        values = self._evaluate(z, k, grid)
        return self.logsign * np.exp(values) if self.islog else values

    def __call__(self, z: Any, log_k: Any, dx: int = 0, dy: int = 0, grid: bool = True) -> Array:
        """ln P at `z` and ln k, or its derivative of order `dx` in z and `dy` in ln k."""
        z, log_k = self._arguments(z, "log_k", log_k, "1", grid)
        return self._evaluate(z, np.exp(log_k), grid, dx=dx, dy=dy)

    def ev(self, xi: Any, yi: Any, dx: int = 0, dy: int = 0) -> Array:
        """What calling the object gives, element by element, at redshifts `xi` and ln k `yi`."""
        return self(xi, yi, dx, dy, grid=False)

    def _arguments(
        self, z: Any, name: str, scale: Any, units: str, grid: bool | None
    ) -> tuple[Array, Array]:
        """The redshifts and the other argument as arrays, paired by label if they are paired."""
        if grid is None or flag("grid", grid):
            return in_units("z", z, "1"), in_units(name, scale, units)
        paired = broadcast({"z": z, name: scale}, units={"z": "1", name: units})
        return paired["z"], paired[name]

    def _evaluate(self, z: Array, k: Array, grid: bool | None, **orders: int) -> Array:
        self._z.check(z.ravel(), self._where)
        self._k.check(k.ravel(), f"{self._where}; extrap_kmin and extrap_kmax add tails")
        if grid is not None and not grid:
            return self._spline(z, np.log(k), grid=False, **orders)
        shape = (z.size, k.size) if grid else z.shape + k.shape
        # SciPy needs both in ascending order.
        z, rows = np.unique(z.ravel(), return_inverse=True)
        log_k, columns = np.unique(np.log(k).ravel(), return_inverse=True)
        return self._spline(z, log_k, **orders)[np.ix_(rows, columns)].reshape(shape)[()]
