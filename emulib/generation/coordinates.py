"""Points scaled to the unit cube, with choices one-hot encoded, for distances and polynomials."""

import numpy as np

from emulib.arrays import Array
from emulib.data.space import ParameterSpace


def coordinates(space: ParameterSpace, points: Array) -> Array:
    """Points (n, len(space)) in the unit cube, with a column of 0 and 1 for each option.

    Options have no order, so their positions can't serve.
    """
    unit = space.to_unit(points)
    columns = [
        np.equal.outer(points[:, i], range(len(options))) if options else unit[:, i]
        for i, options in enumerate(map(space.options, space.names))
    ]
    return np.column_stack(columns).astype(float)


def owners(space: ParameterSpace) -> Array:
    """For each column of `coordinates`, the position of its parameter."""
    widths = [len(space.options(name)) or 1 for name in space.names]
    return np.repeat(np.arange(len(space)), widths)
