"""Brings a dataset of power spectra from h units to plain ones, or back."""

from typing import TYPE_CHECKING

import attrs
import numpy as np
from scipy.interpolate import CubicSpline

from emulib.cosmology.power.layout import SPECTRA, spectrum_layout
from emulib.data.outputs import shared_axes
from emulib.data.table import Table
from emulib.errors import DatasetError, SettingError
from emulib.numerics.arrays import Array
from emulib.storage.datasets import Data, as_table
from emulib.uncertainty.validation import percent

if TYPE_CHECKING:
    import xarray as xr

# The power of h that takes a value in each unit to Mpc.
_K_POWERS = {"1/Mpc": 0, "h/Mpc": 1}
_P_POWERS = {"Mpc^3": 0, "(Mpc/h)^3": -3}
_FEWEST_NODES = 8


def convert_units(data: Data, k_units: str = "1/Mpc", units: str = "Mpc^3") -> "xr.Dataset":
    """A dataset of spectra in other units, by each run's own h.

    Where h varies, so do the runs' new grids of k. They are cut to the range that all cover, and
    interpolated with a cubic spline in ln k and ln P. The attribute `conversion` says what was
    done, and how much that can cost.
    """
    table = converted(spectrum_layout(given := as_table(data)), k_units, units)
    # The layout's assumed values must not come to look as if the dataset had stated them.
    fixed = {name: value for name, value in table.space.fixed.items() if name in given.space}
    return attrs.evolve(table, space=attrs.evolve(table.space, fixed=fixed)).to_dataset()


def converted(table: Table, k_units: str, units: str) -> Table:
    """`convert_units` for a table in the `spectrum_layout`. One that has those units is returned as it is."""
    if k_units not in _K_POWERS or units not in _P_POWERS:
        raise SettingError(
            f"k can be in 1/Mpc or h/Mpc, and P in Mpc^3 or (Mpc/h)^3, not in {k_units} and {units}"
        )
    spectra = [output for output in table.outputs if output.name in SPECTRA]
    k_power = _K_POWERS[spectra[0].axes[1].units] - _K_POWERS[k_units]
    if not k_power and all(output.units == units for output in spectra):
        return table
    if others := [
        output.name for output in table.outputs if "k" in output.dims and output.name not in SPECTRA
    ]:
        raise DatasetError(
            f"emulib can't convert the units of {others[0]}, which is no power spectrum; drop it"
        )

    table, h = table.trimmed(), _h(table)
    k, scale = shared_axes(table.outputs)["k"], h**k_power
    nodes, note = k.values * scale[0], f"converted to {k_units} and {units} with each run's h"
    values = {
        o.name: table.values[o.name] * h[:, None, None] ** (_P_POWERS[o.units] - _P_POWERS[units])
        for o in spectra
    }
    if np.ptp(scale):
        nodes = k.values * np.sqrt(scale.min() * scale.max())
        nodes = nodes[(nodes >= k.values[0] * scale.max()) & (nodes <= k.values[-1] * scale.min())]
        if len(nodes) < _FEWEST_NODES:
            raise DatasetError(
                f"in {k_units}, the runs share only {len(nodes)} nodes of k, and interpolating "
                f"needs {_FEWEST_NODES}; give a wider or finer grid"
            )
        miss = max(_miss(k.values, rows) for rows in values.values())
        values = {
            name: _resampled(table, k.values, rows, nodes / scale[:, None])
            for name, rows in values.items()
        }
        note += f", and interpolated in k; from only every second node, that would add an rms error of {percent(miss)}"
    axis = attrs.evolve(k, values=nodes, units=k_units)
    outputs = [
        attrs.evolve(o, axes=[o.axes[0], axis], units=units) if o.name in values else o
        for o in table.outputs
    ]
    # The recipe no longer describes the values.
    notes = {key: text for key, text in table.notes.items() if key != "recipe"} | {
        "conversion": note
    }
    return attrs.evolve(table.with_outputs(outputs, table.values | values), notes=notes)


def _h(table: Table) -> Array:
    columns = table.space.columns(table.points)
    if "h" not in columns and "H0" not in columns:
        raise DatasetError(
            "the dataset's units can't be converted, as it does not state h; import it with "
            "--fix h=VALUE"
        )
    return np.broadcast_to(columns["h"] if "h" in columns else columns["H0"] / 100, len(table))


def _resampled(table: Table, k: Array, power: Array, wanted: Array) -> Array:
    """Spectra (run, z, k) at the `wanted` (run, node). One that is all NaN stays so."""
    missing = np.isnan(power).sum(axis=2)
    if (gapped := ((missing > 0) & (missing < len(k))).any(axis=1)).any():
        raise DatasetError(
            f"the runs {table.name_runs(gapped)} lack some nodes of k, so they can't be "
            "interpolated to other units; keep only the nodes that all have"
        )
    result = np.full((*power.shape[:2], wanted.shape[1]), np.nan)
    for run, whole in enumerate(missing == 0):
        if whole.any():
            result[run, whole] = np.exp(
                CubicSpline(np.log(k), np.log(power[run, whole]), axis=1)(np.log(wanted[run]))
            )
    return result


def _miss(k: Array, power: Array) -> float:
    """The rms error in ln P at the odd nodes, of a spline through the even ones."""
    x, y = np.log(k), np.log(power[~np.isnan(power).any(axis=2)])
    if not len(y):
        return 0.0
    return float(
        np.sqrt(np.mean((CubicSpline(x[::2], y[:, ::2], axis=1)(x[1:-1:2]) - y[:, 1:-1:2]) ** 2))
    )
