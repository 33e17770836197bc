"""How well an emulator that has learned one dataset predicts each of the others."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from emulib.data.table import Table
from emulib.emulator import Emulator
from emulib.errors import SettingError
from emulib.progress import track
from emulib.storage.datasets import Data
from emulib.studies.scoring import Study, fit_for_testing, subsample
from emulib.validation.test_sets import count_runs, seen_runs, usable

if TYPE_CHECKING:
    import xarray as xr


def cross_matrix(
    emulator: Emulator,
    datasets: Mapping[str, Data],
    tests: Mapping[str, Data] | None = None,
    *,
    statistic: str = "mean_abs",
    most_tested: int | None = None,
    seed: int = 0,
) -> "xr.Dataset":
    """Train on each dataset, and test on each. The emulator is left as it is.

    Parameters
    ----------
    emulator : Emulator
    datasets : mapping of str to dataset or path
        The training sets, by name.
    tests : mapping of str to dataset or path, optional
        By default, the `datasets` themselves.
    statistic, most_tested, seed
        As in `sweep`.

    Returns
    -------
    xarray.Dataset
        Over `output`, `train` and `test`: `error` is over all the runs of a test set, as in figure
        2 of Mohammed and Verma (2015), and `held_out` over those that the training set lacks, or
        NaN if there are none. `in_sample` is over the training set itself. `runs` counts the runs
        tested, and `shared` those of them that were in training. Runs outside the training set's
        space are left out, so declare one space for all.

    Examples
    --------
    >>> sets = {"wide": "datasets/er100.nc", "narrow": "datasets/r100.nc"}
    >>> emulib.cross_matrix(ReducedBasis(Polynomial()), sets).error
    """
    notes: list[str] = []
    training = _prepared(emulator, datasets, notes)
    whole = training if tests is None else _prepared(emulator, tests, notes)
    study = Study(
        statistic, [*training.values(), *([] if tests is None else whole.values())], notes
    )
    tested = {name: subsample(table, most_tested, seed) for name, table in whole.items()}

    error, held_out = np.full((2, len(study.outputs), len(training), len(tested)), np.nan)
    in_sample = np.empty(error.shape[:2])
    runs, shared = np.zeros((2, len(training), len(tested)), int)
    for i, (name, table) in enumerate(track(training.items(), "training on each dataset")):
        model, own = fit_for_testing(emulator, table), subsample(table, most_tested, seed)
        in_sample[:, i] = study.value(study.test(model, own, True, f"{name} on {name}: ")[1])
        for j, (other, test) in enumerate(tested.items()):
            if not model.space.contains(model._points_of(test)).any():
                study.notes.append(f"{name} on {other}: every run is outside the model's domain")
                continue
            truth, sums = study.test(model, test, True, f"{name} on {other}: ")
            seen = seen_runs(model, truth)
            error[:, i, j] = study.value(sums)
            held_out[:, i, j] = study.value(sums[..., ~seen])
            runs[i, j] = count_runs(truth)
            shared[i, j] = len(np.unique(truth.groups()[seen]))

    dims = ("output", "train", "test")
    limit = "" if most_tested is None else f"at most {most_tested} runs of "
    variables = {
        "error": (dims, error),
        "held_out": (dims, held_out),
        "in_sample": (dims[:2], in_sample),
        "runs": (dims[1:], runs),
        "shared": (dims[1:], shared),
    }
    coords = {"train": list(training), "test": list(tested)}
    return study.result(f"on {limit}each test set", variables, coords)


def _prepared(
    emulator: Emulator, datasets: Mapping[str, Data], notes: list[str]
) -> dict[str, Table]:
    # An xarray.Dataset is a mapping too, of its variables.
    if not isinstance(datasets, Mapping) or not datasets or hasattr(datasets, "coords"):
        raise SettingError(
            "the datasets must be given by name, as {'small': small, 'large': large}"
        )
    tables = {}
    for name, data in datasets.items():
        tables[name], failures = usable(emulator, data)
        notes += [f"{name}: {failure}" for failure in failures]
    return tables
