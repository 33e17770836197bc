"""Tests an emulator's settings on its own runs, each predicted by a model that has not seen it."""

from __future__ import annotations

from typing import TYPE_CHECKING

import attrs
import numpy as np

from emulib.data.table import Table
from emulib.errors import DatasetError
from emulib.numerics.arrays import Array
from emulib.progress import track
from emulib.training.clusters import clusters_of
from emulib.training.splitting import fold_masks, testable_groups
from emulib.training.trial import Trial
from emulib.uncertainty.cover import Cover

if TYPE_CHECKING:
    from emulib.emulator import Emulator

_FEW_RUNS, _FEW_ROWS = 50, 200
_MANY_RUNS = 500
_MOST_ROWS_FOR_EVERY_FOLD = 1000


def cross_trial(
    emulator: Emulator, table: Table, folds: int | None, seed: int = 0
) -> tuple[Trial, str]:
    """Each fold predicted by a model that was trained without it, and the method in words."""
    masks, method = _folds(emulator, table, folds, seed)
    tested = np.any(masks, axis=0) & table.highest_fidelity()
    truth = table.take(tested).trimmed()

    # Random weights that add up to 0 turn the folds' predictions into a draw with the variance of
    # the jackknife.
    draws = np.random.default_rng(seed).normal(size=(len(masks), len(truth)))
    draws = (draws - draws.mean(axis=0)) * np.sqrt(1 - 1 / len(masks))
    noisy = [output for output in truth.outputs if output.name in truth.noise and len(masks) > 1]
    wobble = {output.name: np.zeros((len(truth), *output.shape)) for output in noisy}

    trials, rows = [], []
    for held, draw in zip(track(masks, "cross-validating"), draws, strict=True):
        model = emulator.fitted_copy(table.take(~held))
        trials.append(Trial.of(model, truth.take(held[tested])))
        rows.append(np.flatnonzero(held[tested]))
        for output in noisy:
            values = model.function(model.output(output.name), output.grid)(truth.points)
            wobble[output.name] += (draw * output.target(values).T).T

    order = np.argsort(np.concatenate(rows))
    predicted, spread = {}, {}
    for name in truth.values:
        predicted[name] = np.concatenate([trial.predicted[name] for trial in trials])[order]
        spreads = [trial.spread[name] for trial in trials]
        known = [each for each in spreads if each is not None]
        spread[name] = np.concatenate(known)[order] if len(known) == len(trials) else None
    cover = Cover(table.space, table.outputs, truth, truth.points, own=True)
    return Trial(truth, predicted, spread, cover, wobble), method


def _folds(
    emulator: Emulator, table: Table, folds: int | None, seed: int
) -> tuple[list[Array], str]:
    """The rows of each fold: by default 5 folds, 10 for a small set, or one if fitting is slow."""
    groups, testable = testable_groups(table)
    runs = len(testable)
    if folds is None and runs < 3:
        raise DatasetError(
            f"cross-validation needs at least 3 distinct runs, and the dataset has {runs}"
        )
    clusters = clusters_of(table, groups)
    count, together = len(np.unique(clusters)), ""
    if (folds or 0) <= count < runs:
        table = attrs.evolve(table, labels=table.labels | {"group": clusters})
        together = f" in {count} clusters"
    else:
        count = runs

    slow = any(learner.slow for learner in emulator.learners())
    if folds is None and runs > _FEW_RUNS and (slow or len(table) > _MOST_ROWS_FOR_EVERY_FOLD):
        mask = fold_masks(table, 5 if count < _MANY_RUNS else 10, seed)[0]
        held = len(np.unique(groups[mask]))
        return [mask], f"on {held} of {runs} runs{together}, held out from a second fit"
    if folds is None:
        folds = min(count, 10 if count <= _FEW_RUNS and len(table) <= _FEW_ROWS else 5)
    method = f"by {folds}-fold cross-validation over {runs} runs{together}"
    return fold_masks(table, folds, seed), method
