"""The tables of P(k, z) that frameworks interpolate."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from emulib.cosmology import MatterPower
from emulib.cosmology.parameters import check_flat
from emulib.data.arguments import in_units
from emulib.errors import ParameterError, UnsupportedError
from emulib.numerics.arrays import Array
from emulib.storage.atomic import PathLike
from emulib.storage.registry import load

MATTER, COLD = ("delta_tot", "delta_tot"), ("delta_nonu", "delta_nonu")
"""CAMB's names for all matter, and for baryons and cold dark matter."""

_OUTPUTS = {
    (True, MATTER): "power",
    (False, MATTER): "power_linear",
    (False, COLD): "power_linear_cold",
}
_TAIL_STEP = 0.05
"""In ln k."""
_REDSHIFTS = 48


def matter_power(model: MatterPower | PathLike) -> MatterPower:
    """The model itself, or the one that `emulib.load` finds."""
    found = load(model) if isinstance(model, str | os.PathLike) else model
    if not isinstance(found, MatterPower):
        raise UnsupportedError(
            f"{model!r:.60} is not a model of the matter power spectrum, such as 'hmcode'"
        )
    found.check_fitted()
    if "omk" not in found.space:  # under that name alone, curvature comes from the framework
        check_flat(found.space, found.label)
    return found


def optional_number(name: str, value: Any, units: str) -> float | None:
    """A setting that is one positive number in `units`, or None."""
    if value is None:
        return None
    number = in_units(name, value, units)
    if number.ndim or not 0 <= number < np.inf:
        raise ParameterError(f"{name} must be one finite, positive number, not {value!r:.40}")
    return float(number)


def spectrum_name(model: MatterPower, nonlinear: bool, fields: tuple[str, ...] = MATTER) -> str:
    """The model's output for a pair of CAMB's fields."""
    held: dict[Any, str] = {key: name for key, name in _OUTPUTS.items() if model.has(name)}
    if (nonlinear, fields) not in held:
        kinds = {True: "non-linear", False: "linear"}
        has = ", ".join(f"{kinds[kind]} {pair[0]}" for kind, pair in held)
        raise UnsupportedError(
            f"{model.label} has no {kinds[nonlinear]} spectrum of "
            f"{' with '.join(map(str, fields))}; it has {has}"
        )
    return held[nonlinear, fields]


def spectrum(
    model: MatterPower, name: str, k: Array, z: Array, cosmology: Mapping[str, Any], **how: bool
) -> Array:
    """The spectrum that `spectrum_name` named, (z, k); `how` holds `h_units` and `extrapolate`."""
    keywords: dict[str, Any] = {**how, **cosmology}
    if name == "power":
        return model.power(k, z, **keywords)
    return model.linear_power(k, z, cold=name == "power_linear_cold", **keywords)


def redshifts(model: MatterPower) -> Array:
    """Ascending over the trained range, and dense enough for a cubic spline to add no error."""
    axis = model.output("power" if model.has("power") else "power_linear").axes[0]
    if len(axis) == 1:
        raise UnsupportedError(
            f"{model.label} has only z={axis.values[0]:g}, so it can't be interpolated in redshift"
        )
    ends = axis.values[[0, -1]]
    low, high = axis.coordinate(ends)
    z = axis.from_coordinate(np.linspace(low, high, _REDSHIFTS))
    z[[0, -1]] = ends
    return z


def k_limits(model: MatterPower, name: str, h: float) -> Array:
    """The ends of the trained range, in 1/Mpc."""
    axis = model.output(name).axes[1]
    return axis.values[[0, -1]] * (h if axis.units == "h/Mpc" else 1.0)


def table(
    model: MatterPower,
    name: str,
    z: Array,
    cosmology: Mapping[str, Any],
    kmin: float | None = None,
    kmax: float | None = None,
) -> tuple[Array, Array]:
    """k in 1/Mpc and P(z, k) in Mpc^3, for a cosmology that has `H0`.

    The k are the model's own nodes, with tails where `kmin` or `kmax` lies beyond them.
    """
    axis = model.output(name).axes[1]
    h_units = axis.units == "h/Mpc"
    unit = cosmology["H0"] / 100 if h_units else 1.0
    low, high = axis.values[[0, -1]]
    below = low / _factors_up_to(low * unit / kmin)[::-1] if kmin else []
    above = high * _factors_up_to(kmax / (high * unit)) if kmax else []
    k = np.concatenate([below, axis.values, above])
    power = spectrum(model, name, k, z, cosmology, h_units=h_units, extrapolate=True)
    return k * unit, power / unit**3


def _factors_up_to(ratio: float) -> Array:
    """Factors above 1, evenly spaced in their logarithm, of which the last reaches `ratio`."""
    count = np.ceil(np.log(ratio) / _TAIL_STEP)
    return np.exp(_TAIL_STEP * np.arange(1, count + 1))
