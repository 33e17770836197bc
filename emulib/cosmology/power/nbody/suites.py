"""An N-body suite, and its runs as ratios to the base."""

import attrs
import numpy as np

from emulib.arrays import Array
from emulib.cosmology.power.base_model import SpectrumBase
from emulib.cosmology.power.layout import spectrum_layout
from emulib.cosmology.power.nbody import features
from emulib.cosmology.power.wide.inputs import LINEAR, Inputs
from emulib.data.outputs import Output
from emulib.data.spline import Spline
from emulib.data.table import Table
from emulib.emulator import Emulator
from emulib.errors import DatasetError
from emulib.storage.datasets import Data, as_table

_TIMES_THE_SHOT_NOISE = 20
_WORST_LINEAR, _LINEAR_K = 0.01, (0.02, 5.0)
"""A run is left out if its own linear spectrum is further from the base's, between these h/Mpc."""
_LARGEST_RATIO = 0.2
"""Of the median |ln ratio|. No gravity-only run is so far from a halo model."""


def _spectra(data: Data) -> Table:
    table = spectrum_layout(as_table(data)).trimmed()
    if "power" not in table.values:
        raise DatasetError(f"a suite needs the output power, and has {', '.join(table.values)}")
    return table


@attrs.frozen(eq=False)
class Suite:
    """One source for `nbody_model`: spectra of all matter from gravity-only runs.

    Parameters
    ----------
    name : str
        What the card calls it.
    runs : xarray.Dataset or path
        With `power` over z and k, in any units and spelling of the cosmology. The card quotes its
        attributes `source` and `citations`. If it has `power_linear`, a run in which that is 1%
        from the base's is left out.
    shot_noise : float
        The volume for each particle, in the units of `power`. Power under 20 times that is ignored.
    family : str, optional
        Suites of one family share their simulations, and are left out together in a test.
    scatter : float
        How far its code may be from the truth, as a fraction. A larger one gives it less weight.
    reference : xarray.Dataset or path, optional
        The base's own code at the same runs and redshifts, with `power` and `power_linear` from
        0.002 to 40/Mpc. It is needed if the runs have physics that the base lacks, such as `nrun`.

    Examples
    --------
    >>> Suite("mine", "my-runs.nc", shot_noise=(1000 / 2048) ** 3)
    """

    name: str
    runs: Table = attrs.field(converter=_spectra, repr=False)
    shot_noise: float = attrs.field(default=0.0, converter=float, validator=attrs.validators.ge(0))
    family: str = attrs.Factory(lambda self: self.name, takes_self=True)
    scatter: float = attrs.field(default=0.01, converter=float, validator=attrs.validators.gt(0))
    reference: Table | None = attrs.field(
        default=None, converter=attrs.converters.optional(_spectra), repr=False
    )


@attrs.frozen(eq=False)
class Ratios:
    """The usable runs of a suite beside the base."""

    suite: Suite
    runs: Table
    points: Array
    """In the base's space."""
    features: Array
    """(runs, z, features)."""
    k: Array
    """(runs, k), in h/Mpc."""
    stretched: Array
    """(runs, k): k in 1/Mpc, times the sound horizon over Planck's."""
    values: Array
    """(runs, z, k): ln of the power over the base's, with NaN where that is unknown."""

    @property
    def z(self) -> Array:
        return _output(self.runs, "power").grid["z"]


