"""Continues a fitted model smoothly past its domain and the ends of its axes.

The model is asked at a nearby place that it knows, and its slope there carries it the rest of the
way. Inside the domain that is the model itself, and across the edge the gradient has no jump.
"""

from collections.abc import Collection

import attrs
import numpy as np

from emulib.data.outputs import Axis, Output
from emulib.data.ranges import Log
from emulib.data.space import Constraint, ParameterSpace
from emulib.emulator import Axes, Emulator
from emulib.numerics.arrays import Array
from emulib.numerics.guards import unless_none
from emulib.numerics.namespace import xp

_MARGIN = 0.01
"""How far past an edge the model is still asked, as a share of the range."""
_CHORD = 0.1
"""The slope is taken over this share of the distance that it has to bridge."""
_ROUNDING = 1e-12


def continued(
    model: Emulator,
    output: Output,
    points: Array,
    axes: Axes,
    past: Collection[str] = (),
    positive: Collection[str] = (),
) -> Array:
    """`model.target_at`, for points anywhere, and for any value of the axes named in `past`.

    A `Log` parameter, or one that is named in `positive`, is continued in its logarithm.
    """
    ranges = model.space.ranges
    logs = {name: Log(*ranges[name]) for name in positive if name in ranges and ranges[name][0] > 0}
    near, inner, distance = _near_points(attrs.evolve(model.space, ranges=ranges | logs), points)
    outside = [abs(distance) > _ROUNDING]
    near_axes, inner_axes = dict(axes), dict(axes)
    for axis in output.axes:
        if axis.name in past:
            near_axes[axis.name], inner_axes[axis.name], distance = _near_nodes(axis, axes)
            outside.append(abs(distance) > 0)
    target = model.target_at(output, near, near_axes)

    def rise() -> Array:
        return (target - model.target_at(output, inner, inner_axes)) * (1 / _CHORD)

    count = sum((1.0 * each).reshape(1, -1).sum(axis=1) for each in outside)
    return target + unless_none(count > 0, rise)


def _excess(values: Array, low: Array | float, high: Array | float, margin: Array | float) -> Array:
    """How far back to move values, so that they pass `low` and `high` by less than `margin`."""
    beyond = values - xp.clip(values, low, high)
    size = abs(beyond)
    return beyond * size / (size + margin)


def _near_points(space: ParameterSpace, points: Array) -> tuple[Array, Array, Array]:
    """The points drawn into the space; those a chord further in; and the way, in range widths."""
    logs = np.array([isinstance(allowed, Log) for allowed in space.ranges.values()])
    if logs.any():
        points = xp.maximum(points, np.where(logs, 1e-6 * space.low, -np.inf))

    def moved(start: Array, step: Array) -> Array:
        shift = step * space.scales(np.ones(len(space)))
        return xp.where(logs, start * xp.exp(logs * shift), start + shift)

    unit = space.to_unit(points)
    near = moved(points, -_excess(unit, 0.0, 1.0, _MARGIN))
    for constraint in space.constraints:
        near = _within(constraint, space, near)
    distance = unit - space.to_unit(near)
    return near, moved(near, -_CHORD * distance), distance


def _within(constraint: Constraint, space: ParameterSpace, points: Array) -> Array:
    """The points, moved by the shortest way to about where a constraint holds."""
    weights = np.array([constraint.terms.get(name, 0.0) for name in space.names])
    if not weights.any():
        return points
    value, (low, high) = constraint.value(space.columns(points))[:, None], constraint.bounds
    if constraint.form == "sum":
        widths = space.high - space.low
        size = np.linalg.norm(weights * widths)
        return points - _excess(value, low, high, _MARGIN * size) * weights * (widths / size) ** 2
    low = np.log(low) if low > 0 else -np.inf
    excess = _excess(xp.log(value), low, np.log(high), _MARGIN)
    return points * xp.exp(-excess * (weights / (weights @ weights)))


def _near_nodes(axis: Axis, axes: Axes) -> tuple[Array, Array, Array]:
    """Like `_near_points`, along an axis. A spline is never asked past its last node."""
    given, nodes = axes[axis.name], axis.coordinate(axis.values)
    if len(axis) == 1:
        held = np.full(given.shape[-1], axis.values[0])
        return held, held, np.zeros(1)
    if axis.log:
        given = xp.maximum(given, 1e-6 * (axis.values[0] + axis.shift) - axis.shift)
    margin = _MARGIN * (nodes[-1] - nodes[0])
    coordinate = axis.coordinate(given)
    distance = _excess(coordinate, nodes[0] + margin, nodes[-1] - margin, margin)
    near, inner = coordinate - distance, coordinate - (1 + _CHORD) * distance
    if axis.log:
        near, inner = xp.exp(near) - axis.shift, xp.exp(inner) - axis.shift
    return near, inner, distance
