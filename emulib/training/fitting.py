"""What `Emulator.fit` does: check the data, learn it, measure the error, and write the card."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import attrs
import numpy as np

from emulib.data.outputs import Output
from emulib.data.runs import Runs
from emulib.data.table import Table
from emulib.errors import DatasetError
from emulib.parts.settings import check_whole_number
from emulib.storage.datasets import Data, as_table
from emulib.training.card import Card
from emulib.training.caveats import caveats, check_no_hole, partial_cover
from emulib.training.corners import empty_corners
from emulib.training.held_out import Trial, comparable, count_runs, cross_trial, named, usable
from emulib.training.splitting import testable_groups
from emulib.uncertainty.between_nodes import BetweenNodes
from emulib.uncertainty.error_bars import ErrorBars
from emulib.version import __version__

if TYPE_CHECKING:
    from emulib.emulator import Emulator

E = TypeVar("E", bound="Emulator")

_FEWEST_RUNS_TO_HOLD_OUT = 5
_FEWEST_TEST_RUNS_FOR_ERROR_BARS = 10
_ROWS_TO_PROBE = 32


def trained(emulator: E, data: Data, folds: int | None, test: Any, keep_corners: bool) -> E:
    """A fitted copy of `emulator`, with its card and error bars."""
    if folds is not None:
        check_whole_number("folds", folds, 0)
    table, left_out = usable(emulator, whole := as_table(data))
    if len(table) < 2:
        raise DatasetError(
            "the dataset has only one sample with values; training needs at least two"
        )
    if not len(table.space):
        raise DatasetError("no parameter varies; each must be a numeric coordinate along `sample`")
    check_no_hole(table)
    tests = (
        []
        if test is None
        else test
        if isinstance(test, Sequence) and not isinstance(test, str)
        else [test]
    )
    tests = [(*usable(emulator, other), other) for other in tests]
    groups, testable = testable_groups(table)
    count = len(np.unique(groups))
    if not keep_corners and (cuts := empty_corners(table.space, table.points, count)):
        lines = [
            f"the domain is cut to {cut}, because no run lies in the corner beyond" for cut in cuts
        ]
        space = table.space.narrowed({}, constraints=cuts)
        table = attrs.evolve(table, space=space, assumptions=(*table.assumptions, *lines))

    model = emulator.fitted_copy(table)
    model.training_points, model.training_groups = table.points, groups
    if left_out:
        runs = Runs.of(whole)
        model.failed_points, model.failed_groups = (
            runs.points[runs.failed],
            runs.groups[runs.failed],
        )
    trials = [_tested(model, *other) for other in tests]
    # Only a test set that stands for the whole domain can take the place of folds, and set the
    # error bars.
    calibration = trials[0][0] if trials and _represents(model, trials[0][0]) else None
    if folds or (
        folds is None and calibration is None and len(testable) >= _FEWEST_RUNS_TO_HOLD_OUT
    ):
        calibration, method = cross_trial(emulator, table, folds)
        trials.insert(0, (calibration, method, []))
    if calibration is not None:
        model.error_bars = {
            out.name: _error_bars(model, calibration, out) for out in calibration.truth.outputs
        }
    model.card = Card(
        emulator=" ".join(repr(model).split()),
        space=model.space,
        outputs=model.outputs,
        runs=count,
        source=str(table.notes.get("source", "")),
        citations=(*str(table.notes.get("citations", "")).splitlines(), *model.citations()),
        assumptions=(*table.assumptions, *caveats(model, table)),
        left_out=left_out,
        checks=tuple(trial.validation(method, notes).for_card() for trial, method, notes in trials),
        version=__version__,
        method=tuple(model.method()),
    ).credited()
    return model


def _tested(
    model: Emulator, test: Table, failures: Sequence[str], origin: Any
) -> tuple[Trial, str, list[str]]:
    """The trial on one test set, its method in words, and notes for the card."""
    truth, notes = comparable(model, test)
    if short := partial_cover(model, truth):
        notes.append(f"they cover only {', '.join(short)}")
    return (
        Trial.of(model, truth),
        f"on {count_runs(truth)} held-out runs{named(origin)}",
        [*failures, *notes],
    )


def _represents(model: Emulator, test: Trial) -> bool:
    enough = count_runs(test.truth) >= _FEWEST_TEST_RUNS_FOR_ERROR_BARS
    return enough and test.cover.share > 0.5 and not partial_cover(model, test.truth)


def _error_bars(model: Emulator, trial: Trial, tested: Output) -> ErrorBars:
    """The trial's error bars, with the error of interpolating along each axis that it tested only at the nodes."""
    bars, output = trial.error_bars(tested), model.output(tested.name)
    if (
        not all(learner.smooth for learner in model.learners())
        and len(output.axes)
        and min(output.shape) > 20
    ):
        return bars  # on a fine grid, differences between splines would only measure the learner's steps
    points = model.training_points[:: max(1, len(model.training_points) // _ROWS_TO_PROBE)]
    between = BetweenNodes.estimate(
        output, output.target(model.function(output, output.grid)(points))
    )
    # A test on other nodes has already measured the error between these.
    untested = {
        a.name
        for a in tested.axes
        if np.isclose(a.values[:, None], output.grid[a.name]).any(1).mean() > 0.5
    }
    middles = {name: error for name, error in between.middles.items() if name in untested}
    return attrs.evolve(bars, between=attrs.evolve(between, middles=middles))
