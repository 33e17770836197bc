"""Copies of a learner or an emulator, trained on independent sets and tested on one other."""

from collections.abc import Iterator, Sequence
from typing import Any

import attrs
import numpy as np

from emulib.data.outputs import Output
from emulib.data.table import Table
from emulib.emulator import Emulator
from emulib.errors import DatasetError, SettingError
from emulib.learner import Learner
from emulib.numerics.arrays import Array, numbers
from emulib.progress import track
from emulib.storage.datasets import Data
from emulib.studies.scoring import at_most, learned, predictions
from emulib.training.held_out import comparable, count_runs, usable
from emulib.training.splitting import testable_groups

_SETS = 10


@attrs.frozen
class Fit:
    """For each output: one copy's predictions of the test set, and its own mean square error."""

    predicted: list[Array]
    in_sample: list[float]


@attrs.frozen
class Targets:
    """For each output, `values` (rows, *axes) at `points`, and their `truth` without noise.

    `sizes` counts the runs of each training set.
    """

    points: Array
    ids: Array
    outputs: Sequence[Output]
    values: list[Array]
    truth: list[Array] | None
    sizes: list[int]
    notes: Sequence[str] = ()


def _dealt(units: Array, sets: int | None, seed: int) -> list[Array]:
    """Equal parts that share nothing, so that they are independent; a remainder is left out."""
    sets = _SETS if sets is None else sets
    if not isinstance(sets, int | np.integer) or not 2 <= sets <= len(units) // 2:
        raise SettingError(
            f"sets={sets!r} must be a whole number from 2 to half of the {len(units)} training runs"
        )
    shuffled = np.random.default_rng(seed).permutation(units)
    return np.split(shuffled[: len(units) // sets * sets], sets)


def _several(training: Any, sets: int | None) -> bool:
    if not isinstance(training, list):
        return False
    if len(training) < 2 or sets not in (None, len(training)):
        raise SettingError(
            f"the list has {len(training)} training sets; give at least 2, and leave `sets` out"
        )
    return True


def _pair(pair: Any, what: str, like: tuple[Array, Array] | None = None) -> tuple[Array, Array]:
    if not isinstance(pair, tuple) or len(pair) != 2:
        raise DatasetError(
            f"for a learner, {what} must be a tuple (x, y); several sets go in a list"
        )
    x, y = (numbers(what, array) for array in pair)
    x, y = (array[:, None] if array.ndim == 1 else array for array in (x, y))
    if x.ndim != 2 or y.ndim != 2 or not len(x) == len(y) > 0:
        raise DatasetError(
            f"{what} has x shaped {x.shape} and y {y.shape}; both need a row for each example"
        )
    widths = tuple(array.shape[1] for array in like or (x, y))
    if (x.shape[1], y.shape[1]) != widths:
        raise DatasetError(
            f"{what} has {x.shape[1]} inputs and {y.shape[1]} outputs, and the test set {widths}"
        )
    if not (np.isfinite(x).all() and np.isfinite(y).all()):
        raise DatasetError(f"{what} holds NaN or infinity; drop those rows")
    return x, y


def of_learner(
    learner: Learner,
    training: Any,
    test: Any,
    truth: Any,
    sets: int | None,
    most: int | None,
    seed: int,
) -> tuple[Targets, Iterator[Fit]]:
    """The test set of `bias_variance` for a learner, and its fits, which are made on demand."""
    test = _pair(test, "the test set")
    x, y = test
    if _several(training, sets):
        pairs = [_pair(pair, "a training set", test) for pair in training]
    else:
        inputs, outputs = _pair(training, "the training set", test)
        parts = _dealt(np.arange(len(inputs)), sets, seed)
        pairs = [(inputs[rows], outputs[rows]) for rows in parts]
    if any(np.array_equal(x, inputs) and np.array_equal(y, outputs) for inputs, outputs in pairs):
        raise DatasetError("the test set is one of the training sets; test on other examples")
    if most is not None:
        raise SettingError("most_tested is for emulators; give a learner smaller sets instead")

    def fits() -> Iterator[Fit]:
        for inputs, outputs in track(pairs, "training on each set"):
            fitted = learner.fitted_copy(inputs, outputs)
            in_sample = np.mean((outputs - fitted.predict(inputs)) ** 2, axis=0)
            yield Fit(list(fitted.predict(x).T), list(in_sample))

    exact = None if truth is None else list(_pair((x, truth), "the truth", test)[1].T)
    names = ["y"] if y.shape[1] == 1 else [f"y{i}" for i in range(y.shape[1])]
    sizes = [len(inputs) for inputs, _ in pairs]
    targets = Targets(x, np.arange(len(x)), list(map(Output, names)), list(y.T), exact, sizes)
    return targets, fits()


def of_emulator(
    emulator: Emulator,
    training: Any,
    test: Data,
    truth: Data | None,
    sets: int | None,
    most: int | None,
    seed: int,
) -> tuple[Targets, Iterator[Fit]]:
    """The test set of `bias_variance` for an emulator, and its fits, which are made on demand."""
    if _several(training, sets):
        tables = [usable(emulator, data)[0] for data in training]
    else:
        pool = usable(emulator, training)[0]
        groups, testable = testable_groups(pool)
        cheap = ~np.isin(groups, testable)
        tables = [pool.take(cheap | np.isin(groups, part)) for part in _dealt(testable, sets, seed)]
    held, failures = usable(emulator, test)
    exact = None if truth is None else usable(emulator, truth)[0]
    probes = [at_most(table, most, seed) for table in tables]

    # The first fit says what can be tested. A run of any training set is left out for all.
    first = learned(emulator, tables[0])
    first.training_points = np.vstack([first.points_of(table) for table in tables])
    offsets = np.cumsum([0, *map(len, tables)])
    first.training_groups = np.concatenate(
        [t.groups() + start for t, start in zip(tables, offsets, strict=False)]
    )
    held, notes = comparable(first, held)
    if exact is not None:
        exact = comparable(first, exact)[0]
        if not (_alike(exact, held) and np.array_equal(exact.points, held.points)):
            raise DatasetError(
                "the truth must have the test set's runs, outputs and cells, in the same order"
            )

    def fits() -> Iterator[Fit]:
        for i, table in enumerate(track(tables, "training on each set")):
            model = learned(emulator, table) if i else first
            same, left_out = comparable(model, held, in_sample=True)
            if not _alike(same, held):
                raise DatasetError(
                    f"training set {i} covers less of the {count_runs(held)} test runs than the "
                    f"first does ({'; '.join(left_out) or 'it lacks an output'}); give all the "
                    "sets one space and one grid"
                )
            predicted = [_targets(model, held, output) for output in held.outputs]
            yield Fit(predicted, _mean_squares(model, probes[i], list(held.values)))

    def targets_of(table: Table) -> list[Array]:
        return [output.target(table.values[output.name]) for output in held.outputs]

    noiseless = None if exact is None else targets_of(exact)
    sizes = [len(testable_groups(table)[1]) for table in tables]
    notes = [*failures, *notes]
    targets = Targets(
        held.points, held.ids, held.outputs, targets_of(held), noiseless, sizes, notes
    )
    return targets, fits()


def _mean_squares(model: Emulator, table: Table, names: list[str]) -> list[float]:
    """A model's mean square error on some of its training runs, for each of the outputs `names`."""
    outputs = [output for output in table.outputs if output.name in names]
    own, _ = comparable(model, table.with_outputs(outputs), in_sample=True)
    squares = {}
    for output in own.outputs:
        residuals = output.target(own.values[output.name]) - _targets(model, own, output)
        squares[output.name] = float(np.nanmean(residuals**2))
    return [squares[name] for name in names]


def _alike(a: Table, b: Table) -> bool:
    """Whether two tables have the same outputs, and values in the same cells."""
    return {o.name: o for o in a.outputs} == {o.name: o for o in b.outputs} and all(
        np.array_equal(np.isnan(values), np.isnan(b.values[name]))
        for name, values in a.values.items()
    )


def _targets(model: Emulator, table: Table, output: Output) -> Array:
    """Predictions as emulators learn them, shaped like the table's values; 0 where it has none."""
    targets = np.zeros(table.values[output.name].shape)
    targets[~np.isnan(table.values[output.name])] = output.target(predictions(model, table, output))
    return targets
