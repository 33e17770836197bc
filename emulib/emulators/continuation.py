"""Continues a fitted model smoothly past its domain and the ends of its axes.

The model is asked at a nearby place that it knows, and its slope there carries it the rest of the
way. Inside the domain that is the model itself, and across the edge the gradient has no jump.
"""

from collections.abc import Collection

import attrs
import numpy as np

from emulib.arrays import Array
from emulib.data.outputs import Axis, Output
from emulib.data.ranges import Log
from emulib.data.space import Constraint, ParameterSpace
from emulib.emulator import Axes, Emulator
from emulib.jit.guards import unless_none
from emulib.jit.namespace import xp

_MARGIN = 0.01
"""How far past an edge the model is still asked, as a share of the range."""
_CHORD = 0.1
"""The slope is taken over this share of the distance that it has to bridge."""
_TINY = 1e-6


def continued(
    model: Emulator,
    output: Output,
    points: Array,
    axes: Axes,
    past: Collection[str] = (),
    positive: Collection[str] = (),
) -> Array:
    """`model._target_at`, for points anywhere, and for any value of the axes named in `past`.

    A `Log` parameter, or one that is named in `positive`, is continued in its logarithm.
    """
    ranges = model.space.ranges
    logs = {name: Log(*ranges[name]) for name in positive if name in ranges and ranges[name][0] > 0}
    space = attrs.evolve(model.space, ranges=ranges | logs)
    outside = 1.0 - space.contains(points)
    # Most calls lie inside, and skip all that is under `unless_none`.
    near = points + unless_none(outside > 0, lambda: _drawn_in(space, points) - points)
    count = outside.reshape(1, -1).sum(axis=1)

    near_axes, inner_axes = dict(axes), dict(axes)
    for axis in output.axes:
        if axis.name in past:
            near_axes[axis.name], inner_axes[axis.name], distance = _near_nodes(axis, axes)
            count = count + abs(distance).reshape(1, -1).sum(axis=1)
    target = model._target_at(output, near, near_axes)

    def rise() -> Array:
        inner = _moved(space, near, _CHORD * (_unit(space, near) - _unit(space, points)))
        return (target - model._target_at(output, inner, inner_axes)) * (1 / _CHORD)

    return target + unless_none(count > 0, rise)


def _excess(values: Array, low: Array | float, high: Array | float, margin: Array | float) -> Array:
    """How far back to move values, so that they pass `low` and `high` by less than `margin`."""
    beyond = values - xp.clip(values, low, high)
    size = abs(beyond)
    return beyond * size / (size + margin)


def _are_logs(space: ParameterSpace) -> Array:
    return np.array([isinstance(allowed, Log) for allowed in space.ranges.values()])


def _positive(space: ParameterSpace, points: Array) -> Array:
    """The points, with a `Log` parameter that is zero or less just above zero."""
    return xp.maximum(points, np.where(_are_logs(space), _TINY * space.low, -np.inf))


def _unit(space: ParameterSpace, points: Array) -> Array:
    return space.to_unit(_positive(space, points))


def _moved(space: ParameterSpace, points: Array, step: Array) -> Array:
    """The points after a step in the unit cube. A step of zero changes no digit of a choice."""
    logs, shift = _are_logs(space), step * space.scales(np.ones(len(space)))
    return xp.where(logs, points * xp.exp(logs * shift), points + shift)


def _drawn_in(space: ParameterSpace, points: Array) -> Array:
    """The points, moved smoothly to within a margin of the space."""
    step = -_excess(_unit(space, points), 0.0, 1.0, _MARGIN)
    near = _moved(space, _positive(space, points), step)
    for constraint in space.constraints:
        near = _within(constraint, space, near)
    return near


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
    """Values of an axis drawn inside its nodes; those a chord further in; and the way between."""
    given, nodes = axes[axis.name], axis.coordinate(axis.values)
    if len(axis) == 1:
        held = np.full(given.shape[-1], axis.values[0])
        return held, held, np.zeros(1)
    if axis.log:
        given = xp.maximum(given, _TINY * (axis.values[0] + axis.shift) - axis.shift)
    # The margin lies inside here, since a spline swings wildly past its last node.
    margin = _MARGIN * (nodes[-1] - nodes[0])
    coordinate = axis.coordinate(given)
    distance = _excess(coordinate, nodes[0] + margin, nodes[-1] - margin, margin)
    near, inner = coordinate - distance, coordinate - (1 + _CHORD) * distance
    if axis.log:
        near, inner = xp.exp(near) - axis.shift, xp.exp(inner) - axis.shift
    return near, inner, distance
