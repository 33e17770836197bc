"""What `Emulator.fit` does: check the data, learn it, measure the error, and write the card."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import attrs
import numpy as np

from emulib.arrays import Array
from emulib.data.outputs import Output
from emulib.data.runs import Runs
from emulib.data.table import Table
from emulib.errors import DatasetError
from emulib.parts.settings import check_whole_number
from emulib.storage.datasets import Data, as_table
from emulib.storage.migrations import physics_of
from emulib.validation.between_nodes import BetweenNodes
from emulib.validation.calibration import calibrate
from emulib.validation.card import Card
from emulib.validation.caveats import caveats, check_no_hole
from emulib.validation.clusters import clusters_of
from emulib.validation.corners import empty_corners
from emulib.validation.cross_validation import FEWEST_RUNS, choose_folds, out_of_fold, refit
from emulib.validation.error_bars import ErrorBars
from emulib.validation.factorial import between_levels, grid_levels
from emulib.validation.one_at_a_time import off_the_arms, one_at_a_time_centre
from emulib.validation.options import with_tried_options, within_options
from emulib.validation.predictions import HeldOut
from emulib.validation.residuals import Residuals
from emulib.validation.splitting import testable_groups
from emulib.validation.test_sets import comparable, count_runs, named, usable
from emulib.version import __version__

if TYPE_CHECKING:
    from emulib.emulator import Emulator

E = TypeVar("E", bound="Emulator")

_FEWEST_TEST_RUNS_FOR_ERROR_BARS = 10
_ROWS_TO_PROBE, _ROWS_TO_CHECK = 32, 256
_FINE_GRID = 20
_GAIN_OVER_FOLDS, _FEW_RUNS = 0.92, 100
"""With few runs, the whole model misses by less than its folds, even in units of its own spread."""


@attrs.frozen(eq=False)
class _Check:
    """A trial, with its method in words and its notes for the card."""

    trial: HeldOut
    method: str
    notes: Sequence[str] = ()


def trained(emulator: E, data: Data, folds: int | None, test: Any, keep_corners: bool) -> E:
    """A fitted copy of `emulator`, with its card and error bars. The arguments are `fit`'s."""
    if folds is not None:
        check_whole_number("folds", folds, 0)
    whole = as_table(data)
    table, left_out = usable(emulator, whole)
    table = with_tried_options(table)
    _check_trainable(table)
    # The tests are read before the training, so that a bad one costs no time.
    tests = [(*usable(emulator, origin), origin) for origin in _listed(test)]
    groups, testable = testable_groups(table)
    runs = len(np.unique(groups))
    if not keep_corners:
        table = _without_empty_corners(table, groups)

    model = emulator.fitted_copy(table)
    contest: Any = model.emulator if getattr(model, "outermost", False) else model  # type: ignore[attr-defined]
    model.training_points, model.training_groups = table.points, groups
    if left_out:
        every = Runs.of(within_options(whole, table.space))
        model.failed_points = every.points[every.failed]
        model.failed_groups = every.groups[every.failed]

    checks = [_tested(model, *each) for each in tests]
    # The error of a model against noisy runs shows little of its error against the truth.
    replaced = any(check.trial.typical and not check.trial.truth.noise for check in checks)
    if folds or (folds is None and not replaced and len(testable) >= FEWEST_RUNS):
        checks.insert(0, _cross_validated(emulator, contest, table, folds))
    if hasattr(contest, "forget_folds"):
        contest.forget_folds()
    _check_finite(model, table, [check.trial for check in checks])
    trials = [check.trial for check in checks]
    model.error_bars = error_bars(model, trials)

    validations, tested = [], sum(count_runs(trial.truth) for trial in trials if trial.typical)
    for check in checks:
        others = [trial for trial in trials if trial is not check.trial]
        validations.append(check.trial.validation(check.method, check.notes, others))
    model.card = Card(
        emulator=model,
        space=model.space,
        outputs=model.outputs,
        runs=runs,
        source=str(table.notes.get("source", "")),
        citations=(*str(table.notes.get("citations", "")).splitlines(), *model.citations()),
        assumptions=(*table.assumptions, *caveats(model, table, tested)),
        left_out=left_out,
        checks=tuple(validation.for_card() for validation in validations),
        version=__version__,
        method=tuple(model.method()),
        physics=physics_of(table.notes),
    ).credited()
    return model


def error_bars(model: Emulator, trials: Sequence[HeldOut]) -> dict[str, ErrorBars]:
    """Each output's error bars, from all the trials; none unless one stands for the domain."""
    trials = sorted(trials, key=lambda trial: not trial.typical)
    if not trials or not trials[0].typical:
        return {}
    # A star's synthetic residuals have the size of its errors, but not their shape along the axes.
    correlated = one_at_a_time_centre(model.training_points) is None
    found = {}
    for name in trials[0].predicted:
        sets = [_for_new_points(model, trial, name) for trial in trials if name in trial.predicted]
        bars = calibrate(model.space, Residuals.joined(sets), correlated)
        between = _between_nodes(model, bars.output)
        levels = _between_levels(model, bars.output, trials)
        added = model._untested_error(name)
        found[name] = attrs.evolve(bars, between=between, levels=levels, added=added)
    return found