def ratios_of(suite: Suite, base: SpectrumBase) -> Ratios:
    """Compare a suite with the base, or with its `reference`."""
    runs, stated = suite.runs, suite.runs if suite.reference is None else suite.reference
    power = _output(runs, "power")
    values = base.values(stated.space, _output(stated, "power"), stated.points)
    points, z = base.points(values, len(stated)), power.grid["z"]
    inputs = Inputs(base.model.space, points, z)
    _check_comparable(suite, base, inputs)
    k = np.broadcast_to(power.grid["k"], (len(runs), power.shape[1]))
    k = k * inputs.h if power.axes[1].units == "h/Mpc" else k

    def of_base(name: str, k: Array) -> Array:
        """ln P in Mpc^3, at k in 1/Mpc."""
        if suite.reference is None:
            return base.model._target_at(base.model.output(name), points, {"z": z, "k": k})
        spline = Spline.on(_output(suite.reference, name).axes[1])
        return spline.evaluate(spline.coefficients(np.log(stated.values[name]), 2), 2, k)

    def ratio(name: str) -> Array:
        volume = inputs.h[:, :, None] ** 3 if _output(runs, name).units == "(Mpc/h)^3" else 1
        return np.log(runs.values[name] / volume) - of_base(name, k)

    ratios = ratio("power")
    answering = base.model if suite.reference is None else suite.reference
    lowest, highest = _output(answering, "power").grid["k"][[0, -1]]
    unknown = runs.values["power"] < _TIMES_THE_SHOT_NOISE * suite.shot_noise
    ratios[unknown | ((k < lowest) | (k > highest))[:, None]] = np.nan
    kept = np.asarray(~np.isnan(ratios).all(axis=(1, 2)))
    if LINEAR in runs.values:
        compared = (k > _LINEAR_K[0] * inputs.h) & (k < _LINEAR_K[1] * inputs.h)
        kept &= ~((np.abs(ratio(LINEAR)) > _WORST_LINEAR) & compared[:, None]).any(axis=(1, 2))
    if not kept.any() or np.nanmedian(np.abs(ratios[kept])) > _LARGEST_RATIO:
        raise DatasetError(
            f"the suite {suite.name!r} has no run near the base {base!r} and above the shot noise; "
            "check its units, its parameters and shot_noise"
        )
    x = features.features(inputs, of_base(LINEAR, features.K))
    arrays = points, x, k / inputs.h, k * np.exp(inputs.log_stretch), ratios
    return Ratios(suite, runs.take(kept), *(array[kept] for array in arrays))


def _output(owner: Table | Emulator, name: str) -> Output:
    return next(output for output in owner.outputs if output.name == name)


def _check_comparable(suite: Suite, base: SpectrumBase, inputs: Inputs) -> None:
    """Refuse runs that the base can't stand beside, and a reference of other runs."""
    runs, reference, own = suite.runs, suite.reference, base.model.space
    if "logT_AGN" in runs.space:
        raise DatasetError(f"the suite {suite.name!r} has logT_AGN, and must be gravity-only")
    if reference is None:
        running = ["nrun"] if runs.space.fixed.get("nrun") != 0 else []
        unknown = dict.fromkeys([*base.unknown(runs.space), *running])
        outside = np.flatnonzero(~own.contains(inputs.points))
        if unknown or len(outside):
            fault = f"has {', '.join(unknown)}" if unknown else f"has {runs.name_runs(outside)}"
            raise DatasetError(
                f"the suite {suite.name!r} {fault}, outside the base {base!r} ({own}); drop those "
                "runs, or give a reference"
            )
        return
    power = _output(reference, "power")
    k, stated = power.grid["k"], base.values(runs.space, _output(runs, "power"), runs.points)
    if not (
        LINEAR in reference.values
        and (power.axes[1].units, power.units) == ("1/Mpc", "Mpc^3")
        and k[0] <= features.K[0] < features.K[-1] <= k[-1]
        and np.array_equal(power.grid["z"], inputs.z)
        and len(reference) == len(runs)
        and all(np.allclose(stated[n], inputs.c[n][:, 0], 1e-4) for n in ("Omega_m", "h", "ns"))
    ):
        raise DatasetError(
            f"the reference of the suite {suite.name!r} needs the same runs in the same order, the "
            "same redshifts, and power and power_linear in Mpc^3 from 0.002 to 40/Mpc"
        )
