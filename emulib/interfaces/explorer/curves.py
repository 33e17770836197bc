"""An output along its last axis, with its error, and the scales on which it is drawn."""

from collections.abc import Mapping

import numpy as np

from emulib.cosmology import MatterPower
from emulib.data.outputs import Axis, Output
from emulib.data.ranges import Choice, Integer
from emulib.emulator import Emulator
from emulib.errors import UnsupportedError
from emulib.interfaces.explorer.cosmologies import FAMILIAR
from emulib.numerics.arrays import Array

_WIDE = 30


def is_wide(axis: Axis) -> bool:
    """Whether a logarithmic axis, such as z to 1100, would squeeze most nodes on an even scale."""
    return bool(axis.log and np.ptp(axis.coordinate(axis.values)) > np.log(_WIDE))


def drawn(axis: Axis) -> tuple[str, Array, bool]:
    """The name and values of a horizontal axis, and whether its scale is logarithmic."""
    if axis.shift and is_wide(axis):
        return f"{axis.shift:g} + {axis.name}", axis.values + axis.shift, True
    return axis.name, axis.values, axis.log and not axis.shift


def plottable(model: Emulator) -> list[Output]:
    """The outputs that make a curve."""
    model.check_fitted()
    outputs = [output for output in model.outputs if output.axes and len(output.axes[-1]) > 1]
    if not outputs:
        raise UnsupportedError(
            f"there is nothing to explore: no output of {model.label} runs along an axis"
        )
    return outputs


def starting_point(model: Emulator) -> dict[str, float]:
    """A familiar cosmology for a spectrum, and else the middle of the box.

    If a constraint cuts that point off, it is the nearest run. A choice starts at its first option,
    and is given by its position.
    """
    space = model.space
    familiar = FAMILIAR if isinstance(model, MatterPower) else {}
    point = space.from_unit(np.full(len(space), 0.5))
    for column, (name, allowed) in enumerate(space.ranges.items()):
        if isinstance(allowed, Choice):
            point[column] = 0
        elif name in familiar and not isinstance(allowed, Integer):
            point[column] = np.clip(familiar[name], *allowed)
    if not space.contains(point[None])[0]:
        runs = model.training_points[space.contains(model.training_points)]
        distances = np.linalg.norm(space.to_unit(runs) - space.to_unit(point), axis=1)
        point = runs[distances.argmin()]
    return dict(zip(space.names, point.tolist(), strict=True))


def curve(
    model: Emulator, output: Output, values: Mapping[str, float], along: Array | None = None
) -> tuple[Array, Array]:
    """The output along its last axis, and its 1-sigma error, or NaN if that is unknown.

    `values` has each parameter and each other axis, and `along` replaces the last axis's nodes.
    Outside the domain this raises `DomainError`.
    """
    points = np.array([[values[name] for name in model.space.names]], float)
    model.space.check(points, model.trained_range)
    axes = output.grid
    if along is not None:
        axes[output.dims[-1]] = along
    for axis in output.axes[:-1]:
        axes[axis.name] = np.array([values[axis.name]], float)
        axis.check(axes[axis.name], model.trained_range)
    line = model.function(output, axes)(points).ravel()
    if output.name not in model.error_bars:
        return line, np.full(len(line), np.nan)
    return line, model.sigma(output, points, axes).ravel() * (line if output.log else 1)


def with_units(name: str, units: str) -> str:
    """A title such as "k [1/Mpc]"."""
    return name if units in ("", "1") else f"{name} [{units}]"


def limits(values: Array, log: bool = False) -> tuple[float, float]:
    """Ends for a vertical axis. They change in steps, so that the curve is seen to move."""
    values = np.log10(values[values > 0]) if log else values[np.isfinite(values)]
    if not values.size:
        return 0.1, 10.0
    span = np.ptp(values) or 0.1 * abs(values[0]) or 1.0
    step = min(2 ** np.round(np.log2(span / 3)), 1 if log else np.inf)
    low = step * np.floor(values.min() / step - 0.1)
    high = step * np.ceil(values.max() / step + 0.1)
    return (float(10**low), float(10**high)) if log else (float(low), float(high))
