"""Where a student asks its teacher: at which points, and at which nodes of each axis."""

import attrs
import numpy as np

from emulib.data.outputs import Axis, Output
from emulib.data.space import ParameterSpace
from emulib.emulator import Emulator
from emulib.numerics.arrays import Array
from emulib.numerics.splines import Spline
from emulib.parts.lookup import lookup

_SHARE_ON_EDGES = 0.25
_MOST_NODES = 512
_FAITHFUL = 1e-4
"""The relative rms by which a spline may miss the teacher between the nodes."""
_FEWEST_INPUT_NODES = 12
"""A network does not interpolate smoothly by itself, so its axis needs nodes close together."""
_NODES_TO_TEST = (96, 12)
"""Of an output's longest axis, and of each other."""


def lesson_points(space: ParameterSpace, count: int, seed: int = 1) -> Array:
    """Points all over a space, with a share on its faces and corners, where errors are largest."""
    on_edges = round(_SHARE_ON_EDGES * count)
    inside = lookup("sampler", "sobol")(seed=seed).points(space, count - on_edges)
    edges = lookup("sampler", "edges")(seed=seed + 1).points(space, on_edges)
    return np.vstack([inside, edges])


def targets(model: Emulator, output: Output, points: Array) -> Array:
    """A model's targets on the nodes of `output`, which need not be its own."""
    return output.target(model.function(model.output(output.name), output.grid)(points))


def is_index(axis: Axis) -> bool:
    """Whether an axis has nothing between its nodes: it numbers them, or has only one."""
    counts = not axis.log and np.array_equal(axis.values - axis.values[0], np.arange(len(axis)))
    return len(axis) == 1 or (counts and axis.values[0] in (0, 1) and not axis.units)


def lesson_nodes(teacher: Emulator, output: Output, along: str | None, points: Array) -> Output:
    """The output with enough nodes to hold what the teacher knows between its own.

    A base model, for one, may resolve wiggles that the runs did not.
    """
    for dim, axis in enumerate(output.axes):
        while not is_index(axis) and 2 * len(axis) <= _MOST_NODES:
            finer = _with_axis(output, dim, _halved(axis))
            if axis.name == along:
                enough = len(axis) >= _FEWEST_INPUT_NODES
            else:
                enough = _spline_miss(teacher, finer, dim, axis, points) < _FAITHFUL
            if enough:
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
    true = np.moveaxis(targets(teacher, finer, points), dim + 1, -1)
    spline, last = Spline.on(coarse), true.ndim - 1
    coefficients = spline.coefficients(true[..., ::2], last)
    misses = spline.evaluate(coefficients, last, finer.axes[dim].values) - true
    return float(misses.std() / (1.0 if finer.log else true.std() or 1.0))
