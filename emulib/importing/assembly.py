"""The steps from a user's files to a dataset, in order."""

import os
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from emulib.data.outputs import Axis, Output, shared_axes
from emulib.data.table import Table
from emulib.errors import DatasetError, listed
from emulib.importing import appending, gridding
from emulib.importing.completeness import complete_runs, drop_redshifts, redshifts_of
from emulib.importing.corrections import correct, merge_realisations
from emulib.importing.curves import stated_redshifts
from emulib.importing.design import read_design
from emulib.importing.matrices import read_matrices
from emulib.importing.options import Options
from emulib.importing.run_files import read_run_files
from emulib.importing.sources import Source
from emulib.storage.atomic import PathLike
from emulib.storage.datasets import Data
from emulib.storage.limits import MOST_VALUES

if TYPE_CHECKING:
    import xarray as xr


def import_runs(
    table: PathLike,
    results: PathLike,
    *,
    append_to: Data | None = None,
    check_names: Callable[[Mapping[str, str]], None] | None = None,
    **stated: Any,
) -> "xr.Dataset":
    """A dataset from a parameter table, and a pattern of files or a matrix with a row for each run.

    The other keywords are the fields of `Options`. With `append_to`, the result also has that
    dataset's runs, and its grid. `check_names` may refuse the parameters' names, before any result
    is read; it gets each with its column's name. The attribute `import_summary` says what was left
    out, interpolated or averaged.
    """
    options, notes = Options(**stated), list[str]()
    old = None if append_to is None else appending.whole_table(append_to)
    design = read_design(Source.parse(os.fspath(table)), options, notes)
    if check_names is not None:
        columns = {new: column for column, new in options.rename.items()}
        check_names({name: columns.get(name, name) for name in design.values})

    source = Source.parse(os.fspath(results), design.source)
    if "{sample}" not in str(source):
        runs, (k_units, units) = read_matrices(source, design, options, notes)
    elif source.is_text:
        known = () if old is None else old.ids
        runs, (k_units, units) = read_run_files(source.path, design, known, options, notes)
    else:
        raise DatasetError(
            f"a file for each run must be text; stack {source} into a matrix with a row a run"
        )

    old_axes = {} if old is None else shared_axes(old.outputs)
    if "z" in old_axes:
        wanted = old_axes["z"].values.tolist()
        notes.append(f"only the dataset's redshifts were taken: {listed(f'{z:g}' for z in wanted)}")
    else:
        wanted = stated_redshifts(options, None if "{" in str(source) else source) if runs else []
    if "z" in design.values:
        drop_redshifts(runs, design)
        wanted = []
        if np.ptp(z := design.values["z"]) == 0 and (old is None or "z" in old_axes):
            # One redshift for all is an axis with one node, which is what a spectrum's emulator
            # looks for.
            del design.values["z"]
            runs = [attrs.evolve(run, curves={float(z[0]): run.curves[None]}) for run in runs]
            wanted = old_axes["z"].values.tolist() if old_axes else []
    redshifts = redshifts_of(runs, wanted, options.is_spectrum and "z" not in design.values)
    runs = complete_runs(runs, redshifts, str(source), design, options, notes)
    position = {name: row for row, name in enumerate(design.ids)}
    rows = np.array([position[run.name] for run in runs])
    correct(runs, rows, design, options, notes)

    # A dataset's grid stands for --kmin and --kmax, since reaching its ends can take the nodes past
    # them.
    limits = (
        (np.finfo(float).tiny if options.log_axis else -np.inf, np.inf)
        if options.axis in old_axes
        else options.limits
    )
    curves = [
        (run.label, gridding.cut(run.curves[z], limits, options)) for run in runs for z in redshifts
    ]
    if options.axis in old_axes:
        grid = np.sort(old_axes[options.axis].values)
    else:
        grid = gridding.common_grid([curve for _, curve in curves], options, notes)
    if (count := len(curves) * len(grid)) > MOST_VALUES:
        raise DatasetError(
            f"the dataset would have {count:,} values, and the limit is {MOST_VALUES:,}"
        )
    axes = [] if redshifts == [None] else [Axis("z", redshifts, log=True, shift=1)]
    axes.append(Axis(options.axis, grid, k_units, log=options.log_axis))
    output = Output(options.name, axes, units, log=not options.signed)
    if old is not None:
        output = appending.matching_output(old, output, options)
    values = np.array([gridding.on_grid(curve, grid, label, options) for label, curve in curves])

    space, points = design.space(rows)
    labels = {"sample": np.array([options.prefix + run.label for run in runs])}
    result = Table(
        space, points, (output,), {output.name: values.reshape(-1, *output.shape)}, labels
    )
    result = merge_realisations(result, [options.prefix + run.name for run in runs], options, notes)
    if old is not None:
        result = appending.append(old, result, notes)
    summary = "\n".join(dict.fromkeys(notes))
    return attrs.evolve(result, notes=result.notes | {"import_summary": summary}).to_dataset()
