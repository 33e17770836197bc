"""From the residuals of held-out runs to error bars that hold at any point of the domain.

`calibration` fits the bars. This module adds what no held-out run can show: the error between an
axis's nodes, between a factorial design's levels, and off the axes of a one-at-a-time design.
"""

import functools
from collections.abc import Sequence

import attrs
import numpy as np

from emulib.arrays import Array
from emulib.data.outputs import Output
from emulib.validation.between_nodes import BetweenNodes
from emulib.validation.calibration import calibrate
from emulib.validation.error_bars import ErrorBars
from emulib.validation.factorial import between_levels, factorial_levels
from emulib.validation.one_at_a_time import one_at_a_time_centre, synthetic_residuals
from emulib.validation.predictions import HeldOut, targets_anywhere
from emulib.validation.residuals import Residuals
from emulib.validation.trainable import Trainable

_ROWS_TO_PROBE = 32
_FINE_GRID = 20
_ROWS_FOR_THE_TRAINING_ERROR = 256


def error_bars(model: Trainable, tests: Sequence[HeldOut]) -> dict[str, ErrorBars]:
    """Each output's error bars, from all the tests; none unless one stands for the domain."""
    tests = sorted(tests, key=lambda test: not test.typical)
    if not tests or not tests[0].typical:
        return {}
    # Synthetic residuals have the size of the errors, but not their shape along the axes.
    correlated = one_at_a_time_centre(model.training_points) is None
    found = {}
    for name in tests[0].predicted:
        sets = [_for_new_points(model, test, name) for test in tests if name in test.predicted]
        bars = calibrate(Residuals.joined(sets), correlated)
        between = _between_nodes(model, bars.output)
        levels = _between_levels(model, bars.output, tests)
        added = model._untested_error(name)
        found[name] = attrs.evolve(bars, between=between, levels=levels, added=added)
    return found


def _for_new_points(model: Trainable, test: HeldOut, name: str) -> Residuals:
    """The residuals that new points are expected to have, from those of held-out runs."""
    held = test.residuals(name)
    centre = one_at_a_time_centre(np.vstack([model.training_points, test.coverage.points]))
    if centre is not None:
        return synthetic_residuals(model, held, centre)
    # A model errs by less than its folds, which have fewer runs. A learner's own spread already
    # follows that, and trees fit their runs exactly. For the rest, Efron's (1983) .632 rule.
    smooth = all(learner.smooth for learner in model._learners())
    if not (test.coverage.own and smooth and held.spread is None) or name in test.truth.noise:
        return held
    runs = test.truth.take(
        np.arange(0, len(test.truth), len(held) // _ROWS_FOR_THE_TRAINING_ERROR + 1)
    )
    in_sample = HeldOut.of(model, runs, runs.points).residuals(name).errors
    ratio = np.nanmean(np.abs(in_sample)) / (np.nanmean(np.abs(held.errors)) + 1e-300)
    return attrs.evolve(held, errors=(0.632 + 0.368 * np.fmin(1, ratio)) * held.errors)


def _probes(model: Trainable) -> Array:
    """A few of the training points."""
    return model.training_points[:: max(1, len(model.training_points) // _ROWS_TO_PROBE)]


def _between_levels(
    model: Trainable, tested: Output, tests: Sequence[HeldOut]
) -> dict[str, BetweenNodes]:
    """The error of interpolating along each parameter that was tested only at a few levels."""
    output, places = model.output(tested.name), model.space.to_unit(tests[0].coverage.points)
    found = factorial_levels(model.space, model.training_points, model.training_groups)
    return {
        name: between_levels(model, output, _probes(model), column, found[column])
        for column, name in enumerate(model.space.names)
        if column in found
        and name not in output.ignores
        and _on_nodes(places[:, column], found[column])
    }


def _between_nodes(model: Trainable, tested: Output) -> BetweenNodes | None:
    """The error of interpolating along each axis that was tested only at the model's nodes."""
    output = model.output(tested.name)
    steps = not all(learner.smooth for learner in model._learners())
    if steps and output.axes and min(output.shape) > _FINE_GRID:
        return None  # differences between splines would only measure the learner's steps
    at = functools.partial(targets_anywhere, model, points=_probes(model))
    between = BetweenNodes.estimate(output, at(output), at)
    untested = {
        name: middles
        for name, middles in between.middles.items()
        if _on_nodes(tested.grid[name], output.grid[name])
    }
    return attrs.evolve(between, middles=untested)


def _on_nodes(tested: Array, nodes: Array) -> bool:
    """Whether most of the tested values lie at nodes, and so say nothing of the space between."""
    places = np.interp(tested, nodes, np.arange(len(nodes)))
    return bool(np.median(np.abs(places - places.round())) <= 0.01)
