"""The error between the levels of a grid of runs, which leaving out a run can't show.

A run that is left out of a grid has every one of its values in other runs, so it is far easier to
predict than a point between the levels. Leaving out a whole level doubles the gap, and overstates
the error about tenfold. Instead, the model is compared with a polynomial through its own values at
the levels, and that polynomial's error is estimated from how quickly its terms fall.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from emulib.data.outputs import Output
from emulib.data.ranges import Choice, Integer, Log
from emulib.data.space import ParameterSpace
from emulib.numerics.arrays import Array
from emulib.uncertainty.residuals import Residuals

if TYPE_CHECKING:
    from emulib.emulator import Emulator

_MOST_LEVELS = 32
_RUNS_PER_LEVEL = 3
_PROBES = 256
_WINDOW = 6
"""The polynomial passes through so many of the nearest levels. More would make it swing."""
_DECAY = (0.05, 0.25)
"""The limits on the ratio of the first unknown term to the last known one."""


def grid_levels(space: ParameterSpace, points: Array, groups: Array) -> dict[int, Array]:
    """By column, the values of each parameter that takes only a few, and could take others."""
    most = min(_MOST_LEVELS, len(np.unique(groups)) / _RUNS_PER_LEVEL)
    unit = space.to_unit(points)
    found = {}
    for column, allowed in enumerate(space.ranges.values()):
        _, rows = np.unique(unit[:, column].round(4), return_index=True)
        has_all = isinstance(allowed, Integer) and len(rows) > allowed.high - allowed.low
        if 2 <= len(rows) <= most and not has_all and not isinstance(allowed, Choice):
            found[column] = points[rows, column]
    return found


def between_levels(model: Emulator, held: Residuals, levels: dict[int, Array]) -> Residuals:
    """Stand-ins for held-out runs at random points between the levels, from some on the levels."""
    from scipy.spatial import KDTree

    rng, space = np.random.default_rng(0), model.space
    unit = held.unit[np.resize(rng.permutation(len(held)), _PROBES)]
    unit[:, list(levels)] = rng.random((_PROBES, len(levels)))
    points = space.from_unit(unit)
    points = points[space.contains(points)]
    if len(points) < _PROBES // 16:
        return held

    unit = space.to_unit(points)
    nearest = KDTree(held.unit).query(unit)[1]
    predicted, misses = _target(model, held.output, points), held.misses[nearest]
    for column, values in levels.items():
        if space.names[column] not in held.output.ignores:
            misses = misses + _misses_along(model, held.output, points, column, values, rng)
    spread = None if held.spread is None else model.spread(model.output(held.output.name), points)
    groups = held.groups[nearest]
    return Residuals(held.output, unit, spread, predicted, misses, groups, held.typical[nearest])


def _target(model: Emulator, output: Output, points: Array) -> Array:
    return output.target(model.function(model.output(output.name), output.grid)(points))


def _misses_along(
    model: Emulator,
    output: Output,
    points: Array,
    column: int,
    levels: Array,
    rng: np.random.Generator,
) -> Array:
    """Likely misses from one parameter. Its logarithm or the output's serves if that is smoother."""
    window = min(_WINDOW, len(levels))
    first = np.searchsorted(levels, points[:, column]) - window // 2
    nodes = levels[np.clip(first, 0, len(levels) - window)[:, None] + np.arange(window)]
    places = np.column_stack([nodes, points[:, column]])
    values = []
    for place in places.T:
        moved = np.where(np.arange(points.shape[1]) == column, place[:, None], points)
        with np.errstate(all="ignore"):  # a level may lie beyond a constraint
            values.append(_target(model, output, moved).reshape(len(points), -1))
    targets = np.stack(values, axis=1)
    targets[~np.isfinite(targets).all(axis=(1, 2))] = 1.0

    allowed = model.space.ranges[model.space.names[column]]
    inputs = [] if isinstance(allowed, Log) else [places]
    if allowed[0] > 0:
        inputs.append(np.log(places))
    draws = rng.normal(size=(2, len(points), 1))
    options = [_polynomial_misses(x, targets, draws) for x in inputs]
    if not output.log and targets.min() > 0:
        options += [_polynomial_misses(x, np.log(targets), draws) * targets[:, -1] for x in inputs]
    best = min(options, key=lambda misses: np.log(np.abs(misses).mean(axis=0) + 1e-300).mean())
    return best.reshape(len(points), *output.shape)


def _polynomial_misses(x: Array, y: Array, draws: Array) -> Array:
    """From x (n, levels + 1) and y (n, levels + 1, cells), each with the point itself last.

    The polynomial's own error is the first Chebyshev term that the levels can't fix. A term may be
    small by symmetry, so the last two both have a say in it, each times one of the `draws`.
    """
    count = x.shape[1] - 1
    x = 2 * (x - x[:, :1]) / (x[:, -2:-1] - x[:, :1]) - 1
    basis = np.polynomial.chebyshev.chebvander(x, count - 1)
    terms = np.linalg.solve(basis[:, :-1], y[:, :-1])
    departure = (basis[:, -1:] @ terms)[:, 0] - y[:, -1]

    sizes = np.sqrt((terms[:, 1:] ** 2).sum(axis=2, keepdims=True))
    total = np.sqrt((sizes**2).sum(axis=1)) + 1e-300
    steps = max(1, count - 2)
    unknown, envelope = draws[0] * terms[:, -1], sizes[:, -1]
    if count > 2:
        say = (0.3 if count > 3 else 0.1) * (sizes[:, -2] / total) ** (1 / steps)
        unknown = unknown + draws[1] * say * terms[:, -2]
        envelope = np.hypot(envelope, say * sizes[:, -2])
    decay = np.clip((envelope / total) ** (1 / steps), *_DECAY)
    nodal = 2.0 ** (count - 1) * np.prod(x[:, -1:] - x[:, :-1], axis=1, keepdims=True)
    return departure + decay * nodal * unknown
