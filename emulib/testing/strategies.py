"""Hypothesis strategies for spaces, points, axes and datasets."""

from typing import TYPE_CHECKING, Any

import numpy as np
from hypothesis import strategies as st

from emulib.arrays import Array
from emulib.data.outputs import Axis, Output
from emulib.data.ranges import Choice, Integer, Log
from emulib.data.space import Constraint, ParameterSpace
from emulib.data.table import Table
from emulib.testing.assertions import by_name

if TYPE_CHECKING:
    import xarray as xr


_SIZES = st.floats(-9, 4).map(lambda exponent: 10**exponent)
_INTERVALS = st.builds(
    lambda width, start: (width * start, width * start + width),
    _SIZES,
    st.floats(-10, 10, allow_subnormal=False),
)
_LOGS = st.builds(lambda low, decades: Log(low, low * 10**decades), _SIZES, st.floats(0.5, 4))
_INTEGERS = st.builds(lambda low, n: Integer(low, low + n), st.integers(-10, 10), st.integers(1, 9))
_CHOICES = st.lists(st.sampled_from(["off", "weak", "strong"]), min_size=2, unique=True).map(Choice)


@st.composite
def spaces(
    draw: st.DrawFn, most: int = 5, constrained: bool = True, kinds: bool = True
) -> ParameterSpace:
    """Boxes of parameters of very different sizes.

    Parameters
    ----------
    most : int
        The most parameters. They are called `p0`, `p1` and so on, and `p0` is never discrete.
    constrained : bool
        Whether some have a corner cut off.
    kinds : bool
        Whether some parameters are a `Log`, an `Integer` or a `Choice`.

    Examples
    --------
    >>> @given(strategies.spaces())
    ... def test_my_sampler(space):
    ...     check_sampler(Arcsine(), space)
    """
    continuous = _INTERVALS | _LOGS if kinds else _INTERVALS
    any_kind = continuous | _INTEGERS | _CHOICES if kinds else continuous
    drawn = [draw(continuous), *draw(st.lists(any_kind, max_size=most - 1))]
    ranges = {f"p{i}": allowed for i, allowed in enumerate(drawn)}
    cut = {name: allowed for name, allowed in ranges.items() if isinstance(allowed, tuple)}
    constraints = []
    if constrained and len(cut) > 1 and draw(st.booleans()):
        weights = {name: 1 / (high - low) for name, (low, high) in list(cut.items())[:2]}
        corner = sum(weight * cut[name][0] for name, weight in weights.items())
        constraints.append(Constraint(weights, high=corner + draw(st.floats(0.8, 1.8))))
    return ParameterSpace(ranges, constraints)


def points(space: ParameterSpace) -> st.SearchStrategy[dict[str, Any]]:
    """Points of a space, edges included, as keyword arguments.

    Parameters
    ----------
    space : ParameterSpace
        Its constraints are met.
    """
    in_cube = st.tuples(*[st.floats(0, 1)] * len(space))
    in_box = in_cube.map(lambda unit: space.from_unit(np.array(unit)))
    in_space = in_box.filter(lambda point: space.contains(point[None])[0])
    return in_space.map(lambda point: by_name(space, point))


def axis_values(axis: Axis, most: int = 6) -> st.SearchStrategy[Array]:
    """Values along an axis: unsorted, and perhaps repeated.

    Parameters
    ----------
    axis : Axis
        They lie within its span.
    most : int
        The most values.
    """
    low, high = axis.values.min(), axis.values.max()
    coordinate = st.floats(*axis.coordinate(np.array([low, high])))
    coordinates = st.lists(coordinate, min_size=1, max_size=most).map(np.array)
    return coordinates.map(lambda values: np.clip(axis.from_coordinate(values), low, high))


@st.composite
def axes(draw: st.DrawFn, name: str = "t") -> Axis:
    """Linear or logarithmic axes of 1 to 8 uneven nodes, in any order.

    Parameters
    ----------
    name : str
        What they are called.
    """
    nodes = np.cumsum(draw(st.lists(st.floats(0.2, 1), min_size=1, max_size=8)))
    return Axis(name, draw(st.permutations(nodes.tolist())), units="s", log=draw(st.booleans()))


@st.composite
def datasets(draw: st.DrawFn, runs: int = 24, kinds: bool = True) -> "xr.Dataset":
    """Smooth datasets with one to three outputs, each with no axis, or with `t`, `r` or both.

    Parameters
    ----------
    runs : int
        The number of runs, which form a Latin hypercube.
    kinds : bool
        As for `spaces`.
    """
    space = draw(spaces(3, constrained=False, kinds=kinds))
    available = [draw(axes("t")), draw(axes("r"))]
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))
    slices = rng.permuted(np.tile(np.arange(runs)[:, None], len(space)), axis=0)
    design = space.from_unit((slices + rng.random(slices.shape)) / runs)
    centred = space.to_unit(design) - 0.5

    outputs, values = [], {}
    for i in range(draw(st.integers(1, 3))):
        own = draw(st.permutations(available))[: draw(st.integers(0, 2))]
        output = Output(f"y{i}", own, units="m", log=draw(st.booleans()))
        # The phase stays within about a quarter of a turn, so that few runs can learn it.
        slopes = rng.choice([-1, 1], len(space)) * rng.uniform(0.5, 1, len(space))
        phase = centred @ slopes
        for axis in own:
            phase = np.add.outer(phase, 0.15 * (axis.values - axis.values.mean()))
        outputs.append(output)
        values[output.name] = 2 + np.sin(phase)
    return Table(space, design, tuple(outputs), values).to_dataset()
