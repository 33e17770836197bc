"""An output along its last axis, with its error, and the scales on which it is drawn."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from emulib.arrays import Array
from emulib.data.outputs import Axis, Output
from emulib.emulator import Emulator


def is_wide(axis: Axis) -> bool:
    """Whether a logarithmic axis spans over a factor of 30, as 1 + z does up to z = 1100."""
    return bool(axis.log and np.ptp(axis.coordinate(axis.values)) > np.log(30))


def horizontal_scale(axis: Axis) -> tuple[str, float, bool]:
    """An axis's name in a plot, the shift that is added to it, and whether the scale is log."""
    if axis.shift and is_wide(axis):
        return f"{axis.shift:g} + {axis.name}", axis.shift, True
    return axis.name, 0.0, axis.log and not axis.shift


def curve(model: Emulator, output: Output, values: Mapping[str, Any]) -> tuple[Array, Array]:
    """The output along its last axis, and its 1-sigma error, or NaN if that is unknown.

    `values` must lie in the domain. It has each of the model's own parameters and a number for each
    other axis, and may replace the last axis's nodes.
    """
    points = np.array([[values[name] for name in model.space.names]], float)
    axes = {a.name: np.array(values.get(a.name, a.values), float, ndmin=1) for a in output.axes}
    line = model.function(output, axes)(points).ravel()
    if output.name not in model.error_bars:
        return line, np.full(len(line), np.nan)
    return line, model._sigma(output, points, axes).ravel() * (line if output.log else 1)


def are_comparable(output: Output, other: Output) -> bool:
    """Whether two outputs have a ratio, or a difference."""
    ours, theirs = output.axes[-1], other.axes[-1]
    same_axis = (ours.name, ours.units) == (theirs.name, theirs.units)
    return same_axis and (output.units == other.units or bool(output.log and other.log))


def are_alike(output: Output, other: Output) -> bool:
    """Whether two outputs can share a panel."""
    return are_comparable(output, other) and output.units == other.units


def with_units(name: str, units: str) -> str:
    """A title such as "k [1/Mpc]"."""
    return name if units in ("", "1") else f"{name} [{units}]"


def vertical_limits(values: Array, log: bool = False) -> tuple[float, float]:
    """Limits that hold the values. They change in steps, so that the curve is seen to move."""
    values = np.log10(values[values > 0]) if log else values[np.isfinite(values)]
    if not values.size:
        return 0.1, 10.0
    span = np.ptp(values) or 0.1 * abs(values[0]) or 1.0
    step = min(2 ** np.round(np.log2(span / 3)), 1 if log else np.inf)
    low = step * np.floor(values.min() / step - 0.1)
    high = step * np.ceil(values.max() / step + 0.1)
    return (float(10**low), float(10**high)) if log else (float(low), float(high))
