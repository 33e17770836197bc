"""How an emulator's error falls as it is given more runs."""

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from emulib.data.table import Table
from emulib.emulator import Emulator
from emulib.emulators.multi_fidelity import MultiFidelity
from emulib.errors import DatasetError, SettingError
from emulib.numerics.arrays import Array
from emulib.parts.part import Part
from emulib.progress import track
from emulib.storage.datasets import Data
from emulib.studies.scoring import Scorer, learned
from emulib.training.held_out import comparable, count_runs, usable
from emulib.training.splitting import testable_groups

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
    """A `statistic` of the relative error of an emulator's settings, over `output` and the number of training `runs`.

    A fifth of the runs is held out, and copies of the emulator learn nested subsets of the rest; a
    run is a whole group. By default the `sizes` double up to all the rest, or to `most`. That is
    repeated for `folds` of the five parts: by default, enough to test 100 runs, or one where
    fitting is slow. With a `test` set, nothing is held out of `data`, and each fold draws other
    subsets. With two fidelities, `runs` counts the expensive ones, and every fit has all the cheap
    runs that are not held out.

    The variables are `in_sample` and `held_out`; `gain`, the share of the held-out error that went
    since the size before; and `gain_error`, its standard error over the held-out runs.
    """
    import xarray as xr

    table, failures = usable(emulator, data)
    others = None if test is None else usable(emulator, test)[0]
    scorer = Scorer.of(statistic, [table] if others is None else [table, others])
    groups, testable = testable_groups(table)
    if len(testable) < _FEWEST_RUNS:
        raise DatasetError(
            f"a learning curve needs at least {_FEWEST_RUNS} distinct runs, not {len(testable)}"
        )
    rng = np.random.default_rng(seed)
    parts = np.array_split(rng.permutation(testable) if others is None else testable[:0], _PARTS)
    slow = len(table) > _MANY_ROWS or any(learner.slow for learner in emulator.learners())
    if most is not None and not most >= _SMALLEST_SIZE:
        raise SettingError(f"most={most!r} must be at least {_SMALLEST_SIZE}")
    sizes = _sizes(
        sizes, int(min(len(testable) - len(parts[0]), most or math.inf)), 3 if slow else 4
    )
    if folds is None:
        folds = (
            1
            if slow or others is not None
            else min(_PARTS, math.ceil(_ENOUGH_HELD_OUT / len(parts[0])))
        )
    if folds not in range(1, _PARTS + 1):
        raise SettingError(f"folds={folds!r} must be a whole number from 1 to {_PARTS}")

    best, inside, outside, notes = table.highest_fidelity(), [], [], list(failures)
    for held in track(parts[: int(folds)], "learning curve"):
        order, own, new = rng.permutation(np.setdiff1d(testable, held)), [], []
        for size, model in zip(
            sizes, _models(emulator, table, groups, held, order, sizes), strict=True
        ):
            trained = table.take(best & np.isin(groups, order[: min(size, _MOST_IN_SAMPLE)]))
            own.append(
                scorer.sums(model, comparable(model, trained, in_sample=True)[0]).sum(axis=-1)
            )
            if others is None:
                truth = comparable(model, table.take(best & np.isin(groups, held)), in_sample=True)[
                    0
                ]
            else:
                # Any run of `data` counts as seen, so that every size is tested on the same runs.
                model.training_points, model.training_groups = table.points, groups
                truth, left_out = comparable(model, others)
                notes += left_out
            new.append(_by_group(scorer.sums(model, truth), truth.groups()))
        inside.append(np.stack(own, axis=-1))
        outside.append(np.stack(new, axis=-2))

    by_run = np.concatenate(outside, axis=-1) if others is None else np.sum(outside, axis=0)
    held_out, tested = scorer.value(by_run.sum(axis=-1)), by_run.shape[-1]
    gain, gain_error = np.full((2, *held_out.shape), np.nan)
    gain[:, 1:] = _gains(held_out)
    # The same runs are tested at every size, so a jackknife over them gives the error of a ratio.
    gain_error[:, 1:] = (
        _gains(scorer.value(by_run.sum(axis=-1, keepdims=True) - by_run)).std(-1)
        * (tested - 1) ** 0.5
    )
    in_sample = scorer.value(np.sum(inside, axis=0))
    variables = {
        "in_sample": in_sample,
        "held_out": held_out,
        "gain": gain,
        "gain_error": gain_error,
    }
    method = f"on {tested} of {len(testable)} runs, each held out from the fits that it tests"
    return xr.Dataset(
        {name: (("output", "runs"), values) for name, values in variables.items()},
        {"output": scorer.outputs, "runs": ("runs", sizes, {"long_name": "training runs"})},
        scorer.about(method if others is None else f"on {count_runs(truth)} held-out runs", notes),
    )


def _sizes(given: Sequence[int] | None, most: int, count: int) -> list[int]:
    if given is None:
        return [
            size
            for halvings in reversed(range(count))
            if (size := round(most / 2**halvings)) >= _SMALLEST_SIZE
        ]
    if (
        np.ndim(given) != 1
        or not len(given)
        or any(size not in range(2, most + 1) for size in given)
    ):
        raise SettingError(f"sizes={given!r} must list whole numbers from 2 to {most}")
    return sorted({int(size) for size in given})


def _models(
    emulator: Emulator, table: Table, groups: Array, held: Array, order: Array, sizes: list[int]
) -> Iterator[Emulator]:
    """For each size, a fit to the first groups of `order`, and to the cheap runs that are not `held`."""
    best = table.highest_fidelity()
    cheap = ~best & ~np.isin(groups, held)
    for size in track(sizes, "training on more and more runs"):
        model = learned(emulator, table.take(cheap | (best & np.isin(groups, order[:size]))))
        emulator = _with_cheap_fit(model)
        yield model


def _by_group(sums: Array, groups: Array) -> Array:
    return np.apply_along_axis(lambda rows: np.bincount(groups, rows), -1, sums)


def _gains(errors: Array) -> Array:
    return 1 - errors[:, 1:] / np.maximum(errors[:, :-1], 1e-300)


@attrs.frozen
class _Fitted(Part):
    """Stands for an emulator that has already learned the table that it will be given."""

    kind = "emulator"
    model: Emulator

    def fitted_copy(self, table: Table) -> Emulator:
        return self.model


def _with_cheap_fit(model: Emulator) -> Emulator:
    """A model's settings, with its fit to the cheap runs: the slow part, and the same at every size."""
    parts: dict[str, Any] = {}
    for field in attrs.fields(type(model)):
        if field.init and isinstance(part := getattr(model, field.name), Emulator):
            cheap = isinstance(model, MultiFidelity) and part is model.low
            parts[field.alias] = _Fitted(part) if cheap else _with_cheap_fit(part)
    return attrs.evolve(model, **parts)
