"""Reads outputs that have no axis: columns of the parameter table, or of tables beside it."""

from collections.abc import Collection, Mapping
from fnmatch import fnmatchcase

import attrs
import numpy as np

from emulib.arrays import Array
from emulib.data.outputs import Output
from emulib.data.space import ParameterSpace
from emulib.data.table import Table, check_values
from emulib.data.units import is_same
from emulib.errors import DatasetError, SettingError, listed
from emulib.importing.design import Design, check_known, checked_name, is_random_seed, read_design
from emulib.importing.identifiers import identifier, identifier_column, is_count
from emulib.importing.options import Options
from emulib.importing.pairing import paired_rows
from emulib.importing.parameter_table import Cells, Tabular, named, read_columns
from emulib.importing.table_header import split_units
from emulib.importing.text import holds_words

_FOR_CURVES = "axis k_units scale k_scale columns z row_ids kmin kmax factor shot_noise".split()  # noqa: SIM905


def read_output_columns(
    cells: Cells,
    results: Mapping[str, Tabular],
    joins: ParameterSpace | None,
    known: Collection[str],
    options: Options,
    notes: list[str],
) -> Table:
    """The runs of a parameter table, with an output for each column of results.

    `results` are the other tables, by the text that `{output}` stands for in their names. If there
    is none, `options.outputs` are columns of the parameter table itself.
    """
    for name in (*_FOR_CURVES, *(() if results else ("name", "skip_lines"))):
        if options.states(name):
            raise SettingError(
                f"--{name.replace('_', '-')} doesn't apply to a table of named outputs. For a "
                f"matrix with a row for each run, give its columns' {options.axis} with --k FILE "
                "or --k header; for a file for each run, put {sample} in the pattern"
            )
    tables = {
        text: _table_of_results(table, text, len(cells.places), options)
        for text, table in results.items()
    } or {"": cells}
    columns = {text: _chosen(table, cells, options, notes) for text, table in tables.items()}
    names = [name for own in columns.values() for name in own.values()]
    others = [column for table in tables.values() for column in table.columns]
    design = read_design(cells, options, notes, joins, () if results else columns[""], others)

    values, units = {}, {}
    for text, table in tables.items():
        rows = design.rows if table is cells else _rows(table, cells, design, known, options, notes)
        for column, name in columns[text].items():
            name = f"{name}_{text}" if names.count(name) > 1 else name
            name = name.replace(f"_error_{text}", f"_{text}_error")
            present = np.array([run in rows for run in design.ids])
            own = [rows[run] for run in design.ids if run in rows]
            values[name] = np.full(len(present), np.nan)
            way_out = "mend it, or leave it empty if it is missing"
            values[name][present] = table.numbers(column, own, way_out, finite=False)
            units[name] = _units(table, column, options)
    return _table(design, values, units, options, notes)


def _table_of_results(table: Tabular, text: str, runs: int, options: Options) -> Cells:
    """A table of results. One without a header may have a column for each run."""
    cells, labels, columns = read_columns(table, options.skip_lines, runs=runs)
    if labels and options.states("name"):
        raise SettingError(
            f"{cells.source} names its own columns, so --name can't; use --rename, or for a curve "
            f"give their {options.axis} with --k"
        )
    if labels:
        return named(cells, labels, columns)
    if len(columns) == runs != len(cells.places):
        columns = [list(row) for row in zip(*columns, strict=True)]
        cells = attrs.evolve(cells, places=[f"{cells.source}, run {i}" for i in range(runs)])
    name = options.for_output(text).name
    if runs + 1 == len(cells.places) or not (options.outputs or name.split("_")[0] != "power"):
        raise SettingError(
            f"{cells.source} has {len(cells.places)} rows for {runs} runs, and no header of names. "
            f"If its columns are a curve, give their {options.axis} with --k FILE, or with --k "
            "header if that is its first row; if they are outputs, name them with --outputs A,B; "
            "if each run has a file, put {sample} in the pattern"
        )
    numbered = [f"{name}_{i + 1}" for i in range(len(columns))] if len(columns) > 1 else [name]
    return named(cells, list(options.outputs or numbered), columns, "--outputs")


