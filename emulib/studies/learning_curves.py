"""How an emulator's error falls as it is given more runs."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from emulib.arrays import Array
from emulib.data.table import Table
from emulib.emulator import Emulator
from emulib.emulators.multi_fidelity import MultiFidelity
from emulib.errors import DatasetError, SettingError
from emulib.parts.part import Part
from emulib.progress import track
from emulib.storage.datasets import Data
from emulib.studies.scoring import Study, fit_for_testing, settings
from emulib.validation.splitting import testable_groups
from emulib.validation.test_sets import usable

if TYPE_CHECKING:
    import xarray as xr

_PARTS = 5
_FEWEST_RUNS = 8
_SMALLEST_SIZE = 3
_ENOUGH_HELD_OUT = 100
_MOST_IN_SAMPLE = 300
_MANY_ROWS = 1000


def learning_curve(
    emulator: Emulator,
    data: Data,
    sizes: Sequence[int] | None = None,
    *,
    test: Data | None = None,
    statistic: str = "mean_abs",
    most: int | None = None,
    folds: int | None = None,
    seed: int = 0,
) -> "xr.Dataset":
    """An emulator's error against the number of training runs. The emulator is left as it is.

    A fifth of the runs is held out, and copies learn nested subsets of the rest. With two
    fidelities, `runs` counts the expensive ones, and the cheap ones that are not held out are
    fitted once for each fold.

    Parameters
    ----------
    emulator : Emulator
    data : dataset or path
        At least 8 runs.
    sizes : sequence of int, optional
        By default four that double up to all the runs not held out; three where fitting is slow,
        as with a slow learner or over 1,000 rows.
    test : dataset or path, optional
        Other runs to test on, so that all of `data` can train.
    statistic : {"mean_abs", "rms", "sigma"}
        Of the relative error, as in `Validation.summary`.
    most : int, optional
        The largest size.
    folds : int, optional
        How many of the five fifths are held out in turn: by default enough to test 100 runs, or
        one where fitting is slow. With `test` it is one, and each further fold draws other subsets.
    seed : int

    Returns
    -------
    xarray.Dataset
        Over `output` and `runs`: `in_sample`, on up to 300 training runs; `held_out`, on the same
        runs at every size; `gain`, the share of that error that went since the size before; and
        `gain_error`, its standard error by a jackknife over the held-out runs, which leaves out
        the luck of the training subsets.

    Examples
    --------
    >>> emulib.learning_curve(ReducedBasis(Polynomial()), "datasets/er100.nc").held_out
    """
    table, failures = usable(emulator, data)
    tested = table if test is None else usable(emulator, test)[0]
    study = Study(statistic, [table] if test is None else [table, tested], failures)
    groups, testable = testable_groups(table)
    if len(testable) < _FEWEST_RUNS:
        raise DatasetError(
            f"a learning curve needs at least {_FEWEST_RUNS} distinct runs, not {len(testable)}"
        )
    if most is not None and not most >= _SMALLEST_SIZE:
        raise SettingError(f"most={most!r} must be at least {_SMALLEST_SIZE}")
    rng = np.random.default_rng(seed)
    parts = np.array_split(rng.permutation(testable) if test is None else testable[:0], _PARTS)
    slow = len(table) > _MANY_ROWS or any(learner.slow for learner in emulator._learners())
    sizes = _sizes(
        sizes, int(min(len(testable) - len(parts[0]), most or math.inf)), 3 if slow else 4
    )
    if folds is None:
        folds = (
            1
            if slow or test is not None
            else min(_PARTS, math.ceil(_ENOUGH_HELD_OUT / len(parts[0])))
        )
    if folds not in range(1, _PARTS + 1):
        raise SettingError(f"folds={folds!r} must be a whole number from 1 to {_PARTS}")

    tested = attrs.evolve(tested, labels=tested.labels | {"group": tested.groups()})
    best, folds = table.highest_fidelity(), int(folds)
    by_fold = np.zeros((4, len(study.outputs), len(sizes), folds))
    by_run = np.zeros((4, len(study.outputs), len(sizes), len(tested)))
    for fold, part in enumerate(track(parts[:folds], "learning curve")):
        order, held = rng.permutation(np.setdiff1d(testable, part)), np.isin(groups, part)
        held_runs, seen = tested.take(held) if test is None else tested, table.take(~held)
        copy = emulator
        for i, size in enumerate(track(sizes, "training on more and more runs")):
            training = table.take((~best & ~held) | np.isin(groups, order[:size]))
            model = fit_for_testing(copy, training, [seen])
            copy = _with_cheap_fit(model)
            own = table.take(np.isin(groups, order[: min(size, _MOST_IN_SAMPLE)]))
            by_fold[:, :, i, fold] = study.test(model, own, in_sample=True)[1].sum(axis=-1)
            truth, sums = study.test(model, held_runs)
            np.add.at(by_run[:, :, i].T, truth.labels["group"], sums.T)

    by_run = by_run[..., by_run[0].any(axis=(0, 1))]
    runs = by_run.shape[-1]
    method = f"on {runs} held-out runs"
    if test is None:
        method = f"on {runs} of {len(testable)} runs, each held out from the fits that it tests"
    # The same runs are tested at every size, so a jackknife over them gives the error of a ratio.
    without_each = (by_run.sum(axis=-1, keepdims=True) - by_run)[..., None]
    variables = {
        "in_sample": study.value(by_fold),
        "held_out": study.value(by_run),
        "gain": _gains(study.value(by_run)),
        "gain_error": _gains(study.value(without_each)).std(axis=-1) * math.sqrt(runs - 1),
    }
    return study.result(
        method,
        {name: (("output", "runs"), values) for name, values in variables.items()},
        {"runs": ("runs", sizes, {"long_name": "training runs", "log": 1})},
    )


def _sizes(given: Sequence[int] | None, most: int, count: int) -> list[int]:
    if given is None:
        halved = [round(most / 2**halvings) for halvings in reversed(range(count))]
        return [size for size in halved if size >= _SMALLEST_SIZE]
    is_a_list = np.ndim(given) == 1 and len(given) > 0
    if not is_a_list or any(size not in range(2, most + 1) for size in given):
        raise SettingError(f"sizes={given!r} must list whole numbers from 2 to {most}")
    return sorted({int(size) for size in given})


def _gains(errors: Array) -> Array:
    """The share of the errors (outputs, sizes, ...) that went since the size before."""
    return np.insert(1 - errors[:, 1:] / np.maximum(errors[:, :-1], 1e-300), 0, np.nan, axis=1)


@attrs.frozen
class _Fitted(Part):
    """Stands for an emulator that has already learned the table that it will be given."""

    kind = "emulator"
    model: Emulator

    def fitted_copy(self, table: Table) -> Emulator:
        return self.model


def _with_cheap_fit(model: Emulator) -> Emulator:
    """A model's settings, with its fit to the cheap runs, which is slow and never changes."""
    parts: dict[str, Any] = {}
    for path, part in settings(model):
        if len(path) == 1 and isinstance(part, Emulator):
            cheap = isinstance(model, MultiFidelity) and part is model.low
            parts[path[0]] = _Fitted(part) if cheap else _with_cheap_fit(part)
    return attrs.evolve(model, **parts)
