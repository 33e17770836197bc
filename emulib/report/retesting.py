"""Tells a corrupt training run from the sound ones whose predictions it spoils."""

import numpy as np

from emulib.data.outputs import shared_axes
from emulib.data.table import Table
from emulib.emulator import Emulator
from emulib.numerics.arrays import Array
from emulib.progress import track
from emulib.report.outliers import FEWEST_RUNS, Outlier, find_outliers, oddness
from emulib.training.cross_validation import cross_trial
from emulib.training.splitting import testable_groups
from emulib.training.trial import Trial
from emulib.uncertainty.validation import Validation

_MOST_ROUNDS = 4
_FOLDS = 5
_FEW_ROWS = 150
_ODD_AMONG_FEW, _ODD_AMONG_MANY = 2.5, 8.0
"""The `oddness` that is worth a retest. Among few runs, a corrupt one raises every error."""
_RELIEF = 0.7


def retested_outliers(emulator: Emulator, table: Table, first: Validation) -> list[Outlier]:
    """The outliers of a prepared table's cross-validation, with the oddest runs out of training.

    They are set aside one at a time, and only while each stays an outlier or its absence helps the
    others. Set aside together, the runs of a hard corner would all stand out.
    """
    groups, testable = testable_groups(table)
    least_oddness = _ODD_AMONG_FEW if len(table) <= _FEW_ROWS else _ODD_AMONG_MANY
    aside = np.zeros(len(table), bool)
    result = first
    outliers: list[Outlier] = []
    rounds = min(_MOST_ROUNDS, len(testable) - FEWEST_RUNS)
    for _ in track(range(rounds), "retesting odd runs"):
        odd = np.where(np.isin(result.truth.ids, table.ids[aside]), 0, oddness(result))
        if odd.max() < least_oddness:
            break
        oddest = (table.ids == result.truth.ids[odd.argmax()]) & table.highest_fidelity()
        run = np.isin(groups, groups[oddest])
        aside |= run
        before = result
        result = _without(emulator, table, aside)
        found = find_outliers(result)
        confirmed = np.isin([outlier.run for outlier in found], table.ids[run].astype(str)).any()
        if not confirmed and not _helped(before, result):
            break
        outliers = found
    return outliers


def _helped(before: Validation, after: Validation) -> bool:
    """Whether the typical error of some output has clearly fallen."""
    return any(
        after.summary(name)["p68"] < _RELIEF * before.summary(name)["p68"]
        for name in after.predicted
    )


def _without(emulator: Emulator, table: Table, aside: Array) -> Validation:
    """A cross-validation of the other runs; then what a model of them makes of those set aside."""
    rest = table.take(~aside)
    trial, method = cross_trial(emulator, rest, _FOLDS)
    result = trial.validation(method)

    kept_rows = np.flatnonzero(~aside & table.highest_fidelity())
    aside_rows = np.flatnonzero(aside & table.highest_fidelity())
    truth = table.take(np.concatenate([kept_rows, aside_rows])).trimmed()
    # A run set aside may have nodes that no other has.
    for name, axis in shared_axes(trial.truth.outputs).items():
        nodes = shared_axes(truth.outputs)[name].values
        truth = truth.keep_nodes(name, np.flatnonzero(np.isin(nodes, axis.values)))
    extra = Trial.of(emulator.fitted_copy(rest), truth.take(np.arange(len(kept_rows), len(truth))))

    predicted, sigmas = {}, {}
    for output in trial.truth.outputs:
        name = output.name
        sigma = trial.sigma_of(extra, output)
        predicted[name] = np.concatenate([result.predicted[name], extra.predicted[name]])
        sigmas[name] = np.concatenate([result.sigmas[name], sigma])
    return Validation(truth, predicted, sigmas, method)
