"""Brings a dataset of power spectra from h units to plain ones, or back."""

from typing import TYPE_CHECKING

import attrs
import numpy as np

from emulib.arrays import Array
from emulib.cosmology.power.layout import K_UNITS, POWER_UNITS, SPECTRA, spectrum_layout
from emulib.data.outputs import shared_axes
from emulib.data.table import Table
from emulib.data.units import is_same
from emulib.errors import DatasetError, SettingError
from emulib.storage.datasets import Data, as_table
from emulib.validation.result import percent

if TYPE_CHECKING:
    import xarray as xr

_POWERS_OF_H = {"1/Mpc": 0, "h/Mpc": 1, "Mpc^3": 0, "(Mpc/h)^3": -3}
"""The power of h that takes a value in each unit to Mpc."""
_FEWEST_NODES = 8
_ROUNDING = 1e-12


def convert_units(data: Data, k_units: str = "1/Mpc", units: str = "Mpc^3") -> "xr.Dataset":
    """A dataset of spectra in other units, by each run's own h.

    Where h varies, so do the runs' new grids of k. They are cut to the range that all cover, and
    interpolated with a cubic spline in ln k and ln P. A run that ends early keeps its NaN.

    Parameters
    ----------
    data : xarray.Dataset, Table or path
        Spectra, with `h` or `H0` among their parameters.
    k_units : {"1/Mpc", "h/Mpc"}
        The new units of k.
    units : {"Mpc^3", "(Mpc/h)^3"}
        The new units of the spectra, and of their known noise.

    Returns
    -------
    xarray.Dataset
        Its attribute `conversion` says what was done, and how much that can cost.

    Examples
    --------
    >>> plain = convert_units("suite.nc", "1/Mpc", "Mpc^3")
    """
    given = as_table(data)
    table = converted(spectrum_layout(given), k_units, units)
    # The layout's assumed values must not come to look as if the dataset had stated them.
    fixed = {name: value for name, value in table.space.fixed.items() if name in given.space}
    return attrs.evolve(table, space=attrs.evolve(table.space, fixed=fixed)).to_dataset()


def converted(table: Table, k_units: str, units: str) -> Table:
    """`convert_units` for a table in the `spectrum_layout`, which may be returned as it is."""
    k_units, units = _spelled("k", k_units, K_UNITS), _spelled("P", units, POWER_UNITS)
    spectra = [output for output in table.outputs if output.name in SPECTRA]
    k_power = _POWERS_OF_H[spectra[0].axes[1].units] - _POWERS_OF_H[k_units]
    if not k_power and all(output.units == units for output in spectra):
        return table
    for output in table.outputs:
        if "k" in output.dims and output.name not in SPECTRA:
            raise DatasetError(
                f"emulib can't convert the units of {output.name}, which is no power spectrum; "
                "drop it"
            )

    table, h = table.trimmed(), _h(table)
    k, stretch = shared_axes(table.outputs)["k"], h**k_power
    nodes = _shared_nodes(k.values, stretch, k_units)
    axis = attrs.evolve(k, values=nodes, units=k_units)
    outputs, values, noise = list(table.outputs), dict(table.values), dict(table.noise)
    for place, output in enumerate(table.outputs):
        if output.name not in SPECTRA:
            continue
        name = output.name
        outputs[place] = attrs.evolve(output, axes=[output.axes[0], axis], units=units)
        share = noise[name] / values[name] if name in noise else None
        if np.ptp(stretch):
            wanted = nodes / stretch[:, None]
            values[name] = np.exp(_resampled(table, np.log(values[name]), wanted, degree=3))
            share = None if share is None else _resampled(table, share, wanted, degree=1)
        power = _POWERS_OF_H[output.units] - _POWERS_OF_H[units]
        values[name] = values[name] * h[:, None, None] ** power
        if share is not None:
            noise[name] = share * values[name]

    note = f"converted to {k_units} and {units} with each run's h"
    if np.ptp(stretch):
        error = max(_interpolation_error(k.values, table.values[output.name]) for output in spectra)
        note += (
            ", and interpolated in k; from only every second node, that would add an rms error "
            f"of {percent(error)}"
        )
    # The recipe no longer describes the values.
    notes = {key: text for key, text in table.notes.items() if key != "recipe"}
    table = table.with_outputs(outputs, values, noise)
    return attrs.evolve(table, notes=notes | {"conversion": note})


def _spelled(name: str, units: str, known: tuple[str, ...]) -> str:
    ours = units if units in known else next((u for u in known if is_same(units, u)), None)
    if ours is None:
        raise SettingError(f"{name} can be in {' or '.join(known)}, not in {units}")
    return ours


def _h(table: Table) -> Array:
    columns = table.space.columns(table.points)
    if "h" not in columns and "H0" not in columns:
        raise DatasetError(
            "the dataset's units can't be converted, as it does not state h; import it with "
            "--fix h=VALUE"
        )
    return np.broadcast_to(columns["h"] if "h" in columns else columns["H0"] / 100, len(table))


def _shared_nodes(k: Array, stretch: Array, units: str) -> Array:
    """One grid in the range that all runs cover, once each run's k is multiplied by its stretch."""
    if not np.ptp(stretch):
        return k * stretch[0]
    nodes = k * np.sqrt(stretch.min() * stretch.max())
    nodes = nodes[(nodes >= k[0] * stretch.max()) & (nodes <= k[-1] * stretch.min())]
    if len(nodes) < _FEWEST_NODES:
        raise DatasetError(
            f"in {units}, the runs share only {len(nodes)} nodes of k, and interpolating needs "
            f"{_FEWEST_NODES}; give a wider or finer grid"
        )
    return nodes


def _resampled(table: Table, curves: Array, wanted: Array, degree: int) -> Array:
    """Curves (run, z, k) at the `wanted` (run, node), with NaN past the ends of each."""
    from scipy.interpolate import make_interp_spline

    k = shared_axes(table.outputs)["k"].values
    result = np.full((*curves.shape[:2], wanted.shape[1]), np.nan)
    for run, rows in enumerate(curves):
        known = ~np.isnan(rows)
        for nodes in np.unique(known[known.any(axis=1)], axis=0):
            places = np.flatnonzero(nodes)
            if len(places) < 4 or np.ptp(places) >= len(places):
                raise DatasetError(
                    f"run {table.ids[run]} lacks some nodes of k between its ends, so it can't be "
                    "interpolated to other units; keep only the nodes that all runs have"
                )
            alike = (known == nodes).all(axis=1)
            x, at = np.log(k[nodes]), np.log(wanted[run])
            spline = make_interp_spline(x, rows[alike][:, nodes], k=degree, axis=1)
            inside = (at >= x[0] - _ROUNDING) & (at <= x[-1] + _ROUNDING)
            result[run, alike] = np.where(inside, spline(at), np.nan)
    return result


def _interpolation_error(k: Array, power: Array) -> float:
    """The rms error in ln P at the odd nodes, of a spline through the even ones."""
    from scipy.interpolate import CubicSpline

    x, y = np.log(k), np.log(power[~np.isnan(power).any(axis=2)])
    if not len(y):
        return 0.0
    errors = CubicSpline(x[::2], y[:, ::2], axis=1)(x[1:-1:2]) - y[:, 1:-1:2]
    return float(np.sqrt(np.mean(errors**2)))
