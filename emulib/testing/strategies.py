"""Hypothesis strategies for spaces, points, axes and datasets."""

from typing import TYPE_CHECKING

import numpy as np
from hypothesis import strategies as st

from emulib.data.outputs import Axis, Output
from emulib.data.space import Constraint, ParameterSpace
from emulib.data.table import Table
from emulib.numerics.arrays import Array

if TYPE_CHECKING:
    import xarray as xr


@st.composite
def spaces(draw: st.DrawFn, most: int = 5, constrained: bool = True) -> ParameterSpace:
    """Boxes of 1 to `most` parameters of very different sizes; some have a corner cut off."""
    ranges = {}
    for i in range(draw(st.integers(1, most))):
        width = 10 ** draw(st.floats(-9, 4))
        low = width * draw(st.floats(-10, 10, allow_subnormal=False))
        ranges[f"p{i}"] = (low, low + width)
    constraints = []
    if constrained and len(ranges) > 1 and draw(st.booleans()):
        weights = {name: 1 / (high - low) for name, (low, high) in list(ranges.items())[:2]}
        corner = sum(weight * ranges[name][0] for name, weight in weights.items())
        constraints.append(Constraint(weights, high=corner + draw(st.floats(0.8, 1.8))))
    return ParameterSpace(ranges, constraints)


def points(space: ParameterSpace) -> st.SearchStrategy[dict[str, float]]:
    """Points of a space, edges included, as keyword arguments."""
    unit = st.tuples(*[st.floats(0, 1)] * len(space))
    inside = unit.map(lambda u: space.from_unit(np.array([u]))).filter(
        lambda x: space.contains(x)[0]
    )
    return inside.map(lambda x: dict(zip(space.names, x[0].tolist(), strict=True)))


def axis_values(axis: Axis, most: int = 6) -> st.SearchStrategy[Array]:
    """Values within an axis's span: unsorted, and perhaps repeated."""
    low, high = axis.values.min(), axis.values.max()
    coordinates = st.lists(
        st.floats(*axis.coordinate(np.array([low, high]))), min_size=1, max_size=most
    )
    return coordinates.map(
        lambda values: np.clip(axis.from_coordinate(np.array(values)), low, high)
    )


@st.composite
def axes(draw: st.DrawFn, name: str = "t") -> Axis:
    """Linear or logarithmic axes of 1 to 8 uneven nodes, in any order."""
    nodes = np.cumsum(draw(st.lists(st.floats(0.2, 1), min_size=1, max_size=8)))
    return Axis(name, draw(st.permutations(nodes.tolist())), units="s", log=draw(st.booleans()))


@st.composite
def datasets(draw: st.DrawFn, runs: int = 24) -> "xr.Dataset":
    """Smooth datasets with one to three outputs, each with no axis, one or two."""
    space, available = draw(spaces(3, constrained=False)), [draw(axes("t")), draw(axes("r"))]
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))
    unit = rng.random((runs, len(space)))
    outputs, values = [], {}
    for i in range(draw(st.integers(1, 3))):
        own = draw(st.permutations(available))[: draw(st.integers(0, 2))]
        outputs.append(output := Output(f"y{i}", own, units="m", log=draw(st.booleans())))
        phase = unit @ rng.normal(size=len(space))
        for axis in own:
            phase = np.add.outer(phase, 0.3 * axis.values)
        values[output.name] = 2 + np.sin(phase)
    return Table(space, space.from_unit(unit), tuple(outputs), values).to_dataset()
