"""The steps from a user's files to a dataset, in order."""

from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from emulib.arrays import Array
from emulib.data.converting import conversion, in_form_of
from emulib.data.outputs import Axis, Output, shared_axes
from emulib.data.table import Table
from emulib.data.units import is_same, match
from emulib.errors import DatasetError, SettingError, listed
from emulib.importing import appending, gridding
from emulib.importing.completeness import Redshifts, complete_runs, settle_redshifts
from emulib.importing.corrections import corrected, merge_realisations
from emulib.importing.curves import Curve
from emulib.importing.design import Design, read_design
from emulib.importing.identifiers import identifier
from emulib.importing.matrices import read_matrices
from emulib.importing.options import Options
from emulib.importing.output_columns import read_output_columns
from emulib.importing.parameter_table import Tabular, as_tabular, read_cells
from emulib.importing.patterns import find_files
from emulib.importing.run_files import read_run_files
from emulib.importing.sources import Source
from emulib.storage.atomic import PathLike
from emulib.storage.datasets import Data
from emulib.storage.limits import MOST_VALUES

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr


def import_runs(
    table: "PathLike | pd.DataFrame",
    results: "PathLike | pd.DataFrame | None" = None,
    *,
    append_to: Data | None = None,
    check_names: Callable[[Mapping[str, str]], None] | None = None,
    **stated: Any,
) -> "xr.Dataset":
    """A dataset from a table of runs, or from a parameter table and files of results.

    Parameters
    ----------
    table : path or pandas.DataFrame
        A row for each run: `FILE` or `FILE:ARRAY`. Its columns are parameters, but for `outputs`.
        In a DataFrame, an integer or boolean dtype makes an `Integer`, and a category a `Choice`.
    results : path or pandas.DataFrame, optional
        A second table, whose columns are the outputs; with `k`, a matrix of curves; or a pattern
        of files with `{sample}` in it. With `{output}` in it, each text that fits is read.
    append_to : xarray.Dataset or path, optional
        A dataset whose runs, grid and units the result also has. Its file is not changed, and
        attributes of its variables that emulib doesn't use are dropped.
    check_names : callable, optional
        May refuse the parameters' names, before any curve is read. It gets a mapping of each to
        the name of its column.
    **stated
        The fields of `Options`.

    Returns
    -------
    xarray.Dataset
        Its attribute `import_summary` says what was left out, converted, interpolated or averaged.

    Examples
    --------
    >>> data = import_runs("runs.csv", outputs=["albedo", "rain"])
    >>> data = import_runs("params.csv", "runs/{sample}.txt", name="x", axis="t")
    """
    for keyword in stated.keys() - attrs.fields_dict(Options).keys():
        raise SettingError(
            f"{keyword!r} is not an option; they are {', '.join(attrs.fields_dict(Options))}"
        )
    options, notes = Options(**stated), list[str]()
    data = None if append_to is None else appending.whole_table(append_to)
    joins = None if data is None else data.space
    known = set() if data is None else {identifier(str(run)) for run in data.ids}
    cells = read_cells(as_tabular(table), options.names)
    source = None if results is None else as_tabular(results, cells.source)
    files = _by_output(source, options) if isinstance(source, Source) else {}

    if options.k is None and not (files and "{sample}" in str(source)):
        tables: Mapping[str, Tabular] = files or ({} if source is None else {"": source})
        new = read_output_columns(cells, tables, joins, known, options, notes)
        new = merge_realisations(new, list(new.ids), options, notes)
        data = new if data is None else appending.append(data, new, notes)
    elif options.outputs or not files:
        raise SettingError(
            "--k and {sample} describe files of curves, and --outputs the columns of a table; "
            "give one"
        )
    else:
        design = read_design(cells, options, notes, joins)
        design.check_logs([options.for_output(text).name for text in files], options)
        if check_names is not None:
            columns = {new: column for column, new in options.rename.items()}
            check_names({name: columns.get(name, name) for name in design.values})
        for text, file in files.items():
            new = _read_curves(file, design, data, known, options.for_output(text), notes)
            said = [] if joins is None else notes  # joining its own outputs is no news
            data = new if data is None else appending.append(data, new, said)
    assert data is not None
    summary = "\n".join(dict.fromkeys(notes))
    return attrs.evolve(data, notes=data.notes | {"import_summary": summary}).to_dataset()


