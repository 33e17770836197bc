"""Names the runs that lie far from their predictions.

A large residual can't show whether the run or the model is wrong, so no verdict says which.
"""

import warnings
from typing import Any

import attrs
import numpy as np

from emulib.arrays import Array
from emulib.data.table import Table
from emulib.emulator import Emulator
from emulib.errors import DatasetError
from emulib.parts.part import fresh
from emulib.text import assignments, one_line
from emulib.validation.result import Validation
from emulib.validation.validating import validate
from emulib.validation.verdicts import LARGEST_PULL, describe_pull

FEWEST_RUNS = 8
"""Among fewer, the median run is no yardstick."""
ADVICE = (
    "Either the run is wrong, as with a wrong unit, file or row of parameters, or the model fails "
    "there: a test can't tell which. To leave a wrong run out, import with --exclude RUN."
)
_TIMES_THE_MEDIAN = 6.0
"""Runs of clean N-body suites reach about five times the median run's number of error bars."""
_TIMES_THE_MEDIAN_TO_RETEST = 2.0
"""A fifth of the runs, all wrong by one factor, are under 4 times as far off as the rest."""
_NEGLIGIBLE = 1e-4
_SIGMA_OVER_MAD = 1.4826


@attrs.frozen
class Outlier:
    """A `run` that is far from its prediction, and its largest `residual` in words."""

    run: str
    residual: str

    def __str__(self) -> str:
        return f"Run {one_line(self.run)}: check this run. It {self.residual}"


def find_outliers(result: Validation) -> list[Outlier]:
    """The runs with a value over 10 error bars from its prediction, the worst first.

    Where the bars are wide, 6 times the median run's largest pull is enough, down to 5 bars.
    """
    return _beyond(result, _TIMES_THE_MEDIAN, LARGEST_PULL / 2, LARGEST_PULL)


def robust_outliers(result: Validation, times: float = _TIMES_THE_MEDIAN) -> list[Outlier]:
    """The runs whose largest pull is so many `times` the median run's, without a model's bars.

    Each node's sigma comes from its median absolute residual, which wrong runs can't inflate.
    """
    if result.runs < FEWEST_RUNS:
        return []
    sigmas = {}
    for name in result.predicted:
        # A node that no run has gives NaN, with a warning.
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            spread = _SIGMA_OVER_MAD * np.nanmedian(np.abs(result.residuals(name)), axis=0)
        sigmas[name] = np.where(spread > 0, spread, np.nan_to_num(spread).max() or 1e-300)
    return _beyond(attrs.evolve(result, sigmas=sigmas), times, 0, np.inf)


def retested_outliers(emulator: Emulator, table: Table, crossed: Validation) -> list[Outlier]:
    """The outliers among a table's runs, given their cross-validation.

    A wrong training run spoils its neighbours' predictions and widens all the error bars. So the
    runs that stand out at all, up to a quarter, are set aside and judged by a model of the others.
    """
    candidates = robust_outliers(crossed, _TIMES_THE_MEDIAN_TO_RETEST)[: crossed.runs // 4]
    if not candidates:
        return []
    aside = rows_of(table, candidates)
    try:
        model = fresh(emulator).fit(table.take(~aside), empty_corners=True)
        result = validate(model, table.take(aside), in_sample=True)
    except DatasetError:  # the others may lack an option, or some nodes
        return robust_outliers(crossed)
    return _beyond(result, 0, LARGEST_PULL, LARGEST_PULL)


def rows_of(table: Table, outliers: list[Outlier]) -> Array:
    """Whether each row of a table belongs to one of these runs, at the highest fidelity."""
    named = np.isin(table.ids.astype(str), [outlier.run for outlier in outliers])
    groups, best = table.groups(), table.highest_fidelity()
    return best & np.isin(groups, groups[named & best])


def _beyond(result: Validation, times: float, least: float, most: float) -> list[Outlier]:
    """The runs whose largest pull is over `times` the median run's, within `least` and `most`."""
    found = []
    for name in result.sigmas:
        pulls = np.abs(result.pulls(name))
        counted = np.where(np.abs(result.errors(name)) > _NEGLIGIBLE, pulls, 0)
        usual = np.nanmedian(np.fmax.reduce(pulls.reshape(len(pulls), -1), axis=1))
        largest = counted.reshape(len(pulls), -1).max(axis=1)
        for row in np.flatnonzero(largest > np.clip(times * usual, least, most)):
            cell = (row, *np.unravel_index(counted[row].argmax(), pulls.shape[1:]))
            found.append((largest[row], result.groups[row], name, cell))
    # Of a run's draws and outputs, the worst comes last, and replaces the others.
    by_run = {group: (pull, name, cell) for pull, group, name, cell in sorted(found)}
    return [_outlier(result, *each) for each in sorted(by_run.values(), reverse=True)]


def _outlier(result: Validation, pull: float, name: str, cell: tuple[Any, ...]) -> Outlier:
    output, row = result.output(name), cell[0]
    true, predicted = result.truth.values[name], result.predicted[name]
    nodes = {axis.name: axis.values[i] for axis, i in zip(output.axes, cell[1:], strict=True)}
    text = (
        f"has {name} = {true[cell]:.5g}{f' at {assignments(nodes)}' if nodes else ''}, which is "
        f"{describe_pull(pull)} sigma from the prediction, {predicted[cell]:.5g}."
    )
    if output.axes and output.log:
        ratio = np.nanmedian(true[row] / predicted[row])
        text += f" Over all its values, the median ratio to the prediction is {ratio:.4g}."
    return Outlier(str(result.truth.ids[row]), text)
