"""The tables of P(k, z) that frameworks interpolate."""

import os
from collections.abc import Mapping

import numpy as np

from emulib.cosmology import MatterPower
from emulib.cosmology.parameters import check_flat
from emulib.errors import UnsupportedError
from emulib.numerics.arrays import Array
from emulib.storage.atomic import PathLike
from emulib.storage.registry import load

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
    check_flat(found.space, found.label)
    return found


def spectrum_name(
    model: MatterPower, nonlinear: bool, fields: tuple[str, ...] = ("delta_tot", "delta_tot")
) -> str:
    """The model's output for a pair of CAMB's fields."""
    names: dict[tuple[bool | str, ...], str] = {
        (True, "delta_tot", "delta_tot"): "power",
        (False, "delta_tot", "delta_tot"): "power_linear",
        (False, "delta_nonu", "delta_nonu"): "power_linear_cold",
    }
    kinds = {
        key: f"{'non-linear' if key[0] else 'linear'} {key[1]}"
        for key in names
        if model.has(names[key])
    }
    key: tuple[bool | str, ...] = (bool(nonlinear), *fields)
    if key not in kinds:
        kind = "non-linear" if nonlinear else "linear"
        raise UnsupportedError(
            f"{model.label} has no {kind} spectrum of {' with '.join(map(str, fields))}; "
            f"it has {', '.join(kinds.values())}"
        )
    return names[key]


def spectrum(
    model: MatterPower, name: str, k: Array, z: Array, cosmology: Mapping[str, float], **how: bool
) -> Array:
    """The spectrum that `spectrum_name` named, (z, k); `how` holds `h_units` and `extrapolate`."""
    keywords: dict = {**how, **cosmology}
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
    low, high = axis.coordinate(axis.values[[0, -1]])
    z = axis.from_coordinate(np.linspace(low, high, _REDSHIFTS))
    z[[0, -1]] = axis.values[[0, -1]]
    return z


def k_limits(model: MatterPower, name: str, h: float) -> Array:
    """The ends of the trained range, in 1/Mpc."""
    axis = model.output(name).axes[1]
    return axis.values[[0, -1]] * (h if axis.units == "h/Mpc" else 1.0)


def table(
    model: MatterPower,
    name: str,
    z: Array,
    cosmology: Mapping[str, float],
    kmin: float | None = None,
    kmax: float | None = None,
) -> tuple[Array, Array]:
    """k in 1/Mpc and P(z, k) in Mpc^3 at the model's own nodes, with tails where `kmin` or `kmax` lies beyond.

    The cosmology has `H0`.
    """
    axis = model.output(name).axes[1]
    h_units = axis.units == "h/Mpc"
    unit = cosmology["H0"] / 100 if h_units else 1.0
    low, high = axis.values[[0, -1]]

    def steps(ratio: float) -> Array:
        return _TAIL_STEP * np.arange(1, np.ceil(np.log(ratio) / _TAIL_STEP) + 1)

    below = low * np.exp(-steps(low * unit / kmin))[::-1] if kmin else []
    above = high * np.exp(steps(kmax / (high * unit))) if kmax else []
    k = np.concatenate([below, axis.values, above])
    return k * unit, spectrum(
        model, name, k, z, cosmology, h_units=h_units, extrapolate=True
    ) / unit**3