def _cross_validated(emulator: Emulator, fitted: Any, table: Table, folds: int | None) -> _Check:
    """By folds of `emulator`; or if `fitted` is a contest, of its winners, as it has begun."""
    masks, method = choose_folds(emulator, table, folds)
    fit = refit(emulator, table)
    if hasattr(fitted, "without_rows"):
        fit = functools.partial(fitted.without_rows, table)
    return _Check(out_of_fold(fit, table, masks), method)


def _check_finite(model: Emulator, table: Table, tests: Sequence[HeldOut]) -> None:
    points = table.points[:: max(1, len(table) // _ROWS_TO_CHECK)]
    for output in model.outputs:
        found = [test.predicted[output.name] for test in tests if output.name in test.predicted]
        with np.errstate(all="ignore"):
            found.append(model.function(output, output.grid)(points))
        if not all(np.isfinite(values).all() for values in found):
            raise DatasetError(
                f"{type(model).__name__} gives no finite {output.name} for some of the runs; try "
                "emulib.train, which compares several methods, or leave the output's `log` unstated"
            )


def _check_trainable(table: Table) -> None:
    if len(table) < 2:
        raise DatasetError(
            "the dataset has only one sample with values; training needs at least two"
        )
    if not len(table.space):
        raise DatasetError("no parameter varies; each must be a numeric coordinate along `sample`")
    check_no_hole(table)


def _listed(test: Any) -> Sequence[Data]:
    if test is None:
        return []
    return test if isinstance(test, Sequence) and not isinstance(test, str) else [test]


def _without_empty_corners(table: Table, groups: Array) -> Table:
    # A cluster of runs is no likelier to reach a corner than one run is.
    cuts = empty_corners(table.space, table.points, len(np.unique(clusters_of(table, groups))))
    if not cuts:
        return table
    lines = [
        f"the domain is cut to {cut}, because no run lies in the corner beyond" for cut in cuts
    ]
    space = table.space.narrowed({}, constraints=cuts)
    return attrs.evolve(table, space=space, assumptions=(*table.assumptions, *lines))


def _tested(model: Emulator, test: Table, failures: Sequence[str], origin: Any) -> _Check:
    truth, notes = comparable(model, test)
    trial, runs = HeldOut.of(model, truth), count_runs(truth)
    whole = len(truth.outputs) == len(model.outputs) and not trial.cover.short_axes
    if not whole:
        notes.append(f"they cover only {', '.join(trial.cover.short_axes or truth.values)}")
    typical = runs >= _FEWEST_TEST_RUNS_FOR_ERROR_BARS and whole and trial.cover.share > 0.5
    method = f"on {runs} held-out runs{named(origin)}"
    return _Check(attrs.evolve(trial, typical=typical), method, [*failures, *notes])


def _for_new_points(model: Emulator, trial: HeldOut, name: str) -> Residuals:
    """The residuals that new points are expected to have, from those of held-out runs."""
    held = trial.residuals(name)
    centre = one_at_a_time_centre(np.vstack([model.training_points, trial.cover.points]))
    if centre is not None:
        return off_the_arms(model, held, centre)
    if trial.cover.own and name not in trial.truth.noise and held.runs <= _FEW_RUNS:
        return attrs.evolve(held, misses=_GAIN_OVER_FOLDS * held.misses)
    return held


def _probes(model: Emulator) -> Array:
    return model.training_points[:: max(1, len(model.training_points) // _ROWS_TO_PROBE)]


def _between_levels(
    model: Emulator, tested: Output, trials: Sequence[HeldOut]
) -> dict[str, BetweenNodes]:
    """The error of interpolating along each parameter that was tested only at a few levels."""
    space, output, found = model.space, model.output(tested.name), {}
    places = space.to_unit(trials[0].cover.points)
    for column, levels in grid_levels(space, model.training_points, model.training_groups).items():
        gaps = np.abs(places[:, column, None] - levels).min(axis=1)
        name = space.names[column]
        if np.median(gaps) <= 0.01 * np.diff(levels).min() and name not in output.ignores:
            found[name] = between_levels(model, output, _probes(model), column, levels)
    return found


def _between_nodes(model: Emulator, tested: Output) -> BetweenNodes | None:
    """The error of interpolating along each axis that was tested only at the model's nodes."""
    output = model.output(tested.name)
    steps = not all(learner.smooth for learner in model._learners())
    if steps and output.axes and min(output.shape) > _FINE_GRID:
        return None  # differences between splines would only measure the learner's steps
    targets = output.target(model.function(output, output.grid)(_probes(model)))
    between = BetweenNodes.estimate(output, targets)
    middles = {}
    for axis in tested.axes:
        nodes = output.grid[axis.name]
        nearest = nodes[np.searchsorted((nodes[1:] + nodes[:-1]) / 2, axis.values)]
        on_nodes = np.isclose(axis.values, nearest)
        if axis.name in between.middles and on_nodes.mean() > 0.5:
            middles[axis.name] = between.middles[axis.name]
    return attrs.evolve(between, middles=middles)
