"""What the explorer draws: an output along its last axis, with its error band and a reference."""

from collections.abc import Mapping

import numpy as np

from emulib.cosmology import MatterPower, convert
from emulib.data.outputs import Axis, Output
from emulib.data.ranges import Choice, Integer
from emulib.emulator import Emulator
from emulib.errors import UnsupportedError
from emulib.numerics.arrays import Array

_FAMILIAR = convert(ommh2=0.143, ombh2=0.0224, h=0.68, ns=0.965, sigma8=0.81, mnu=0.06)
_FAMILIAR |= convert(As=2.1e-9, w0=-1, wa=0, nnu=3.044, nrun=0, omk=0, logT_AGN=7.8)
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
    familiar = _FAMILIAR if isinstance(model, MatterPower) else {}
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


def curve(model: Emulator, output: Output, values: Mapping[str, float]) -> tuple[Array, Array]:
    """The output at the nodes of its last axis, and its 1-sigma error, or NaN if that is unknown.

    `values` has each parameter and each other axis. Outside the domain this raises `DomainError`.
    """
    points = np.array([[values[name] for name in model.space.names]], float)
    model.space.check(points, model.trained_range)
    axes = output.grid
    for axis in output.axes[:-1]:
        axes[axis.name] = np.array([values[axis.name]], float)
        axis.check(axes[axis.name], model.trained_range)
    line = model.function(output, axes)(points).ravel()
    if output.name not in model.error_bars:
        return line, np.full(len(line), np.nan)
    return line, model.sigma(output, points, axes).ravel() * (line if output.log else 1)


def columns(output: Output, line: Array, error: Array, reference: Array) -> dict[str, Array]:
    """Both panels' data. The lower has a ratio, or a difference if the output may be zero."""
    upper = {"line": line, "low": line - error, "high": line + error}
    lower = {
        f"relative_{name}": y / reference if output.log else y - reference
        for name, y in upper.items()
    }
    return {"x": drawn(output.axes[-1])[1], "reference": reference, **upper, **lower}


def limits(values: Array, log: bool = False) -> tuple[float, float]:
    """Ends for a vertical axis. They change in steps, so that the curve is seen to move."""
    values = np.log10(values[values > 0]) if log else values[~np.isnan(values)]
    span = np.ptp(values) or 0.1 * abs(values[0]) or 1.0
    step = min(2 ** np.round(np.log2(span / 3)), 1 if log else np.inf)
    low = step * np.floor(values.min() / step - 0.1)
    high = step * np.ceil(values.max() / step + 0.1)
    return (float(10**low), float(10**high)) if log else (float(low), float(high))