def _by_output(pattern: Source, options: Options) -> dict[str, Source]:
    """The pattern for each text that `{output}` stands for; or itself, under no text."""
    path = str(pattern.path)
    texts = (
        [f.output for f in find_files(pattern.path, options, [])] if "{output}" in path else [""]
    )
    return {text: pattern._replace(path=Path(path.replace("{output}", text))) for text in texts}


def _read_curves(
    source: Source,
    design: Design,
    old: Table | None,
    known: Collection[str],
    options: Options,
    notes: list[str],
) -> Table:
    """The runs with one output that has an axis, on the grid of the `old` runs if there are any."""
    if options.name in options.no_log and options.conventions.units:
        raise SettingError("a spectrum is always learned in its logarithm; give another --name")
    design = attrs.evolve(design, values=dict(design.values))  # z may become an axis
    read = read_run_files if "{sample}" in str(source) else read_matrices
    curves = list(read(source, design, known, options, notes))
    curves, redshifts = settle_redshifts(curves, design, old, options, notes)
    curves = complete_runs(curves, redshifts, str(source), design, options, notes)
    curves = corrected(curves, design, options, notes)

    old_axis = None if old is None else shared_axes(old.outputs).get(options.axis)
    output, values = _gridded(curves, redshifts, old_axis, options, notes)
    runs, position = curves[:: len(redshifts)], {run: i for i, run in enumerate(design.ids)}
    rows = np.array([position[curve.run] for curve in runs])
    table = design.table(rows, [options.prefix + curve.label for curve in runs]).with_outputs(
        [output], {output.name: values[0]}, {output.name: values[1]} if len(values) > 1 else {}
    )
    options.conventions.check(table)
    table = _in_known_units(table, options, notes)
    return merge_realisations(table, [options.prefix + curve.run for curve in runs], options, notes)


def _gridded(
    curves: list[Curve],
    redshifts: Redshifts,
    old_axis: Axis | None,
    options: Options,
    notes: list[str],
) -> tuple[Output, Array]:
    """The output in the files' units; and its values and any errors, (1 or 2, runs, *shape)."""
    units, limits = curves[0].units, options.limits
    for curve in (curve for curve in curves if not all(map(is_same, curve.units, units))):
        raise DatasetError(
            f"the files differ in their units: {curves[0].origin} is in {', '.join(units)} and "
            f"{curve.origin} is in {', '.join(curve.units)}; convert one"
        )
    if old_axis is not None:
        # The dataset's grid stands for --kmin and --kmax: reaching its ends can take nodes past.
        limits = (np.finfo(float).tiny if options.log_axis else -np.inf, np.inf)
    curves = [gridding.cut(curve, limits, options) for curve in curves]
    if old_axis is None:
        grid = gridding.common_grid(curves, options, notes)
    else:
        grid = np.sort(old_axis.values) / conversion(options.axis, units[0], old_axis.units)
    count = len(curves) * len(grid)
    if count > MOST_VALUES:
        raise DatasetError(
            f"the dataset would have {count:,} values, and the limit is {MOST_VALUES:,}"
        )
    bare = [curve.origin for curve in curves if curve.errors is None]
    if 0 < len(bare) < len(curves):
        raise DatasetError(
            f"{bare[0]} has no column of errors, and other files do; give it one, or remove theirs"
        )

    axes = [] if redshifts == [None] else [Axis("z", redshifts, log=True, shift=1)]
    axes.append(Axis(options.axis, grid, units[0], log=options.log_axis))
    output = Output(options.name, axes, units[1], options.positive or options.log_of(options.name))
    values = np.stack([gridding.on_grid(curve, grid, options) for curve in curves], axis=1)
    short = dict.fromkeys(curves[i].label for i in np.flatnonzero(np.isnan(values[0]).any(axis=1)))
    if short:
        notes.append(
            f"these {len(short)} runs lack some nodes of {options.axis}, and have NaN there: "
            f"{listed(short)}"
        )
    return output, values.reshape(len(values), -1, *output.shape)


def _in_known_units(table: Table, options: Options, notes: list[str]) -> Table:
    """The table in the units that its conventions have for a dataset, if they have any."""

    def known(stated: str, choices: tuple[str, ...]) -> str:
        units, factor = match(stated, choices) or (stated, 1)
        if factor != 1:
            notes.append(f"converted from {stated} to {units}")
        return units

    [output], conventions = table.outputs, options.conventions
    *others, axis = output.axes
    axis = attrs.evolve(axis, units=known(axis.units, conventions.axis_units))
    units = known(output.units, conventions.units)
    return in_form_of(table, [attrs.evolve(output, axes=[*others, axis], units=units)])
