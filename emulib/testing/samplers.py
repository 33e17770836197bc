"""The contract of a sampler."""

import itertools
import json

import numpy as np

from emulib.arrays import Array
from emulib.data.space import Constraint, ParameterSpace
from emulib.parts.description import describe
from emulib.sampler import Sampler
from emulib.testing.assertions import pickled_copy, require

_SPACES = (
    ParameterSpace({"a": (-2, 3)}),
    ParameterSpace(
        {"a": (0, 1), "b": (1e-9, 3e-9), "c": (-1, 1)}, [Constraint({"a": 1, "c": 1}, high=1)]
    ),
)
_MANY = 256


def check_sampler(sampler: Sampler, space: ParameterSpace | None = None, n: int = 16) -> None:
    """Check that a sampler's points fill the space, and depend on the seed and on nothing else.

    To fill the space, each parameter must reach both sides of its range, unless the sampler's
    settings name it, and no two may be tied together. A sampler with a `len` is spared that.

    Parameters
    ----------
    sampler : Sampler
        What to check.
    space : ParameterSpace, optional
        By default, two boxes of plain intervals.
    n : int
        The number of points to repeat.

    Examples
    --------
    >>> emulib.testing.check_sampler(Arcsine())
    """
    for each in _SPACES if space is None else [space]:
        points = sampler.points(each, n)
        require(each.contains(points).all(), "the points must lie in the space")
        for twin in (sampler, pickled_copy(sampler)):
            require(
                np.array_equal(twin.points(each, n), points),
                "the points must repeat: use only the generator that draw is given",
            )
        require(sampler.sample(each, 1).sizes["sample"] == 1, "one point must work")
        if not hasattr(sampler, "__len__"):
            _check_filling(sampler, ParameterSpace(each.ranges, fixed=each.fixed))


def _check_filling(sampler: Sampler, box: ParameterSpace) -> None:
    unit = box.to_unit(sampler.points(box, _MANY))
    require(len(np.unique(unit, axis=0)) > 1, "the points must not all be the same")
    settings = json.dumps(describe(sampler))
    columns = dict(zip(box.names, unit.T, strict=True))
    columns = {name: column for name, column in columns.items() if f'"{name}":' not in settings}
    for name, column in columns.items():
        require(
            column.min() < 0.4 and column.max() > 0.6,
            f"the points must cover the range of {name}, and keep to {column.min():.0%} to "
            f"{column.max():.0%} of it",
        )
    for first, second in itertools.combinations(columns, 2):
        rows, cols = _quarters(columns[first]), _quarters(columns[second])
        cells = len(set(zip(rows, cols, strict=True)))
        require(
            cells > 0.7 * len(set(rows)) * len(set(cols)),
            f"the points must fill the box, and {first} and {second} are tied together, as on a "
            "diagonal",
        )


def _quarters(column: Array) -> Array:
    """The quarter of the points that each is in. Equal values share one."""
    return np.searchsorted(np.quantile(column, [0.25, 0.5, 0.75], method="lower"), column)
