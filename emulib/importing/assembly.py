"""The steps from a user's files to a dataset, in order."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from emulib.arrays import Array, slack
from emulib.data.converting import conversion
from emulib.data.outputs import Axis, Output, shared_axes
from emulib.data.table import Table
from emulib.data.units import is_same, match
from emulib.errors import DatasetError, SettingError, listed
from emulib.importing import appending, gridding
from emulib.importing.completeness import complete_runs, settle_redshifts
from emulib.importing.corrections import corrected, merge_realisations
from emulib.importing.curve_files import read_matrices, read_run_files
from emulib.importing.curves import Curve, stated_redshifts
from emulib.importing.design import Design, read_design
from emulib.importing.options import Options
from emulib.importing.output_columns import read_long_table, read_output_columns
from emulib.importing.patterns import find_files
from emulib.importing.reading import read_table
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
        of files with `{sample}` in it. With `{output}` in it, each text that fits is read. If
        `axis` is one of its columns, the table of outputs has a row for each run and node.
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
    parameters = read_table(table, options.names)
    files: dict[str, Any] = {} if results is None else {"": results}
    if isinstance(results, str | os.PathLike):
        files = _by_output(Source.parse(os.fspath(results), parameters.source), options)
    is_path = isinstance(results, str | os.PathLike)

    is_table = options.k is None and not (is_path and "{sample}" in str(results))
    if is_table and "axis" not in stated:
        new = read_output_columns(parameters, files, data, options, notes)
        new = merge_realisations(new, list(new.ids), options, notes)
        data = new if data is None else appending.append(data, new, options, notes)
    elif not is_table and (options.outputs or not is_path):
        raise SettingError(
            "--k and {sample} describe files of curves, and --outputs the columns of a table; "
            "give one"
        )
    else:
        if is_table:
            design, files = read_long_table(parameters, results, data, options, notes)
        else:
            design = read_design(parameters, options, notes, data)
        design.check_logs([options.for_output(text).name for text in files], options)
        if check_names is not None:
            columns = {new: column for column, new in options.rename.items()}
            check_names({name: columns.get(name, name) for name in design.values})
        for text, file in files.items():
            new = _read_curves(file, design, data, options.for_output(text), notes)
            said = [] if append_to is None else notes  # joining its own outputs is no news
            data = new if data is None else appending.append(data, new, options, said)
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
    source: Source | list[Curve],
    design: Design,
    old: Table | None,
    options: Options,
    notes: list[str],
) -> Table:
    """The runs with one output that has an axis, on the grid of the `old` runs if there are any."""
    if options.name in options.no_log and options.conventions.units:
        raise SettingError("a spectrum is always learned in its logarithm; give another --name")
    if "z" in design.values and design.values["z"].dtype.kind == "U":
        raise DatasetError(f"{design.table.source}: z must hold numbers; mend it, or rename it")
    design = attrs.evolve(design, values=dict(design.values))  # z may become an axis
    # With --k, an array of redshifts may lie in each file of results.
    in_each = isinstance(options.z, str) and options.z.startswith(":") and options.states("k")
    wanted = [] if in_each else stated_redshifts(options)
    if isinstance(source, list):
        curves, origin = source, "the table of results"
    elif "{sample}" in (origin := str(source)):
        curves = list(read_run_files(source, design, wanted, options, notes))
    else:
        curves = list(read_matrices(source, design, options, notes))
    curves, redshifts = settle_redshifts(curves, wanted, design, old, options, notes)
    curves = complete_runs(curves, redshifts, origin, design, options, notes)
    curves = corrected(curves, design, options, notes)

    old_axis = None if old is None else shared_axes(old.outputs).get(options.axis)
    axis, units, values = _gridded(curves, old_axis, options, notes)
    axes = [axis] if redshifts == [None] else [Axis("z", redshifts, log=True, shift=1.0), axis]
    output = Output(options.name, axes, units, options.positive or options.log_of(options.name))
    arrays = [{output.name: rows.reshape(-1, *output.shape)} for rows in values]
    runs = curves[:: len(redshifts)]
    table = design.without_outputs([c.run for c in runs], [options.prefix + c.label for c in runs])
    table = table.with_outputs([output], *arrays)
    options.conventions.check(table)
    return merge_realisations(table, [options.prefix + curve.run for curve in runs], options, notes)


def _gridded(
    curves: list[Curve], old_axis: Axis | None, options: Options, notes: list[str]
) -> tuple[Axis, str, Array]:
    """One axis for all; the values' units; and the values and any errors, (1 or 2, curves, nodes).

    They are in the units that the conventions have for a dataset, if they have any.
    """
    stated, limits = curves[0].units, options.limits
    for curve in (curve for curve in curves if not all(map(is_same, curve.units, stated))):
        raise DatasetError(
            f"the files differ in their units: {curves[0].origin} is in {', '.join(stated)} and "
            f"{curve.origin} is in {', '.join(curve.units)}; convert one"
        )
    bare = [curve.origin for curve in curves if curve.errors is None]
    if 0 < len(bare) < len(curves):
        raise DatasetError(
            f"{bare[0]} has no column of errors, and other files do; give it one, or remove theirs"
        )
    if old_axis is None:
        curves = [gridding.cut(curve, limits, options) for curve in curves]
        grid = gridding.common_grid(curves, options, notes)
    else:
        grid = np.sort(old_axis.values) / conversion(options.axis, stated[0], old_axis.units)
        # Interpolating to the grid's ends takes nodes past them, so only a limit inside it cuts.
        lowest = np.finfo(float).tiny if options.log_axis else -np.inf
        low, high = slack(*limits)
        limits = (low if low > grid[0] else lowest, high if high < grid[-1] else np.inf)
        curves = [gridding.cut(curve, limits, options) for curve in curves]
    if (count := len(curves) * len(grid)) > MOST_VALUES:
        raise DatasetError(
            f"the dataset would have {count:,} values, and the limit is {MOST_VALUES:,}"
        )
    values = np.stack([gridding.on_grid(curve, grid, options) for curve in curves], axis=1)
    short = dict.fromkeys(curves[i].label for i in np.flatnonzero(np.isnan(values[0]).any(axis=1)))
    if short:
        notes.append(
            f"these {len(short)} runs lack some nodes of {options.axis}, and have NaN there: "
            f"{listed(short)}"
        )
    k_units, k_factor = _in_known_units(stated[0], options.conventions.axis_units, notes)
    units, factor = _in_known_units(stated[1], options.conventions.units, notes)
    values *= factor
    return Axis(options.axis, grid * k_factor, k_units, log=options.log_axis), units, values


def _in_known_units(stated: str, known: tuple[str, ...], notes: list[str]) -> tuple[str, float]:
    units, factor = match(stated, known) or (stated, 1)
    if factor != 1:
        notes.append(f"converted from {stated} to {units}")
    return units, factor
