"""Tests a model on runs that it has not seen: another dataset, or folds of its own."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Self

import attrs
import numpy as np

from emulib.data.converting import in_form_of
from emulib.data.outputs import Output, shared_axes
from emulib.data.table import Table, check_values
from emulib.errors import DatasetError, ParameterError
from emulib.numerics.arrays import Array, slack
from emulib.parts.settings import check_is_emulator
from emulib.progress import track
from emulib.storage.datasets import Data, as_table
from emulib.training.splitting import fold_masks, testable_groups
from emulib.uncertainty.cover import Cover
from emulib.uncertainty.error_bars import ErrorBars
from emulib.uncertainty.validation import Validation

if TYPE_CHECKING:
    from emulib.emulator import Emulator

_MOST_RUNS_FOR_EVERY_FOLD = 1000


@attrs.frozen(eq=False)
class Trial:
    """Held-out runs, with what a model made of them. `unit` is their points in the model's unit cube."""

    truth: Table
    unit: Array
    predicted: dict[str, Array]
    spread: dict[str, Array | None]
    cover: Cover

    @classmethod
    def of(cls, model: Emulator, truth: Table) -> Self:
        points = model.points_of(truth)
        own = {output.name: model.output(output.name) for output in truth.outputs}
        predicted = {
            out.name: model.function(own[out.name], out.grid)(points) for out in truth.outputs
        }
        spread = {name: model.spread(output, points) for name, output in own.items()}
        cover = Cover(model.space, model.outputs, truth, points)
        return cls(truth, model.space.to_unit(points), predicted, spread, cover)

    def error_bars(self, output: Output, rows: Array | slice = slice(None)) -> ErrorBars:
        residuals = output.target(self.truth.values[output.name][rows]) - output.target(
            self.predicted[output.name][rows]
        )
        spread = self.spread[output.name]
        spread = None if spread is None else spread[rows]
        return ErrorBars.calibrate(
            output, self.unit[rows], spread, residuals, self.truth.groups()[rows]
        )

    def validation(self, method: str, notes: Sequence[str] = ()) -> Validation:
        """With error bars for each part of the runs that were calibrated on the other parts alone."""
        sigmas = {}
        if (runs := len(testable_groups(self.truth)[1])) >= 3:
            masks = fold_masks(self.truth, min(5, runs))
            for output in self.truth.outputs:
                sigma, spread = np.empty_like(self.predicted[output.name]), self.spread[output.name]
                for held in masks:
                    bars = self.error_bars(output, ~held)
                    sigma[held] = bars.sigma(
                        self.unit[held], None if spread is None else spread[held], output.grid
                    )
                sigmas[output.name] = sigma
        return Validation(self.truth, self.predicted, sigmas, method, tuple(notes), self.cover)


def usable(emulator: Emulator, data: Data) -> tuple[Table, tuple[str, ...]]:
    """A dataset prepared for an emulator, without its failed runs; and a line about each reason for failure."""
    check_is_emulator(emulator)
    table = as_table(data)
    if not table.outputs:
        raise DatasetError("the dataset has no outputs: numeric variables along `sample`")
    failed, notes = table.failed(), []
    reasons = table.labels.get("failure", np.full(len(table), ""))
    for reason in dict.fromkeys(reasons[failed]):
        rows = failed & (reasons == reason)
        lacking = [name for name, values in table.values.items() if np.isnan(values[rows]).all()]
        reason = reason or f"no values of {', '.join(lacking) or 'some outputs'}"
        notes.append(f"failed: {table.name_runs(rows)} ({reason})")
    if failed.all():
        raise DatasetError(f"every run of the dataset has failed or is all NaN; {notes[0]}")
    table = emulator.prepare(table.take(~failed) if failed.any() else table).trimmed()
    check_values(table)
    return table, tuple(notes)


def _points(model: Emulator, table: Table) -> Array:
    try:
        return model.points_of(table)
    except ParameterError as error:
        raise ParameterError(
            f"the dataset's parameters don't suit the model: {error}. `emulib import` mends them "
            "with --fix NAME=VALUE, --rename or --drop"
        ) from None


def seen_runs(model: Emulator, table: Table) -> Array:
    """Whether the model was trained on each run, or on another row of its group."""
    points, trained = (
        np.vstack([model.training_points, _points(model, table)]),
        len(model.training_points),
    )
    labels = np.append(model.training_groups, trained + table.groups())
    groups = Table(model.space, points, model.outputs, labels={"group": labels}).groups()
    return np.isin(groups[trained:], groups[:trained])


def was_trained_on(model: Emulator, data: Data) -> bool:
    """Whether a fitted model has seen every run of a dataset, so that only cross-validation can test it."""
    return bool(seen_runs(model, usable(model, data)[0]).all())


