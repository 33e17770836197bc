"""Where a student asks its teacher: at which points, and at which nodes of each axis."""

import math

import attrs
import numpy as np

from emulib.arrays import Array
from emulib.data.outputs import Axis, Output
from emulib.data.space import ParameterSpace
from emulib.data.spline import Spline
from emulib.data.table import Table
from emulib.emulator import Emulator
from emulib.errors import UnsupportedError
from emulib.parts.lookup import lookup

_SHARE_ON_EDGES = 0.25
_MOST_NODES, _MOST_VALUES = 512, 20_000_000
_FAITHFUL = 1e-4
"""The relative rms by which a spline may miss the teacher between the nodes."""
_PLACES, _POINTS_IN_A_CALL = 4, 64
"""Of an axis that is a network's input: how many each point gets, and how many share them."""
_NODES_TO_TEST = (96, 12)
"""Of an output's longest axis, and of each other."""


def points_with_edges(space: ParameterSpace, count: int, seed: int = 1) -> Array:
    """Points all over a space, with a share on its faces and corners, where errors are largest."""
    on_edges = round(_SHARE_ON_EDGES * count)
    inside = lookup("sampler", "sobol")(seed=seed).points(space, count - on_edges)
    edges = lookup("sampler", "edges")(seed=seed + 1).points(space, on_edges)
    return np.vstack([inside, edges])


def answers(teacher: Emulator, output: Output, points: Array) -> Array:
    """A model's values on the nodes of `output`, which need not be its own."""
    values = teacher.function(teacher.output(output.name), output.grid)(points)
    with np.errstate(all="ignore"):
        sound = np.isfinite(output.target(values)).reshape(len(points), -1).all(axis=1)
    if not sound.all():
        stated = teacher.space.stated(points[~sound][:1])
        place = ", ".join(f"{name}={column.item()}" for name, column in stated.items())
        raise UnsupportedError(
            f"{teacher.label} can't be distilled: it has no finite {output.name} at {place}, which "
            "is in its domain; train it on narrower ranges"
        )
    return values


def lesson(teacher: Emulator, output: Output, along: str | None, where: Table) -> Table:
    """The teacher's answers at as many points of a table as memory allows.

    `along`, the first axis, becomes a last parameter with random values, since a network does not
    interpolate well between a few nodes.
    """
    if along is None:
        points = where.points[: max(_POINTS_IN_A_CALL, _MOST_VALUES // math.prod(output.shape))]
        return Table(
            where.space, points, (output,), {output.name: answers(teacher, output, points)}
        )
    axis, rest = output.axes[0], attrs.evolve(output, axes=output.axes[1:])
    low, high = axis.coordinate(axis.values[[0, -1]])
    count = min(len(where), _MOST_VALUES // (_PLACES * math.prod(rest.shape)))
    rng, rows, values = np.random.default_rng(0), [], []
    for start in range(0, max(1, count), _POINTS_IN_A_CALL):
        points = where.points[start : start + _POINTS_IN_A_CALL]
        # One in each stretch of the axis, and often at its very ends.
        shares = (np.arange(_PLACES) + rng.random(_PLACES)) / _PLACES
        places = np.interp(shares, [0.05, 0.95], [low, high])
        nodes = np.clip(axis.from_coordinate(places), *axis.values[[0, -1]])
        found = answers(teacher, _with_axis(output, 0, attrs.evolve(axis, values=nodes)), points)
        values.append(found.reshape(-1, *rest.shape))
        rows.append(np.c_[points.repeat(len(places), axis=0), np.tile(places, len(points))])
    space = attrs.evolve(where.space, ranges=where.space.ranges | {along: (low, high)})
    return Table(space, np.vstack(rows), (rest,), {output.name: np.concatenate(values)})


def is_index(axis: Axis) -> bool:
    """Whether an axis has nothing between its nodes: it numbers them, or has only one."""
    counts = not axis.log and np.array_equal(axis.values - axis.values[0], np.arange(len(axis)))
    return len(axis) == 1 or (counts and axis.values[0] in (0, 1) and not axis.units)


def lesson_nodes(teacher: Emulator, output: Output, along: str | None, points: Array) -> Output:
    """The output with enough nodes to hold what the teacher knows between its own.

    A base model, for one, may resolve wiggles that the runs did not.
    """
    for dim, axis in enumerate(output.axes):
        while axis.name != along and not is_index(axis) and 2 * len(axis) <= _MOST_NODES:
            finer = _with_axis(output, dim, _halved(axis))
            if _spline_miss(teacher, finer, dim, axis, points) < _FAITHFUL:
                break
            output, axis = finer, finer.axes[dim]
    return output


def exam_nodes(output: Output) -> Output:
    """The output at the ends of its axes, and at places between its nodes, which are hardest."""
    for dim, axis in enumerate(output.axes):
        most = _NODES_TO_TEST[len(axis) < max(output.shape)]
        inner = axis.values[1:-1] if is_index(axis) else _halved(axis).values[1::2]
        kept = np.linspace(0, len(inner) - 1, min(most, len(inner))).astype(int)
        values = np.unique([*axis.values[[0, -1]], *inner[kept]])
        output = _with_axis(output, dim, attrs.evolve(axis, values=values))
    return output


def _halved(axis: Axis) -> Axis:
    """The axis with a new node in the middle of each interval."""
    places = axis.coordinate(axis.values)
    middles = axis.from_coordinate((places[1:] + places[:-1]) / 2)
    return attrs.evolve(axis, values=np.union1d(axis.values, middles))


def _with_axis(output: Output, dim: int, axis: Axis) -> Output:
    return attrs.evolve(output, axes=[*output.axes[:dim], axis, *output.axes[dim + 1 :]])


def _spline_miss(teacher: Emulator, finer: Output, dim: int, coarse: Axis, points: Array) -> float:
    """How far a spline through every second node of one of `finer`'s axes is from the teacher."""
    true = np.moveaxis(finer.target(answers(teacher, finer, points)), dim + 1, -1)
    spline, last = Spline.on(coarse), true.ndim - 1
    coefficients = spline.coefficients(true[..., ::2], last)
    misses = spline.evaluate(coefficients, last, finer.axes[dim].values) - true
    return float(misses.std() / (1.0 if finer.log else true.std() or 1.0))
