"""Tells a corrupt training run from the sound ones whose predictions it spoils."""

import numpy as np

from emulib.data.outputs import shared_axes
from emulib.data.table import Table
from emulib.emulator import Emulator
from emulib.numerics.arrays import Array
from emulib.report.suspects import FEWEST_RUNS, Suspect, find_suspects, oddness
from emulib.training.held_out import Trial, cross_trial
from emulib.training.splitting import testable_groups
from emulib.uncertainty.validation import Validation

_MOST_ROUNDS = 4
_FEW_ROWS = 150
_ODD_AMONG_FEW, _ODD_AMONG_MANY = 2.5, 8.0
"""The `oddness` that is worth a retest. Among few runs, a corrupt one raises every error, and stands out less."""
_RELIEF = 0.7


def retested_suspects(emulator: Emulator, table: Table, first: Validation) -> list[Suspect]:
    """The suspects of a cross-validation of a prepared table, once the oddest runs are kept out of all training.

    They are set aside one at a time, and only while each proves corrupt or its absence helps the
    others. Set aside together, the runs of a hard corner would all look corrupt.
    """
    groups, runs = table.groups(), len(testable_groups(table)[1])
    result, aside = first, np.zeros(len(table), bool)
    suspects: list[Suspect] = []
    for _ in range(min(_MOST_ROUNDS, runs - FEWEST_RUNS)):
        odd = np.where(np.isin(result.truth.ids, table.ids[aside]), 0, oddness(result))
        if odd.max() < (_ODD_AMONG_FEW if len(table) <= _FEW_ROWS else _ODD_AMONG_MANY):
            break
        run = result.truth.ids[np.argmax(odd)]
        aside |= np.isin(groups, groups[(table.ids == run) & table.highest_fidelity()])
        before, result = result, _without(emulator, table, aside)
        found = find_suspects(result)
        if str(run) not in [suspect.run for suspect in found] and not _helped(before, result):
            break
        suspects = found
    return suspects


def _helped(before: Validation, after: Validation) -> bool:
    """Whether the typical error of some output has clearly fallen."""
    return any(
        after.summary(name)["p68"] < _RELIEF * before.summary(name)["p68"]
        for name in after.predicted
    )


def _without(emulator: Emulator, table: Table, aside: Array) -> Validation:
    """A cross-validation of the other runs, followed by what a model of all those makes of the ones set aside."""
    rest = table.take(~aside)
    trial, method = cross_trial(emulator, rest, 5)
    rows = [np.flatnonzero(part & table.highest_fidelity()) for part in (~aside, aside)]
    truth = table.take(np.concatenate(rows)).trimmed()
    for name, axis in shared_axes(
        trial.truth.outputs
    ).items():  # a run set aside may have nodes that no other has
        truth = truth.keep_nodes(
            name, np.flatnonzero(np.isin(shared_axes(truth.outputs)[name].values, axis.values))
        )
    extra = Trial.of(emulator.fitted_copy(rest), truth.take(np.arange(len(rows[0]), len(truth))))
    result, predicted, sigmas = trial.validation(method), {}, {}
    for output in trial.truth.outputs:
        name = output.name
        sigma = trial.error_bars(output).sigma(extra.unit, extra.spread[name], output.grid)
        predicted[name] = np.concatenate([result.predicted[name], extra.predicted[name]])
        sigmas[name] = np.concatenate([result.sigmas[name], sigma])
    return Validation(truth, predicted, sigmas, method)