def comparable(model: Emulator, table: Table, in_sample: bool = False) -> tuple[Table, list[str]]:
    """The part of a prepared table on which a fitted model can be tested, and lines about the rest."""
    table, notes = table.take(table.highest_fidelity()).trimmed(), []
    outputs = [
        output for output in table.outputs if output.name in [own.name for own in model.outputs]
    ]
    if not outputs:
        raise DatasetError(f"the dataset has none of the outputs of {model.label}")
    table = in_form_of(table.with_outputs(outputs), model.outputs)
    matched = []
    for output in table.outputs:
        own = model.output(output.name)
        axes = [attrs.evolve(axis, values=output.grid[axis.name]) for axis in own.axes]
        matched.append(attrs.evolve(own, axes=axes))
    table = table.with_outputs(matched)
    for name, axis in shared_axes(table.outputs).items():
        own_axis = shared_axes(model.outputs)[name]
        low, high = slack(own_axis.values.min(), own_axis.values.max())
        if not (inside := (axis.values >= low) & (axis.values <= high)).all():
            if not inside.any():
                raise DatasetError(f"the dataset has {axis}, and {model.label} has {own_axis}")
            notes.append(f"left out: {(~inside).sum()} nodes outside the model's {own_axis}")
            table = table.keep_nodes(name, np.flatnonzero(inside))

    outside = ~model.space.contains(_points(model, table))
    seen = np.zeros(len(table), bool) if in_sample else seen_runs(model, table)
    for rows, why in (
        (outside, "outside the model's domain"),
        (seen, "that the model was trained on"),
    ):
        if rows.any():
            count = count_runs(table.take(rows))
            notes.append(f"left out: {count} runs {why} ({table.name_runs(rows)})")
    if (outside | seen).all():
        advice = "; use other runs, or cross-validate" if seen.any() else ""
        raise DatasetError(f"no run is left to test on; {'; '.join(notes)}{advice}")
    return table.take(~(outside | seen)), notes


def named(*origins: object) -> str:
    """The names of the files among `origins`, in brackets, to follow a method."""
    names = [Path(origin).name for origin in origins if isinstance(origin, str | os.PathLike)]
    return f" ({', '.join(names)})" if names else ""


def count_runs(table: Table) -> int:
    return len(np.unique(table.groups()))


def validate(model: Emulator, data: Data, *, in_sample: bool = False) -> Validation:
    """A fitted model's error on a dataset.

    Runs that the model was trained on are left out, unless `in_sample`; so is all that lies outside
    its domain. The result's `notes` say so.
    """
    check_is_emulator(model)
    model.check_fitted()
    table, failures = usable(model, data)
    truth, notes = comparable(model, table, in_sample)
    points = model.points_of(truth)
    outputs = [(model.output(output.name), output.grid) for output in truth.outputs]
    predicted = {out.name: model.function(out, grid)(points) for out, grid in outputs}
    sigmas = {
        out.name: model.sigma(out, points, grid)
        for out, grid in outputs
        if out.name in model.error_bars
    }
    method = (
        f"on {count_runs(truth)} {'runs, training runs included' if in_sample else 'held-out runs'}"
    )
    cover = Cover(model.space, model.outputs, truth, points)
    return Validation(truth, predicted, sigmas, method + named(data), (*failures, *notes), cover)


def cross_trial(
    emulator: Emulator, table: Table, folds: int | None, seed: int = 0
) -> tuple[Trial, str]:
    """Each fold predicted by a model trained without it, and the method in words.

    By default there are 5 folds, or 10 for a small set; where fitting is slow, only one of them is
    tried.
    """
    runs = len(testable_groups(table)[1])
    if folds is None and runs < 3:
        raise DatasetError(
            f"cross-validation needs at least 3 distinct runs, and the dataset has {runs}"
        )
    small = runs <= 50 and len(table) <= 200
    masks = fold_masks(table, min(runs, 10 if small else 5) if folds is None else folds, seed)
    method = f"by {len(masks)}-fold cross-validation over {runs} runs"
    slow = runs > 50 and any(learner.slow for learner in emulator.learners())
    if folds is None and (slow or len(table) > _MOST_RUNS_FOR_EVERY_FOLD) and runs > 50:
        masks = fold_masks(table, 5 if runs < 500 else 10, seed)[:1]
        method = f"on {count_runs(table.take(masks[0]))} of {runs} runs, held out from a second fit"

    tested = np.any(masks, axis=0) & table.highest_fidelity()
    truth = table.take(tested).trimmed()
    predicted = {output.name: np.empty((len(truth), *output.shape)) for output in truth.outputs}
    spread: dict[str, Array | None] = {
        output.name: np.empty(len(truth)) for output in truth.outputs
    }
    for held in track(masks, "cross-validating"):
        trial = Trial.of(emulator.fitted_copy(table.take(~held)), truth.take(held[tested]))
        for name, values in trial.predicted.items():
            predicted[name][held[tested]] = values
            if trial.spread[name] is None or (known := spread[name]) is None:
                spread[name] = None
            else:
                known[held[tested]] = trial.spread[name]
    cover = Cover(table.space, table.outputs, truth, truth.points, own=True)
    return Trial(truth, table.space.to_unit(truth.points), predicted, spread, cover), method


def cross_validate(
    emulator: Emulator, data: Data, folds: int | None = None, *, seed: int = 0
) -> Validation:
    """The error of an emulator's settings, by k-fold cross-validation. The emulator is left as it is.

    A fold holds whole cosmologies: all the rows of a point or a `group`, at every fidelity.
    """
    table, failures = usable(emulator, data)
    trial, method = cross_trial(emulator, table, folds, seed)
    return trial.validation(method + named(data), failures)
