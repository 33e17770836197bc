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
from emulib.training.stand_ins import PROBES, stand_ins, target_of
from emulib.uncertainty.residuals import Residuals

if TYPE_CHECKING:
    from emulib.emulator import Emulator

_MOST_LEVELS = 32
_RUNS_PER_LEVEL = 3
_WINDOW = 6
"""The polynomial passes through so many of the nearest levels. More would make it swing."""
_DECAY = (0.05, 0.25)
"""The limits on the ratio of the first unknown term to the last known one."""
_LEAST_LEFT = 0.7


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


def between_levels(
    model: Emulator, held: Residuals, levels: dict[int, Array], trained_on: bool
) -> Residuals:
    """Stand-ins for held-out runs at random points between the levels, from some on the levels.

    Each point walks to the nearest level of one parameter after another, and gathers the miss of
    each step and then that of the run where it ends.

    Parameters
    ----------
    model : Emulator
    held : Residuals
    levels : dict
        As from `grid_levels`.
    trained_on : bool
        Whether `model` has since learned these runs, and they have no known noise.
    """
    from scipy.spatial import KDTree

    rng, space, output = np.random.default_rng(0), model.space, held.output
    unit = held.unit[np.resize(rng.permutation(len(held)), PROBES)]
    unit[:, list(levels)] = rng.random((PROBES, len(levels)))
    points = space.from_unit(unit)
    points = points[space.contains(points)]
    if len(points) < PROBES // 16:
        return held

    misses, walked = np.zeros((len(points), *output.shape)), points.copy()
    for column, values in levels.items():
        if space.names[column] not in output.ignores:
            misses += _misses_along(model, output, walked, column, values, rng)
        walked[:, column] = values[np.abs(walked[:, column, None] - values).argmin(axis=1)]

    ends = space.to_unit(walked)
    nearest = KDTree(held.unit).query(ends)[1]
    at_the_end = held.misses[nearest]
    if trained_on and len(levels) + len(space.discrete) >= len(space):
        # Where a walk ends on a run, the model has that run's value, which its fold had not.
        on_a_run = np.abs(held.unit[nearest] - ends).max(axis=1) < 1e-3
        truth = (held.predicted + held.misses)[nearest][on_a_run]
        if on_a_run.any():
            at_the_end[on_a_run] = truth - target_of(model, output, walked[on_a_run])

    return stand_ins(model, held, nearest, points, misses + at_the_end)


def _misses_along(
    model: Emulator,
    output: Output,
    points: Array,
    column: int,
    levels: Array,
    rng: np.random.Generator,
) -> Array:
    """Likely misses from one parameter. Its logarithm or the output's serves, if smoother."""
    window = min(_WINDOW, len(levels))
    first = np.searchsorted(levels, points[:, column]) - window // 2
    nodes = levels[np.clip(first, 0, len(levels) - window)[:, None] + np.arange(window)]
    places = np.column_stack([nodes, points[:, column]])
    values = []
    for place in places.T:
        moved = np.where(np.arange(points.shape[1]) == column, place[:, None], points)
        values.append(target_of(model, output, moved).reshape(len(points), -1))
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
    unknown = decay * nodal * unknown
    # A model that departs by up to the polynomial's error has usually moved towards the truth.
    parts = np.sqrt([np.mean(departure**2, axis=0), np.mean(unknown**2, axis=0)]).sum(axis=1)
    size = max(parts[0], parts[1] - parts[0], _LEAST_LEFT * parts[1])
    return (departure + unknown) * size / (np.hypot(*parts) + 1e-300)
