"""Compares emulators by cross-validation."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from emulib.errors import SettingError
from emulib.learner import Learner
from emulib.parts.lookup import lookup
from emulib.progress import track
from emulib.storage.datasets import Data, as_table
from emulib.validation.splitting import testable_groups
from emulib.validation.test_sets import cross_validate
from emulib.validation.trainable import Trainable

if TYPE_CHECKING:
    import xarray as xr


_FEWEST_RUNS_FOR_A_NETWORK = 500


def candidate_learners(data: Data) -> dict[str, Learner]:
    """The learners that are worth comparing on a dataset, by name."""
    names = ["gp", "polynomial", "knn", "rf", "gbm"]
    if len(as_table(data)) >= _FEWEST_RUNS_FOR_A_NETWORK:
        names.append("mlp")
    return {name: lookup("learner", name)() for name in names}


def compare(emulators: Mapping[str, Trainable], data: Data, folds: int | None = None) -> xr.Dataset:
    """Cross-validate emulators on the same folds.

    Parameters
    ----------
    emulators : mapping of str to Emulator
        The candidates by name. They are left as they are.
    data : dataset or path
    folds : int, optional
        Three by default.

    Returns
    -------
    xarray.Dataset
        The relative errors `mean_abs`, `rms`, `p99` and `worst`, each the mean over the outputs,
        along `emulator`. The best is first, by `mean_abs`, which one corrupt run sways less than
        the rms.

    Examples
    --------
    >>> candidates = {"gp": ReducedBasis(GaussianProcess()), "cubic": ReducedBasis(Polynomial(3))}
    >>> emulib.compare(candidates, "datasets/r100.nc").to_dataframe()
    """
    import xarray as xr

    if not emulators:
        raise SettingError("there are no emulators to compare")
    table = as_table(data)
    if folds is None:
        _, testable = testable_groups(table.take(~table.failed()))
        folds = min(3, len(testable))
    figures: dict[str, list[float]] = {key: [] for key in ("mean_abs", "rms", "p99", "worst")}
    for emulator in track(emulators.values(), "comparing"):
        validation = cross_validate(emulator, table, folds)
        summaries = [validation.summary(name) for name in validation.predicted]
        for key, column in figures.items():
            column.append(float(np.mean([summary[key] for summary in summaries])))
    variables = {key: ("emulator", column) for key, column in figures.items()}
    result = xr.Dataset(variables, {"emulator": list(emulators)}, {"method": validation.method})
    return result.sortby("mean_abs")
