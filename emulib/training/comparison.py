"""Compares emulators by cross-validation."""

from __future__ import annotations

from collections.abc import Mapping
from importlib.util import find_spec
from typing import TYPE_CHECKING

import numpy as np

from emulib.errors import SettingError
from emulib.parts.lookup import lookup
from emulib.progress import track
from emulib.storage.datasets import Data, as_table
from emulib.training.held_out import cross_validate
from emulib.training.splitting import testable_groups

if TYPE_CHECKING:
    import xarray as xr

    from emulib.emulator import Emulator
    from emulib.learner import Learner

_FEWEST_RUNS_FOR_A_NETWORK = 500


def candidate_learners(data: Data) -> dict[str, Learner]:
    """The learners that are worth comparing on a dataset, by name."""
    names = ["gp", "polynomial", "knn", "rf", "gbm"]
    if len(as_table(data)) >= _FEWEST_RUNS_FOR_A_NETWORK and find_spec("jax"):
        names.append("mlp")
    return {name: lookup("learner", name)() for name in names}


def compare(emulators: Mapping[str, Emulator], data: Data, folds: int | None = None) -> xr.Dataset:
    """Cross-validate emulators, given by name, on the same folds (three by default).

    The result has the relative errors `mean_abs`, `rms`, `p99` and `worst`, each the mean over the
    outputs, along `emulator`, best first. The order is by `mean_abs`, which one corrupt run sways
    less than the rms.
    """
    import xarray as xr

    if not emulators:
        raise SettingError("there are no emulators to compare")
    table = as_table(data)
    folds = min(3, len(testable_groups(table.take(~table.failed()))[1])) if folds is None else folds
    rows = []
    for emulator in track(emulators.values(), "comparing"):
        validation = cross_validate(emulator, table, folds)
        rows.append([validation.summary(name) for name in validation.predicted])
    figures = {
        key: ("emulator", [np.mean([summary[key] for summary in row]) for row in rows])
        for key in ("mean_abs", "rms", "p99", "worst")
    }
    return xr.Dataset(figures, {"emulator": list(emulators)}, {"method": validation.method}).sortby(
        "mean_abs"
    )