def _chosen(table: Cells, parameters: Cells, options: Options, notes: list[str]) -> dict[str, str]:
    """The new name of each column that holds an output or its noise."""
    names = options.new_names(table.columns)
    if options.outputs:
        chosen = []
        for label in options.outputs:
            stated = split_units(label)[0]
            own = [c for c in names if c and (stated == names[c] or fnmatchcase(c, stated))]
            check_known(table.source, "--outputs", () if own else [label], names)
            chosen += own
        chosen += [c for c in names if names[c] in [f"{names[own]}_error" for own in chosen]]
    elif table is parameters:
        raise SettingError(
            f"say which columns of {table.source} are results, as in --outputs A,B, or give the "
            f"files of results; its columns are {listed(names, 50)}"
        )
    else:
        taken = ("", options.id, _id_column(table), *parameters.columns)
        others = [
            c
            for c in names
            if holds_words(table.columns[c]) or is_random_seed(table, c, names[c], options)
        ]
        chosen = [c for c in names if c not in (*taken, *others)]
        if others := [c for c in others if c not in taken]:
            notes.append(f"left out of {table.source}, as they are not results: {listed(others)}")
    if not chosen or len({names[column] for column in chosen}) < len(set(chosen)):
        raise DatasetError(f"{table.source} needs columns of results, each with a name of its own")
    return {column: checked_name(table.source, column, names[column]) for column in chosen}


def _id_column(table: Cells) -> str | None:
    return identifier_column(table.columns, str(table.source), only_by_name=True)


def _rows(
    table: Cells,
    parameters: Cells,
    design: Design,
    known: Collection[str],
    options: Options,
    notes: list[str],
) -> dict[str, int]:
    """The row of each run in a table of results: by identifier, or else in the runs' order."""
    column = design.numbering.column
    column = column if column and column in table.columns else _id_column(table)
    ids = None if column is None else list(map(identifier, table.columns[column]))
    if ids and column == "" and "" in parameters.columns:  # two indices of pandas or R
        runs = dict(zip(map(identifier, parameters.columns[""]), design.rows, strict=True))
        ids = [runs.get(index, index) for index in ids]
    elif ids and column == "" and is_count(ids):
        ids = None
    rows = paired_rows(table.source, ids, table.places, design, known, options, notes)
    missing = [run for run in design.ids if run not in rows]
    if missing and not options.skip_missing:
        raise DatasetError(
            f"{table.source} has no row for the runs {listed(missing)}; supply them, or use "
            f"--exclude {missing[0]} or --skip-missing"
        )
    runs_in_both = [run for run in design.ids if run in rows]
    for name in table.columns.keys() & parameters.columns.keys() - {"", column, *options.drop}:
        for run in runs_in_both:
            cells = table.columns[name][rows[run]], parameters.columns[name][design.rows[run]]
            if cells[0] != cells[1] and not _agree(table, parameters, *cells):
                raise DatasetError(
                    f"{table.places[rows[run]]} has {name}={cells[0]}, but {design.place(run)} has "
                    f"{cells[1]}; if that column names the runs, give --id {name}, and if it is "
                    "another quantity, rename it in one file"
                )
    return rows


def _agree(table: Cells, parameters: Cells, cell: str, other: str) -> bool:
    """Whether two cells are one number, to the four digits that tables often have."""
    try:
        numbers = table.number(cell), parameters.number(other)
    except ValueError:
        return False
    return bool(np.isclose(*numbers, rtol=1e-3 if any(np.mod(numbers, 1)) else 0, atol=0))


def _units(table: Cells, column: str, options: Options) -> str:
    given = [options.units, *(u for c, u in map(split_units, options.outputs) if c == column)]
    first, *others = [units for units in (table.units.get(column), *given) if units] or [""]
    if not all(is_same(first, other) for other in others):
        raise DatasetError(
            f"{table.source} has {column} in {first}, but it was given as {others[-1]}; mend one"
        )
    return first


def _table(
    design: Design,
    values: dict[str, Array],
    units: dict[str, str],
    options: Options,
    notes: list[str],
) -> Table:
    """The runs, with `NAME_error` as the noise of `NAME`."""
    noise = {name: values[f"{name}_error"] for name in values if f"{name}_error" in values}
    for name in noise:
        if not is_same(units[f"{name}_error"] or units[name], units[name]):
            raise DatasetError(f"{name}_error must be one sigma in the units of {name}; convert it")
        del values[f"{name}_error"]
    design.check_logs(values, options)
    outputs = tuple(Output(name, (), units[name], options.log_of(name)) for name in values)
    missing = np.isnan(list(values.values()))
    if missing.all(axis=1).any():
        raise DatasetError(f"no run has a value of {outputs[missing.all(axis=1).argmax()].name}")
    failed, ids = missing.all(axis=0), np.array(design.ids)
    what = "were left out" if options.skip_missing else "count as failed"
    if failed.any():
        notes.append(
            f"these {failed.sum()} runs have no results, and {what}: {listed(ids[failed])}"
        )
    if (partial := missing.any(axis=0) & ~failed).any():
        notes.append(f"these runs lack some outputs, and have NaN there: {listed(ids[partial])}")
    rows = np.flatnonzero(~(failed & options.skip_missing))
    table = attrs.evolve(
        design.table(rows, [options.prefix + run for run in ids[rows]]),
        outputs=outputs,
        values={name: column[rows] for name, column in values.items()},
        noise={name: column[rows] for name, column in noise.items()},
    )
    check_values(table)
    return table
