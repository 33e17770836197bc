"""What, in a run's own values, shows that it is corrupt and not merely hard to predict.

A large miss is no such evidence: a model can be wrong, with narrow error bars, at a sound run.
"""

import warnings

import attrs
import numpy as np

from emulib.data.outputs import Output
from emulib.numerics.arrays import Array
from emulib.text import assignments, one_line
from emulib.uncertainty.validation import Validation, node_sizes, percent

_FEWEST_VALUES = 3
_FAR = 3.0
"""How many times the largest of any ordinary run a jump must be."""
_CLOSE = 0.25
"""What a swap, or one factor, may leave of a run's miss, and still explain it."""


@attrs.frozen(eq=False)
class _Case:
    """One output of the run in `row`, beside those of the `ordinary` runs, which fit well.

    `true` and `predicted` are logarithms, or else in units of each node's size.
    """

    validation: Validation
    output: Output
    row: int
    ordinary: Array
    true: Array
    predicted: Array

    @property
    def other_runs(self) -> Array:
        groups = self.validation.groups
        return groups != groups[self.row]

    def name_of(self, row: int) -> str:
        return one_line(self.validation.truth.ids[row])


def own_evidence(validation: Validation, name: str, row: int, ordinary: Array) -> str:
    """A sentence on what is wrong with one row's output `name`, or "" if nothing shows.

    `ordinary` marks the rows that are close to their predictions.
    """
    output = validation.output(name)
    true = output.target(validation.truth.values[name])
    predicted = output.target(validation.predicted[name])
    if np.sum(~np.isnan(true[row])) < _FEWEST_VALUES or not ordinary.any():
        return ""
    sizes = 1.0 if output.log else node_sizes(true[ordinary])
    case = _Case(validation, output, row, ordinary, true / sizes, predicted / sizes)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # a cell that no run has gives NaN
        return _flat(case) or _copied(case) or _swapped(case) or _jump(case) or _scaled(case)


def _by_row(values: Array) -> Array:
    return values.reshape(len(values), -1)


def _flat(case: _Case) -> str:
    values = _by_row(case.validation.truth.values[case.output.name])
    flat = np.nanmax(values, axis=1) == np.nanmin(values, axis=1)
    if flat[case.row] and not flat[case.other_runs].any():
        return f"All its values are {np.nanmax(values[case.row]):.4g}, and every other run's vary"
    return ""


def _copied(case: _Case) -> str:
    true = _by_row(case.true)
    same = ((true == true[case.row]) | np.isnan(true[case.row])).all(axis=1)
    twins = np.flatnonzero(same & case.other_runs)
    # An output that saturates has many twins.
    if len(twins) == 1 and len(np.unique(true[case.ordinary], axis=0)) > 0.9 * case.ordinary.sum():
        return f"Its values are exactly those of run {case.name_of(twins[0])}, at other parameters"
    return ""


def _swapped(case: _Case) -> str:
    true, predicted = _by_row(case.true), _by_row(case.predicted)
    own = np.nanmean(np.abs(true - predicted), axis=1)
    as_theirs = np.nanmean(np.abs(true[case.row] - predicted), axis=1)
    as_ours = np.nanmean(np.abs(true - predicted[case.row]), axis=1)
    swapped = (as_theirs < _CLOSE * own[case.row]) & (as_ours < _CLOSE * own) & case.other_runs
    if not swapped.any():
        return ""
    other = case.name_of(int(swapped.argmax()))
    return f"Its values suit the parameters of run {other}, and that run's suit its own"


def _jump(case: _Case) -> str:
    """A second difference along an axis that no ordinary run comes near, and that is the miss."""
    residual = case.true[case.row] - case.predicted[case.row]
    for dim, axis in enumerate(case.output.axes):
        if len(axis) < _FEWEST_VALUES:
            continue
        bends = np.diff(case.true, 2, axis=dim + 1)
        unusual = np.nan_to_num(np.abs(bends - np.nanmedian(bends[case.ordinary], axis=0)))
        cell = np.unravel_index(unusual[case.row].argmax(), bends.shape[1:])
        size = unusual[case.row][cell]
        unpredicted = abs(np.diff(residual, 2, axis=dim)[cell])
        abrupt = unpredicted > 0.5 * max(size, np.nanmax(np.abs(residual)))
        if abrupt and size > _FAR * unusual[case.ordinary].max():
            place = assignments({axis.name: axis.values[cell[dim] + 1]})
            return f"Its own values jump beside {place}, far more than any other run's do"
    return ""


def _scaled(case: _Case) -> str:
    """One factor at every node, which takes the run far from all those that lie around it."""
    validation, name = case.validation, case.output.name
    ratios = validation.truth.values[name][case.row] / validation.predicted[name][case.row]
    factor = np.nanmedian(ratios)
    uniform = np.nanpercentile(np.abs(ratios - factor), 90) < _CLOSE * abs(factor - 1)

    low = np.nanmin(case.true[case.ordinary], axis=0)
    high = np.nanmax(case.true[case.ordinary], axis=0)
    beyond = np.maximum(case.true[case.row] - high, low - case.true[case.row])
    apart = (beyond > high - low).any()

    # Towards a corner, an output may truly grow past that of every other run.
    centred = validation.cover.space.to_unit(validation.cover.points)
    centred = centred - centred.mean(axis=0)
    reach = centred @ centred[case.row]
    surrounded = reach[case.ordinary].max() > reach[case.row]
    if uniform and apart and surrounded:
        return (
            f"All its values are {percent(abs(factor - 1))} too {'high' if factor > 1 else 'low'}, "
            "as with a wrong unit, which puts them far outside those of all the runs around it"
        )
    return ""
