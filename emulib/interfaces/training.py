"""`emulib.train`: from runs to a model in one call."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from emulib.cosmology.power.defaults import default_emulator
from emulib.cosmology.power.layout import SPECTRA, has_spectra, spectrum_layout
from emulib.data.grouping import group_rows
from emulib.data.table import Table
from emulib.emulator import Emulator
from emulib.errors import DatasetError, SettingError
from emulib.learner import Learner
from emulib.progress import progress_bars
from emulib.storage.atomic import PathLike
from emulib.storage.datasets import Data, as_table


def train(
    data: Any,
    *,
    outputs: str | Sequence[str] | None = None,
    test: Any = None,
    learner: Learner | None = None,
    base: Emulator | PathLike | bool = True,
    folds: int | None = None,
    empty_corners: bool = False,
    **options: Any,
) -> Emulator:
    """The default model for some runs, with its measured error and its error bars.

    Parameters
    ----------
    data : xarray.Dataset, pandas.DataFrame or path
        A dataset or its file; or with `outputs`, a table or its file, with a row for each run.
    outputs : str or sequence of str, optional
        The table's columns to predict. The others are parameters.
    test : optional
        Other runs to measure the error on, in the same form as `data`, or a list of such.
    learner : Learner, optional
        By default, a few general methods compete on held-out runs.
    base : Emulator, str, path or bool
        A model to learn the ratio to, as for `default_emulator`.
    folds, empty_corners
        As for `Emulator.fit`.
    **options
        For a table, those of `import_runs`. `range={"wind": (0, 10)}` states a design's box, where
        the domain would otherwise end at the runs. All but `exclude` hold for `test` too.

    Returns
    -------
    Emulator
        A `MatterPower` if the runs hold spectra.

    Examples
    --------
    >>> model = emulib.train("runs.csv", outputs=["albedo", "rain"])
    >>> print(model)  # what won, and its error
    """
    table = as_runs(_as_dataset(data, outputs, options))
    if outputs is not None:  # nothing else shows what the import left out
        notes = str(table.notes["import_summary"]).splitlines()
        table = attrs.evolve(table, assumptions=(*table.assumptions, *notes))
    options.pop("exclude", None)
    tests = test if isinstance(test, list | tuple) else [] if test is None else [test]
    tests = [_as_dataset(each, outputs, options) for each in tests]
    with progress_bars():
        emulator = default_emulator(table, learner, base=base)
        return emulator.fit(table, folds=folds, test=tests, empty_corners=empty_corners)


def as_runs(data: Data) -> Table:
    """A dataset as `train` and the commands take it: spectra laid out, or grouped by cosmology."""
    table = as_table(data)
    if has_spectra(table):
        # The layout spells units one way, and states assumed values, so that datasets can be
        # compared.
        return spectrum_layout(table)
    if "z" in table.space.ranges and table.values.keys() & SPECTRA and "group" not in table.labels:
        # One cosmology at several redshifts is one run.
        others = np.delete(table.points, table.space.names.index("z"), axis=1)
        table = attrs.evolve(table, labels=table.labels | {"group": group_rows(others, None)})
    if any(output.name in SPECTRA and output.axes for output in table.outputs):
        note = (
            "it is a general emulator, with predict but not power, as its spectra don't run "
            "over axes z and k"
        )
        table = attrs.evolve(table, assumptions=(*table.assumptions, note))
    return table


def _as_dataset(data: Any, outputs: str | Sequence[str] | None, options: dict[str, Any]) -> Data:
    is_text = isinstance(data, str | os.PathLike) and Path(data).suffix in (".csv", ".tsv", ".xlsx")
    if outputs is None and (is_text or hasattr(data, "iloc")):
        raise DatasetError('name the columns to predict, as in outputs=["albedo", "rain"]')
    if outputs is None and options:
        raise SettingError(f"train takes no {', '.join(options)}, unless it is given a table")
    if outputs is None:
        return data
    if hasattr(data, "to_dataset") or hasattr(data, "data_vars"):
        raise DatasetError("outputs= is for a table; select a dataset's as data[[...]]")
    from emulib.importing import import_runs

    return import_runs(data, outputs=outputs, **options)
